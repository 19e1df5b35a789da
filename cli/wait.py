"""`matchlog wait`: wait for jobs to end."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import Jobs, PoolLog, for_json, note, print_outcomes
from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, say
from matchlog.runtime import live

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def wait(
    jobs: Jobs = None,
    log: PoolLog = None,
    timeout: Annotated[
        str | None, typer.Option("--timeout", "-wait", metavar="TIME", help="Give up after this long, with status 1.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if a job failed or was removed.")] = False,
    json: Json = False,
) -> None:
    """Wait until jobs have ended: by default, all of yours.

    \b
    Example:
      matchlog wait 12 --timeout 10m --check
    """
    unfinished: list[str] = []
    with live.connect(log, wait=timeout) as pool:
        try:
            outcomes = pool.wait(*jobs or (), timeout=timeout)
        except live.StillRunning as late:
            outcomes, unfinished = late.outcomes, late.unfinished
            note(str(late))
    if json:
        print_json({"outcomes": list(map(for_json, outcomes)), "unfinished": unfinished})
    else:
        print_outcomes(outcomes)
        say(*["All jobs done."] * (not unfinished))
    if unfinished or (check and not all(outcome.ok for outcome in outcomes)):
        raise typer.Exit(CHECK_FAILED)
