"""Sums up how long a trace's jobs took to get going."""

from collections import Counter
from itertools import islice

from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.trace import Trace

_SAMPLE = 1000
_BUCKET_MS = 10_000
#: A recording is cut into this many stretches, each with at least this many jobs.
_STRETCHES, _LEAST_JOBS = 8, 30


class StartupTally:
    def __init__(self) -> None:
        self._startups_ms = Counter[int]()
        #: By the time of the start: how many jobs say how long their set-up took, and how long in all.
        self._jobs, self._setup_ms = Counter[int](), Counter[int]()

    def see(self, record: JobRecord) -> None:
        if record.startup_ms is not None:
            self._startups_ms[record.startup_ms] += 1
        if record.setup_ms is not None and record.end_ms is not None:
            bucket = (record.end_ms - record.run_ms) // _BUCKET_MS
            self._jobs[bucket] += 1
            self._setup_ms[bucket] += record.setup_ms

    def add_to(self, trace: Trace) -> None:
        if startups := self._startups_ms.total():
            trace.startup_ms = round(sum(delay * jobs for delay, jobs in self._startups_ms.items()) / startups)
            in_order, step = Counter(dict(sorted(self._startups_ms.items()))).elements(), 1 + startups // _SAMPLE
            trace.startups_ms = tuple(islice(in_order, step // 2, None, step))
        if self._setup_ms.total():
            trace.setup_factors = self._setup_factors()

    def _setup_factors(self) -> tuple[float, ...]:
        mean_ms = self._setup_ms.total() / self._jobs.total()
        size = max(self._jobs.total() // _STRETCHES, _LEAST_JOBS)
        factors, jobs, setup_ms = [], 0, 0
        for bucket in sorted(self._jobs):
            jobs, setup_ms = jobs + self._jobs[bucket], setup_ms + self._setup_ms[bucket]
            if jobs >= size:
                factors.append(setup_ms / jobs / mean_ms)
                jobs = setup_ms = 0
        return tuple(factors)
