"""`matchlog verify`: check a log's hashes and decisions."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import CHECK_FAILED, LOG_HELP, Json, LogLocation, RerunPolicies
from matchlog.cli.output import print_json, progress_bar, say
from matchlog.runtime.live import default_log
from matchlog.words import count, instant

if TYPE_CHECKING:
    from matchlog.replay.audit.verify import Verification

app = typer.Typer()


@app.command()
def verify(
    log: Annotated[str | None, typer.Argument(metavar="LOG", help=LOG_HELP)] = None,
    log_option: LogLocation = None,
    policies: RerunPolicies = None,
    snapshots: Annotated[bool, typer.Option("--snapshots", help="Restart from each snapshot on the way.")] = False,
    json: Json = False,
) -> None:
    """Check a log's hashes, and run every cycle again.

    \b
    Example:
      matchlog verify run.db --policy mine.py:shortest_first
    """
    log = log or log_option or default_log()
    with progress_bar() as progress, redirect_stdout(sys.stderr):  # A policy may print.
        result = api.verify(log, *policies or (), snapshots=snapshots, progress=progress)
    print_json(result) if json else _print_verification(result)
    if not result.ok:
        raise typer.Exit(CHECK_FAILED)


def _print_verification(result: "Verification") -> None:
    if damage := result.damage:
        say(f"Integrity: DAMAGED at position {damage.position}: {damage.cause}")
    elif unchecked := result.unchecked_events:
        whole = f"{result.events - unchecked:,} of {count(result.events, 'event')}"
        say(f"Integrity: {whole} are whole, with digest {result.digest}")
        say(f"  It could not check {count(unchecked, 'event')} of format 1, whose private fields only admins get.")
    else:
        say(f"Integrity: all {count(result.events, 'event')} are whole, with digest {result.digest}")
    if result.repairs:
        say("  It was saved by log repair, which put placeholders where events were lost.")
    if result.unchecked_private:
        say(f"  Other users' private parts are checked only as hashes in the chain: {result.unchecked_private:,}.")
    if first := result.first_divergence:
        say(f"Decisions: {result.diverged:,} of {count(result.cycles, 'cycle')} DIVERGED")
        say(f"  The first is cycle {first.cycle}, at position {first.position} ({instant(round(first.time * 1000))})")
        say(f"  recorded: {first.recorded}", *f"  replayed: {first.replayed}".split("\n"))
        if not result.source_changes:
            say("  The policy's own file is unchanged. Look for a change in what it imports or reads,")
            say("  and for a clock, unseeded randomness, a global, a fold that it alters, or a set's order.")
    elif unchecked := result.unchecked_cycles:
        say(f"Decisions: {result.cycles - unchecked:,} of {count(result.cycles, 'cycle')} came out the same")
        say("  The rest cannot be checked, since they read events that are lost.")
    else:
        say(f"Decisions: all {count(result.cycles, 'cycle')}{' before the damage' * bool(damage)} came out the same")
    say(*(f"Source: {change}" for change in result.source_changes))
    say(*(f"Version: {change}" for change in result.version_changes))
