"""Runs the baseline and each what-if under each policy, several times, on the same seeds."""

import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from matchlog.errors import KnobError, MatchlogError
from matchlog.replay.experiments.workers import CallFailed, Workers
from matchlog.replay.results.compare import Repeats
from matchlog.replay.results.custom import Metric, MetricSource, load_metrics
from matchlog.replay.results.measure import Measured, Meter
from matchlog.replay.results.spill import Scratch
from matchlog.replay.simulator.conditions import Conditions
from matchlog.replay.simulator.runner import Progress, Recording, Replayed, run_policy
from matchlog.replay.traces import Trace
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy

#: A process takes about half a second to start, so it gets at least the first of these in seconds of repeats. It gets
#: at most about the second, since progress shows only as processes end.
_TASK_SECONDS = (4, 60)


@dataclass(frozen=True)
class Setup:
    """A what-if, or the baseline, under one policy."""

    what_if: str | None
    label: str
    trace: Trace
    policy: NamedPolicy
    source: PolicySource

    def __reduce__(self) -> tuple[object, ...]:
        """Another process loads the policy for itself, since a policy's file is no module that it could import."""
        return _reloaded, (self.what_if, self.label, self.trace, self.source)


def _reloaded(what_if: str | None, label: str, trace: Trace, source: PolicySource) -> Setup:
    return Setup(what_if, label, trace, load_policy(source), source)


@dataclass(frozen=True)
class Experiment:
    #: The baseline's come first.
    setups: Sequence[Setup]
    conditions: Conditions
    repeats: int
    by: Sequence[str]
    #: The user's metrics as they were given, and loaded.
    sources: Mapping[str, MetricSource]
    metrics: Mapping[str, Metric]

    def __reduce__(self) -> tuple[object, ...]:
        """Another process loads the metrics for itself, as it does the policies."""
        return _with_metrics, (self.setups, self.conditions, self.repeats, self.by, self.sources)

    def run(
        self,
        recording: Recording,
        meters: Sequence[Meter],
        logs: Sequence[Path | None],
        workers: Workers,
        progress: Progress | None,
    ) -> list[Repeats]:
        """The first repeat runs in this process, with each setup's meter and log. The others give only figures."""
        began = time.process_time()
        firsts = [
            self._run(setup, 0, meter, path, progress, None if index else recording)
            for index, (setup, meter, path) in enumerate(zip(self.setups, meters, logs, strict=True))
        ]
        exempt = [self._exempt(setup, firsts) for setup in self.setups]
        measured = {
            0: [meter.measured(run.machines, jobs) for meter, run, jobs in zip(meters, firsts, exempt, strict=True)]
        }
        for repeat, figures in self._later_repeats(exempt, time.process_time() - began, workers):
            measured[repeat] = figures
            if progress:
                progress("repeats", len(measured), self.repeats)
        return [
            Repeats(setup.what_if, first, [measured[repeat][index] for repeat in range(self.repeats)], setup.label)
            for index, (setup, first) in enumerate(zip(self.setups, firsts, strict=True))
        ]

    def _exempt(self, setup: Setup, firsts: Sequence[Replayed]) -> set[int]:
        """The waits of all runs of the same jobs cover all but those that no machine would take in any of them."""
        runs = zip(self.setups, firsts, strict=True)
        return set.intersection(*(first.unmatchable for other, first in runs if other.trace.jobs is setup.trace.jobs))

    def _later_repeats(
        self, exempt: Sequence[Container[int]], seconds_each: float, workers: Workers
    ) -> Iterator[tuple[int, list[Measured]]]:
        later = range(1, self.repeats)
        tasks = len(later) if workers.scheduler else min(_local_tasks(len(later) * seconds_each, workers), len(later))
        if workers.scheduler is None and min(tasks, workers.processes) < 2:
            yield from ((repeat, self._repeat(exempt, repeat)) for repeat in later)
            return
        shares = [later[index::tasks] for index in range(tasks)]
        for index, result in workers.map(partial(self._share, exempt), shares):
            if isinstance(result, CallFailed):
                if workers.scheduler:
                    raise MatchlogError(f"a repeat failed on the cluster: {result.cause}")
                # Here an error is raised whole, and a function that no other process can load still runs.
                result = self._share(exempt, shares[index])
            yield from zip(shares[index], result, strict=True)

    def _share(self, exempt: Sequence[Container[int]], repeats: Sequence[int]) -> list[list[Measured]]:
        return [self._repeat(exempt, repeat) for repeat in repeats]

    def _repeat(self, exempt: Sequence[Container[int]], repeat: int) -> list[Measured]:
        measured = []
        for setup, jobs in zip(self.setups, exempt, strict=True):
            with closing(Scratch()) as scratch:
                meter = Meter(scratch, self.by, self.metrics)
                measured.append(meter.measured(self._run(setup, repeat, meter).machines, jobs))
        return measured

    def _run(
        self,
        setup: Setup,
        repeat: int,
        meter: Meter,
        log: Path | None = None,
        progress: Progress | None = None,
        recording: Recording | None = None,
    ) -> Replayed:
        seed = (self.conditions.seed + repeat) % 2**63
        conditions = replace(self.conditions, seed=seed, noise_seed=seed if self.repeats > 1 else None)
        try:
            return run_policy(setup.trace, setup.policy, conditions, meter, log, progress, recording)
        except PolicyFailed as failure:
            if isinstance(failure.__cause__, KnobError) and setup.trace.config:
                raise setup.trace.config.placed(failure.__cause__) from None
            raise


def _with_metrics(
    setups: Sequence[Setup],
    conditions: Conditions,
    repeats: int,
    by: Sequence[str],
    sources: Mapping[str, MetricSource],
) -> Experiment:
    return Experiment(setups, conditions, repeats, by, sources, load_metrics(sources))


def _local_tasks(seconds: float, workers: Workers) -> int:
    """Among how many processes to divide repeats that take that long in all."""
    least, most = _TASK_SECONDS
    at_once = workers.number or min(workers.processes, int(seconds / least))
    return at_once * max(1, int(seconds / most / workers.processes))
