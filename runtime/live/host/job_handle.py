"""A host program's handle on one job."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import trio
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.model import Job, Status
from matchlog.events.types import (
    Event,
    JobHeld,
    JobNeeded,
    JobReleased,
    JobRemoved,
    JobReprioritised,
)
from matchlog.runtime.calls.context import waiting_for_jobs
from matchlog.runtime.calls.values import JobReference
from matchlog.runtime.event_loops import portable
from matchlog.runtime.live.host.waiting import Waiters
from matchlog.runtime.live.outcome import Outcome, result_of
from matchlog.runtime.secrets import redacted
from matchlog.units import MAX_AMOUNT, parse_whole

#: What each run of a coroutine returned or raised in this process, by attempt and rank.
Returns = dict[tuple[int, int], tuple[object, Exception | None]]


class Pool(Protocol):
    """What a handle needs of its pool."""

    async def send(self, events: Sequence[Event]) -> list[Fact]: ...

    async def record(self, job_id: str) -> Job: ...


class TrackedJob:
    """What the host knows of a job that has a handle. The tracker updates it, and the handle reads it."""

    def __init__(self, job: Job, result_type: Any) -> None:
        self.job = job
        self.result_type = result_type
        self.ended_ms: int | None = None
        #: What it returned and what it raised, if it ran as a coroutine in this process.
        self.objects: tuple[object, Exception | None] | None = None
        self.waiters = Waiters()

    def update(self, job: Job) -> None:
        self.job = job
        self.waiters.notify()

    def end(self, job: Job, time_ms: int, returns: Returns) -> None:
        self.ended_ms = time_ms
        if job.result is not None and job.failure:
            errors = (error for (attempt, _), (_, error) in sorted(returns.items()) if attempt == job.attempt)
            self.objects = (None, error) if (error := next(filter(None, errors), None)) else None
        elif job.result is not None and (job.attempt, 0) in returns:
            self.objects = returns[job.attempt, 0][0], None
        self.update(job)

    def has_ended(self) -> bool:
        return self.ended_ms is not None

    async def until(self, condition: Callable[[], bool]) -> None:
        if condition():
            await trio.lowlevel.checkpoint()
        else:
            with waiting_for_jobs((self.job.id,)):
                await self.waiters.until(condition)


class JobHandle(JobReference):
    """One job. A change returns once the log has it, or raises `MatchlogError` with the pool's reason for refusing."""

    def __init__(self, tracked: TrackedJob, pool: Pool) -> None:
        self.id = tracked.job.id
        self._tracked = tracked
        self._pool = pool

    @property
    def job(self) -> Job:
        """The log's newest record of the job."""
        return self._tracked.job

    @property
    def outcome(self) -> Outcome | None:
        """None until the job has ended."""
        tracked = self._tracked
        if tracked.ended_ms is None:
            return None
        outcome = Outcome.of(tracked.job, tracked.ended_ms, tracked.result_type)
        return replace(outcome, result=tracked.objects[0], error=tracked.objects[1]) if tracked.objects else outcome

    @property
    def status(self) -> Status:
        return self.job.status

    @portable
    async def wait(self) -> Outcome:
        """Wait until it has completed or been removed. A job that fails is an outcome, not an exception."""
        await self._tracked.until(self._tracked.has_ended)
        outcome = self.outcome
        assert outcome is not None
        return outcome

    @portable
    async def result(self, as_type: Any = None) -> Any:
        """Wait, and return what its function returned, as the annotated type or as `as_type`.

        A coroutine that ran in this process gives or raises the object itself. Any other failure raises `JobFailed`.
        """
        await self._tracked.until(self._tracked.has_ended)
        job, objects = self.job, self._tracked.objects
        if objects and objects[1] is not None:
            raise objects[1]
        if objects and as_type is None:
            return objects[0]
        ancestor = await self._pool.record(job.failed_ancestor) if job.failed_ancestor else None
        return result_of(job, as_type or self._tracked.result_type, ancestor)

    @portable
    async def started(self) -> None:
        """Wait until the log says that it is running, or it has ended."""
        await self._tracked.until(lambda: self.status is Status.RUNNING or self._tracked.has_ended())

    @portable
    async def cancel(self, reason: str = "cancelled") -> None:
        """Remove it, stopping it if it runs. Does nothing to a job that has ended or is being removed."""
        (fact,) = await self._pool.send([JobRemoved(self.id, redacted(reason))])
        if fact.refusal and not self._tracked.has_ended() and self.job.fate is not Status.REMOVED:
            raise MatchlogError(fact.refusal)

    async def hold(self, reason: str = "held by its owner") -> None:
        """Keep it from running until it is released. If it is running it is stopped, and will start afresh."""
        await self._change(JobHeld(self.id, redacted(reason)))

    async def release(self) -> None:
        await self._change(JobReleased(self.id))

    async def set_priority(self, priority: int) -> None:
        await self._change(JobReprioritised(self.id, parse_whole("priority", priority, -MAX_AMOUNT)))

    async def need(self) -> None:
        """Say that a speculative job's result is now wanted."""
        await self._change(JobNeeded(self.id))

    @portable
    async def _change(self, event: Event) -> None:
        (fact,) = await self._pool.send([event])
        if fact.refusal:
            raise MatchlogError(f"job {self.id} has already ended" if self._tracked.has_ended() else fact.refusal)

    def __repr__(self) -> str:
        return f"<job {self.id}: {self.status.value}>"
