"""`matchlog log`: back up, archive or repair a log."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import PoolLog
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, say
from matchlog.runtime import live
from matchlog.words import count, instant, listed

if TYPE_CHECKING:
    from matchlog.events.upkeep import Loss

app = typer.Typer()
commands = typer.Typer(
    help="""Back up, archive or repair a log.

    \b
    Example:
      matchlog log backup monday.db
    """
)
app.add_typer(commands, name="log")

NewFile = Annotated[str, typer.Argument(metavar="FILE", help="The file to write. It must not exist.")]


@commands.command()
def backup(file: NewFile, log: PoolLog = None, json: Json = False) -> None:
    """Copy a log to one file, while the pool runs.

    \b
    Example:
      matchlog log backup monday.db --log pool.db
    """
    from matchlog.events import upkeep

    done = upkeep.backup(log or live.default_log(), file)
    if json:
        return print_json(done)
    say(f"{done.path} has the log up to event {done.events:,}, with digest {done.digest}.")
    if done.archives:
        say(f"Its older events are in {listed(done.archives)}, which you must back up too.")


@commands.command()
def archive(
    before: Annotated[str, typer.Option(metavar="TIME", help="A date, or an age such as 30d. Older events are moved.")],
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="The file to write. By default, a new one beside the log.")
    ] = None,
    log: PoolLog = None,
    json: Json = False,
) -> None:
    """Move old events to a file, which why, verify and replay still read.

    \b
    Example:
      matchlog log archive 2026.db --before 2027-01-01 --log pool.db
    """
    from matchlog.events import upkeep

    done = upkeep.archive(log or live.default_log(), file, before=before)
    if json:
        return print_json(done)
    if done.path is None:
        return say("No event is old enough to move.")
    say(f"Moved {count(done.events, 'event')}, up to {instant(round(done.time * 1000))}, to {done.path}.")


@commands.command()
def repair(file: NewFile, log: PoolLog = None, json: Json = False) -> None:
    """Save what can be read of a damaged log into a new one, and list what is lost.

    \b
    Example:
      matchlog log repair mended.db --log pool.db
    """
    from matchlog.events import upkeep

    done = upkeep.repair(log or live.default_log(), file)
    if json:
        return print_json(done)
    say(f"Saved {count(done.events, 'event')} to {done.path}.", *map(_describe, done.lost))
    for words, jobs in (
        ("Jobs that were submitted in the lost events", done.lost_jobs),
        ("Jobs whose command or reason is lost", done.lost_private),
        ("Jobs now on hold, to check and then release or remove", done.held),
    ):
        if jobs:
            say(f"{words}: {', '.join(jobs)}.")
    if not (done.lost or done.lost_private):
        say("Nothing was lost.")
    if done.archives:
        say(f"Its older events are in {listed(done.archives)}, which it still needs.")


def _describe(loss: "Loss") -> str:
    since = instant(round(loss.since * 1000))
    if loss.last is None or loss.until is None:
        return f"Lost: any event from {loss.first:,} on, after {since}."
    return f"Lost: events {loss.first:,} to {loss.last:,}, between {since} and {instant(round(loss.until * 1000))}."
