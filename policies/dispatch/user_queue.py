"""One user's jobs in order, less those that are bound to be refused, so that a deep queue costs little.

Turns among users who each have one key, for the policies that have no groups.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from heapq import heapify, heappop, heapreplace
from itertools import takewhile
from operator import attrgetter
from typing import Any

from matchlog.events import Job
from matchlog.events.model import FOREVER
from matchlog.events.queue import Queue
from matchlog.policies.dispatch.dispatcher import Dispatcher

Order = Callable[[Job], Any]

_estimate_ms = attrgetter("estimate_ms")


def _size(job: Job) -> Hashable:
    if job.members:
        return "gang"
    return job.cpus, job.spread, job.attempt == 0, bool(job.attrs), *job.resources.items()


class Line:
    """It merges runs of jobs that fare alike but for their estimates, and a refusal cuts a whole run short."""

    def __init__(self, dispatcher: Dispatcher, queue: Queue, order: Order) -> None:
        self._dispatcher = dispatcher
        self._order = order
        self._queue = queue
        #: It stands in for the head until the line's turn comes, which in most cycles it never does.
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
        """Whether the job comes before the other for more than having arrived first."""
        is_by_choice = job.priority > other.priority or job.position > other.position
        return is_by_choice and bool(self._order(job) < self._order(other))

    def offer_head(self) -> None:
        _, _, job, run = self._heads[0]
        self._dispatcher.offer(job)
        if (following := next(run, None)) is None:
            heappop(self._heads)
        else:
            heapreplace(self._heads, (self._order(following), following.position, following, run))

    def _runs(self) -> Iterator[Iterator[Job]]:
        dispatcher = self._dispatcher
        for like_sized in self._queue.grouped_by(_size).values():
            sample = like_sized[0]
            if sample.members:
                yield takewhile(lambda _: dispatcher.admits_gangs, like_sized.sorted_by(self._order))
            elif dispatcher.has_room_for(sample):
                may_differ = sample.attrs or dispatcher.survey.is_described or dispatcher.plan._tells_accounts_apart
                alike = dispatcher.plan.by_shape(like_sized).values() if may_differ else [like_sized]
                yield from map(self._until_refused, alike)

    def _until_refused(self, jobs: Queue) -> Iterator[Job]:
        """After a refusal only a shorter job can do better, by ending before a reservation begins."""
        dispatcher = self._dispatcher
        refused_ms = FOREVER + 1
        for job in jobs.sorted_by(self._order) if len(jobs) > 1 else jobs:
            if job.estimate_ms >= refused_ms or dispatcher.has_offered(job):
                continue
            yield job
            if len(jobs) == 1 or not dispatcher.has_room_for(job):
                return
            if dispatcher.has_served(job) or not dispatcher.speaks_for_its_shape(job):
                continue
            refused_ms = job.estimate_ms
            has_dates = any(each.start_ms is not None for each in dispatcher.plan.reservations.values())
            if not has_dates or refused_ms <= jobs.sorted_by(_estimate_ms)[0].estimate_ms:
                return


def take_turns(dispatcher: Dispatcher, lines: Iterable[Line], key: Callable[[Job], Any]) -> None:
    """Offer the head with the lowest key, again and again. A key may rise as jobs start, but not fall."""
    heap = [(key(line.oldest), line.oldest.position, line) for line in lines]
    heapify(heap)
    while heap and not dispatcher.is_done:
        noted, position, line = heap[0]
        if (job := line.head) is None:
            heappop(heap)
        elif (key(job), job.position) != (noted, position):
            heapreplace(heap, (key(job), job.position, line))
        else:
            line.offer_head()
