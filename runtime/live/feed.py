"""A live pool's events, for its host program."""

from collections import deque
from functools import partial
from typing import Self

import trio

from matchlog.events.batch import Entry
from matchlog.events.fold import Fact, apply
from matchlog.events.logs import Log
from matchlog.events.reader import saved_state
from matchlog.events.revealing import reveal_state, revealed_page
from matchlog.events.state import PoolState
from matchlog.runtime.live.hosting import Host
from matchlog.runtime.live.tail import read_page


class Feed:
    """It folds the log for itself. A buffer fed by the pool would have to grow, drop facts or make the pool wait."""

    def __init__(self, host: Host, after: int) -> None:
        self._host = host
        self._after = after
        self._state: PoolState | None = None
        self._entries: deque[Entry] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Fact:
        while True:
            await trio.lowlevel.checkpoint()
            if not self._entries:
                await self._refill()
            assert self._state is not None
            if (fact := apply(self._state, self._entries.popleft())).position > self._after:
                return fact

    async def _refill(self) -> None:
        host, node, log = self._host, self._host.node, self._host.node.link.log
        while not self._entries:
            if host.is_closed:
                raise StopAsyncIteration
            if self._state is None:
                self._state = await node.link.call(lambda: reveal_state(log, saved_state(log, self._after)))
            elif node.state.position > self._state.position:
                self._entries.extend(await node.link.call(partial(_read_page, log, self._state.position)))
            else:
                await node.next_change()


def _read_page(log: Log, after: int) -> list[Entry]:
    return revealed_page(log, read_page(log, after))
