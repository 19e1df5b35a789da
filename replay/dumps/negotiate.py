"""One cycle of any policy over a pool's dumps."""

import time
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from matchlog import policies
from matchlog.classad import Ad
from matchlog.classad.values import literal
from matchlog.errors import InputError, MatchlogError
from matchlog.events.batch import Entry
from matchlog.events.logs import SqliteLog
from matchlog.events.model import HELD, Job, Match
from matchlog.events.permissions import REPLAY
from matchlog.events.reader import ListReader
from matchlog.events.substitutions import SUBSTITUTION, reference
from matchlog.events.types import CycleCompleted, Event, JobSubmitted, MachineAdvertised
from matchlog.policies import Plan
from matchlog.policies.reasons import Reason
from matchlog.policies.runner import PolicyRunner, why_unmatched
from matchlog.replay.dumps.read import Dumps
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces.assembly.condor_version import version_notes
from matchlog.runtime.condor.privacy import public
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Time, parse_time
from matchlog.words import count

#: The year 9999.
_LATEST = 253_402_300_799


class Matched(Struct, frozen=True):
    job: str
    #: For a job on several slots, the first.
    slot: str
    slots: list[str]
    #: The jobs that it preempts.
    preempts: list[str]
    #: What the match gives the job, such as attributes with `$$()` filled in, as expression text.
    attrs: dict[str, str]


class Unmatched(Struct, frozen=True):
    job: str
    reason: str
    #: The reason's parts, each as a word such as `requirements`, `limit`, `quota` or `priority`.
    kinds: list[str]
    waiting_helps: bool


class Negotiation(Struct, frozen=True):
    policy: str
    now: float
    matches: list[Matched]
    unmatched: list[Unmatched]
    #: The jobs that are on hold, and so are in neither list.
    held: list[str]
    #: The CPU time that the policy took.
    cycle_seconds: float
    #: The scheduling knobs that the configuration sets and that no built-in policy reads.
    unmodelled: list[str]
    notes: list[str]


def negotiate(
    machines: FilePath,
    jobs: FilePath,
    *,
    config: FilePath | None = None,
    userprio: FilePath | None = None,
    condor_version: str | None = None,
    policy: PolicySource = "htcondor",
    now: Time | None = None,
    seed: int = 0,
    log: FilePath | None = None,
) -> Negotiation:
    """Run one cycle over what `condor_status` and `condor_q` print, and say why each other job is left.

    `now` is the time that expressions see: by default, when the dumps were taken. `log` keeps the cycle for `why`.
    """
    now = None if now is None else parse_time("--now", now)
    if now is not None and not 0 <= now <= _LATEST:
        raise MatchlogError(f"--now must lie between 1970 and the year 9999, not at {now:g} s")
    named = load_policy(policy)
    dumps = Dumps(machines, jobs, config, userprio, now, condor_version)
    dumps.notes += version_notes(dumps.knobs) if named.function is policies.htcondor else []
    if elsewhere := len(dumps.running_elsewhere):
        dumps.notes.append(f"Left out as running on no slot of the dump: {count(elsewhere, 'job')}.")
    events = [*dumps.events(), named.chosen(plain(seed))]
    runner = _runner_after(events, dumps.now)
    started = time.process_time()
    plan, cycle = _run(runner, named, dumps)
    cycle_seconds = time.process_time() - started
    unmatched = list(_unmatched(plan, runner.history.idle))
    if log is not None:
        _keep(_public_events(events, cycle, named, dumps), runner.state.now_ms, log)
    return Negotiation(
        str(named),
        dumps.now,
        list(map(_matched, plan.matches.values())),
        unmatched,
        [job.id for job in runner.state.jobs.values() if job.status is HELD],
        cycle_seconds,
        dumps.unmodelled,
        dumps.notes,
    )


def _runner_after(events: Iterable[Event], now: float) -> PolicyRunner:
    """The events are folded but written to no log, since hashing them would cost more than the cycle does."""
    now_ms = round(now * 1000)
    reader = ListReader(Entry(position, now_ms, REPLAY, event, 1) for position, event in enumerate(events, 1))
    for fact in reader.past():
        if fact.refusal:
            raise MatchlogError(f"the dumps do not describe a pool: {fact.refusal}")
    return PolicyRunner(reader)


def _run(runner: PolicyRunner, policy: NamedPolicy, dumps: Dumps) -> tuple[Plan, CycleCompleted]:
    result = runner.run(policy.function)
    if isinstance(result.error, InputError):  # A bad value of a knob, which is found only when a policy reads it.
        raise dumps.placed(result.error) from None
    if result.error is not None:
        raise PolicyFailed.of(result.error, f"policy {policy}") from result.error
    assert result.plan is not None
    return result.plan, result.event


def _public_events(events: list[Event], cycle: CycleCompleted, policy: NamedPolicy, dumps: Dumps) -> list[Event]:
    """The events for a log. If the ads held secrets, the cycle is run again without them, so that the log verifies."""
    if (public_events := list(map(_without_secrets, events))) == events:
        return [*events, cycle]
    _, public_cycle = _run(_runner_after(public_events, dumps.now), policy, dumps)
    if {each.job: each.shares for each in public_cycle.matches} != {each.job: each.shares for each in cycle.matches}:
        dumps.notes.append("The log leaves out arguments and secrets, and without them its cycle has other matches.")
    return [*public_events, public_cycle]


def _without_secrets(event: Event) -> Event:
    if not isinstance(event, JobSubmitted | MachineAdvertised):
        return event
    shown, _ = public(event.attrs, lambda name: True, ())
    for name in event.attrs.keys() - shown.keys():
        # A slot that lacks what `$$()` names does not match, so the references stay.
        if "$$(" in event.attrs[name] and isinstance(text := Ad(event.attrs)[name], str):
            shown[name] = literal(" ".join(map(reference, SUBSTITUTION.finditer(text))))
    return replace(event, attrs={name: shown[name] for name in event.attrs if name in shown})


def _keep(events: list[Event], now_ms: int, path: FilePath) -> None:
    with SqliteLog.create(path) as log:
        writer = SimulatedLogWriter(log)
        for event in events:
            writer.append(event, now_ms)
        writer.flush()


def _matched(match: Match) -> Matched:
    return Matched(match.job, match.machine, [share.machine for share in match.shares], [*match.victims], match.attrs)


def _unmatched(plan: Plan, idle: Iterable[Job]) -> Iterator[Unmatched]:
    return (_account(job, reasons) for job, reasons in why_unmatched(plan, idle))


def _account(job: Job, reasons: list[Reason]) -> Unmatched:
    helps = all(reason.waiting_helps for reason in reasons)
    texts = [reason.text for reason in reasons] or ["It fitted, but the policy did not place it."]
    text = " ".join([*texts, "Waiting can help." if helps else "Waiting will not help."])
    return Unmatched(job.id, text, [reason.kind for reason in reasons] or ["policy"], helps)
