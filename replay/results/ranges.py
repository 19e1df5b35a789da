"""Sums up the repeats of a run: each figure's mean, its 90% range, and its change from another run."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import TypeVar

from msgspec.structs import replace

from matchlog.replay.results.metrics import Change, Metrics, Range, Verdict, is_utilization
from matchlog.replay.results.trust import LIMITS

#: The 95th percentile of Student's t, from one degree of freedom up.
_T = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833, 1.812)
_WAITS = ("mean_wait", "wait_p50", "wait_p90", "wait_p99", "max_wait")
_TIMES = (*_WAITS, "mean_completion_time", "makespan")
#: How far apart two runs of one real pool are, as a part of the figure, and the step of a trace's clock.
_CHANCE, _CLOCK_SECONDS = LIMITS["good"][0], 1

M = TypeVar("M", bound=Metrics)


def prediction_range(values: Sequence[float], model_error: float = 0) -> Range:
    """Where one more value would fall, nine times in ten. Unlike the error of the mean, it does not shrink to zero.

    A real rerun also differs by `model_error`, a fraction of the value, which is taken to be independent of chance.
    """
    number = len(values)
    t = _T[number - 2] if number - 1 <= len(_T) else 1.645 + 1.67 / (number - 1)
    middle = mean_of(values)
    reach = math.hypot(t * stdev(values) * math.sqrt(1 + 1 / number), model_error * middle)
    return middle - reach, middle + reach


def mean_of(values: Sequence[float]) -> float:
    """A value that every repeat shares stays exactly as it is, and a count stays whole."""
    return values[0] if len(set(values)) == 1 else fmean(values)


def summed_up(repeats: Sequence[M], baseline: Sequence[Metrics], wait_error: float, *, is_trusted: bool) -> M:
    """The mean figures, with their ranges, and their changes from the baseline's repeats, which had the same seeds."""
    means: dict[str, float | None] = {}
    ranges, changes = {}, {}
    for figure in repeats[0].figures():
        values = [value for repeat in repeats if (value := repeat.figure(figure)) is not None]
        means[figure] = mean_of(values) if values else None
        error = wait_error if figure in _WAITS else 0
        if len(values) > 1:
            ranges[figure] = _possible(figure, values, *prediction_range(values, error))
        pairs = ((ours.figure(figure), theirs.figure(figure)) for ours, theirs in zip(repeats, baseline, strict=False))
        if known := [(ours, theirs) for ours, theirs in pairs if ours is not None and theirs is not None]:
            changes[figure] = _change(figure, known, error, is_trusted)
    return replace(repeats[0].with_figures(means), ranges=ranges, changes=changes)


def _possible(figure: str, values: Sequence[float], low: float, high: float) -> Range:
    """The part of a range that the figure can take. A user's own metric can take any."""
    if figure.startswith("metrics."):
        return low, high
    least = 1 if figure == "mean_bounded_slowdown" else 0
    most = max(1, *values) if is_utilization(figure) else math.inf
    return max(low, least), min(high, most)


def _change(figure: str, pairs: Sequence[tuple[float, float]], model_error: float, is_trusted: bool) -> Change:
    """Each pair is a repeat's figure and its baseline's. One pair has no range, so it must beat the usual chance."""
    differences = [ours - theirs for ours, theirs in pairs]
    mean = mean_of(differences)
    bounds = prediction_range(differences, model_error) if len(differences) > 1 else None
    chance = max(_CHANCE * abs(pairs[0][1]), _CLOCK_SECONDS if figure in _TIMES else 0)
    low, high = bounds or (mean - chance, mean + chance)
    verdict: Verdict = "lower" if high < 0 else "higher" if low > 0 else "no clear change"
    return Change(mean, bounds, verdict if is_trusted or verdict == "no clear change" else "not trusted")
