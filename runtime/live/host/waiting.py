"""The two ways in which a host's tasks wait for one another."""

from collections.abc import Callable

import trio

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER
from matchlog.runtime.clock import now_ms


class PoolClosed(MatchlogError):
    def __str__(self) -> str:
        return "the pool is closed: use it inside its `async with` block. Its unfinished jobs stay in the log"


class Wakeup:
    """Wakes one task. If it is set while the task is busy, the task's next wait returns at once."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, until_ms: int = FOREVER) -> None:
        if until_ms >= FOREVER:
            await self._event.wait()
        else:
            with trio.move_on_after(max(0, until_ms - now_ms()) / 1000):
                await self._event.wait()
        self._event = trio.Event()


class Waiters:
    """Tasks that wait for conditions. Waking a task costs far more than testing its condition, so `notify` tests it."""

    __slots__ = ("_conditions", "_is_closed")

    def __init__(self) -> None:
        self._conditions: dict[trio.Event, Callable[[], object]] = {}
        self._is_closed = False

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._is_closed:
                raise PoolClosed
            self._conditions[event := trio.Event()] = condition
            try:
                await event.wait()
            finally:
                del self._conditions[event]

    def notify(self) -> None:
        """Call this whenever a condition may have come true."""
        for event, condition in self._conditions.items():
            if self._is_closed or condition():
                event.set()

    def close(self) -> None:
        """From now on, a wait for a condition that is false raises `PoolClosed`."""
        self._is_closed = True
        self.notify()
