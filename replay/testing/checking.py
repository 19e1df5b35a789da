"""`check` tests a policy on one scenario, and `search` on many."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import hypothesis
from hypothesis.strategies import SearchStrategy
from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.replay.testing import properties as built_in
from matchlog.replay.testing import rules, starvation
from matchlog.replay.testing.determinism.globals import ReachableState, RetainedState
from matchlog.replay.testing.determinism.processes import FIRST_SEEDS, HASH_SEEDS, OtherProcesses
from matchlog.replay.testing.determinism.rerun import expect_the_same_after_restart, expect_the_same_elsewhere
from matchlog.replay.testing.failure import CheckFailed, Failure, Finding, LogPath, check_log_path, report
from matchlog.replay.testing.hypothesis_hooks import untimed_and_untraced, will_be_reported
from matchlog.replay.testing.loops import with_loop_limit
from matchlog.replay.testing.player import Breach, Player
from matchlog.replay.testing.progress import expect_progress
from matchlog.replay.testing.run import Run, Violation
from matchlog.replay.testing.scenario import Scenario
from matchlog.replay.testing.shrinking import shrink
from matchlog.replay.testing.strategies import Progress, draw_until
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.functions import find_function
from matchlog.runtime.loader.options import OptionParser
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy, parse_name_and_options, spelled
from matchlog.units import Duration, parse_seconds
from matchlog.words import count, listed, suggestion

#: A function of a run, or its name, with options as for a policy.
PropertySource = str | Callable[..., object]
Property = tuple[str, Callable[[Run], object]]

#: Seconds of CPU time.
SHRINK_TIME = 30
_SCENARIOS_PER_SEED = 40

ALWAYS_CHECKED = ("no_exceptions", "settles", "makes_progress", "deterministic", "pure", "machine_order")
PROPERTIES = {
    "no_starvation": starvation,
    "no_stranding": starvation,
    "no_idle_capacity": built_in,
    "priority_order": built_in,
    "reservations_kept": built_in,
    "share_bounds": built_in,
    "rules_kept": rules,
}


class Verdict(Struct, frozen=True):
    ok: bool
    policy: str
    properties: list[str]
    #: How many scenarios were tried, up to the first that failed.
    examples: int
    seed: int
    failure: Failure | None

    def __str__(self) -> str:
        passed = f"{self.policy} passed {count(self.examples, 'scenario')} (seed {self.seed})"
        return str(self.failure or f"{passed}: {listed(self.properties, len(self.properties))}.")


def check(
    policy: PolicySource,
    scenario: Scenario,
    *properties: PropertySource,
    log: LogPath | None = None,
    shrink_time: Duration = SHRINK_TIME,
) -> Run:
    """Run a scenario, and raise `CheckFailed` unless the policy has the essential properties and those given."""
    __tracebackhide__ = True
    if not isinstance(scenario, Scenario):
        raise MatchlogError(f"check takes one Scenario, as @given(scenarios()) draws them, not {scenario!r:.40}")
    shrink_time = parse_seconds("--shrink-time", shrink_time)
    with untimed_and_untraced():
        checker = _Checker(policy, properties)
        outcome = checker.examine(scenario)
        if isinstance(outcome, Run):
            return outcome
        if log is not None and hypothesis.currently_in_test_context() and Path(log).exists():
            log = None  # A verbose Hypothesis reports every failing example, and an earlier one wrote this file.
        failure = checker.shrink_and_report(outcome, log, shrink_time) if will_be_reported() else None
    raise CheckFailed(str(failure or outcome.violation), failure)


def search(
    policy: PolicySource,
    *properties: PropertySource,
    examples: int = 200,
    seed: int = 0,
    among: SearchStrategy[Scenario] | None = None,
    log: LogPath | None = None,
    shrink_time: Duration = SHRINK_TIME,
    progress: Progress | None = None,
) -> Verdict:
    """Check scenarios until one fails, and shrink that one. The same seed tries the same scenarios."""
    shrink_time = parse_seconds("--shrink-time", shrink_time)
    check_log_path(log)
    checker = _Checker(policy, properties)
    finding: Finding | None = None

    def fails(scenario: Scenario, number: int) -> bool:
        nonlocal finding
        if isinstance(outcome := checker.screen(scenario, number), Finding):
            finding = outcome
        return finding is not None

    tried = draw_until(fails, among, examples, seed, progress)
    failure = None if finding is None else checker.shrink_and_report(finding, log, shrink_time)
    names = [*ALWAYS_CHECKED, *(name for name, _ in checker.properties)]
    return Verdict(failure is None, str(checker.policy), names, tried, seed, failure)


class _Checker:
    def __init__(self, source: PolicySource, properties: Sequence[PropertySource]) -> None:
        self.policy: NamedPolicy = load_policy(source)
        self.properties = [_load_property(each) for each in properties]
        self._limited = with_loop_limit(self.policy)
        self._others = OtherProcesses(source, self.policy)
        self._seeds = HASH_SEEDS[:FIRST_SEEDS]

    def screen(self, scenario: Scenario, number: int) -> Run | Finding:
        """Examine one scenario of many. They take the hash seeds in turn, and a long search brings in more."""
        self._seeds = HASH_SEEDS[: FIRST_SEEDS + number // _SCENARIOS_PER_SEED]
        return self.examine(scenario, first_seed=self._seeds[number % len(self._seeds)])

    def examine(self, scenario: Scenario, only: str | None = None, first_seed: int | None = None) -> Run | Finding:
        """Run the scenario and check its properties. With `only`, check just that one."""
        properties = [each for each in self.properties if only in (None, each[0])]
        try:
            with self._played(scenario) as (run, memory):
                if only in (None, "deterministic"):
                    expect_the_same_elsewhere(run, self._others, self._seeds, first_seed)
                if only in (None, "deterministic", "pure", "machine_order"):
                    expect_the_same_after_restart(run, memory)
                    memory.reset()
                if only in (None, "makes_progress"):
                    expect_progress(run)
                    memory.reset()
                return next(filter(None, (_finding(*each, run) for each in properties)), run)
        except Breach as breach:
            assert breach.run is not None
            return Finding(breach.name, breach, breach.run)

    @contextmanager
    def _played(self, scenario: Scenario) -> Iterator[tuple[Run, RetainedState]]:
        """The scenario's run. After the block, the policy's variables are as one run would leave them."""
        memory = RetainedState(ReachableState(self.policy.function).variables)
        try:
            run = Player(self._limited, scenario, watch_history=True).play()
        except Breach:
            memory.note_changes()
            if not memory.names:
                raise
        memory.note_changes()
        with memory.temporarily_reset():
            if memory.names:  # That run may have been swayed by earlier scenarios, and so would not repeat.
                run = Player(self._limited, scenario, watch_history=True).play()
            yield run, memory

    def shrink_and_report(self, finding: Finding, log: LogPath | None, shrink_time: float) -> Failure:
        def fails_alike(scenario: Scenario) -> bool:
            nonlocal finding
            try:
                outcome = self.examine(scenario, only=finding.property)
            except PolicyFailed:  # A user's property may raise on a scenario this small.
                return False
            if isinstance(outcome, Finding) and outcome.property == finding.property:
                finding = outcome
            return finding is outcome

        def cpu_time() -> float:
            return time.process_time() + self._others.cpu_seconds

        deadline = cpu_time() + shrink_time
        is_minimal = shrink(finding.run.scenario, fails_alike, lambda: cpu_time() >= deadline)
        return report(self.policy, finding, log, is_minimal)


def _finding(name: str, holds: Callable[[Run], object], run: Run) -> Finding | None:
    try:
        result = holds(run)
    except Breach:
        raise
    except Violation as violation:
        return Finding(name, violation, violation.run or run)
    except AssertionError as error:
        return Finding(name, Violation(str(error) or str(PolicyFailed.of(error, "it"))), run)
    except Exception as error:
        raise PolicyFailed.of(error, f"property {name}") from error
    if result is not None and not isinstance(result, bool):  # Such as a generator, which would pass without running.
        raise MatchlogError(f"property {name} must assert, or return True or False, but it returned {result!r:.60}")
    return Finding(name, Violation("it returned False"), run) if result is False else None


def _load_property(source: PropertySource) -> Property:
    """Load a property. It is named and takes options as a policy does."""
    if not isinstance(source, str):
        if not callable(source):
            raise MatchlogError(f"a property is a function or a name, each as its own argument, not {source!r:.60}")
        function = source.func if isinstance(source, partial) else source
        return getattr(function, "__name__", type(function).__name__), source
    name, texts = parse_name_and_options("property", source)
    place = ""
    if ":" not in name:
        name = name.strip().lower().replace("-", "_")
        if name not in PROPERTIES:
            choices = f"use {', '.join(PROPERTIES)} or file.py:function"
            cause = "is always checked" if name in ALWAYS_CHECKED else f"is unknown{suggestion(name, PROPERTIES)}"
            raise MatchlogError(f"property {name!r} {cause}: {choices}")
        place = f"{PROPERTIES[name].__name__}:"
    function = find_function(place + name)[0]
    options = OptionParser(function, f"property {name}", "a run")
    values = options.read(texts, lambda hook: find_function(hook)[0])
    options.check(values)
    return spelled(name, dict(sorted(texts.items()))), partial(function, **values)
