"""One user's idle jobs in order. It skips those that are sure to be refused, so a deep queue costs little."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from heapq import heapify, heappop, heapreplace
from itertools import takewhile
from operator import attrgetter
from typing import Any

from matchlog.events import Job
from matchlog.events.model import FOREVER
from matchlog.events.queue import Queue
from matchlog.policies.dispatch.backfill import Backfiller

Order = Callable[[Job], Any]

_estimate_ms = attrgetter("estimate_ms")


def _size(job: Job) -> Hashable:
    if job.members:
        return "gang"
    return job.cpus, job.spread, job.attempt == 0, bool(job.attrs), *job.resources.items()


class UserQueue:
    """Splits the jobs into runs that differ only in their estimates, and merges the runs. A refusal can end a run."""

    def __init__(self, backfiller: Backfiller, queue: Queue, order: Order) -> None:
        self._backfiller = backfiller
        self._order = order
        self._queue = queue
        #: Used in place of `head` until this user's turn comes. Finding the head is slow, and most turns never come.
        self.oldest = queue[0]

    @cached_property
    def _heads(self) -> list[tuple[Any, int, Job, Iterator[Job]]]:
        firsts = ((next(run, None), run) for run in self._runs())
        heads = [(self._order(job), job.position, job, run) for job, run in firsts if job is not None]
        heapify(heads)
        return heads

    @property
    def head(self) -> Job | None:
        return self._heads[0][2] if self._heads else None

    def puts_ahead(self, job: Job, other: Job) -> bool:
        """Whether the job sorts before the other because of a priority or hook, and not just by arriving first."""
        is_by_choice = job.priority > other.priority or job.position > other.position
        return is_by_choice and bool(self._order(job) < self._order(other))

    def offer_head(self) -> None:
        _, _, job, run = self._heads[0]
        self._backfiller.offer(job)
        if (following := next(run, None)) is None:
            heappop(self._heads)
        else:
            heapreplace(self._heads, (self._order(following), following.position, following, run))

    def _runs(self) -> Iterator[Iterator[Job]]:
        backfiller = self._backfiller
        for same_size in self._queue.grouped_by(_size).values():
            sample = same_size[0]
            if sample.members:
                yield takewhile(lambda _: backfiller.admits_gangs, same_size.sorted_by(self._order))
            elif backfiller.is_worth_offering(sample):
                may_differ = (
                    sample.attrs or backfiller.summary.has_expressions or backfiller.working.tells_accounts_apart
                )
                alike = backfiller.plan.by_shape(same_size).values() if may_differ else [same_size]
                yield from map(self._until_refused, alike)

    def _until_refused(self, jobs: Queue) -> Iterator[Job]:
        """After a refusal only a shorter job can do better, by ending before a reservation begins."""
        backfiller = self._backfiller
        refused_ms = FOREVER + 1
        for job in jobs.sorted_by(self._order) if len(jobs) > 1 else jobs:
            if job.estimate_ms >= refused_ms or backfiller.has_offered(job):
                continue
            yield job
            if len(jobs) == 1 or not backfiller.is_worth_offering(job):
                return
            if backfiller.has_served(job) or not backfiller.refusal_covers_shape(job):
                continue
            refused_ms = job.estimate_ms
            has_start_times = any(each.start_ms is not None for each in backfiller.plan.reservations.values())
            if not has_start_times or refused_ms <= jobs.sorted_by(_estimate_ms)[0].estimate_ms:
                return
