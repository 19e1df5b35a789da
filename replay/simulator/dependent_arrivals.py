"""Arrivals that answer to the schedule, as DAGMan's submissions and a schedd's job factories do."""

from collections import deque
from collections.abc import Iterable, Sequence
from copy import copy
from heapq import heappop, heappush
from itertools import tee
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import COMPLETED, FOREVER, REMOVED, RUNNING, Job
from matchlog.replay.traces import TraceJob


class _Cluster(Struct):
    """A factory's jobs."""

    unmaterialized: deque[TraceJob]
    #: The ids of those in the queue, and of those that count against `max_idle`, as held ones do.
    queued: set[str] = set()
    idle: set[str] = set()

    def copy(self) -> "_Cluster":
        return _Cluster(self.unmaterialized.copy(), self.queued.copy(), self.idle.copy())


class _Parent(Struct, frozen=True):
    job: TraceJob
    #: The ids of the children that have been read.
    children: list[str] = []


class DependentArrivals:
    """A DAG's node arrives its recorded delay after its last parent ends, and a factory's job when there is room.

    Other jobs arrive at their recorded times, one cluster after another. The trace is read ahead only as far as a DAG
    has got ahead of the recording.
    """

    follows_schedule = True

    def __init__(self, jobs: Iterable[TraceJob], first_number: int = 0) -> None:
        self.next_ms = FOREVER
        self._jobs = iter(jobs)
        self._next = next(self._jobs, None)
        self._read = first_number
        #: A heap of the jobs whose time of arrival is settled: that time, the job's number, and the job.
        self._due: list[tuple[int, int, TraceJob]] = []
        #: By id: the nodes that have children and have not ended, and those that wait, with how many they wait for.
        self._parents: dict[str, _Parent] = {}
        self._waiting: dict[str, tuple[TraceJob, int]] = {}
        self._clusters: dict[str, _Cluster] = {}
        self._read_until_due()

    def take(self) -> Sequence[TraceJob]:
        due, now_ms = self._due, self.next_ms
        taken = [heappop(due)[2]]
        while due and due[0][0] == now_ms and due[0][2].cluster == taken[0].cluster:
            taken.append(heappop(due)[2])
        self._read_until_due()
        return taken

    def observe(self, job: Job, now_ms: int) -> None:
        has_left = job.status is COMPLETED or job.status is REMOVED
        name = job.id.rpartition(".")[0]
        if (cluster := self._clusters.get(name)) and job.id in cluster.queued:
            if has_left:
                cluster.queued.remove(job.id)
            if has_left or job.status is RUNNING:
                cluster.idle.discard(job.id)
            else:
                cluster.idle.add(job.id)
            self._materialize(cluster, now_ms)
            if not cluster.queued:
                del self._clusters[name]
        # A node that is removed here, but was not in the recording, has failed, and its children are never submitted.
        if has_left and (parent := self._parents.get(job.id)) and (job.status is COMPLETED or parent.job.is_removed):
            self._end_node(parent, now_ms)
        self._read_until_due()

    def unsubmitted(self) -> Iterable[TraceJob]:
        yield from (job for job, _ in self._waiting.values())
        yield from (job for cluster in self._clusters.values() for job in cluster.unmaterialized)

    def copy(self) -> Self:
        other: Self = copy(self)
        self._jobs, other._jobs = tee(self._jobs)
        other._due, other._waiting = self._due.copy(), self._waiting.copy()
        other._parents = {name: _Parent(each.job, each.children.copy()) for name, each in self._parents.items()}
        other._clusters = {name: cluster.copy() for name, cluster in self._clusters.items()}
        return other

    def _read_until_due(self) -> None:
        """Read on until no unread job can arrive as soon as the first that is due."""
        while self._next is not None and (not self._due or self._next.submit_ms <= self._due[0][0]):
            self._read_next()
        self.next_ms = self._due[0][0] if self._due else FOREVER

    def _read_next(self) -> None:
        assert self._next is not None
        job, self._next = replace(self._next, number=self._read), next(self._jobs, None)
        self._read += 1
        if job.node is None:
            self._submit(job)
            return
        if job.node.children:
            self._parents[job.request.id] = _Parent(job)
        # A parent that is not here was left out of the replay.
        if parents := [self._parents[name] for name in job.node.parents if name in self._parents]:
            self._waiting[job.request.id] = job, len(parents)
            for parent in parents:
                parent.children.append(job.request.id)
        else:
            self._submit(job)

    def _end_node(self, parent: _Parent, now_ms: int) -> None:
        assert parent.job.node is not None
        while self._next is not None and len(parent.children) < parent.job.node.children:
            self._read_next()
        del self._parents[parent.job.request.id]
        for name in parent.children:
            child, unfinished = self._waiting.pop(name)
            assert child.node is not None
            if unfinished > 1:
                self._waiting[name] = child, unfinished - 1
            else:
                self._submit(child.submitted_at(now_ms + child.node.delay_ms))

    def _submit(self, job: TraceJob) -> None:
        if job.factory is None:
            self._set_due(job, job.submit_ms)
        else:
            cluster = self._clusters.setdefault(job.cluster, _Cluster(deque()))
            cluster.unmaterialized.append(job)
            self._materialize(cluster, job.submit_ms)

    def _materialize(self, cluster: _Cluster, now_ms: int) -> None:
        while cluster.unmaterialized:
            job = cluster.unmaterialized[0]
            assert job.factory is not None
            if len(cluster.idle) >= job.factory.max_idle or len(cluster.queued) >= job.factory.max_materialize:
                return
            cluster.unmaterialized.popleft()
            cluster.queued.add(job.request.id)
            cluster.idle.add(job.request.id)
            self._set_due(job, max(now_ms, job.submit_ms))

    def _set_due(self, job: TraceJob, time_ms: int) -> None:
        assert job.number is not None
        heappush(self._due, (time_ms, job.number, job))
