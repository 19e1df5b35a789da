"""Limits the rate at which steering evicts jobs."""

from collections import deque

from matchlog.events.model import Job

_WINDOW_SECONDS = 60


class EvictionBudget:
    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        #: How many evictions have been allowed, and how many had to wait.
        self.allowed = self.delayed = 0
        self._times: deque[float] = deque()
        #: For each job that is to be evicted, its attempt and whether that has been allowed.
        self._asked: dict[str, tuple[int, bool]] = {}

    def ask(self, victim: Job, now: float) -> None:
        if self.allows(victim):
            return
        while self._times and self._times[0] <= now - _WINDOW_SECONDS:
            self._times.popleft()
        if is_allowed := len(self._times) < self.per_minute:
            self._times.append(now)
            self.allowed += 1
        elif self._asked.get(victim.id) != (victim.attempt, False):
            self.delayed += 1
        self._asked[victim.id] = victim.attempt, is_allowed

    def allows(self, victim: Job) -> bool:
        return self._asked.get(victim.id) == (victim.attempt, True)

    def forget(self, job_id: str) -> None:
        self._asked.pop(job_id, None)
