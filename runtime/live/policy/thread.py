"""Runs a policy in a thread, so that it can be any function of the host program."""

import ctypes
import threading
from functools import partial

from matchlog.events.types import PolicyChosen
from matchlog.runtime.live.host.log_io import AsyncLog
from matchlog.runtime.live.policy.messages import PolicyFault, ReadPage, Reply, Request
from matchlog.runtime.live.policy.worker import Worker
from matchlog.runtime.loader.policy import NamedPolicy


class _Interrupted(BaseException):
    """Raised inside a policy that has run out of time."""


class PolicyThread:
    def __init__(self, policy: NamedPolicy, seed: int) -> None:
        self._policy = policy
        self._seed = seed
        self._is_busy = False
        #: The thread to interrupt. The lock keeps an interrupt from reaching its next task.
        self._thread: int | None = None
        self._lock = threading.Lock()

    async def start(self, io: AsyncLog, read_page: ReadPage) -> PolicyChosen:
        if self._is_busy:
            raise PolicyFault("it ran out of time, and has still not returned")
        self._io = io
        self._worker = await io.call(partial(Worker, self._policy, read_page))
        return self._policy.chosen(self._seed)

    async def call(self, request: Request) -> Reply:
        return await self._io.call(partial(self._handle, request))

    async def stop(self) -> None:
        """A thread cannot be killed. This ends a loop in Python at once, and a call into C when that returns."""
        with self._lock:
            thread, self._thread = self._thread, None
            if thread is not None:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Interrupted))

    def _handle(self, request: Request) -> Reply:
        self._is_busy = True
        try:
            return self._interruptibly(request)
        except MemoryError:
            raise PolicyFault("it ran out of memory") from None
        finally:
            self._is_busy = False

    def _interruptibly(self, request: Request) -> Reply:
        try:
            self._thread = threading.get_ident()
            return self._worker.handle(request)
        finally:
            with self._lock:
                self._thread = None
