"""The metrics of a schedule, overall and for each user, group and size of job."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import FOREVER
from matchlog.replay.results.custom import Metric, evaluate
from matchlog.replay.results.outcomes import SLOWDOWN_BOUND_MS, Outcome, Outcomes
from matchlog.replay.results.spill import Scratch, SortedSample
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.words import seconds

#: Where nine in ten reruns of the pool would fall.
Range = tuple[float, float]
Verdict = Literal["lower", "higher", "no clear change", "not trusted"]


class Change(Struct, frozen=True):
    """A figure less its baseline's, repeat by repeat. With one repeat it has no range."""

    mean: float
    range: Range | None
    verdict: Verdict

    @property
    def is_zero(self) -> bool:
        """Whether the figure is the baseline's in every repeat."""
        return self.mean == 0 and self.range in (None, (0, 0))


class Metrics(Struct, frozen=True):
    """Times are in seconds. Waits and slowdown cover the jobs that started or starved, and are None if none did.

    With several repeats each figure is a mean, so even a count need not be whole.
    """

    jobs: int
    unstarted: float
    #: The unstarted jobs that could have started. Each counts as the longest wait, so the figures are lower bounds.
    starved: float
    mean_wait: float | None
    wait_p50: float | None
    wait_p90: float | None
    wait_p99: float | None
    max_wait: float | None
    mean_bounded_slowdown: float | None
    #: From submission to the end. A job that is back in the queue when the run ends counts until then.
    mean_completion_time: float | None
    #: From the first submission to the last end.
    makespan: float
    #: The part of the pool's core time, over the whole run's makespan, that these jobs used. Lost work counts.
    utilization: float | None
    #: Evictions, and the core-seconds of runs that had to start again. None for a recording that does not say.
    preemptions: float | None
    lost_work: float | None
    #: As `utilization`, for each other resource that the pool has a limited amount of.
    resource_utilization: dict[str, float | None]
    #: The values of the user's own metrics, by name.
    metrics: dict[str, float | None]
    #: By the names that `figures` gives. One repeat has no ranges.
    ranges: dict[str, Range] = {}
    changes: dict[str, Change] = {}

    @property
    def started(self) -> float:
        return self.jobs - self.unstarted

    def figure(self, name: str) -> float | None:
        field, _, key = name.partition(".")
        figure: float | None = getattr(self, field).get(key) if field in _NAMED_FIGURES else getattr(self, field)
        return figure

    def figures(self) -> dict[str, float | None]:
        """Every figure, under a name such as `mean_wait`, `resource_utilization.gpus` or `metrics.NAME`."""
        named = {f"{field}.{key}": value for field in _NAMED_FIGURES for key, value in getattr(self, field).items()}
        return {field: getattr(self, field) for field in PLAIN_FIGURES} | named

    def with_figures(self, figures: Mapping[str, float | None]) -> Self:
        """With a new value for each of `figures()`."""
        named = {field: {key: figures[f"{field}.{key}"] for key in getattr(self, field)} for field in _NAMED_FIGURES}
        return replace(self, **{field: figures[field] for field in PLAIN_FIGURES}, **named)


_NAMED_FIGURES = ("resource_utilization", "metrics")
PLAIN_FIGURES = Metrics.__struct_fields__[: Metrics.__struct_fields__.index(_NAMED_FIGURES[0])]


def is_utilization(figure: str) -> bool:
    return figure.partition(".")[0] in ("utilization", "resource_utilization")


M = TypeVar("M", bound=Metrics)


def with_starved_wait(metrics: M, wait: float, also_starved: float = 0) -> M:
    """The figures if each starved job waited that long, which must be no less than any other job's wait."""
    starved, was = metrics.starved + also_starved, metrics.max_wait
    if not starved or not wait or (wait == was and not also_starved):
        return metrics

    def mean(old_mean: float | None, old: float, new: float) -> float:
        of_started = (old_mean or 0) * (metrics.started + metrics.starved) - old * metrics.starved
        return ((of_started if metrics.started else 0) + new * starved) / (metrics.started + starved)

    def percentile(percent: int, old: float | None) -> float | None:
        return wait if percent * (metrics.started + starved) > 100 * metrics.started else old

    return replace(
        metrics,
        starved=starved,
        mean_wait=mean(metrics.mean_wait, was or 0, wait),
        wait_p50=percentile(50, metrics.wait_p50),
        wait_p90=percentile(90, metrics.wait_p90),
        wait_p99=percentile(99, metrics.wait_p99),
        max_wait=wait,
        mean_bounded_slowdown=mean(metrics.mean_bounded_slowdown, _worst_slowdown(was or 0), _worst_slowdown(wait)),
        mean_completion_time=mean(metrics.mean_completion_time, was or 0, wait),
    )


