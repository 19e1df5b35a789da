"""One submitter's idle jobs in HTCondor's order, grouped by autocluster so that a refusal can skip a whole one."""

from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace

from matchlog.events.model import Job
from matchlog.events.queue import Queue
from matchlog.policies.accounting import job_order_with
from matchlog.policies.accounting.hooks import JobOrder
from matchlog.policies.plan import Plan


class ResourceRequests:
    """Each iteration is one pass over the jobs that the plan has yet to place."""

    def __init__(self, plan: Plan, queue: Queue, job_order: JobOrder | None) -> None:
        self._matches = plan.matches
        self._key = key = job_order_with(job_order)
        self._autoclusters = [alike.sorted_by(key) for alike in plan.by_shape(queue).values()]
        #: For each autocluster, how many jobs at its front are placed.
        self._placed = [0] * len(self._autoclusters)
        self._skips = False
        #: The index of the latest job's autocluster.
        self.autocluster = 0

    def skip_autocluster(self) -> None:
        """For the rest of this pass, skip the latest job's autocluster."""
        self._skips = True

    def __iter__(self) -> Iterator[Job]:
        autoclusters, placed, matches, key = self._autoclusters, self._placed, self._matches, self._key
        firsts = (
            (autocluster, at, autoclusters[autocluster][at])
            for autocluster, at in enumerate(placed)
            if at < len(autoclusters[autocluster])
        )
        heads = [(key(job), job.position, autocluster, at, job) for autocluster, at, job in firsts]
        heapify(heads)
        while heads:
            _, _, autocluster, at, job = heads[0]
            self.autocluster, self._skips = autocluster, False
            if job.id not in matches:
                yield job
            if at == placed[autocluster] and job.id in matches:
                placed[autocluster] += 1
            if self._skips or at + 1 == len(autoclusters[autocluster]):
                heappop(heads)
            else:
                job = autoclusters[autocluster][at + 1]
                heapreplace(heads, (key(job), job.position, autocluster, at + 1, job))
