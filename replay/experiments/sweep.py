"""Replay every combination of traces, policies and options, on local cores or on a Dask cluster."""

import inspect
import math
import os
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import product
from numbers import Number
from typing import Any, NamedTuple, Unpack

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.types import PolicyChosen
from matchlog.replay.experiments.labels import Policies, labelled, numbered
from matchlog.replay.experiments.pickling import pickled
from matchlog.replay.experiments.replay import replay
from matchlog.replay.experiments.trial import Sweep, Trial
from matchlog.replay.experiments.workers import CallFailed, Workers
from matchlog.replay.experiments.workload import TraceSource, Workload, kept
from matchlog.replay.frames import is_frame
from matchlog.replay.results.custom import MetricSources, load_metrics, name_metrics
from matchlog.replay.results.metrics import with_starved_wait
from matchlog.replay.simulator.conditions import SpeedSource, parse_conditions, parse_delay
from matchlog.replay.simulator.runner import Progress
from matchlog.replay.traces.options import ReadArguments, ReadOptions
from matchlog.runtime.loader.options import literal, parse_value, plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy, name_policy, option_texts, spelled
from matchlog.textfile import FilePath
from matchlog.units import Duration

MAX_RUNS = 100_000


class _Task(NamedTuple):
    """What a run's process gets. A trace or a policy is pickled once, however many runs have it."""

    trial: Trial
    trace: bytes
    #: A function that makes the policy there.
    policy: bytes


def sweep(
    traces: TraceSource | Iterable[TraceSource] | Mapping[str, TraceSource],
    *policies: Policies,
    vary: Mapping[str, Sequence[object]] | None = None,
    machines: FilePath | Sequence[FilePath] | None = None,
    interval: Duration | Sequence[Duration] | None = None,
    seed: int | Sequence[int] = 0,
    startup: Duration | None = None,
    estimates: str = "declared",
    checkpoint: bool = False,
    restart_cost: Duration = 0,
    speed: SpeedSource | None = None,
    metrics: MetricSources = (),
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: Duration | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadArguments],
) -> Sweep:
    """Replay each trace on its own, with each of `machines`, `interval` and `seed`, under each policy.

    A list within `traces` is several files that are merged into one trace. A dict of traces gives each a label.
    `vary` gives values for policies' options: each policy is run with every combination of those that it takes.
    `scheduler` is the address of a Dask scheduler, whose workers must see the same files at the same paths.
    A run that fails, or passes `timeout` seconds, has an `error` and costs the others nothing.
    """
    timeout = None if timeout is None else parse_delay("--timeout", timeout)
    startup = None if startup is None else parse_delay("--startup", startup)
    intervals = [None if each is None else parse_delay("--interval", each) for each in _each(interval)]
    processes, metrics = Workers(workers, scheduler), name_metrics(metrics)
    load_metrics(metrics), ReadOptions(**reading)  # What is misspelt fails now, and not in every run.
    variants = _varied(labelled(policies), {option: _values(values) for option, values in (vary or {}).items()})
    axes = _traces(traces), _each(machines), intervals, _each(seed), variants
    _check_size(math.prod(map(len, axes)))
    conditions = parse_conditions(0, None, startup, estimates, checkpoint, restart_cost, speed)
    shared: dict[str, Any] = {
        "startup": startup,
        "estimates": conditions.estimates,
        "checkpoint": conditions.checkpoint,
        "restart_cost": conditions.restart_cost_ms / 1000,
    }
    described: dict[str, Any] = shared | _texts({**reading, "speed": speed}) | {"metrics": _texts(metrics)}
    tasks = [
        _Task(Trial(trace=name, machines=_text(pool), interval=gap, seed=number, **named, **described), trace, policy)
        for (name, trace), pool, gap, number, (named, policy) in product(*axes)
    ]
    finished: dict[int, Trial] = {}
    attempt = partial(_attempt, **shared, **reading, speed=speed, metrics=metrics)
    for index, result in processes.map(attempt, tasks, timeout):
        finished[index] = replace(tasks[index].trial, error=result.cause) if isinstance(result, CallFailed) else result
        if progress:
            progress("sweep", len(finished), len(tasks))
    trials = _over_the_same_jobs([finished[index] for index in range(len(tasks))])
    return Sweep(trials, sum(trial.run is None for trial in trials))


