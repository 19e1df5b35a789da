"""Loads and calls users' own metrics. A metric is a function from the outcomes of some jobs to a number."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real

from matchlog.errors import MatchlogError
from matchlog.replay.results.outcomes import Outcomes
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.functions import find_function

#: Its argument can be iterated any number of times, in the trace's order, and has a length.
Metric = Callable[[Outcomes], float | None]
#: A function, or `file.py:function` or `package.module:function`, with `NAME=` in front to name its column.
MetricSource = str | Metric
MetricSources = MetricSource | Sequence[MetricSource] | Mapping[str, MetricSource]


def name_metrics(sources: MetricSources) -> dict[str, MetricSource]:
    """Each metric under the name of its column."""
    if isinstance(sources, Mapping):
        return dict(sources)
    named: dict[str, MetricSource] = {}
    for name, source in map(_with_name, [sources] if isinstance(sources, str) or callable(sources) else sources):
        if name in named:
            raise MatchlogError(f"two metrics are called {name}: name one as NAME=file.py:function, or give a dict")
        named[name] = source
    return named


def _with_name(source: MetricSource) -> tuple[str, MetricSource]:
    if not isinstance(source, str):
        function = source.func if isinstance(source, partial) else source
        return getattr(function, "__name__", type(function).__name__), source
    name, equals, reference = source.partition("=")
    return (name.strip(), reference.strip()) if equals and name.strip() else (source.rpartition(":")[2], source)


def load_metrics(sources: MetricSources) -> dict[str, Metric]:
    return {name: _load(source) for name, source in name_metrics(sources).items()}


def _load(source: MetricSource) -> Metric:
    if callable(source):
        return source
    if not isinstance(source, str) or ":" not in source:
        raise MatchlogError(f"a metric is a function, file.py:function or package.module:function, not {source!r:.60}")
    metric: Metric = find_function(source)[0]
    return metric


def evaluate(name: str, metric: Metric, outcomes: Outcomes) -> float | None:
    """The metric's value as a Python number. NaN and infinity become None, since JSON has neither."""
    try:
        value: object = metric(outcomes)
    except (Exception, SystemExit) as error:
        raise PolicyFailed.of(error, f"metric {name}") from error
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    if value is not None:
        raise MatchlogError(f"metric {name} must return a number or None, not {value!r:.60}")
    return None
