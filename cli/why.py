"""`matchlog why`: explain what happened to a job."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import Json, LogLocation, RerunPolicies
from matchlog.cli.output import print_json, say
from matchlog.runtime.live import default_log
from matchlog.words import instant

app = typer.Typer()


@app.command()
def why(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")],
    log: LogLocation = None,
    policies: RerunPolicies = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="As of this log time, not the end.")] = None,
    json: Json = False,
) -> None:
    """Say why a job waited, or ran where it did.

    \b
    Example:
      matchlog why 42 --log run.db --at 3600
    """
    with redirect_stdout(sys.stderr):  # A policy may print.
        result = api.why(job, log or default_log(), *policies or (), at=at)
    if json:
        print_json(result)
        return
    say(f"Job {result.job} is {result.status}, as of {instant(round(result.time * 1000))}.", *result.notes)
    say(*filter(None, [result.policy_fault]))
    say(*(f"  {line}" for line in result.story))
    for cycle in result.cycles:
        verb = "would have " * cycle.shadow + ("placed it" if cycle.placed else "left it waiting")
        say(f"Cycle {cycle.cycle} ({instant(round(cycle.time * 1000))}, policy {cycle.policy}) {verb}:")
        say(*(f"  {reason.text}" for reason in cycle.reasons))
        is_explained = not any(reason.kind in ("diverged", "error") for reason in cycle.reasons)
        if is_explained and not cycle.placed and result.status == "idle":
            helps = all(reason.waiting_helps for reason in cycle.reasons)
            say("  Waiting can help." if helps else "  Waiting will not help.")
    if result.status == "idle" and not result.cycles:
        say("No cycle has seen it yet. " * (not result.policy_fault) + "As the pool stood:")
        say(*([f"  {reason.text}" for reason in result.obstacles] or ["  It fitted, and had only to get its turn."]))
    say(*dict.fromkeys(f"Source: {cycle.source_change}" for cycle in result.cycles if cycle.source_change))
