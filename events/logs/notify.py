"""How an append to a file wakes other processes: it touches the file, and Linux tells those that wait.

Neither opens the file, which would drop SQLite's locks. Elsewhere this is a plain bell, and waiters poll more often.

How an append wakes the threads that wait for one.
"""

import os
import select
import threading
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path


class Bell:
    """Note `rings`, look at the log, then `wait`: an append that lands in between is not slept through."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.rings = 0

    def ring(self) -> None:
        with self._condition:
            self.rings += 1
            self._condition.notify_all()

    def wait(self, rings: int, seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.rings != rings, seconds)


_IN_ATTRIB = 4


class Doorbell(Bell):
    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._path = path
        self._listening = threading.Lock()

    def press(self) -> None:
        if self._path is not None:
            with suppress(OSError):
                os.utime(self._path)
        self.ring()

    @property
    def is_heard(self) -> bool:
        """Whether other processes' presses reach this one."""
        return self._inotify is not None

    @cached_property
    def _inotify(self) -> int | None:
        import ctypes

        libc = ctypes.CDLL(None)
        if self._path is None or not hasattr(libc, "inotify_init1"):
            return None
        if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            return None
        weakref.finalize(self, os.close, descriptor)
        return None if libc.inotify_add_watch(descriptor, bytes(self._path), _IN_ATTRIB) < 0 else int(descriptor)

    def wait(self, rings: int, seconds: float) -> None:
        """One waiter listens at the door, and rings for the others."""
        if self._inotify is None or not self._listening.acquire(blocking=False):
            super().wait(rings, seconds)
            return
        try:
            poll = select.poll()
            poll.register(self._inotify, select.POLLIN)
            if self.rings == rings and poll.poll(seconds * 1000):
                with suppress(BlockingIOError):  # A forked child shares the descriptor.
                    os.read(self._inotify, 4096)
                self.ring()
        finally:
            self._listening.release()
