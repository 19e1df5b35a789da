"""Wakes the threads and processes that wait for an append."""

import os
import select
import threading
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path


class Notifier:
    """Wakes threads. Read `generation`, check the log, then `wait`: an append in between is not missed."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.generation = 0

    def notify(self) -> None:
        with self._condition:
            self.generation += 1
            self._condition.notify_all()

    def wait(self, generation: int, seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.generation != generation, seconds)


_IN_ATTRIB = 4


class FileNotifier(Notifier):
    """Also wakes other processes, by touching the log's file and watching it with inotify.

    Neither opens the file, since closing it would drop SQLite's locks. Without inotify, waiters poll more often.
    """

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._path = path
        self._polling = threading.Lock()

    def notify_processes(self) -> None:
        if self._path is not None:
            with suppress(OSError):
                os.utime(self._path)
        self.notify()

    @property
    def has_inotify(self) -> bool:
        """Whether other processes' notifications reach this one."""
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

    def wait(self, generation: int, seconds: float) -> None:
        """One thread polls inotify and wakes the rest."""
        if self._inotify is None or not self._polling.acquire(blocking=False):
            super().wait(generation, seconds)
            return
        try:
            poll = select.poll()
            poll.register(self._inotify, select.POLLIN)
            if self.generation == generation and poll.poll(seconds * 1000):
                with suppress(BlockingIOError):  # A forked child shares the descriptor.
                    os.read(self._inotify, 4096)
                self.notify()
        finally:
            self._polling.release()
