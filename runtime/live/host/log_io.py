"""A log's blocking calls, made in threads for trio tasks."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import trio

from matchlog.diagnostics import logger
from matchlog.events.batch import Batch, Draft, Entry, decode_private, unpack
from matchlog.events.logs import Log, LogUnavailable
from matchlog.events.private import PrivatePart
from matchlog.runtime.clock import virtual_clock

if TYPE_CHECKING:
    from outcome import Outcome

T = TypeVar("T")

_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.05, 1.0


class AsyncLog:
    """Runs each call in a thread, and tries it again for as long as the log is unavailable."""

    def __init__(self, log: Log) -> None:
        self.log = log
        #: How many calls have failed and are being tried again. The log is back only once all have got through.
        self._retrying = 0

    async def call(self, function: Callable[[], T]) -> T:
        try:
            return await in_thread(function)
        except LogUnavailable as error:
            if not self._retrying:
                logger().warning("the log is unavailable; trying again until it is back", cause=str(error))
        self._retrying += 1
        try:
            result = await _retried(function)
        finally:
            self._retrying -= 1
        if not self._retrying:
            logger().warning("the log is back", log=self.log.name)
        return result


async def _retried(function: Callable[[], T]) -> T:
    delay = _FIRST_RETRY_SECONDS
    while True:
        await trio.sleep(delay)
        with suppress(LogUnavailable):
            return await in_thread(function)
        delay = min(2 * delay, _MAX_RETRY_SECONDS)


async def in_thread(function: Callable[[], T]) -> T:
    """Call in a thread that a cancel abandons, so that a dead server or an endless policy cannot block the host."""
    if virtual_clock():  # Virtual time would not wait for a thread.
        await trio.lowlevel.checkpoint()
        return function()
    # `to_thread` takes twice as long, and would share its limit on threads with the host program.
    await trio.lowlevel.checkpoint_if_cancelled()
    token, done, outcomes = trio.lowlevel.current_trio_token(), trio.Event(), []

    def deliver(outcome: "Outcome[T]") -> None:
        outcomes.append(outcome)
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    trio.lowlevel.start_thread_soon(partial(copy_context().run, function), deliver)
    await done.wait()
    return outcomes.pop().unwrap()


_WAIT_SECONDS = 0.5
_PAGE_EVENTS = 5_000
#: The pause grows by this much with each commit of this process's that wakes it, and no other's.
_PAUSE_STEP_SECONDS, _MAX_PAUSE_SECONDS = 0.0005, 0.02


class LogTail:
    """The newest entries of a log. Those that this process commits are not read back. Its methods block."""

    def __init__(self, log: Log, position: int) -> None:
        #: What has been read and not yet folded, in order. Threads add on the right, and one task takes from the left.
        self.entries: deque[Entry] = deque()
        #: The private parts of those entries by position, as far as this login may read them.
        self.parts: dict[int, PrivatePart] = {}
        self._log = log
        self._position = position
        self._lock = threading.Lock()

    def commit(self, drafts: Sequence[Draft]) -> list[Batch]:
        with self._lock:
            batches = self._log.commit_all(drafts)
            entries: list[Entry] = []
            for new, batch in zip(drafts, batches, strict=True):
                # Otherwise another process appended first, and `fetch` will read both batches.
                if batch.position == self._position + len(entries) + 1:
                    self.parts |= {batch.position + row.index: decode_private(row.data) for row in new.private}
                    entries += unpack(batch)
            self._take(entries)
        return batches

    def fetch(self, seconds: float = _WAIT_SECONDS) -> bool:
        """Read what other processes have appended, as soon as there is any. False if the log stays quiet."""
        pause = 0.0
        while self._log.wait(after := self._position, seconds):
            with self._lock:
                if self._position == after:
                    page = read_page(self._log, after)
                    parts = self._log.private_parts(entry.private for entry in page)
                    self.parts |= {ref.position: part for ref, part in parts.items()}
                    self._take(page)
                    return True
            time.sleep(pause)  # A busy pool on its own would wake this thread for every commit.
            pause = min(pause + _PAUSE_STEP_SECONDS, _MAX_PAUSE_SECONDS)
        return False

    def _take(self, entries: list[Entry]) -> None:
        self.entries += entries
        self._position += len(entries)


def read_page(log: Log, after: int) -> list[Entry]:
    """The next few thousand entries past that position, ending with a whole batch."""
    page: list[Entry] = []
    for entry in log.entries(after):
        if len(page) >= _PAGE_EVENTS and entry.position == entry.batch_position:
            break
        page.append(entry)
    return page