def _worst_slowdown(wait: float) -> float:
    return 1 + wait * 1000 / SLOWDOWN_BOUND_MS


#: For `user`, `group` or `size`, the figures of each user, group or size.
Breakdowns = dict[str, dict[str, Metrics]]


@cache
def size_class(cpus: int) -> str:
    """Cores, in classes that end at powers of two: `1`, `2`, `3-4`, `5-8` and so on."""
    top = 1 << (cpus - 1).bit_length()
    return str(top) if top <= 2 else f"{top // 2 + 1}-{top}"


def size_order(size: str) -> int:
    return int(size.partition("-")[0])


BREAKDOWNS: dict[str, Callable[[Outcome], str]] = {
    "user": lambda outcome: outcome.owner,
    "group": lambda outcome: outcome.group,
    "size": lambda outcome: size_class(outcome.cpus),
}


class MetricsCollector:
    """Measures one run, a block of outcomes at a time."""

    def __init__(self, scratch: Scratch, by: Iterable[str] = (), custom: Mapping[str, Metric] | None = None) -> None:
        self._overall = _Totals(scratch, custom or {})
        self._parts = {name: defaultdict[str, _Totals](lambda: _Totals(scratch, custom or {})) for name in by}

    def extend(self, outcomes: Sequence[Outcome]) -> None:
        self._overall.extend(outcomes)
        for name, totals in self._parts.items():
            part_of, parts = BREAKDOWNS[name], defaultdict[str, list[Outcome]](list)
            for outcome in outcomes:
                parts[part_of(outcome)].append(outcome)
            for part, members in parts.items():
                totals[part].extend(members)

    def add_background(self, outcomes: Iterable[Outcome]) -> None:
        """Count what unmeasured jobs held while the measured ones were in the pool. Call this last."""
        first_ms, last_ms = self._overall.span_ms
        for outcome in outcomes:
            lengths_ms = (min(span.end_ms, last_ms) - max(span.start_ms, first_ms) for span in outcome.spans)
            held_ms = sum(length_ms for length_ms in lengths_ms if length_ms > 0)
            parts = (totals.get(BREAKDOWNS[name](outcome)) for name, totals in self._parts.items())
            for totals in filter(None, (self._overall, *parts)):
                totals.used_ms["cpus"] += outcome.cpus * held_ms
                totals.add_resources(outcome, held_ms)

    def metrics(self, machines: MachineTimeline, exempt: Container[int] = ()) -> Metrics:
        """The figures so far, on those machines. A job whose number is `exempt` is never counted as starved."""
        return self._overall.metrics(self._overall.capacity_ms(machines), self._overall, exempt)

    def breakdowns(self, machines: MachineTimeline, exempt: Container[int]) -> Breakdowns:
        """Sizes go from small to large, and users and groups from most jobs to fewest."""
        capacity_ms = self._overall.capacity_ms(machines) if self._parts else {}
        return {
            name: {part: totals[part].metrics(capacity_ms, self._overall, exempt) for part in _in_order(name, totals)}
            for name, totals in self._parts.items()
        }


def _in_order(breakdown: str, totals: dict[str, "_Totals"]) -> list[str]:
    if breakdown == "size":
        return sorted(totals, key=size_order)
    return sorted(totals, key=lambda name: (-totals[name].jobs, name))


