"""Where a simulation's jobs come from."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import tee
from typing import Protocol, Self

from matchlog.events.model import FOREVER, Job
from matchlog.replay.traces import TraceJob


class Arrivals(Protocol):
    #: When the next job arrives, never in the past. `FOREVER` if none is due, though `observe` may change that.
    next_ms: int
    #: Whether `observe` is to be called. A plain replay is quicker without those calls.
    follows_schedule: bool

    def take(self) -> Sequence[TraceJob]:
        """Remove jobs that arrive at `next_ms`. If some are left for that instant, a cycle may run before them."""

    def observe(self, job: Job, now_ms: int) -> None:
        """Note that a job has started, gone back to the queue, been held or left the pool."""

    def unsubmitted(self) -> Iterable[TraceJob]:
        """The jobs that wait for something in the pool before they can arrive. Each has its `number`."""

    def copy(self) -> Self:
        """The same jobs still to come. Taking from one does not change the other."""


class TraceArrivals:
    """Jobs that arrive at their recorded times. They must be in order of time, and are read only as they are needed.

    With `by_cluster`, each cluster of an instant gets a cycle before the next arrives. HTCondor's files round times to
    the second, but its negotiator answers the first `condor_submit` of a second without waiting for the others.
    """

    __slots__ = ("_by_cluster", "_jobs", "_next", "follows_schedule", "next_ms")

    def __init__(self, jobs: Iterable[TraceJob] = (), *, by_cluster: bool = False) -> None:
        self.follows_schedule = False
        self._jobs = iter(jobs)
        self._by_cluster = by_cluster
        self._next = next(self._jobs, None)
        self.next_ms = FOREVER if self._next is None else self._next.submit_ms

    def take(self) -> Sequence[TraceJob]:
        first = self._next
        assert first is not None, "no job is left"
        taken, cluster = [first], first.cluster if self._by_cluster else None
        for job in self._jobs:
            if job.submit_ms != self.next_ms or (cluster is not None and job.cluster != cluster):
                self._next, self.next_ms = job, job.submit_ms
                return taken
            taken.append(job)
        self._next, self.next_ms = None, FOREVER
        return taken

    def observe(self, job: Job, now_ms: int) -> None:
        """Recorded times do not depend on the schedule."""

    def unsubmitted(self) -> Iterable[TraceJob]:
        return ()

    def copy(self) -> Self:
        """The jobs are still read once. Those that only one of the two has taken stay in memory for the other."""
        other: Self = copy(self)
        self._jobs, other._jobs = tee(self._jobs)
        return other
