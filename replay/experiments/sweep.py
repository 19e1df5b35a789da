"""Replay every combination of traces, policies and options, on local cores or on a Dask cluster."""

import inspect
import math
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import product
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from matchlog.errors import MatchlogError
from matchlog.replay.experiments.trial import Point, Trial, attempt
from matchlog.replay.experiments.workers import CallFailed, Workers
from matchlog.replay.results.custom import MetricSources, load_metrics, name_metrics
from matchlog.replay.results.metrics import with_starved_wait
from matchlog.replay.simulator.conditions import parse_delay
from matchlog.replay.simulator.estimates import parse_estimates
from matchlog.replay.simulator.runner import Progress
from matchlog.replay.traces.options import FormatSource
from matchlog.runtime.loader.options import literal, plain
from matchlog.runtime.loader.policy import PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, Time

MAX_RUNS = 100_000


class Sweep(Struct, frozen=True):
    #: In the order of the combinations, whatever the order in which they finished.
    trials: list[Trial]
    failed: int


def sweep(
    traces: FilePath | Sequence[FilePath | Sequence[FilePath]],
    *policies: PolicySource,
    vary: Mapping[str, Sequence[object]] | None = None,
    machines: FilePath | Sequence[FilePath] | None = None,
    interval: Duration | Sequence[Duration] | None = None,
    seed: int | Sequence[int] = 0,
    config: FilePath | None = None,
    userprio: FilePath | None = None,
    condor_version: str | None = None,
    since: Time | None = None,
    until: Time | None = None,
    columns: str | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    format: FormatSource | None = None,
    separator: str | None = None,
    startup: Duration | None = None,
    estimates: str = "declared",
    metrics: MetricSources = (),
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: Duration | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Replay each trace on its own, with each of `machines`, `interval` and `seed`, under each policy.

    A list within `traces` is several files that are merged into one trace.
    `vary` gives values for policies' options: each policy is run with every combination of those that it takes.
    `scheduler` is the address of a Dask scheduler, whose workers must see the same files at the same paths.
    A run that fails, or passes `timeout` seconds, has an `error` and costs the others nothing.
    """
    timeout = None if timeout is None else parse_delay("--timeout", timeout)
    startup = None if startup is None else parse_delay("--startup", startup)
    intervals = [None if each is None else parse_delay("--interval", each) for each in _each(interval)]
    processes = Workers(workers, scheduler)
    names = _varied([_name(policy) for policy in policies], _as_texts(vary or {}))
    axes = _each(traces), _each(machines), intervals, _each(seed), names
    _check_size(math.prod(map(len, axes)))
    references = {name: _reference(f"metric {name}", source) for name, source in name_metrics(metrics).items()}
    load_metrics(references)  # A misspelt metric fails now, and not in every run.
    format = None if format is None else _reference("the reader", getattr(format, "read", format))
    points = [
        Point(
            trace=_files(trace), policy=name, machines=_text(pool), interval=gap, seed=number, config=_text(config),
            userprio=_text(userprio), columns=columns, timezone=timezone, date_format=date_format, format=format,
            separator=separator, startup=startup, condor_version=condor_version,
            estimates=parse_estimates(estimates), metrics=references, since=_time(since), until=_time(until),
        )
        for trace, pool, gap, number, name in product(*axes)
    ]  # fmt: skip
    finished: dict[int, Trial] = {}
    for index, result in processes.map(attempt, points, timeout):
        finished[index] = (
            Trial(**asdict(points[index]), error=result.cause) if isinstance(result, CallFailed) else result
        )
        if progress:
            progress("sweep", len(finished), len(points))
    trials = _over_the_same_jobs([finished[index] for index in range(len(points))])
    return Sweep(trials, sum(trial.run is None for trial in trials))


def _time(time: Time | None) -> str | None:
    return None if time is None else str(time.total_seconds() if isinstance(time, timedelta) else time)


def _over_the_same_jobs(trials: list[Trial]) -> list[Trial]:
    """Make the waits of one trace's runs comparable. A job that only some pools can take is starved in the others."""
    longest, most_jobs = defaultdict[object, float](float), defaultdict[object, float](int)
    for trial in trials:
        if run := trial.run:
            longest[trial.trace] = max(longest[trial.trace], run.makespan, run.max_wait or 0)
            most_jobs[trial.trace] = max(most_jobs[trial.trace], run.started + run.starved)
    return [
        replace(
            trial, run=with_starved_wait(run, longest[trial.trace], most_jobs[trial.trace] - run.started - run.starved)
        )
        if (run := trial.run)
        else trial
        for trial in trials
    ]


def _name(policy: PolicySource) -> str:
    if isinstance(policy, str):
        return policy
    if isinstance(policy, partial):
        for option, value in policy.keywords.items():
            _option_text(option, plain(value))
    name = str(load_policy(policy))
    if not _is_importable(name):
        raise MatchlogError(f"a sweep's processes cannot import {name}: name it as file.py:function")
    return name


def _reference(what: str, source: object) -> str:
    """The name by which a sweep's processes can load a function."""
    if (name := source if isinstance(source, str) else _function_name(source)) is None:
        raise MatchlogError(f"a sweep's processes cannot import {what}: name it as file.py:function")
    return name


def _as_texts(vary: Mapping[str, Sequence[object]]) -> dict[str, list[str]]:
    """Each option's values as a command line would give them. A string is used as it is."""
    return {
        option: [value if isinstance(value, str) else _option_text(option, value) for value in _each(values)]
        for option, values in vary.items()
    }


def _option_text(option: str, value: object) -> str:
    text = _function_name(value) if callable(value) else literal(value)
    if text is None:
        raise MatchlogError(
            f"option {option} cannot reach a sweep's processes as a {type(value).__name__}: "
            "give a literal, such as a list, or a function that they can import"
        )
    return text


def _function_name(function: object) -> str | None:
    name = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '<object>')}"
    return name if _is_importable(name) else None


