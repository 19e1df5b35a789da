"""Appends a host program's submissions and other requests to the log."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import trio
from msgspec import Struct, field

from matchlog.events.batch import checked_content, draft
from matchlog.events.fold import Fact
from matchlog.events.types import (
    ClusterReserved,
    Event,
    JobSubmitted,
)
from matchlog.runtime.live.host.job_handle import JobHandle
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.host.tracker import Tracker
from matchlog.runtime.live.host.waiting import PoolClosed, Wakeup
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

    def __init__(self, node: Node, tracker: Tracker) -> None:
        self._node = node
        self._tracker = tracker
        self._waiting: list[_Request] = []
        self._wakeup = Wakeup()
        self._is_closed = False
        self._writer = self._user = ""
        self._looking_up = trio.Lock()
        #: The facts that have been folded since the present commit began.
        self._seen: list[Fact] | None = None
        node.observers.append(self._observe)

    async def user(self) -> str:
        """The owner of this program's jobs. It is looked up on first use, since a daemon's login has no user."""
        if not (self._writer or self._is_closed):
            async with self._looking_up:  # Else a burst of first calls would take a thread each.
                if not (self._writer or self._is_closed):
                    self._writer, self._user = await self._node.io.call(partial(user_of, self._node.log))
        if self._is_closed:
            raise PoolClosed
        return self._user

    async def check(self, jobs: Sequence[JobSubmitted]) -> None:
        await self.user()
        check_requests(self._node.state, self._writer, jobs)

    async def send(self, events: Sequence[Event]) -> tuple[list[Fact], list[JobHandle]]:
        """Append the events, and return their facts and a handle on each new job. If cancelled, it may still commit."""
        await trio.lowlevel.checkpoint_if_cancelled()
        await self.user()
        # Encode it now, so that a bad request fails alone and not with the rest of its batch.
        request = _Request(events, len(checked_content(events)))
        if request.size > _BATCH_BYTES:
            draft(events, "", "")  # It may pass the log's own limit.
        self._waiting.append(request)
        self._wakeup.set()
        await request.done.wait()
        if request.facts is None:
            raise PoolClosed
        return request.facts, request.handles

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
            self._tracker.close()

    async def _commit(self) -> None:
        events, offsets = self._gather()
        seen = self._seen = []
        with self._tracker.submitting():
            batch = await self._node.append(events, self._writer)
            seen, self._seen = seen[batch.position - seen[0].position :], None
            for request, offset in zip(self._waiting, offsets, strict=False):
                request.facts = seen[offset : offset + len(request.events)]
                submitted = (fact for fact in request.facts if type(fact.event) is JobSubmitted and not fact.refusal)
                request.handles = [self._tracker.handle(fact.jobs[0], fact.ended_ms) for fact in submitted]
                request.done.set()
        del self._waiting[: len(offsets)]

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
