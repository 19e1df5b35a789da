"""Sets a pool up for virtual time, in which the same program gives the same log on every run."""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import TYPE_CHECKING, NoReturn

import trio
from trio._core import _run

from matchlog.errors import MatchlogError
from matchlog.events.logs import Log, LogSource, MemoryLog
from matchlog.runtime.actors.leases import Identity
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.host.waiting import Wakeup

if TYPE_CHECKING:
    from trio.testing import MockClock

#: No process can die here, and heartbeats would be most of the work. This is a hundred years.
_LEASE_MS = 100 * 365 * 86_400_000
#: What a machine offers by default. The real free space would change the digest from run to run.
DISK = "1TB"


@contextmanager
def virtual_time(log: LogSource | None, clock: "MockClock", seed: int) -> Iterator[Log]:
    if not isinstance(log, MemoryLog):
        raise MatchlogError("under trio's MockClock a pool must be in memory, since other logs keep real time")
    log.clock_ms = lambda: round(clock.current_time() * 1000)
    log.random_bytes = Random(f"{seed}:{log.head().position}").randbytes
    with _seeded_scheduler(seed):
        yield log


@contextmanager
def _seeded_scheduler(seed: int) -> Iterator[None]:
    """trio runs ready tasks in random order. It keeps these two private names so that tests can fix the order."""
    settings = vars(_run)
    before = {name: settings[name] for name in ("_ALLOW_DETERMINISTIC_SCHEDULING", "_r")}
    settings.update(_ALLOW_DETERMINISTIC_SCHEDULING=True, _r=Random(seed))
    try:
        yield
    finally:
        settings.update(before)


def identity(position: int) -> Identity:
    """The one holder of all of a pool's leases, named after the position at which the pool opened."""
    return Identity(f"virtual-{position}", _LEASE_MS, silence_ms=_LEASE_MS)


async def follow(node: Node) -> NoReturn:
    """As `Node.follow`, with no thread that waits in real time."""
    log, appended, token = node.log, Wakeup(), trio.lowlevel.current_trio_token()
    assert isinstance(log, MemoryLog)
    log.on_commit = lambda: appended.set() if trio.lowlevel.in_trio_run() else token.run_sync_soon(appended.set)
    try:
        while True:
            await appended.wait()
            node.read_now()
    finally:
        log.on_commit = None
