"""Keeps a host program's job handles up to date."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from matchlog.events.fold import Fact
from matchlog.events.model import Job
from matchlog.events.state import PoolState
from matchlog.runtime.actors.orders import Run
from matchlog.runtime.live.host.job_handle import JobHandle, Returns, TrackedJob
from matchlog.runtime.live.outcome import has_ended


class Tracker:
    """It knows a job by its position, which unlike its id is never used again."""

    def __init__(self, state: PoolState, make: Callable[[Job], tuple[TrackedJob, JobHandle]]) -> None:
        self._state = state
        self._make = make
        self._live: dict[int, tuple[TrackedJob, JobHandle]] = {}
        #: Handles on ended jobs, for as long as the program keeps them. They hold their coroutines' own objects.
        self._ended: WeakValueDictionary[int, JobHandle] = WeakValueDictionary()
        self._returns: dict[int, Returns] = {}
        #: A job can run and end before its commit returns and it gets a handle. Its end waits here.
        self._unclaimed: dict[int, tuple[Job, int, Returns]] | None = None
        self._is_closed = False

    def handle(self, job: Job, time_ms: int) -> JobHandle:
        """The handle on a job, given a record of it that was made at that time."""
        position, returns = job.position, self._returns.get(job.position, {})
        if known := self._live[position][1] if position in self._live else self._ended.get(position):
            return known
        if self._unclaimed and position in self._unclaimed:
            job, time_ms, returns = self._unclaimed[position]
        elif (current := self._state.jobs.get(job.id)) and current.position == position:
            job = current
        tracked, handle = self._make(job)
        if has_ended(job):
            tracked.end(job, time_ms, returns)
            self._ended[position] = handle
        else:
            self._live[position] = tracked, handle
        if self._is_closed:
            tracked.waiters.close()
        return handle

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """Within this, `handle` may be given an old record of a job that has ended since."""
        self._unclaimed = {}
        try:
            yield
        finally:
            self._unclaimed = None

    def keep(self, run: Run, value: object, error: Exception | None) -> None:
        if run.job.id in self._state.jobs:
            self._returns.setdefault(run.job.position, {})[run.job.attempt, run.rank] = (value, error)

    def observe(self, fact: Fact) -> None:
        for job in fact.jobs:
            if not has_ended(job):
                if job.position in self._live:
                    self._live[job.position][0].update(job)
                continue
            returns = self._returns.pop(job.position, {})
            if job.position in self._live:
                tracked, self._ended[job.position] = self._live.pop(job.position)
                tracked.end(job, fact.ended_ms, returns)
            elif self._unclaimed is not None:
                self._unclaimed[job.position] = job, fact.ended_ms, returns

    def close(self) -> None:
        self._is_closed = True
        for tracked, _ in self._live.values():
            tracked.waiters.close()
