"""A host's look-ups of jobs that may have left the pool."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import trio

from matchlog.events.index import IndexedReader
from matchlog.runtime.live.host.log_io import AsyncLog

T = TypeVar("T")


class Finder:
    """Lends one reader of the index to one function at a time. A pool that looks nothing up never makes it."""

    def __init__(self, io: AsyncLog) -> None:
        self._io = io
        self._reader: IndexedReader | None = None
        self._lock = threading.Lock()
        # Waiting for the lock would take a thread for each task.
        self._turn = trio.Lock()

    async def call(self, function: Callable[[IndexedReader], T]) -> T:
        async with self._turn:
            return await self._io.call(partial(self.call_here, function))

    def call_here(self, function: Callable[[IndexedReader], T]) -> T:
        """As `call`, but it blocks."""
        with self._lock:
            if self._reader is None:
                self._reader = IndexedReader(self._io.log)
            self._reader.catch_up()
            return function(self._reader)
