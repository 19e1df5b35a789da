"""Starts a policy's worker, feeds it the log, and gives up on it when it takes too long."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Protocol, TypeVar

import trio

from matchlog.events.batch import Entry
from matchlog.events.logs import Log, LogUnavailable
from matchlog.events.snapshot import Snapshot, read_snapshots
from matchlog.events.types import PolicyChosen
from matchlog.runtime.clock import now_ms
from matchlog.runtime.live.host.log_io import AsyncLog, read_page
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.policy.messages import PolicyFault, ReadPage, Reply, Request

T = TypeVar("T")

#: Time is counted in ticks, so that a freeze of the whole host is not held against the policy.
_TICK_MS = 250
#: Each new fold reads the whole log, however long that is. A cycle's time starts again at each page of this many reads.
_FREE_READS = 10
#: Loading includes starting Python, so a short limit on cycles does not apply to it.
_LEAST_LOAD_MS = 60_000


class PolicyHost(Protocol):
    """A process or a thread. `start` and `call` raise `PolicyFault`."""

    async def start(self, io: AsyncLog, read_page: ReadPage) -> PolicyChosen: ...

    async def call(self, request: Request) -> Reply: ...

    async def stop(self) -> None: ...


class PolicySupervisor:
    def __init__(self, node: Node, host: PolicyHost, timeout_ms: int) -> None:
        self.chosen = PolicyChosen("")
        self.is_running = False
        #: How far the worker has folded. None until it has been given a snapshot.
        self.position: int | None = None
        self._node = node
        self._host = host
        self._timeout_ms = timeout_ms
        self._used_ms = self._reads = 0
        self._is_reading = False

    async def start(self) -> None:
        """Load the policy. Raises `PolicyFault`."""
        start = partial(self._host.start, self._node.io, self._read_page)
        self.chosen = await self._timed(start, max(self._timeout_ms, _LEAST_LOAD_MS), "to load")
        self.is_running = True

    async def stop(self) -> None:
        self.is_running, self.position = False, None
        await self._host.stop()

    async def call(self, position: int, *, runs_cycle: bool) -> Reply:
        """Bring the worker to that position, and run a cycle there if asked to. Raises `PolicyFault`."""
        node, snapshot = self._node, None
        if self.position is None:
            snapshot = await node.io.call(partial(_newest_snapshot, node.log, position))
            self.position = snapshot.fields.position if snapshot else 0
        newest = islice(reversed(node.recent), node.state.position - position, node.state.position - self.position)
        request = Request(position, runs_cycle, list(newest)[::-1], snapshot)
        reply = await self._timed(partial(self._host.call, request), self._timeout_ms, "for a cycle")
        self.position = position
        if reply.snapshot:
            await node.io.call(partial(_save_snapshot, node.log, position, reply.snapshot))
        return reply

    def _read_page(self, after: int) -> list[Entry]:
        self._is_reading = True  # It stays so while the log is unavailable.
        page = read_page(self._node.log, after)
        self._is_reading = False
        self._reads += after == 0
        if self._reads <= _FREE_READS:
            self._used_ms = 0
        return page

    async def _timed(self, call: Callable[[], Awaitable[T]], limit_ms: int, doing: str) -> T:
        self._used_ms = self._reads = 0
        self._is_reading = False
        outcome: T | PolicyFault = PolicyFault(f"it took more than {limit_ms / 1000:g} s {doing}")
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._count_down, limit_ms, nursery.cancel_scope)
                try:
                    outcome = await call()
                except PolicyFault as fault:
                    outcome = fault
                nursery.cancel_scope.cancel()
        except BaseException:
            await self.stop()
            raise
        if isinstance(outcome, PolicyFault):
            await self.stop()
            raise outcome
        return outcome

    async def _count_down(self, limit_ms: int, scope: trio.CancelScope) -> None:
        while self._used_ms < limit_ms:
            began_ms = now_ms()
            await trio.sleep(_TICK_MS / 1000)
            if not self._is_reading:
                self._used_ms += min(now_ms() - began_ms, 2 * _TICK_MS)
        scope.cancel()


def _save_snapshot(log: Log, position: int, data: bytes) -> None:
    with suppress(LogUnavailable):  # A snapshot is only a cache.
        log.save_snapshot(position, data)


def _newest_snapshot(log: Log, position: int) -> Snapshot | None:
    return next((each for each in read_snapshots(log) if each.fields.position <= position), None)
