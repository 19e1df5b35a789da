"""A live pool's clocks. Under trio's `MockClock` they follow that, and the pool is in virtual time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from trio.testing import MockClock

#: How many uses of `real_time` are open.
_real_users = trio.lowlevel.RunVar("users of real time", 0)
_own_settings = trio.lowlevel.RunVar[tuple[float, float]]("the clock's own rate and threshold")


def virtual_clock() -> "MockClock | None":
    # Importing trio.testing would load pytest. Whoever has a MockClock has imported it already.
    if "testing" not in vars(trio) or not trio.lowlevel.in_trio_run():
        return None
    clock = trio.lowlevel.current_clock()
    return clock if isinstance(clock, trio.testing.MockClock) else None


def now_ms() -> int:
    """The monotonic clock. trio's real one has an offset, so other processes could not read it."""
    if clock := virtual_clock():
        return round(clock.current_time() * 1000)
    return time.monotonic_ns() // 1_000_000


def log_time_ms() -> int:
    """The time that an event would be given now."""
    return now_ms() if virtual_clock() else time.time_ns() // 1_000_000


@contextmanager
def real_time() -> Iterator[None]:
    """While a process runs, virtual time goes at the real rate. A jump would take it past every timeout at once."""
    if (clock := virtual_clock()) is None:
        yield
        return
    if not _real_users.get():
        _own_settings.set((clock.rate, clock.autojump_threshold))
        clock.rate, clock.autojump_threshold = clock.rate or 1, math.inf
    _real_users.set(_real_users.get() + 1)
    try:
        yield
    finally:
        _real_users.set(_real_users.get() - 1)
        if not _real_users.get():
            clock.rate, clock.autojump_threshold = _own_settings.get()
