"""Searches for the smallest scenario on which one policy is much worse than another.

Drawn scenarios seldom show a wide gap, so the best are changed step by step to widen it. A scenario that has it is
shrunk, and then loses a job whenever such steps can make up for that.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random

from hypothesis.strategies import SearchStrategy
from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.replay.results.custom import MetricSource
from matchlog.replay.testing.checking import SHRINK_TIME
from matchlog.replay.testing.failure import LogPath, check_log_path, new_log_path, save_log
from matchlog.replay.testing.gaps import Gap, GapMeter
from matchlog.replay.testing.player import Breach
from matchlog.replay.testing.run import Run
from matchlog.replay.testing.scenario import Scenario
from matchlog.replay.testing.shrinking import shrink, with_parts
from matchlog.replay.testing.strategies import Progress, draw_until
from matchlog.replay.testing.timeline import describe_size, timeline
from matchlog.runtime.loader.policy import PolicySource
from matchlog.units import Duration, parse_seconds
from matchlog.words import count

#: How many scenarios with the gap are shrunk. Each may end in a different local minimum.
_FINDS = 3
#: How many scenarios may be widened to get those, and by how many steps.
_MOST_STARTS = 10
_STEPS = 150
_NOT_COMPARED = (
    "\nIn the others a run was cut short, the metric had no value, or only one policy started some job. "
    "--metric unstarted looks for such jobs."
)


class Side(Struct, frozen=True):
    """How one of the two policies did."""

    policy: str
    value: float
    timeline: list[str]
    log: str


class Contrast(Struct, frozen=True):
    scenario: Scenario
    worse: Side
    better: Side
    #: False if the time for shrinking ran out.
    minimal: bool


class AgainstVerdict(Struct, frozen=True):
    #: Whether the search found no scenario with the gap.
    ok: bool
    policy: str
    against: str
    metric: str
    ratio: float
    #: How many scenarios were drawn, and how many of those could be compared.
    examples: int
    compared: int
    #: The widest gap that was seen, as a ratio, where the better figure was not 0.
    widest: float
    seed: int
    failure: Contrast | None

    def __str__(self) -> str:
        if (found := self.failure) is None:
            return (
                f"{self.policy} was never {self.ratio:g} times worse than {self.against} by {self.metric}, and at most "
                f"{self.widest:.3g} times. {self.compared} of {count(self.examples, 'scenario')} could be compared "
                f"(seed {self.seed})." + (_NOT_COMPARED if self.compared < self.examples else "")
            )
        values = f"{found.worse.value:.4g} against {found.better.value:.4g}"
        lines = [f"{self.policy} is worse than {self.against} by {self.metric}: {values}", ""]
        lines += [f"Shrunk to {describe_size(found.scenario)}" + ("." if found.minimal else ", when the time ran out.")]
        for side in (found.worse, found.better):
            lines += ["", f"Under {side.policy} ({side.log}):", *(f"  {line}" for line in side.timeline)]
        return "\n".join([*lines, "", "To run it again in Python:", f"  {found.scenario!r}"])


def search_against(
    policy: PolicySource,
    other: PolicySource,
    metric: MetricSource = "max_wait",
    *,
    ratio: float = 2,
    higher_is_better: bool = False,
    examples: int = 200,
    seed: int = 0,
    among: SearchStrategy[Scenario] | None = None,
    log: LogPath | None = None,
    shrink_time: Duration = SHRINK_TIME,
    progress: Progress | None = None,
) -> AgainstVerdict:
    """Find a small scenario on which `policy` is at least `ratio` times worse than `other` by that metric."""
    if not 1 < ratio < math.inf:
        raise MatchlogError(f"--ratio says how many times worse, so it must be above 1, not {ratio:g}")
    shrink_time = parse_seconds("--shrink-time", shrink_time)
    check_log_path(log)
    check_log_path(log and _other_log(log))
    meter = GapMeter(policy, other, metric, higher_is_better)
    drawn: list[Gap] = []

    def has_enough(scenario: Scenario, _: int) -> bool:
        try:
            drawn.extend(filter(None, [meter.measure(scenario)]))
        except Breach as breach:
            name = breach.run and breach.run.policy
            raise MatchlogError(f"{name} fails {breach.name}, so check it by itself first: {breach}") from None
        return sum(ratio <= gap.ratio < math.inf for gap in drawn) >= _FINDS

    tried = draw_until(has_enough, among, examples, seed, progress)
    if not drawn:
        rule = "both policies start the same jobs, neither run is cut short, and the metric has a value"
        raise MatchlogError(f"none of {count(tried, 'scenario')} could be compared. One can be if {rule}")
    search = _Search(meter, ratio, Random(seed), max(len(gap.scenario.jobs) for gap in drawn))
    starts = sorted(drawn, key=lambda gap: (-min(search.score(gap), ratio), len(gap.scenario.jobs)))
    ends: list[Gap] = []
    for gap in starts[:_MOST_STARTS]:
        if sum(map(search.is_wide, ends)) < _FINDS:
            ends.append(search.widened(gap, may_grow=True))
    # Any gap from 0 is infinite, however slight, so it is shown only if there is no other.
    search.counts_zero = not any(map(search.is_wide, ends))
    found = sorted(filter(search.is_wide, ends + drawn * search.counts_zero), key=_size)[:_FINDS]
    contrast = None
    if found:
        deadline = time.process_time() + shrink_time
        smallest = min((search.shrunk(gap, lambda: time.process_time() >= deadline) for gap in found), key=_size)
        contrast = _contrast(smallest, log, time.process_time() < deadline)
    widest = max((gap.ratio for gap in (*drawn, *ends) if gap.ratio < math.inf), default=0)
    names = str(meter.policy), str(meter.other), meter.metric
    return AgainstVerdict(not found, *names, ratio, tried, len(drawn), widest, seed, contrast)


class _Search:
    def __init__(self, meter: GapMeter, ratio: float, random: Random, most_jobs: int) -> None:
        self.counts_zero = False
        self._meter, self._ratio, self._random, self._most_jobs = meter, ratio, random, most_jobs

    def score(self, gap: Gap | None) -> float:
        return 0 if gap is None or (gap.ratio == math.inf and not self.counts_zero) else gap.ratio

    def is_wide(self, gap: Gap | None) -> bool:
        return self.score(gap) >= self._ratio

    def _measure(self, scenario: Scenario) -> Gap | None:
        with suppress(Breach):
            return self._meter.measure(scenario)
        return None

    def widened(self, gap: Gap, *, may_grow: bool, is_late: Callable[[], bool] = lambda: False) -> Gap:
        """Keep each random change that leaves the gap no narrower, until it is wide enough."""
        for _ in range(_STEPS):
            if self.is_wide(gap) or is_late():
                break
            changed = self._measure(self._random.choice(list(self._changes(gap.scenario, may_grow))))
            if changed and self.score(changed) >= self.score(gap):
                gap = changed
        return gap

    def _changes(self, scenario: Scenario, may_grow: bool) -> Iterator[Scenario]:
        """Changes to one job, by values that the scenario has already, so that it gains no feature."""
        random, jobs = self._random, list(scenario.jobs)
        model, job = random.choice(jobs), jobs.pop(random.randrange(len(jobs)))
        at = random.choice((model.at, model.at + model.runs, job.at // 2, job.at + model.runs // 2))
        runs = random.choice((model.runs, job.runs * 2, job.runs + model.runs, job.runs // 2 or 1))
        options = [[replace(job, at=at)], [job.lasting(runs)], [replace(model, id=job.id, at=job.at)]]
        if may_grow:
            name = next(str(n) for n in range(1, len(jobs) + 3) if all(each.id != str(n) for each in scenario.jobs))
            if len(scenario.jobs) < self._most_jobs:
                options.append([job, replace(job, id=name, at=at)])
            if jobs:
                options.append([])
        for option in options:
            yield with_parts(scenario, scenario.machines, sorted(jobs + option, key=lambda each: each.at))

    def shrunk(self, gap: Gap, is_late: Callable[[], bool]) -> Gap:
        # A plainer job has no estimate. That would be a new cause of the gap, unless the scenario had it already.
        features = {job.estimate_feature for job in gap.scenario.jobs}

        def tidy(scenario: Scenario) -> Scenario:
            jobs = [
                job if job.estimate_feature in features else replace(job, estimate=job.runs) for job in scenario.jobs
            ]
            return replace(scenario, jobs=jobs)

        def keeps_the_gap(scenario: Scenario) -> bool:
            nonlocal gap
            if (measured := self._measure(scenario)) and self.is_wide(measured):
                gap = measured
            return gap is measured

        while shrink(gap.scenario, keeps_the_gap, is_late, tidy):
            hosts, jobs = gap.scenario.machines, gap.scenario.jobs
            fewer = (with_parts(gap.scenario, hosts, [*jobs[:n], *jobs[n + 1 :]]) for n in range(len(jobs)) if jobs[1:])
            widened = (
                self.widened(each, may_grow=False, is_late=is_late) for each in map(self._measure, fewer) if each
            )
            if (smaller := next(filter(self.is_wide, widened), None)) is None:
                break
            gap = smaller
        return gap


def _size(gap: Gap) -> tuple[int, int, int]:
    return len(gap.scenario.jobs), len(gap.scenario.machines), len(repr(gap.scenario))


def _other_log(log: LogPath) -> Path:
    return Path(log).with_stem(f"{Path(log).stem}-against")


def _contrast(gap: Gap, log: LogPath | None, is_minimal: bool) -> Contrast:
    def side(run: Run, value: float, path: LogPath) -> Side:
        save_log(run.log, path)
        return Side(str(run.policy), value, timeline(run, None), str(path))

    path = new_log_path(log)
    worse, better = side(gap.run, gap.value, path), side(gap.other_run, gap.other_value, _other_log(path))
    return Contrast(gap.scenario, worse, better, is_minimal)
