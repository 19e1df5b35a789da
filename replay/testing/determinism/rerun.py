"""Checks that a policy is deterministic: reruns its cycles from the log in other environments, and compares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, zip_longest

import msgspec
from msgspec.structs import replace

from matchlog.events import CycleCompleted, MachineAdvertised, Match, Reservation
from matchlog.events.batch import Entry
from matchlog.events.reader import ListReader
from matchlog.policies import Fold, History, Plan
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.audit.describe import describe_decisions
from matchlog.replay.testing.determinism.globals import ReachableState, RetainedState
from matchlog.replay.testing.determinism.instrument import SURROUNDINGS, hooked
from matchlog.replay.testing.run import Cycle, Run
from matchlog.replay.testing.scenario import Scenario
from matchlog.replay.testing.simulation import Breach, Simulation
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import listed

ALWAYS_CHECKED = ("no_exceptions", "settles", "deterministic", "pure", "machine_order")

#: Each is rebuilt from the start of the log, so a long run has only some of its cycles run again.
_MOST_RERUNS = 24
#: A policy that draws lots between two things does the same in any one other world half of the time.
_MOST_WORLDS = 8


@contextmanager
def checked_run(policy: NamedPolicy, scenario: Scenario, *, rerun: bool) -> Iterator[Run]:
    """The scenario's run, once it has passed the essentials. Raises `Breach` otherwise. Most need `rerun`."""
    reach = ReachableState(policy.function)
    memory = RetainedState(reach.variables)

    def with_fixed_environment(history: History) -> Plan:
        SURROUNDINGS.enter(history.position, world=0)
        return policy.function(history)

    simulation = Simulation(replace(policy, function=with_fixed_environment), scenario)
    with hooked(reach.functions, SURROUNDINGS), SURROUNDINGS.restoring_random_state():
        try:
            run = simulation.play()
        except Breach:
            if not memory.changed_names():
                raise
        kept = memory.changed_names()
        with memory.temporarily_reset():
            if kept:  # That run may have been swayed by earlier scenarios, and so would not repeat.
                run = Simulation(simulation.run.policy, scenario).play()
            for cycle, world in _trials(run.cycles) if rerun and run.cycles else ():
                _Trial(policy, cycle, memory, kept).judge(world)
            memory.reset()
            yield run


def _trials(cycles: Sequence[Cycle]) -> Iterator[tuple[Cycle, int]]:
    yield from ((cycle, 1) for cycle in cycles[:: 1 + len(cycles) // _MOST_RERUNS])
    # Running one cycle twice in a row also shows up state that is out of reach, such as an iterator's.
    busiest = max(cycles, key=lambda cycle: len(cycle.decisions.matches))
    for world in range(2, _MOST_WORLDS + 1):
        if world <= 3 or SURROUNDINGS.has_drawn():
            yield busiest, world


class _Trial:
    def __init__(self, policy: NamedPolicy, cycle: Cycle, memory: RetainedState, kept: list[str]) -> None:
        self._policy = policy
        self._cycle = cycle
        self._memory = memory
        self._kept = kept

    def judge(self, world: int) -> None:
        """Change everything at once. Only if that matters, change one thing at a time to name the cause."""
        logged = self._cycle.decisions
        disturbed = self._rerun(world, is_reordered=True)
        if disturbed == logged:
            return
        afresh = self._rerun()
        self._expect("deterministic", "called twice on one history", afresh, self._rerun())
        kept = listed(self._kept) if self._kept else "history.cache, or somewhere else that a restart would lose"
        self._expect("pure", f"it decides by what it keeps in {kept}. Restarted", logged, afresh)
        elsewhere = (
            "it depends on a set's order, a hash, an address, a clock or global random state. In another process"
        )
        self._expect("deterministic", elsewhere, logged, self._rerun(world))
        self._expect(
            "machine_order", "when the machines arrive in reverse order", logged, self._rerun(is_reordered=True)
        )
        self._expect("deterministic", "run again on the same history", logged, disturbed)

    def _rerun(self, world: int = 0, *, is_reordered: bool = False) -> CycleCompleted:
        entries = self._cycle.run.entries[: self._cycle.decisions.read]
        runner = PolicyRunner(ListReader(_machines_reversed(entries) if is_reordered else entries))
        history = runner.history
        self._memory.reset()
        SURROUNDINGS.enter(history.position, world=world)
        decisions = runner.run(self._policy.function).event
        for kind, fold in runner.folds.items():
            SURROUNDINGS.enter(history.position, world=world)
            if _contents(fold) != _contents(runner.build_fold(kind)):
                message = f"the policy changed its {kind.__name__} fold, which only the fold's update may do"
                raise Breach("pure", message, self._cycle.run, time=self._cycle.time)
        return decisions

    def _expect(self, name: str, when: str, expected: CycleCompleted, got: CycleCompleted) -> None:
        if expected == got:
            return
        pairs = zip_longest(describe_decisions(expected), describe_decisions(got), fillvalue="do no more")
        was, now = next(((was, now) for was, now in pairs if was != now), ("give one set of amounts", "give another"))
        before: list[Match | Reservation] = [*expected.matches, *expected.reserved]
        after: list[Match | Reservation] = [*got.matches, *got.reserved]
        jobs = [(one or other).job for one, other in zip_longest(before, after) if one != other]
        message = f"{when}, it would {now} rather than {was}"
        raise Breach(name, message, self._cycle.run, next(iter(jobs), None), self._cycle.time)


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
