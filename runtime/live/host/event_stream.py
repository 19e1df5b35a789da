"""What `Pool.events` returns: an async iterator over a live pool's facts."""

from collections import deque
from functools import partial
from typing import Self

import trio

from matchlog.events.batch import Entry
from matchlog.events.fold import Fact
from matchlog.events.logs import Log
from matchlog.events.read_private import reveal_state, revealed_page
from matchlog.events.reader import StateReader
from matchlog.runtime.event_loops import portable
from matchlog.runtime.live.host.host import Host
from matchlog.runtime.live.host.log_io import read_page


class EventStream:
    """It has its own reader. A buffer that the pool filled would have to grow, drop facts or make the pool wait."""

    def __init__(self, host: Host, after: int) -> None:
        self._host = host
        self._after = after
        self._reader: StateReader | None = None
        self._entries: deque[Entry] = deque()

    def __aiter__(self) -> Self:
        return self

    @portable
    async def __anext__(self) -> Fact:
        while True:
            await trio.lowlevel.checkpoint()
            if not self._entries:
                await self._refill()
            assert self._reader is not None
            if (fact := self._reader.apply(self._entries.popleft())).position > self._after:
                return fact

    async def _refill(self) -> None:
        host, node, log = self._host, self._host.node, self._host.node.log
        while not self._entries:
            if host.is_closed:
                raise StopAsyncIteration
            if self._reader is None:
                self._reader = await node.io.call(partial(_restore, log, self._after))
            elif node.state.position > self._reader.state.position:
                self._entries.extend(await node.io.call(partial(_read_page, log, self._reader.state.position)))
            else:
                await node.until(partial(self._can_go_on, self._reader.state.position))

    def _can_go_on(self, position: int) -> bool:
        return self._host.is_closed or self._host.node.state.position > position


def _restore(log: Log, latest: int) -> StateReader:
    reader = StateReader.restore(log, latest)
    reveal_state(log, reader.state)
    return reader


def _read_page(log: Log, after: int) -> list[Entry]:
    return revealed_page(log, read_page(log, after))
