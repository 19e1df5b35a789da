"""A host program's handle on one job."""

from collections.abc import Awaitable, Callable, Sequence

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
from matchlog.runtime.actors.orders import Run
from matchlog.runtime.live.host.node import PoolClosed
from matchlog.runtime.live.outcome import Outcome, has_ended
from matchlog.runtime.secrets import redacted
from matchlog.units import MAX_AMOUNT, parse_whole

Send = Callable[[Sequence[Event]], Awaitable[list[Fact]]]


class TrackedJob:
    """What the host knows of a job that has a handle. The submit queue updates it, and the handle reads it."""

    def __init__(self, job: Job, send: Send) -> None:
        self.job = job
        self.outcome: Outcome | None = None
        self.handle = JobHandle(self, send)
        self._changed = trio.Event()
        self._is_closed = False
        #: What each run of a coroutine returned or raised, by attempt and rank.
        self._results: dict[tuple[int, int], tuple[object, Exception | None]] = {}

    def update(self, job: Job, time_ms: int) -> None:
        self.job = job
        if has_ended(job):
            results = [value for (attempt, _), value in sorted(self._results.items()) if attempt == job.attempt]
            error = next((error for _, error in results if error), None)
            self.outcome = replace(Outcome.of(job, time_ms), result=results[0][0] if results else None, error=error)
        self._changed.set()
        self._changed = trio.Event()

    def keep_result(self, run: Run, result: object, error: Exception | None) -> None:
        self._results[run.job.attempt, run.rank] = (result, error)

    def close(self) -> None:
        """Make every wait raise `PoolClosed`."""
        self._is_closed = True
        self._changed.set()

    async def until(self, condition: Callable[[], bool]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            if self._is_closed:
                raise PoolClosed
            await self._changed.wait()


class JobHandle:
    """One job. A change returns once the log has it, or raises `MatchlogError` with the pool's reason for refusing."""

    def __init__(self, tracked: TrackedJob, send: Send) -> None:
        self.id = tracked.job.id
        self._tracked = tracked
        self._send = send

    @property
    def job(self) -> Job:
        """The log's newest record of the job."""
        return self._tracked.job

    @property
    def outcome(self) -> Outcome | None:
        """None until the job has ended."""
        return self._tracked.outcome

    @property
    def status(self) -> Status:
        return self.job.status

    async def wait(self) -> Outcome:
        """Wait until it has completed or been removed. A job that fails is an outcome, not an exception."""
        await self._tracked.until(lambda: self.outcome is not None)
        assert self.outcome is not None
        return self.outcome

    async def started(self) -> None:
        """Wait until the log says that it is running, or it has ended."""
        await self._tracked.until(lambda: self.status is Status.RUNNING or self.outcome is not None)

    async def cancel(self, reason: str = "cancelled") -> None:
        """Remove it, stopping it if it runs. Does nothing to a job that has ended or is being removed."""
        (fact,) = await self._send([JobRemoved(self.id, redacted(reason))])
        if fact.refusal and self.outcome is None and self.job.fate is not Status.REMOVED:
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

    async def _change(self, event: Event) -> None:
        (fact,) = await self._send([event])
        if fact.refusal:
            raise MatchlogError(f"job {self.id} has already ended" if self.outcome else fact.refusal)

    def __repr__(self) -> str:
        return f"<job {self.id}: {self.status.value}>"
