"""Checks that a policy is deterministic: reruns its cycles from the log, here and in other processes, and compares."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby, zip_longest

import msgspec
from msgspec.structs import replace

from matchlog.events import CycleCompleted, MachineAdvertised, Match, Reservation
from matchlog.events.batch import Entry
from matchlog.events.reader import ListReader
from matchlog.policies import Fold
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.audit.describe import describe_decisions
from matchlog.replay.testing.determinism.globals import RetainedState
from matchlog.replay.testing.determinism.processes import OtherProcesses
from matchlog.replay.testing.player import Breach
from matchlog.replay.testing.run import Cycle, Run
from matchlog.words import listed

#: Each is rebuilt from the start of the log, so a long run has only some of its cycles run again.
_MOST_RERUNS = 24


def expect_the_same_elsewhere(run: Run, others: OtherProcesses, seeds: Sequence[int], first: int | None = None) -> None:
    """Raise `Breach` unless processes with those hash seeds agree. If the `first` agrees with the log, ask no more.

    They are compared only with each other. This process has a hash seed of its own, and a test may have patched it.
    """
    if first is not None:
        screened = zip(run.cycles, others.decisions(run, [first]), strict=True)
        if all(each == cycle.decisions for cycle, decisions in screened for each in decisions):
            return
    when = "it depends on a set's order, a hash, an address, a clock or global random state. In another process"
    for cycle, decisions in zip(run.cycles, others.decisions(run, seeds), strict=True):
        for each in decisions:
            expected = cycle.decisions if cycle.decisions in decisions else decisions[0]
            _expect(cycle, "deterministic", when, expected, each)


def expect_the_same_after_restart(run: Run, memory: RetainedState) -> None:
    """Raise `Breach` unless each cycle decides the same from the log alone, with the machines in another order."""
    # Running one cycle twice in a row also shows up state that is out of reach, such as an iterator's.
    busiest = sorted(run.cycles, key=lambda cycle: -len(cycle.decisions.matches))[:1]
    for cycle in run.cycles[:: 1 + len(run.cycles) // _MOST_RERUNS]:
        for _ in range(2 if cycle in busiest else 1):
            if (disturbed := _rerun(cycle, memory, is_reordered=True)) != cycle.decisions:
                _name_the_cause(cycle, memory, disturbed)


def _name_the_cause(cycle: Cycle, memory: RetainedState, disturbed: CycleCompleted) -> None:
    afresh = _rerun(cycle, memory)
    _expect(cycle, "deterministic", "called twice on one history", afresh, _rerun(cycle, memory))
    kept = listed(memory.names) if memory.names else "history.cache, or somewhere else that a restart would lose"
    _expect(cycle, "pure", f"it decides by what it keeps in {kept}. Restarted", cycle.decisions, afresh)
    reordered = _rerun(cycle, memory, is_reordered=True)
    _expect(cycle, "machine_order", "when the machines arrive in reverse order", cycle.decisions, reordered)
    _expect(cycle, "deterministic", "run again on the same history", cycle.decisions, disturbed)


def _rerun(cycle: Cycle, memory: RetainedState, *, is_reordered: bool = False) -> CycleCompleted:
    entries = cycle.run.entries[: cycle.decisions.read]
    runner = PolicyRunner(ListReader(_machines_reversed(entries) if is_reordered else entries))
    memory.reset()
    decisions = runner.run(cycle.run.policy.function).event
    for kind, fold in runner.folds.items():
        if _contents(fold) != _contents(runner.build_fold(kind)):
            message = f"the policy changed its {kind.__name__} fold, which only the fold's update may do"
            raise Breach("pure", message, cycle.run, time=cycle.time)
    return decisions


def _expect(cycle: Cycle, name: str, when: str, expected: CycleCompleted, got: CycleCompleted) -> None:
    if expected == got:
        return
    pairs = zip_longest(describe_decisions(expected), describe_decisions(got), fillvalue="do no more")
    was, now = next(((was, now) for was, now in pairs if was != now), ("give one set of amounts", "give another"))
    before: list[Match | Reservation] = [*expected.matches, *expected.reserved]
    after: list[Match | Reservation] = [*got.matches, *got.reserved]
    jobs = [(one or other).job for one, other in zip_longest(before, after) if one != other]
    raise Breach(name, f"{when}, it would {now} rather than {was}", cycle.run, next(iter(jobs), None), cycle.time)


def _machines_reversed(entries: Sequence[Entry]) -> list[Entry]:
    """The same log, except that machines that arrived together did so in the opposite order."""
    result: list[Entry] = []
    for (is_machine, _), group in groupby(entries, lambda each: (type(each.event) is MachineAdvertised, each.time_ms)):
        same = list(group)
        if is_machine:
            same = [replace(entry, event=other.event) for entry, other in zip(same, reversed(same), strict=True)]
        result += same
    return result


def _contents(fold: Fold) -> bytes | None:
    with suppress(TypeError, OverflowError, msgspec.MsgspecError):
        return msgspec.msgpack.encode(fold, enc_hook=lambda value: None)
    return None
