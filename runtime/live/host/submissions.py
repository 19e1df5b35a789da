"""Where a host program's requests go into the log, and where its job handles are kept up to date.

A host program's hold on one job.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NoReturn

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.batch import draft
from matchlog.events.fold import Fact
from matchlog.events.model import Job, Status
from matchlog.events.types import (
    ClusterReserved,
    Event,
    JobHeld,
    JobNeeded,
    JobReleased,
    JobRemoved,
    JobReprioritised,
    JobSubmitted,
)
from matchlog.runtime.actors.step import Run
from matchlog.runtime.live.host.node import Node, PoolClosed, Wakeup
from matchlog.runtime.live.specs.job import check_requests, user_of
from matchlog.runtime.live.wait import Outcome, has_ended
from matchlog.runtime.secrets import redacted
from matchlog.units import MAX_AMOUNT, parse_whole


class JobHandle:
    """Each change returns once the log has it. One that the pool refuses raises `MatchlogError`, with the reason."""

    def __init__(self, job: Job, send: Callable[[Sequence[Event]], Awaitable[list[Fact]]]) -> None:
        self.id = job.id
        #: The log's newest record of the job.
        self.job = job
        #: None until it has ended.
        self.outcome: Outcome | None = None
        self._send = send
        self._changed = trio.Event()
        self._is_abandoned = False
        self._kept: dict[tuple[int, int], tuple[object, Exception | None]] = {}

    @property
    def status(self) -> Status:
        return self.job.status

    async def wait(self) -> Outcome:
        """Wait until it has completed or been removed. A job that fails is an outcome, not an exception."""
        await self._until(lambda: self.outcome is not None)
        assert self.outcome is not None
        return self.outcome

    async def started(self) -> None:
        """Wait until the log says that it is running, or it has ended."""
        await self._until(lambda: self.status is Status.RUNNING or self.outcome is not None)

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

    async def _until(self, condition: Callable[[], bool]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            if self._is_abandoned:
                raise PoolClosed
            await self._changed.wait()

    def _update(self, job: Job, time_ms: int) -> None:
        self.job = job
        if has_ended(job):
            kept = [value for (attempt, _), value in sorted(self._kept.items()) if attempt == job.attempt]
            error = next((error for _, error in kept if error), None)
            self.outcome = replace(Outcome.of(job, time_ms), result=kept[0][0] if kept else None, error=error)
        self._changed.set()
        self._changed = trio.Event()

    def _keep(self, run: Run, result: object, error: Exception | None) -> None:
        self._kept[run.job.attempt, run.rank] = (result, error)

    def _abandon(self) -> None:
        self._is_abandoned = True
        self._changed.set()

    def __repr__(self) -> str:
        return f"<job {self.id}: {self.status.value}>"


_BATCH_EVENTS, _BATCH_BYTES = 10_000, 2**24


class _Request(Struct):
    events: Sequence[Event]
    size: int
    done: trio.Event = field(default_factory=trio.Event)
    facts: list[Fact] | None = None
    handles: list[JobHandle] = []


class SubmitQueue:
    """Requests that come during one commit share the next, so many tasks pay for few disk flushes."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: list[_Request] = []
        self._wakeup = Wakeup()
        self._is_closed = False
        self._writer = self._user = ""
        #: By the job's position, which unlike its id is never used again.
        self._handles: dict[int, JobHandle] = {}
        #: While a batch is on its way, a job may run and end before anyone knows whose it is. These are for then.
        self._seen: list[Fact] | None = None
        self._kept: list[tuple[Run, object, Exception | None]] = []
        node.watchers.append(self._observe)

    async def user(self) -> str:
        """Whose jobs this program submits. Asked only when needed, since an actor's login is no user's."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if not (self._writer or self._is_closed):
            self._writer, self._user = await self._node.io.call(partial(user_of, self._node.log))
        if self._is_closed:
            raise PoolClosed
        return self._user

    async def send(self, events: Sequence[Event]) -> list[Fact]:
        """What the fold made of the events, once they are durable. If this is cancelled they may still land."""
        return (await self._request(events)).facts or []

    async def submit(self, jobs: Sequence[JobSubmitted]) -> tuple[list[Fact], list[JobHandle]]:
        await self.user()
        check_requests(self._node.state, self._writer, jobs)
        request = await self._request(jobs)
        return request.facts or [], request.handles

    def handle(self, job: Job) -> JobHandle:
        if job.position not in self._handles:
            self._handles[job.position] = JobHandle(job, self.send)
        return self._handles[job.position]

    def keep(self, run: Run, result: object, error: Exception | None) -> None:
        if handle := self._handles.get(run.job.position):
            handle._keep(run, result, error)
        elif self._seen is not None:
            self._kept.append((run, result, error))

    async def _request(self, events: Sequence[Event]) -> _Request:
        await self.user()
        request = _Request(events, draft(events, "", "").size)  # A bad one must fail alone, not with its batch.
        self._waiting.append(request)
        self._wakeup.set()
        await request.done.wait()
        if request.facts is None:
            raise PoolClosed
        return request

    async def run(self) -> NoReturn:
        try:
            while True:
                await self._wakeup.wait()
                while self._waiting:
                    await self._commit()
        finally:
            self._is_closed = True
            for request in self._waiting:
                request.done.set()
            for handle in self._handles.values():
                handle._abandon()

    async def _commit(self) -> None:
        events, offsets = self._gather()
        seen = self._seen = []
        batch = await self._node.append(events, self._writer)
        seen, self._seen = seen[batch.position - seen[0].position :], None
        for request, offset in zip(self._waiting, offsets, strict=False):
            request.facts = seen[offset : offset + len(request.events)]
            submitted = (fact for fact in request.facts if type(fact.event) is JobSubmitted)
            request.handles = [self.handle(job) for fact in submitted for job in fact.jobs]
            request.done.set()
        del self._waiting[: len(offsets)]
        while self._kept:
            self.keep(*self._kept.pop())
        for fact in seen:
            self._observe(fact)

    def _gather(self) -> tuple[list[Event], list[int]]:
        events: list[Event] = []
        offsets, size = [], 0
        for request in self._waiting:
            size += request.size
            if events and (len(events) + len(request.events) > _BATCH_EVENTS or size > _BATCH_BYTES):
                break
            if events and type(first := request.events[0]) is JobSubmitted and not first.id:
                events.append(ClusterReserved())  # Else it would share a cluster with the request before it.
            offsets.append(len(events))
            events += request.events
        return events, offsets

    def _observe(self, fact: Fact) -> None:
        if self._seen is not None:
            self._seen.append(fact)
        for job in fact.jobs:
            if handle := self._handles.get(job.position):
                handle._update(job, fact.time_ms)
                if has_ended(job):
                    del self._handles[job.position]