def _attempt(task: _Task, **shared: Any) -> Trial:
    """Make the run as `matchlog replay` would. Each worker calls this."""
    trial, policy = task.trial, pickle.loads(task.policy)()
    own: dict[str, Any] = {"machines": trial.machines, "interval": trial.interval, "seed": trial.seed}
    result = replay(pickle.loads(task.trace), {trial.label: policy}, outcomes=False, **own, **shared)
    return replace(
        trial,
        run=result.runs[0],
        trust=result.trust,
        accuracy=result.accuracy,
        dropped=result.trace.dropped,
        assumptions=result.trace.assumptions,
    )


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


def _traces(given: Any) -> list[tuple[str | tuple[str, ...], bytes]]:
    """Each trace's name, and the trace."""
    if isinstance(given, Mapping):
        return [(str(label), _sent(trace)[1]) for label, trace in given.items()]
    several = [given] if _is_one(given) or not isinstance(given, Iterable) else list(given)
    if several and not _is_one(several[0]) and not _is_list(several[0]):  # These are the rows of one trace.
        several = [several]
    sent = list(map(_sent, several))
    labels = numbered(name for name, _ in sent if isinstance(name, str))
    return [(next(labels) if isinstance(name, str) else name, trace) for name, trace in sent]


def _is_one(trace: object) -> bool:
    return isinstance(trace, str | os.PathLike | Workload) or is_frame(trace)


def _is_list(trace: Any) -> bool:
    """Whether it is a list of files or of rows, and not itself a row."""
    return type(trace) in (list, tuple) and not any(isinstance(each, Number) for each in trace)


def _sent(trace: TraceSource) -> tuple[str | tuple[str, ...], bytes]:
    source = trace if isinstance(trace, Workload) else kept(trace)
    if not isinstance(source, list):
        return source.name, pickled(source.name, source)
    files = tuple(os.fspath(file) for file in source)
    return files[0] if _is_one(trace) else files, pickle.dumps(files)


def _varied(
    policies: Sequence[tuple[str, PolicySource]], vary: Mapping[str, Sequence[object]]
) -> list[tuple[dict[str, Any], bytes]]:
    """Each policy with each combination of the options that it takes, and the fields of a `Trial` that name it."""
    taken = [[option for option in vary if _takes(source, option)] for _, source in policies]
    for option, values in vary.items():
        if not any(option in options for options in taken):
            raise MatchlogError(f"--vary {option}: no policy here has that option, or each already sets it")
        if not values:
            raise MatchlogError(f"--vary {option} has no values")
    _check_size(sum(math.prod(len(vary[option]) for option in options) for options in taken))
    return [
        variant
        for (label, source), options in zip(policies, taken, strict=True)
        for variant in _variants(label, source, {option: vary[option] for option in options})
    ]


def _variants(
    label: str, source: PolicySource, vary: Mapping[str, Sequence[object]]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    combinations = [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
    texts = list(map(option_texts, combinations))
    labels = numbered(spelled(label, each) for each in texts)
    for options, own, own_label in zip(combinations, texts, labels, strict=True):
        name, scalars = spelled(name_policy(source), own), {key: _scalar(text) for key, text in own.items()}
        load = partial(_load, source, options, _as_logged(source, options))
        yield {"policy": name, "label": own_label, "options": scalars}, pickled(f"policy {name}", load)


def _as_logged(source: PolicySource, options: Mapping[str, object]) -> PolicyChosen | None:
    """What a replay in this process would log of a function. Any error will show in its runs."""
    with suppress(MatchlogError):
        return None if isinstance(source, str) else load_policy(source, options).chosen()
    return None


def _load(source: PolicySource, options: Mapping[str, object], chosen: PolicyChosen | None) -> NamedPolicy:
    """Pickling parts a function from its source, so it keeps the hash that it had, and so `replay`'s digest."""
    policy = load_policy(source, options)
    return policy if chosen is None else replace(policy, options=chosen.options, source_hash=chosen.source_hash)


def _values(given: object) -> list[object]:
    """An option's values as a command line would give them, as far as text can. A string is used as it is."""
    return [value if isinstance(value, str) else literal(value) or value for value in _each(given)]


def _scalar(text: str) -> object:
    return value if isinstance(value := parse_value(text), int | float | str | None) else text


def _takes(policy: PolicySource, option: str) -> bool:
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


def _texts(arguments: Mapping[str, object]) -> dict[str, Any]:
    return {name: _text(value) for name, value in arguments.items()}


def _text(argument: object) -> str | None:
    """A path, a time or a function, as a `Trial` records it."""
    if argument is None:
        return None
    if callable(argument):
        return option_texts({"": getattr(argument, "read", argument)})[""]
    if isinstance(argument, os.PathLike):
        return str(os.fspath(argument))
    return str(argument.total_seconds() if isinstance(argument, timedelta) else argument)
