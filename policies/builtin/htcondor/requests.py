"""One submitter's idle jobs in HTCondor's order, of which all that are alike can be skipped in one step."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from heapq import heapify, heappop, heapreplace
from typing import Any

from matchlog.events.model import Job
from matchlog.events.queue import Queue
from matchlog.policies.accounting import job_order_key
from matchlog.policies.accounting.hooks import JobOrder
from matchlog.policies.plan import Plan


class Requests:
    """Each iteration is one pass over the jobs that the plan has yet to place."""

    def __init__(self, plan: Plan, queue: Queue, job_order: JobOrder | None) -> None:
        self._matches = plan.matches
        self._key = key = _order_key(job_order)
        self._kinds = [alike.sorted_by(key) for alike in plan.by_shape(queue).values()]
        #: For each kind, how many of its first jobs are placed.
        self._placed = [0] * len(self._kinds)
        self._skips = False
        #: Which kind the latest job is of.
        self.kind = 0

    def skip_like(self) -> None:
        """For the rest of this pass, leave out the jobs that are like the latest."""
        self._skips = True

    def __iter__(self) -> Iterator[Job]:
        kinds, placed, matches, key = self._kinds, self._placed, self._matches, self._key
        firsts = ((kind, at, kinds[kind][at]) for kind, at in enumerate(placed) if at < len(kinds[kind]))
        heads = [(key(job), job.position, kind, at, job) for kind, at, job in firsts]
        heapify(heads)
        while heads:
            _, _, kind, at, job = heads[0]
            self.kind, self._skips = kind, False
            if job.id not in matches:
                yield job
            if at == placed[kind] and job.id in matches:
                placed[kind] += 1
            if self._skips or at + 1 == len(kinds[kind]):
                heappop(heads)
            else:
                job = kinds[kind][at + 1]
                heapreplace(heads, (key(job), job.position, kind, at + 1, job))


@lru_cache(maxsize=16)
def _order_key(job_order: JobOrder | None) -> Callable[[Job], Any]:
    """The same function for the same hook, since a queue finds its index by the key's identity."""
    return job_order_key if job_order is None else lambda job: (job_order(job), job_order_key(job))
