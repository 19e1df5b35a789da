"""`matchlog check`: property-test a policy."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from matchlog import replay
from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, progress_bar, say
from matchlog.cli.trace_options import Columns, Machines
from matchlog.errors import MatchlogError

app = typer.Typer()

_NEEDS = {
    **dict.fromkeys(("--metric", "--ratio", "--higher-is-better"), "--against"),
    **dict.fromkeys(("--machines", "--columns"), "--like"),
}
_EXCLUDES = {
    "--against": ("--property",),
    "--faults": ("--against", "--property", "--like", "--without", "--max-machines", "--max-jobs", "--shrink-time"),
}


@app.command()
def check(
    context: typer.Context,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A built-in name, or file.py:function.")],
    properties: Annotated[
        list[str] | None,
        typer.Option(
            "--property",
            metavar="NAME",
            help="Also check no_starvation, no_stranding, no_idle_capacity, priority_order, reservations_kept, "
            "share_bounds, rules_kept or file.py:function, with options as name,key=value. Repeatable.",
        ),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Find a scenario on which this policy does much better.")
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="What to compare: a figure of replay, or file.py:function.")
    ] = "max_wait",
    ratio: Annotated[float, typer.Option(metavar="N", help="How many times worse counts as much worse.")] = 2,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="Say that more of your own metric is better.")
    ] = False,
    faults: Annotated[
        bool, typer.Option("--faults", help="Run it in a live pool's actors, through crashes and partitions.")
    ] = False,
    like: Annotated[
        list[str] | None, typer.Option(metavar="TRACE", help="Draw machines and jobs from this trace. Repeatable.")
    ] = None,
    machines: Machines = None,
    columns: Columns = None,
    examples: Annotated[int, typer.Option(min=1, metavar="N", help="How many scenarios to try.")] = 200,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed tries the same scenarios.")] = 0,
    without: Annotated[
        list[str] | None, typer.Option(metavar="FEATURE", help="Leave out gangs, say, or failures. Repeatable.")
    ] = None,
    max_machines: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The largest pool.")] = 4,
    max_jobs: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The most jobs, bursts aside.")] = 12,
    log: Annotated[
        str | None, typer.Option(metavar="FILE", help="Where to write a failure's log, if not in a temporary folder.")
    ] = None,
    shrink_time: Annotated[
        str, typer.Option(metavar="TIME", help="The most CPU time to spend on shrinking a failure.")
    ] = "30",
    json: Json = False,
) -> None:
    """Property-test a policy on generated pools and timelines.

    It must always finish jobs, be deterministic and pure, raise nothing, and ignore the order in which machines came.
    A failure is shrunk to a short timeline and a log.

    \b
    Examples:
      matchlog check mine.py:shortest_first --property no_starvation
      matchlog check sjf --against fcfs --metric max_wait
      matchlog check mine.py:shortest_first --faults
    """
    from matchlog import testing
    from matchlog.replay.testing.strategies import expect_features

    _refuse_unused_options(context)
    left_out: dict[str, Any] = {
        name.strip().lower().replace("-", "_"): False for names in without or () for name in names.split(",")
    }
    expect_features(left_out)
    workload = replay.Workload(like, machines=machines, columns=columns) if like else None
    among = testing.scenarios(max_machines=max_machines, max_jobs=max_jobs, like=workload, **left_out)
    verdict: testing.Verdict | testing.AgainstVerdict | testing.FaultVerdict
    with progress_bar() as progress, redirect_stdout(sys.stderr):  # What a policy prints must not spoil the result.
        runs: dict[str, Any] = {"examples": examples, "seed": seed, "log": log, "progress": progress}
        if faults:
            verdict = testing.search_faults(policy, **runs)
        elif against is not None:
            gap: dict[str, Any] = {"ratio": ratio, "higher_is_better": higher_is_better}
            verdict = testing.search_against(
                policy, against, metric, among=among, shrink_time=shrink_time, **gap, **runs
            )
        else:
            verdict = testing.search(policy, *properties or (), among=among, shrink_time=shrink_time, **runs)
    if json:
        print_json(verdict)
    else:
        say(*str(verdict).split("\n"))
    if not verdict.ok:
        raise typer.Exit(CHECK_FAILED)


def _refuse_unused_options(context: typer.Context) -> None:
    given = {
        each.opts[0]
        for each in context.command.params
        if (source := context.get_parameter_source(each.name or "")) and source.name == "COMMANDLINE"
    }
    for option, needed in _NEEDS.items():
        if option in given and needed not in given:
            raise MatchlogError(f"{option} needs {needed}")
    for option, others in _EXCLUDES.items():
        if option in given and (other := next(filter(given.__contains__, others), None)):
            raise MatchlogError(f"{option} does not go with {other}")
