"""One submitter's idle jobs in HTCondor's order, grouped by autocluster so that a refusal can skip a whole one."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heapreplace

from matchlog.events.ads.convert import split_job_id
from matchlog.events.model import Job
from matchlog.events.queue import Keyed, Queue, SortedGroups, index_of
from matchlog.policies.accounting import job_order_with
from matchlog.policies.accounting.hooks import JobOrder
from matchlog.policies.plan import Plan, working_copy_of


def schedd_name(job: Job) -> str:
    """The schedd in an id such as `SCHEDD#12.0`. In a pool with one schedd it is empty."""
    return split_job_id(job.id)[0]


class ResourceRequests:
    """The jobs that a submitter has in one schedd. Each iteration is one pass over those that are not yet placed."""

    def __init__(self, plan: Plan, queue: Queue, job_order: JobOrder | None) -> None:
        self.schedd = schedd_name(queue[0])
        self._matches = plan.matches
        self._key = job_order_with(job_order)
        index = index_of(queue, SortedGroups, (working_copy_of(plan).autocluster_key(), self._key))
        self._autoclusters = list(index.groups.values())
        #: For each autocluster, how many jobs at its front are placed.
        self._placed = [0] * len(self._autoclusters)
        self._skips = False
        #: The index of the latest job's autocluster.
        self.autocluster = 0
        #: The autoclusters of which this pass has left a job unplaced.
        self._passed: set[int] = set()
        self._slot_flags: dict[int, bytes] = {}

    def skip_autocluster(self) -> None:
        """For the rest of this pass, skip the latest job's autocluster."""
        self._skips = True

    def __iter__(self) -> Iterator[Job]:
        autoclusters, placed, matches = self._autoclusters, self._placed, self._matches
        heads = [
            (autoclusters[autocluster][at], autocluster, at)
            for autocluster, at in enumerate(placed)
            if at < len(autoclusters[autocluster])
        ]
        heapify(heads)
        self._passed, self._slot_flags = set(), {}
        while heads:
            (_, _, job), autocluster, at = heads[0]
            self.autocluster, self._skips = autocluster, False
            if job.id not in matches:
                yield job
            if job.id not in matches:
                self._passed.add(autocluster)
            elif at == placed[autocluster]:
                placed[autocluster] += 1
            if self._skips or at + 1 == len(autoclusters[autocluster]):
                heappop(heads)
            else:
                heapreplace(heads, (autoclusters[autocluster][at + 1], autocluster, at + 1))

    def _keyed(self, job: Job) -> Keyed:
        return self._key(job), job.position, job

    def passed_over(self, job: Job, slot: int, slots_for: Callable[[Job], bytes]) -> list[Job]:
        """The unplaced jobs before this one that match the slot, in order: the first of each autocluster.

        `slots_for` gives a flag for each slot, and is asked once for each autocluster.
        """
        if not self._passed:
            return []
        flags = self._slot_flags
        for autocluster in self._passed - flags.keys() if len(flags) < len(self._passed) else ():
            flags[autocluster] = slots_for(self._autoclusters[autocluster][0][2])
        firsts = sorted(filter(None, (self._first_unplaced(each) for each, matches in flags.items() if matches[slot])))
        return [each[2] for each in firsts if each < self._keyed(job)]

    def is_one_request(self, earlier: Job, later: Job, is_offered: Callable[[Job], bool]) -> bool:
        """Whether no job of a skipped autocluster comes between two like jobs, so that one request counts both."""
        first, last = self._keyed(earlier), self._keyed(later)
        for autocluster in self._passed - {self.autocluster}:
            jobs = self._autoclusters[autocluster]
            at = bisect_right(jobs, first)
            while at < len(jobs) and jobs[at] < last:
                if (job := jobs[at][2]).id not in self._matches and is_offered(job):
                    return False
                at += 1
        return True

    def _first_unplaced(self, autocluster: int) -> Keyed | None:
        jobs, placed = self._autoclusters[autocluster], self._placed
        while placed[autocluster] < len(jobs) and jobs[placed[autocluster]][2].id in self._matches:
            placed[autocluster] += 1
        return jobs[placed[autocluster]] if placed[autocluster] < len(jobs) else None
