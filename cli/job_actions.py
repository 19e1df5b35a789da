"""The commands that act on queued jobs: `rm`, `hold`, `release`, `prio` and `need`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import Constraint, Jobs, PoolLog, client, note
from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, say
from matchlog.errors import MatchlogError

if TYPE_CHECKING:
    from matchlog.runtime.live import Change

app = typer.Typer()

All = Annotated[bool, typer.Option("--all", "-all", help="All of your jobs. For an admin, everyone's.")]
Reason = Annotated[str | None, typer.Option("--reason", "-reason", metavar="TEXT", help="Why, for the log.")]


@app.command()
def rm(
    jobs: Jobs = None,
    log: PoolLog = None,
    every: All = False,
    constraint: Constraint = None,
    reason: Reason = None,
    json: Json = False,
) -> None:
    """Remove jobs, stopping any that run.

    \b
    Example:
      matchlog rm 12.3
    """
    with client(log) as pool:
        _report(
            pool.remove(*jobs or (), constraint=_constraint(jobs, every, constraint), reason=reason),
            "marked for removal",
            json,
        )


@app.command()
def hold(
    jobs: Jobs = None,
    log: PoolLog = None,
    every: All = False,
    constraint: Constraint = None,
    reason: Reason = None,
    json: Json = False,
) -> None:
    """Keep jobs from running. One that runs is stopped, and will start afresh.

    \b
    Example:
      matchlog hold 12 --reason "wrong input"
    """
    with client(log) as pool:
        _report(pool.hold(*jobs or (), constraint=_constraint(jobs, every, constraint), reason=reason), "held", json)


@app.command()
def release(
    jobs: Jobs = None, log: PoolLog = None, every: All = False, constraint: Constraint = None, json: Json = False
) -> None:
    """Let held jobs run.

    \b
    Example:
      matchlog release --all
    """
    with client(log) as pool:
        _report(pool.release(*jobs or (), constraint=_constraint(jobs, every, constraint)), "released", json)


@app.command(context_settings={"ignore_unknown_options": True})  # Else -5 would be an option.
def prio(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[+N|-N] [JOBS]...", help="A change, and ids, clusters or owners.")
    ] = None,
    log: PoolLog = None,
    priority: Annotated[int | None, typer.Option("--priority", "-p", metavar="N", help="The new priority.")] = None,
    every: All = False,
    constraint: Constraint = None,
    json: Json = False,
) -> None:
    """Change jobs' priority. Higher goes first selected one user's jobs.

    \b
    Examples:
      matchlog prio -p 10 12.3
      matchlog prio -5 12
    """
    changes = [int(word) for word in words or () if re.fullmatch(r"[-+]\d{1,18}", word)]
    jobs = [word for word in words or () if word[:1] not in "-+"]
    if len(changes) + (priority is not None) != 1 or len(changes) + len(jobs) != len(words or ()):
        raise MatchlogError("give one of -p N, +N and -N, and then the jobs")
    selected, amount = _constraint(jobs, every, constraint), sum(changes) + (priority or 0)
    with client(log) as pool:
        done = pool.set_priority(*jobs, constraint=selected, priority=amount, relative=priority is None)
    _report(done, f"has priority {priority}" if priority is not None else f"moved by {changes[0]:+}", json)


@app.command()
def need(
    jobs: Annotated[list[str], typer.Argument(metavar="JOBS...", help="Ids such as 12.3, cluster numbers or owners.")],
    log: PoolLog = None,
    json: Json = False,
) -> None:
    """Say that you now wait for jobs that you submitted as speculative.

    \b
    Example:
      matchlog need 12.3
    """
    with client(log) as pool:
        _report(pool.need(*jobs), "is needed", json)


def _constraint(jobs: list[str] | None, every: bool, constraint: str | None) -> str | None:
    """The constraint that selects the jobs: `--all` alone means "true"."""
    if every == bool(jobs) and (every or constraint is None):
        raise MatchlogError("name jobs, clusters or owners, or else give --all or --constraint")
    return "true" if every and constraint is None else constraint


def _report(changes: "list[Change]", done: str, json: bool) -> None:
    if json:
        print_json({"changes": changes})
    else:
        for change in changes:
            note(change.refusal) if change.refusal else say(f"Job {change.job} {done}.")
        say(*["No job was changed."] * (not changes))
    if any(change.refusal for change in changes):
        raise typer.Exit(CHECK_FAILED)
