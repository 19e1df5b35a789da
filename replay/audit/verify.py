"""Verifies a log: checks every hash, and runs every cycle again on the history that it saw."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import TypeVar

from msgspec import Struct

from matchlog.events.batch import Entry, unpack
from matchlog.events.fold import Fact
from matchlog.events.logs import Log, LogDamaged, LogSource, using
from matchlog.events.private import public_cycle
from matchlog.events.read_private import pages
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import read_snapshots
from matchlog.events.types import CycleCompleted, LogRepaired, PolicyChosen, SuccessorsChosen
from matchlog.policies.runner import PolicyRunner
from matchlog.policies.successors import Lookahead
from matchlog.replay.audit.describe import describe_decisions, describe_successors
from matchlog.replay.audit.rerun import PolicyResolver, outcome, source_change, version_change
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy, PolicyNeeded, PolicySource

T = TypeVar("T")

_PROGRESS_EVENTS = 4096


class Damage(Struct, frozen=True):
    """Where the log first fails its integrity check, and why."""

    position: int
    cause: str


class Divergence(Struct, frozen=True):
    """A cycle whose rerun differs from the log, with the first decision that differs. Cycles count from 1."""

    cycle: int
    position: int
    time: float
    recorded: str
    replayed: str


class Verification(Struct):
    """What `verify` found. Damage or a divergence makes `ok` false. A changed source or version does not."""

    ok: bool = True
    #: How many events are intact, and how many of those the fold refused.
    events: int = 0
    refused: int = 0
    #: Events whose hashes this login cannot check: format 1 kept private fields in their batches, so it gets copies.
    unchecked_events: int = 0
    #: Private parts that belong to other users. Only the references to them were checked.
    unchecked_private: int = 0
    cycles: int = 0
    diverged: int = 0
    #: Cycles that came out otherwise, but had read events that were lost before a repair. They are not in `diverged`.
    unchecked_cycles: int = 0
    repairs: int = 0
    first_divergence: Divergence | None = None
    damage: Damage | None = None
    source_changes: list[str] = []
    version_changes: list[str] = []
    snapshots_used: int = 0
    digest: str | None = None


def verify(
    log: LogSource,
    *policies: PolicySource,
    snapshots: bool = False,
    progress: Callable[[str, int, int], None] | None = None,
) -> Verification:
    """Check a log's integrity and re-run its cycles. Policies that are not built in must be given.

    With `snapshots`, the state and the policy's folds are restored from each snapshot as it is passed,
    as they would be after a restart.
    """
    result = Verification()
    with using(log) as opened:
        try:
            head = opened.head()
            checker = _CycleChecker(opened, PolicyResolver(opened, policies), result, snapshots)
            # This reader runs ahead to learn which cycles were accepted. The policy's reader stops where each read.
            ahead = StateReader(opened)
            for entry in _checked_entries(opened, head.position, result):
                fact = ahead.apply(entry)
                try:
                    checker.observe(fact, entry.format_version)
                except PolicyNeeded as needed:
                    _check_hashes(opened, head.position)  # This needs no policy, and damage matters more.
                    raise PolicyNeeded(f"every hash is right, but {needed}") from None
                if progress and not fact.position % _PROGRESS_EVENTS:
                    progress("verify", fact.position, head.position)
            opened.check_storage()
            result.digest = head.digest
        except LogDamaged as damage:
            result.damage = Damage(damage.position, damage.cause)
    result.ok = result.damage is None and not result.diverged
    return result


def _checked_entries(log: Log, last: int, result: Verification) -> Iterator[Entry]:
    """The entries up to position `last`. Checks every hash that this login can, and counts the others in `result`."""
    sees_all = log.sees_all_private()
    for page in pages(_unpacked(log, last, result)):
        refs = [entry.private for entry in page if entry.private and entry.private.hash]
        parts = log.private_parts(refs)
        unread = [ref for ref in refs if ref not in parts]
        if unread and sees_all:
            raise LogDamaged(log.name, unread[0].position, "the event's private part is missing")
        result.unchecked_private += len(unread)
        yield from page


def _unpacked(log: Log, last: int, result: Verification) -> Iterator[Entry]:
    for batch in log.checked_batches():
        result.unchecked_events += batch.count * batch.is_copy
        yield from unpack(batch)
        if batch.head.position >= last > 0:
            return


def _check_hashes(log: Log, last: int) -> None:
    for _ in _checked_entries(log, last, Verification()):
        pass
    log.check_storage()


class _CycleChecker:
    """Runs each accepted cycle again, and records in the result how it compares with the log."""

    def __init__(self, log: Log, resolver: PolicyResolver, result: Verification, use_snapshots: bool) -> None:
        self._log = log
        self._resolver = resolver
        self._result = result
        self._runner = PolicyRunner(StateReader(log))
        # One pass over the log serves every cycle, since `advance` would read a whole batch again for each.
        self._entries = log.entries()
        self._snapshots = list(read_snapshots(log)) if use_snapshots else []
        self._policy: NamedPolicy | None = None
        #: The position of each divergence.
        self._diverged: list[int] = []

    def observe(self, fact: Fact, format_version: int) -> None:
        self._result.events = fact.position
        if fact.refusal:
            self._result.refused += 1
        elif type(fact.event) is CycleCompleted:
            self._check(fact, fact.event, format_version)
        elif type(fact.event) is SuccessorsChosen:
            self._check_successors(fact, fact.event)
        elif type(fact.event) is PolicyChosen:
            self._policy = self._resolver.policy_for(fact.event)
            _add_once(self._result.source_changes, source_change(fact.event, self._policy))
            _add_once(self._result.version_changes, version_change(fact.event))
        elif type(fact.event) is LogRepaired:
            self._excuse_since(fact.event.first_lost)

    def _excuse_since(self, position: int) -> None:
        result = self._result
        del self._diverged[bisect_left(self._diverged, position) :]
        result.repairs += 1
        result.unchecked_cycles += result.diverged - len(self._diverged)
        result.diverged = len(self._diverged)
        if not result.diverged:
            result.first_divergence = None

    def _check(self, fact: Fact, recorded: CycleCompleted, format_version: int) -> None:
        result, policy = self._result, self._policy
        assert policy is not None, "the fold refuses a cycle that comes before any policy"
        self._advance_to(recorded.read)
        result.cycles += 1
        # A policy that keeps state between calls would repeat the log on one call. A second call exposes it.
        for _ in range(1 if policy.built_in else 2):
            cycle = self._runner.run(policy.function)
            replayed, error = cycle.event, cycle.error
            if _compared(replayed, format_version) != _compared(recorded, format_version):
                was, now = _first_difference(recorded, replayed, describe_decisions)
                self._diverge(fact, was, str(PolicyFailed.of(error, "the policy")) if error else now)
                return

    def _check_successors(self, fact: Fact, recorded: SuccessorsChosen) -> None:
        assert self._policy is not None, "the fold refuses successors that come before any policy"
        self._advance_to(recorded.read)
        replayed = Lookahead(self._runner, self._policy.function).rerun(recorded)
        if replayed != recorded:
            self._diverge(fact, *_first_difference(recorded, replayed, describe_successors))

    def _diverge(self, fact: Fact, recorded: str, replayed: str) -> None:
        result = self._result
        result.diverged += 1
        self._diverged.append(fact.position)
        if result.first_divergence is None:
            result.first_divergence = Divergence(result.cycles, fact.position, fact.time, recorded, replayed)

    def _advance_to(self, position: int) -> None:
        while self._runner.state.position < position:
            self._runner.reader.apply(next(self._entries))
            if self._snapshots and self._snapshots[-1].fields.position == self._runner.state.position:
                self._runner = PolicyRunner(StateReader(self._log, self._snapshots.pop()))
                self._result.snapshots_used += 1


def _compared(cycle: CycleCompleted, format_version: int) -> object:
    """A cycle of format 1 is compared without the commands that it filled in, which no policy sees."""
    return outcome(public_cycle(cycle) if format_version == 1 else cycle)


def _first_difference(recorded: T, replayed: T, describe: Callable[[T], Iterator[str]]) -> tuple[str, str]:
    pairs = zip_longest(describe(recorded), describe(replayed), fillvalue="nothing more")
    return next(((was, now) for was, now in pairs if was != now), (repr(recorded), repr(replayed)))


def _add_once(notes: list[str], note: str | None) -> None:
    if note is not None and note not in notes:
        notes.append(note)
