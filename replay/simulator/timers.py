"""What a simulation has scheduled for later. Timers are immutable data, so a copy of a simulation can share them."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Generic, TypeVar

from msgspec import Struct

from matchlog.events.model import FOREVER, Job
from matchlog.events.types import Event, JobHeld, JobReleased
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.machines.timeline import MachineChange, RetireJobs
from matchlog.replay.traces.trace import HoldCommand

T = TypeVar("T")


class AnswerClaim(Struct, frozen=True, gc=False):
    """The start-up delay of a claim is over."""

    #: The job as it was when the claim was made.
    job: Job


class RecordedAction(Struct, frozen=True, gc=False):
    """A hold that found the job waiting in the trace, or the release from that hold."""

    event: JobHeld | JobReleased
    #: The number of the job's record, since a later job may reuse its id.
    number: int


class EndHold(Struct, frozen=True, gc=False):
    """A hold that stopped a run, or that a command placed, has lasted as long as it did in the trace."""

    job_id: str
    number: int


class ChangeMachines(Struct, frozen=True, gc=False):
    """The next of the machines' changes is due. One timer stands for them all, so that a copy costs little."""

    changes: Sequence[tuple[int, MachineChange]]
    index: int = 0


class CheckPeriodic(Struct, frozen=True, gc=False):
    """A job's periodic expressions are to be evaluated, unless the job has changed since."""

    job: Job
    #: How far ahead the next check may be.
    span_ms: int


class ObserveStart(Struct, frozen=True, gc=False):
    """A job starts as it did in the recording, before the policy takes over."""

    job_id: str
    number: int


class EndObserved(Struct, frozen=True, gc=False):
    """A job left the pool in the recording, before the policy takes over."""

    job_id: str
    number: int


class Evict(Struct, frozen=True, gc=False):
    """PREEMPT was true for a run of this job, and its retirement is over."""

    job: Job
    machine: str


class CheckDrain(Struct, frozen=True, gc=False):
    """A draining startd evicts the jobs that have retired, or finds that none is left."""

    startd: str
    is_graceful: bool


class PollDefrag(Struct, frozen=True, gc=False):
    """The defrag daemon's interval is over."""


StartdTimer = Evict | RetireJobs | CheckDrain | PollDefrag
#: An event is appended as it is, and a `TraceJob` is submitted.
Timer = (
    AnswerClaim
    | ChangeMachines
    | ObserveStart
    | EndObserved
    | StartdTimer
    | RecordedAction
    | EndHold
    | CheckPeriodic
    | HoldCommand
    | Event
    | TraceJob
)


class TimerQueue(Generic[T]):
    """Timers in order of time. Those with the same time keep the order in which they were added."""

    __slots__ = ("_due", "_times_ms", "next_ms")

    def __init__(self) -> None:
        #: When the first timer is due, or `FOREVER` if there is none.
        self.next_ms = FOREVER
        #: The timers of each time, and a heap of those times. In a large pool many timers share each.
        self._due: dict[int, list[T]] = {}
        self._times_ms = [FOREVER]

    def add(self, time_ms: int, timer: T) -> None:
        if time_ms in self._due:
            self._due[time_ms].append(timer)
        else:
            self._due[time_ms] = [timer]
            heappush(self._times_ms, time_ms)
            self.next_ms = self._times_ms[0]

    def take(self) -> list[T]:
        """Remove the timers that are due at `next_ms`."""
        timers = self._due.pop(heappop(self._times_ms))
        self.next_ms = self._times_ms[0]
        return timers

    def __iter__(self) -> Iterator[tuple[int, T]]:
        """Each timer with its time."""
        return ((time_ms, timer) for time_ms in sorted(self._due) for timer in self._due[time_ms])

    def copy(self) -> "TimerQueue[T]":
        other: TimerQueue[T] = TimerQueue()
        other.next_ms, other._times_ms = self.next_ms, self._times_ms.copy()
        other._due = {time_ms: timers.copy() for time_ms, timers in self._due.items()}
        return other
