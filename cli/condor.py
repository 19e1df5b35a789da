"""`matchlog condor`: gather, record, shadow or steer a real HTCondor pool."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matchlog.cli.monitoring import MetricsAddress, monitored
from matchlog.cli.options import CHECK_FAILED, Json, taking
from matchlog.cli.output import print_json, print_table, say
from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.runtime import condor
from matchlog.runtime.condor.settings import (
    DEFAULT_GATHER_TIMEOUT,
    DEFAULT_INTERVAL,
    DEFAULT_LEASE,
    DEFAULT_MAX_EVICTIONS,
    DEFAULT_PIN_TIMEOUT,
    DEFAULT_TIMEOUT,
)
from matchlog.words import count, listed

if TYPE_CHECKING:
    from matchlog.runtime.condor.modes import Options

app = typer.Typer()
commands = typer.Typer(
    help="""Gather a real HTCondor pool's files, record it, shadow it with a policy, or let the policy steer it.

    \b
    Example:
      matchlog condor shadow --policy fairshare --log pool.db
    """
)
app.add_typer(commands, name="condor")

_INTERVAL, _TIMEOUT, _LEASE, _PIN_TIMEOUT = (
    f"{seconds:g}s" for seconds in (DEFAULT_INTERVAL, DEFAULT_TIMEOUT, DEFAULT_LEASE, DEFAULT_PIN_TIMEOUT)
)

Log = Annotated[
    str, typer.Option("--log", envvar="MATCHLOG_LOG", metavar="LOG", help="The log to start, or to carry on with.")
]
Policy = Annotated[
    str, typer.Option("--policy", "-p", metavar="POLICY", help="A built-in policy, or file.py:function.")
]
Pool = Annotated[
    str | None, typer.Option(metavar="HOST", help="The collector, if not the one in HTCondor's configuration.")
]
Schedds = Annotated[list[str] | None, typer.Option("--schedd", metavar="NAME", help="Only this schedd. Repeatable.")]
Users = Annotated[list[str] | None, typer.Option("--user", metavar="NAME", help="Only this user's jobs. Repeatable.")]
Constraint = Annotated[str | None, typer.Option(metavar="EXPRESSION", help="Only the jobs for which this is true.")]
Lease = Annotated[str, typer.Option(metavar="TIME", help="How long jobs wait for steering that has stopped.")]
Interval = Annotated[str, typer.Option(metavar="TIME", help="The time between polls.")]
Timeout = Annotated[str, typer.Option(metavar="TIME", help="The longest that a call to a daemon may take.")]
Duration = Annotated[
    str | None, typer.Option(metavar="TIME", help="Stop after this long, not at Ctrl-C. 0 is one poll.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="The seed of the policy's random source.")]


@commands.command()
def gather(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new folder, or one that gather has filled.")],
    pool: Pool = None,
    schedds: Schedds = None,
    timeout: Timeout = f"{DEFAULT_GATHER_TIMEOUT:g}s",
    json: Json = False,
) -> None:
    """Collect what a replay needs from every schedd. Only reads. Run it again to add what is new.

    \b
    Example:
      matchlog condor gather pool
      matchlog replay pool --policy htcondor
    """
    result = condor.gather(folder, pool=pool, schedds=schedds or (), timeout=timeout)
    if json:
        print_json(result)
    else:
        say(f"Gathered {count(result.slots, 'slot')} of HTCondor {result.condor_version or 'of no known version'}.")
        rows = [
            (each.name, *(f"{n:,}" for n in (each.finished, each.events, each.dags, each.queued)))
            for each in result.schedds
        ]
        print_table(("schedd", "new jobs", "new events", "new DAGs", "in queue"), rows)
        say(
            *result.notes,
            *result.problems,
            f"Next: {shlex.join(['matchlog', 'replay', folder, '--policy', 'htcondor'])}",
        )
    if result.problems:
        raise typer.Exit(CHECK_FAILED)


def _follow_options(
    pool: Pool = None,
    schedds: Schedds = None,
    interval: Interval = _INTERVAL,
    timeout: Timeout = _TIMEOUT,
    duration: Duration = None,
    metrics: MetricsAddress = None,
) -> None:
    """Which pool to follow, and how."""


@commands.command()
@taking(_follow_options)
def record(
    log: Log,
    json: Json = False,
    **following: Any,
) -> None:
    """Write what happens in the pool to a log. Only reads.

    \b
    Example:
      matchlog condor record --log pool.db --duration 3600
    """
    with _following("record", log, json, **following) as options:
        summary = condor.record(log, **options)
    print_json(summary) if json else say(_activity(summary))


@commands.command()
@taking(_follow_options)
def shadow(
    log: Log,
    policy: Policy = "fairshare",
    seed: Seed = 0,
    json: Json = False,
    **following: Any,
) -> None:
    """Record, and say where a policy would have decided otherwise. Only reads.

    \b
    Example:
      matchlog condor shadow --policy mine.py:shortest_first --log pool.db
    """
    with _following("shadow", log, json, **following) as options:
        summary = condor.shadow(log, policy, seed=seed, **options)
    if json:
        return print_json(summary)
    say(_activity(summary), _agreement(summary))
    say(f"Counted as chosen, for being an identical job's slot or a tie: {summary.equivalent:,}.")
    say(f"It would have started {count(summary.passed_over, 'job')} that HTCondor passed over.")
    if starts := [f"{job} on {slot}" for job, slot in summary.would_start.items()]:
        say(f"It would now start {listed(starts)}.")


@commands.command()
@taking(_follow_options)
def steer(
    log: Log,
    policy: Policy = "fairshare",
    users: Users = None,
    constraint: Constraint = None,
    lease: Lease = _LEASE,
    pin_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="Withdraw a pin that has not started after this long.")
    ] = _PIN_TIMEOUT,
    max_evictions: Annotated[
        int, typer.Option(min=0, metavar="N", help="Evict at most this many jobs a minute. 0 switches evictions off.")
    ] = DEFAULT_MAX_EVICTIONS,
    seed: Seed = 0,
    json: Json = False,
    **following: Any,
) -> None:
    """Record, and carry out a policy's plans. See `condor setup` first.

    \b
    Example:
      matchlog condor steer --policy mine.py:shortest_first --log pool.db --user alice
    """
    with _following("steer", log, json, **following) as options:
        summary = condor.steer(
            log,
            policy,
            users=users or (),
            constraint=constraint,
            lease=lease,
            pin_timeout=pin_timeout,
            max_evictions=max_evictions,
            seed=seed,
            **options,
        )
    if json:
        return print_json(summary)
    say(_activity(summary), _agreement(summary))
    say(f"Starts on a reused claim: {summary.successors:,}. Matches withdrawn: {summary.withdrawn:,}.")
    say(f"Evictions: {summary.evictions:,}; held up by --max-evictions: {summary.delayed_evictions:,}.")
    if summary.median_delay is not None:
        say(f"From match to start: median {summary.median_delay:.1f} s, 95th percentile {summary.p95_delay:.1f} s.")
    say(f"Unless steering resumes, HTCondor schedules the waiting jobs itself after {lease}.")


@commands.command()
def setup(
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Only print the configuration to add. Needs no pool.")
    ] = False,
    login: Annotated[str | None, typer.Option(metavar="NAME", help="Who will steer, if not you.")] = None,
    users: Users = None,
    constraint: Constraint = None,
    lease: Lease = _LEASE,
    pool: Pool = None,
    schedds: Schedds = None,
    timeout: Timeout = _TIMEOUT,
    json: Json = False,
) -> None:
    """Check the pool and your rights, and say what steering still needs. Edits only a held job of its own.

    \b
    Examples:
      matchlog condor setup --print-config --user alice > /etc/condor/config.d/90-matchlog
      matchlog condor setup --user alice
    """
    if print_config:
        config = condor.gate_config(login=login, users=users or (), constraint=constraint, lease=lease)
        return print_json({"config": config}) if json else print(config, end="")
    if login or lease != _LEASE:
        raise MatchlogError("--login and --lease only shape the configuration: add --print-config, or leave them out")
    readiness = condor.setup(
        users=users or (), constraint=constraint, pool=pool, schedds=schedds or (), timeout=timeout
    )
    if json:
        print_json(readiness)
    else:
        rows = [[finding.status, finding.subject, finding.text] for finding in readiness.findings]
        print_table(["STATUS", "SUBJECT", "FINDING"], rows, (0, 1, 2))
        short = "Ready to record and shadow, but not to steer." if readiness.can_record else "Not ready."
        say("", "Ready to record, shadow and steer." if readiness.can_steer else short)
    if not readiness.can_steer:
        raise typer.Exit(CHECK_FAILED)


@commands.command()
def undo(pool: Pool = None, schedds: Schedds = None, timeout: Timeout = _TIMEOUT, json: Json = False) -> None:
    """Release every gated job to HTCondor's own scheduling.

    \b
    Example:
      matchlog condor undo
    """
    releases = condor.undo(pool=pool, schedds=schedds or (), timeout=timeout)
    if json:
        print_json({"released": sum(release.released for release in releases), "schedds": releases})
    for release in () if json else releases:
        error = f", but {release.error}" if release.error else ""
        say(f"{release.schedd}: released {count(release.released, 'job')}{error}.")
        if release.gates_new_jobs:
            say("  It still gates new jobs: remove matchlog's configuration, and run condor_reconfig -schedd.")
    if any(release.error for release in releases):
        raise typer.Exit(CHECK_FAILED)


@contextmanager
def _following(
    command: str,
    log: str,
    json: bool,
    *,
    pool: str | None,
    schedds: list[str] | None,
    interval: str,
    timeout: str,
    duration: str | None,
    metrics: str | None,
) -> "Iterator[Options]":
    """The first Ctrl-C or SIGTERM ends the run with its summary. A second ends it at once."""
    stop = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        signal.signal(number, before[number])
        threading.Thread(target=stop.set).start()  # The interrupted code may hold the event's lock.

    before = {int(number): signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with monitored(f"condor {command}", log, metrics, json, sys.stderr if json else sys.stdout) as served:
            yield {
                "pool": pool,
                "schedds": schedds or (),
                "interval": interval,
                "timeout": timeout,
                "duration": duration,
                "stop": stop,
                "tell": logger().info,
                "on_poll": served.note_poll if served else None,
            }
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _activity(summary: "condor.Summary") -> str:
    return f"Jobs recorded: {summary.submitted:,} submitted, {summary.started:,} started, {summary.finished:,} ended."


def _agreement(summary: "condor.Summary") -> str:
    failed = f" ({summary.failed_cycles:,} failed)" if summary.failed_cycles else ""
    return (
        f"The policy ran {count(summary.cycles, 'cycle')}{failed}. "
        f"Starts on the slot that it chose: {summary.as_planned:,}; on another: {summary.elsewhere:,}; "
        f"of jobs that it left waiting: {summary.unplanned:,}."
    )