class _Totals:
    def __init__(self, scratch: Scratch, custom: Mapping[str, Metric]) -> None:
        self._custom, self._outcomes = custom, Outcomes(scratch)
        self.jobs = 0
        #: The numbers of the jobs that never started.
        self._unstarted = array("q")
        self.waits_ms = SortedSample(scratch)
        #: For `cpus` and each other resource, the amount times the time for which it was held.
        self.used_ms = defaultdict[str, int](int)
        self._wait_ms = self._completion_ms = self._lost_ms = self._preemptions = self._last_end_ms = 0
        self._unknown_preemptions = 0
        #: When each job that was evicted, and never ran again, last stopped.
        self._unfinished_ms: list[int] = []
        self._slowdown = 0.0
        self._first_submit_ms = FOREVER

    @property
    def makespan_ms(self) -> int:
        return max(self._last_end_ms - self._first_submit_ms, 0)

    @property
    def span_ms(self) -> tuple[int, int]:
        return self._first_submit_ms, self._last_end_ms

    def capacity_ms(self, machines: MachineTimeline) -> dict[str, int]:
        """For each resource. Where machines come and go it is at least what was used, as jobs outlast a shrinking."""
        return {
            name: max(machines.capacity_ms(*self.span_ms, name), self.used_ms[name] if machines.periods else 0)
            for name in ("cpus", *machines.resources())
        }

    def add_resources(self, outcome: Outcome, held_ms: int) -> None:
        for name, amount in outcome.resources.items():
            self.used_ms[name] += amount * held_ms

    def extend(self, outcomes: Sequence[Outcome]) -> None:
        """Add outcomes to the totals. It is one loop over locals, since it runs for every job of every replay."""
        first_submit_ms, last_end_ms, slowdown = self._first_submit_ms, self._last_end_ms, self._slowdown
        waits_ms, core_ms, completion_ms, unknown_preemptions = [], 0, 0, 0
        for outcome in outcomes:
            submit_ms, start_ms, end_ms, run_ms = outcome.submit_ms, outcome.start_ms, outcome.end_ms, outcome.run_ms
            if submit_ms < first_submit_ms:
                first_submit_ms = submit_ms
            if start_ms is None:
                self._unstarted.append(outcome.number)
                continue
            if end_ms > last_end_ms:
                last_end_ms = end_ms
            waits_ms.append(start_ms - submit_ms)
            completion_ms += end_ms - submit_ms
            held_ms = run_ms + outcome.lost_ms
            core_ms += held_ms * outcome.cpus
            if outcome.resources:
                self.add_resources(outcome, held_ms)
            if outcome.lost_ms:
                if outcome.fate == "idle":
                    self._unfinished_ms.append(end_ms)
                self._lost_ms += outcome.lost_ms * outcome.cpus
                run_ms = run_ms or outcome.lost_ms
            if outcome.preemptions is None:
                unknown_preemptions += 1
            elif outcome.preemptions:
                self._preemptions += outcome.preemptions
            stretch = (end_ms - submit_ms) / (run_ms if run_ms > SLOWDOWN_BOUND_MS else SLOWDOWN_BOUND_MS)
            slowdown += stretch if stretch > 1.0 else 1.0
        self._first_submit_ms, self._last_end_ms, self._slowdown = first_submit_ms, last_end_ms, slowdown
        self.jobs += len(outcomes)
        self.waits_ms.extend(waits_ms)
        self._wait_ms += sum(waits_ms)
        self._completion_ms += completion_ms
        self.used_ms["cpus"] += core_ms
        self._unknown_preemptions += unknown_preemptions
        if self._custom:
            self._outcomes.extend(outcomes)

    def metrics(self, capacity_ms: Mapping[str, int], run: "_Totals", exempt: Container[int]) -> Metrics:
        """`run` has the totals of all the run's jobs, of which these may be a part."""
        started, starved = len(self.waits_ms), sum(number not in exempt for number in self._unstarted)
        custom = {name: evaluate(name, metric, self._outcomes) for name, metric in self._custom.items()}
        used: dict[str, float | None] = {
            name: self.used_ms[name] / whole_ms if whole_ms else 0.0 for name, whole_ms in capacity_ms.items()
        }
        utilization = used.pop("cpus")
        if not started:
            nothing = Metrics(
                self.jobs, self.jobs, starved, None, None, None, None, None, None, None, 0, utilization, 0, 0, used,
                custom,
            )  # fmt: skip
            return with_starved_wait(nothing, seconds(run.makespan_ms))
        completion_ms = self._completion_ms + sum(run.span_ms[1] - end_ms for end_ms in self._unfinished_ms)
        ranks = [min(-(-percent * (started + starved) // 100), started) for percent in (50, 90, 99, 100)]
        p50, p90, p99, longest = map(seconds, self.waits_ms.at_ranks(ranks))
        has_preemptions = self._unknown_preemptions < started
        of_started = Metrics(
            jobs=self.jobs,
            unstarted=self.jobs - started,
            starved=0,
            mean_wait=self._wait_ms / started / 1000,
            wait_p50=p50,
            wait_p90=p90,
            wait_p99=p99,
            max_wait=longest,
            mean_bounded_slowdown=self._slowdown / started,
            mean_completion_time=completion_ms / started / 1000,
            makespan=seconds(self.makespan_ms),
            utilization=utilization,
            preemptions=self._preemptions if has_preemptions else None,
            lost_work=seconds(self._lost_ms) if has_preemptions or self._lost_ms else None,
            resource_utilization=used,
            metrics=custom,
        )
        return with_starved_wait(of_started, seconds(max(run.makespan_ms, 1)), starved)
