"""`matchlog check`: property-test a policy."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, progress_bar, say
from matchlog.words import count, listed

app = typer.Typer()


@app.command()
def check(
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
    Example:
      matchlog check mine.py:shortest_first --property no_starvation
    """
    from matchlog import testing
    from matchlog.replay.testing.strategies import expect_features

    left_out = {name.strip().lower().replace("-", "_"): False for names in without or () for name in names.split(",")}
    expect_features(left_out)
    among = testing.scenarios(max_machines=max_machines, max_jobs=max_jobs, **left_out)
    with progress_bar() as progress, redirect_stdout(sys.stderr):  # What a policy prints must not spoil the result.
        verdict = testing.search(
            policy,
            *properties or (),
            examples=examples,
            seed=seed,
            among=among,
            log=log,
            shrink_time=shrink_time,
            progress=progress,
        )
    if json:
        print_json(verdict)
    elif verdict.failure:
        say(*str(verdict.failure).split("\n"))
    else:
        checked = listed(verdict.properties, len(verdict.properties))
        say(f"{verdict.policy} passed {count(verdict.examples, 'scenario')} (seed {seed}): {checked}.")
    if not verdict.ok:
        raise typer.Exit(CHECK_FAILED)
