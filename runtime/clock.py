"""A live pool's clocks. Under trio's `MockClock` they follow that, and the pool is in virtual time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import trio
from trio.testing import MockClock

#: How many uses of `real_time` are open.
_real_users = trio.lowlevel.RunVar("users of real time", 0)
_own_settings = trio.lowlevel.RunVar[tuple[float, float]]("the clock's own rate and threshold")


def virtual_clock() -> MockClock | None:
    clock = trio.lowlevel.current_clock() if trio.lowlevel.in_trio_run() else None
    return clock if isinstance(clock, MockClock) else None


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
