"""One user's idle jobs in order. It skips those that are sure to be refused, so a deep queue costs little."""

from collections.abc import Callable, Iterator
from typing import Any

from matchlog.events import Job
from matchlog.events.queue import Queue
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.placement.backlog import Refusals
from matchlog.policies.start_filter import backlog_of

Order = Callable[[Job], Any]


class UserQueue:
    """One user's jobs in one round. After a refusal, only shorter jobs of that shape are offered, to backfill."""

    def __init__(self, backfiller: Backfiller, queue: Queue, order: Order) -> None:
        self._backfiller = backfiller
        self._order = order
        self._queue = queue
        self._refusals: Refusals = {}
        self._jobs: Iterator[Job] | None = None
        self._head: Job | None = None
        #: Used in place of `head` until this user's turn comes. Finding the head is slow, and most turns never come.
        self.oldest = queue[0]

    @property
    def head(self) -> Job | None:
        if self._head is None:
            backfiller, refusals = self._backfiller, self._refusals
            if self._jobs is None:
                backlog = backlog_of(self._queue, self._order)
                self._jobs = backlog.search(backfiller.filter, refusals, backfiller.is_worth_searching)
            self._head = next((job for job in self._jobs if backfiller.is_worth_offering(job, refusals)), None)
        return self._head

    def puts_ahead(self, job: Job, other: Job) -> bool:
        """Whether the job sorts before the other because of a priority or hook, and not just by arriving first."""
        is_by_choice = job.priority > other.priority or job.position > other.position
        return is_by_choice and bool(self._order(job) < self._order(other))

    def offer_head(self) -> None:
        backfiller, job, self._head = self._backfiller, self._head, None
        assert job is not None
        backfiller.offer(job)
        if not backfiller.has_served(job) and backfiller.refusal_covers_shape(job):
            has_start_times = any(each.start_ms is not None for each in backfiller.working.reserved().values())
            shape = backfiller.filter.shape(job)
            backfiller.filter.add_refusal(self._refusals, shape, job.estimate_ms if has_start_times else 0)
