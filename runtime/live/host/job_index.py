"""A host's one reader of the index by job. It looks up the jobs that have left the pool, and keeps the index fresh."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import NoReturn, TypeVar

import trio

from matchlog.events.index import IndexedReader, save_interval
from matchlog.runtime.live.host.node import Node

T = TypeVar("T")


class JobIndex:
    """Lends the reader to one function at a time."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._lock = threading.Lock()
        # Waiting for the lock would take a thread for each task.
        self._turn = trio.Lock()

    @cached_property
    def _reader(self) -> IndexedReader:
        return IndexedReader(self._node.log, self._node.entries_after)

    async def look_up(self, function: Callable[[IndexedReader], T]) -> T:
        async with self._turn:
            return await self._node.io.call(partial(self.look_up_here, function))

    def look_up_here(self, function: Callable[[IndexedReader], T]) -> T:
        """As `look_up`, but it blocks."""
        with self._lock:
            self._reader.catch_up()
            return function(self._reader)

    async def keep_fresh(self) -> NoReturn:
        """Bring the index up to date whenever enough has happened."""
        node = self._node
        while True:
            await node.reach(await node.io.call(node.log.index_position) + save_interval(node.state))
            due = node.state.position + save_interval(node.state)
            await node.io.call(self._update)
            await node.reach(due)

    def _update(self) -> None:
        with self._lock:
            self._reader.update()
