"""`matchlog submit`: queue a command, or the jobs of an HTCondor submit file."""

import re
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matchlog.cli.live_options import (
    Attributes,
    Expressions,
    PoolLog,
    Resources,
    attributes,
    client,
    for_json,
    note,
    pairs,
    print_outcomes,
)
from matchlog.cli.options import CHECK_FAILED, Command, Json
from matchlog.cli.output import print_json, say
from matchlog.errors import MatchlogError
from matchlog.runtime import live
from matchlog.words import listed

if TYPE_CHECKING:
    from matchlog.runtime.live.specs.job import CommandOptions

app = typer.Typer()

_FOR_FILES_TOO = ("words", "log", "after", "wait", "json")


class _Submit(Command):
    """Passes the words after a program's name to that program. After a submit file, they are options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = False
        words = self.make_parser(ctx).parse_args(list(args))[0].get("words")
        ctx.allow_interspersed_args = isinstance(words, tuple) and bool(words) and live.is_submit_file(words[0])
        return super().parse_args(ctx, args)


@app.command(cls=_Submit)
def submit(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="COMMAND...|FILE", help="Options go before a command.")],
    log: PoolLog = None,
    count: Annotated[int, typer.Option("--count", "-n", help="Queue this many, as one cluster.")] = 1,
    cpus: Annotated[int, typer.Option(help="Cores for the job, or for each member of a gang.")] = 1,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GB.")] = None,
    disk: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 10GB.")] = None,
    gpus: Annotated[int | None, typer.Option(help="Their ids arrive in CUDA_VISIBLE_DEVICES.")] = None,
    resources: Resources = None,
    members: Annotated[int | None, typer.Option(help="A gang of this many, which start together.")] = None,
    estimate: Annotated[str | None, typer.Option(metavar="TIME", help="Its likely run time, such as 15m.")] = None,
    time_limit: Annotated[str | None, typer.Option(metavar="TIME", help="End it after this long.")] = None,
    priority: Annotated[int, typer.Option(help="Higher goes first among your own jobs.")] = 0,
    group: Annotated[str, typer.Option(metavar="NAME", help="Its accounting group.")] = "",
    owner: Annotated[str | None, typer.Option(metavar="USER", help="Whose it is. Only for an admin.")] = None,
    requirements: Annotated[str | None, typer.Option(metavar="EXPR", help="Which machines will do.")] = None,
    rank: Annotated[str | None, typer.Option(metavar="EXPR", help="Which machines it prefers.")] = None,
    attrs: Attributes = None,
    expressions: Expressions = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="JOBS", help="Wait for these ids or clusters to succeed.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Submitting your same key again gives the same job.")] = None,
    retries: Annotated[int, typer.Option(help="Run it again after a failure, up to this many times.")] = 0,
    retry_delay: Annotated[
        str | None, typer.Option(metavar="TIME", help="Before the first retry, if not 1s. It doubles.")
    ] = None,
    not_before: Annotated[str | None, typer.Option(metavar="TIME", help="A date, or a time from now.")] = None,
    deadline: Annotated[str | None, typer.Option(metavar="TIME", help="Remove it if it has not ended by then.")] = None,
    apart: Annotated[str | None, typer.Option(metavar="TAG", help="Never beside another job with this tag.")] = None,
    near: Annotated[str | None, typer.Option(metavar="TAG", help="Beside others with this tag, if it can.")] = None,
    by: Annotated[str | None, typer.Option(metavar="ATTR", help="Beside means the same Rack, say.")] = None,
    speculative: Annotated[bool, typer.Option("--speculative", help="You may need it later: see `need`.")] = False,
    hold: Annotated[bool, typer.Option("--hold", help="Queue it held.")] = False,
    schedd: Annotated[str, typer.Option(metavar="NAME", help="The schedd that looks after it.")] = "",
    cwd: Annotated[str | None, typer.Option(metavar="DIR", help="Where it runs, if not here.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable. Repeatable.")] = None,
    getenv: Annotated[bool, typer.Option("--getenv", help="Pass on your environment, less PGPASSWORD.")] = False,
    stdin: Annotated[str | None, typer.Option("--input", "-i", metavar="FILE", help="Its standard input.")] = None,
    stdout: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Its output. May hold $(Process).")
    ] = None,
    stderr: Annotated[str | None, typer.Option("--error", "-e", metavar="FILE", help="Its errors.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and exit with 1 if a job fails.")] = False,
    json: Json = False,
) -> None:
    """Queue a command, an HTCondor submit file or a DAGMan file.

    \b
    Examples:
      matchlog submit --cpus 2 --output out.txt python train.py --epochs 3
      matchlog submit sweep.sub
      matchlog submit --after 12 --retries 2 python plot.py
    """
    parents = [word for each in after or () for word in re.split(r"\s*,\s*|\s+", each.strip())]
    options: CommandOptions = {
        "cpus": cpus,
        "memory": memory,
        "disk": disk,
        "gpus": gpus,
        "resources": pairs("--resource", resources),
        "members": members,
        "estimate": estimate,
        "time_limit": time_limit,
        "priority": priority,
        "group": group,
        "owner": owner,
        "requirements": requirements,
        "rank": rank,
        "attrs": attributes(attrs, expressions),
        "after": parents,
        "key": key,
        "retries": retries,
        "retry_delay": retry_delay,
        "not_before": not_before,
        "deadline": deadline,
        "apart": apart,
        "near": near,
        "by": by,
        "speculative": speculative,
        "hold": hold,
        "schedd": schedd,
        "cwd": cwd,
        "env": pairs("--env", env),
        "getenv": getenv,
        "stdin": stdin,
        "stdout": stdout,
        "stderr": stderr,
    }
    if is_file := live.is_submit_file(words[0]):
        _refuse_extras(context, words)
    with client(log) as pool:
        if is_file:
            ids = pool.submit_file(words[0], after=parents, warn=note)
        else:
            ids = pool.submit(words, count=count, warn=note, **options)
        if missing := pool.status().missing:
            note(f"nothing will run yet, because the pool has {listed([f'no {part}' for part in missing])}")
        if not json:
            for cluster, jobs in groupby(ids, key=lambda job: job.partition(".")[0]):
                say(f"{len(list(jobs))} job(s) submitted to cluster {cluster}.")
        outcomes = pool.wait(*ids) if wait else []
    if json:
        print_json({"jobs": ids} | ({"outcomes": list(map(for_json, outcomes))} if wait else {}))
    else:
        print_outcomes(outcomes)
    if not all(outcome.ok for outcome in outcomes):
        raise typer.Exit(CHECK_FAILED)


def _refuse_extras(context: typer.Context, words: list[str]) -> None:
    given = [
        option.opts[0]
        for option in context.command.params
        if option.name not in _FOR_FILES_TOO and context.params[str(option.name)] not in (option.default, (), [])
    ]
    if extras := [*given, *words[1:]]:
        raise MatchlogError(f"{words[0]} is read as a submit file, so {listed(extras)} must go in the file")
