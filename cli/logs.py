"""The commands that read a log and change nothing: `verify`, `why` and `events`."""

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
    if result.unchecked_private:
        say(f"  Other users' private parts are checked only as hashes in the chain: {result.unchecked_private:,}.")
    if first := result.first_divergence:
        say(f"Decisions: {result.diverged:,} of {count(result.cycles, 'cycle')} DIVERGED")
        say(f"  The first is cycle {first.cycle}, at position {first.position} ({instant(round(first.time * 1000))})")
        say(f"  recorded: {first.recorded}", *f"  replayed: {first.replayed}".split("\n"))
        if not result.source_changes:
            say("  The policy's own file is unchanged. Look for a change in what it imports or reads,")
            say("  and for a clock, unseeded randomness, a global, a fold that it alters, or a set's order.")
    else:
        say(f"Decisions: all {count(result.cycles, 'cycle')}{' before the damage' * bool(damage)} came out the same")
    say(*(f"Source: {change}" for change in result.source_changes))
    say(*(f"Version: {change}" for change in result.version_changes))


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
        say("No cycle has seen it yet. As the pool stood:")
        say(*([f"  {reason.text}" for reason in result.obstacles] or ["  It fitted, and had only to get its turn."]))
    say(*dict.fromkeys(f"Source: {cycle.source_change}" for cycle in result.cycles if cycle.source_change))


@app.command()
def events(
    log: LogLocation = None,
    job: Annotated[str | None, typer.Option(metavar="ID", help="Only events about this job.")] = None,
    machine: Annotated[str | None, typer.Option(metavar="NAME", help="Only events about this machine.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TAG", help="Only job.exited, say, or all of job. Repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From this log time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Up to this log time.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    json: Json = False,
) -> None:
    """Print a log, one event a line.

    \b
    Example:
      matchlog events --log run.db --job 42
    """
    from msgspec.json import encode

    from matchlog.replay.audit.events import as_data

    log = log or default_log()
    found = api.read_events(log, job=job, machine=machine, types=types or (), since=since, until=until, follow=follow)
    for data in map(as_data, found):
        if json:
            print(encode(data).decode())
        else:
            start = f"{data.pop('position'):>7}  t={data.pop('time'):<9}  {data.pop('type'):<18}"
            say(" ".join([start, *(f"{key}={encode(value).decode()}" for key, value in data.items())]).rstrip())
        if follow:
            sys.stdout.flush()