def _is_importable(name: str) -> bool:
    return "__main__:" not in name and "<" not in name


def _varied(policies: list[str], vary: Mapping[str, Sequence[str]]) -> list[str]:
    taken = [[option for option in vary if _takes(policy, option)] for policy in policies]
    for option, values in vary.items():
        if not any(option in options for options in taken):
            raise MatchlogError(f"--vary {option}: no policy here has that option, or each already sets it")
        if not values:
            raise MatchlogError(f"--vary {option} has no values")
    _check_size(sum(math.prod(len(vary[option]) for option in options) for options in taken))
    return [
        ",".join([policy, *settings])
        for policy, options in zip(policies, taken, strict=True)
        for settings in product(*([f"{option}={value}" for value in vary[option]] for option in options))
    ]


def _takes(policy: str, option: str) -> bool:
    try:
        named = load_policy(policy)
    except MatchlogError:
        return True  # It may need that very option. Any other error will show in its runs.
    parameters = inspect.signature(named.function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return option not in named.options and (takes_any or option in list(parameters)[1:])


def _check_size(runs: int) -> None:
    if not runs:
        raise MatchlogError("a sweep needs at least one trace and one policy")
    if runs > MAX_RUNS:
        raise MatchlogError(f"this sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}")


def _each(given: object) -> Sequence[Any]:
    """One value or several as a list, with Python's numbers and lists for NumPy's."""
    given = plain(given)
    values = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
    if len(values) > MAX_RUNS:
        raise MatchlogError(f"this sweep has at least {len(values):,} runs, and the limit is {MAX_RUNS:,}")
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def _files(trace: FilePath | Sequence[FilePath]) -> str | tuple[str, ...]:
    return os.fspath(trace) if isinstance(trace, str | os.PathLike) else tuple(os.fspath(file) for file in trace)


def _text(path: FilePath | None) -> str | None:
    return None if path is None else os.fspath(path)
