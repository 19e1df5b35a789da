"""Appends a host program's submissions and other requests to the log, and keeps its job handles up to date."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import trio
from msgspec import Struct, field

from matchlog.events.batch import draft
from matchlog.events.fold import Fact
from matchlog.events.model import Job
from matchlog.events.types import (
    ClusterReserved,
    Event,
    JobSubmitted,
)
from matchlog.runtime.actors.orders import Run
from matchlog.runtime.live.host.job_handle import JobHandle, TrackedJob
from matchlog.runtime.live.host.node import Node, PoolClosed, Wakeup
from matchlog.runtime.live.outcome import has_ended
from matchlog.runtime.live.specs.job import check_requests, user_of

_BATCH_EVENTS, _BATCH_BYTES = 10_000, 2**24


class _Request(Struct):
    events: Sequence[Event]
    size: int
    done: trio.Event = field(default_factory=trio.Event)
    facts: list[Fact] | None = None
    handles: list[JobHandle] = []


class SubmitQueue:
    """Requests that arrive during one commit go into the next together, so many tasks share one disk flush."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: list[_Request] = []
        self._wakeup = Wakeup()
        self._is_closed = False
        self._writer = self._user = ""
        #: By the job's position, which unlike its id is never used again.
        self._tracked: dict[int, TrackedJob] = {}
        #: A job can run and end before its commit returns and it gets a handle. Its facts and results wait here.
        self._seen: list[Fact] | None = None
        self._kept: list[tuple[Run, object, Exception | None]] = []
        node.observers.append(self._observe)

    async def user(self) -> str:
        """The owner of this program's jobs. It is looked up on first use, since a daemon's login has no user."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if not (self._writer or self._is_closed):
            self._writer, self._user = await self._node.io.call(partial(user_of, self._node.log))
        if self._is_closed:
            raise PoolClosed
        return self._user

    async def send(self, events: Sequence[Event]) -> list[Fact]:
        """Append the events and return their facts. If this is cancelled, they may still be committed."""
        return (await self._request(events)).facts or []

    async def submit(self, jobs: Sequence[JobSubmitted]) -> tuple[list[Fact], list[JobHandle]]:
        await self.user()
        check_requests(self._node.state, self._writer, jobs)
        request = await self._request(jobs)
        return request.facts or [], request.handles

    def handle(self, job: Job) -> JobHandle:
        if job.position not in self._tracked:
            self._tracked[job.position] = TrackedJob(job, self.send)
        return self._tracked[job.position].handle

    def keep(self, run: Run, result: object, error: Exception | None) -> None:
        """Keep what a coroutine returned or raised, for its job's outcome."""
        if tracked := self._tracked.get(run.job.position):
            tracked.keep_result(run, result, error)
        elif self._seen is not None:
            self._kept.append((run, result, error))

    async def _request(self, events: Sequence[Event]) -> _Request:
        await self.user()
        # Encode it now, so that a bad request fails alone and not with the rest of its batch.
        request = _Request(events, draft(events, "", "").size)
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
            for tracked in self._tracked.values():
                tracked.close()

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
        """The events of as many waiting requests as fit in one batch, and the offset at which each request starts."""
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
            if tracked := self._tracked.get(job.position):
                tracked.update(job, fact.ended_ms)
                if has_ended(job):
                    del self._tracked[job.position]
