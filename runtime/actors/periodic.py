"""When a live schedd evaluates each job's periodic expressions."""

from collections import OrderedDict

from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER, Job
from matchlog.events.state import PoolState
from matchlog.runtime.actors.job_policy import has_periodic_policy

PERIODIC_INTERVAL_MS = 1_000
#: At most this many jobs in this long, so that a long queue stretches the interval and does not starve the schedd.
_JOBS_PER_TURN, _TURN_MS = 100, 100


class PeriodicTimer:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        #: When each job that has such expressions is due, soonest first.
        self._due_ms = OrderedDict((job.id, 0) for job in state.jobs.values() if has_periodic_policy(job))
        self._turn_ms = 0

    def observe(self, fact: Fact) -> None:
        for job in fact.jobs:
            if job.id not in self._state.jobs:
                self._due_ms.pop(job.id, None)
            elif not job.shares and has_periodic_policy(job):
                self._due_ms.setdefault(job.id, 0)

    def take_due(self, now_ms: int) -> list[Job]:
        jobs: list[Job] = []
        while now_ms >= self.wake_ms and len(jobs) < _JOBS_PER_TURN:
            job_id, _ = self._due_ms.popitem(last=False)
            self._due_ms[job_id] = now_ms + PERIODIC_INTERVAL_MS
            jobs.append(self._state.jobs[job_id])
        if jobs:
            self._turn_ms = now_ms + _TURN_MS
        return jobs

    @property
    def wake_ms(self) -> int:
        return max(self._turn_ms, next(iter(self._due_ms.values()), FOREVER))
