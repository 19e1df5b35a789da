"""True time, the clocks that disagree with it, and the store that every actor talks to."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import TYPE_CHECKING

from matchlog.events import Event, Fact, MemoryLog
from matchlog.events.batch import Draft, Entry, unpack
from matchlog.events.fold import apply
from matchlog.events.read_private import revealed_page
from matchlog.events.state import PoolState
from matchlog.events.upkeep.archive import move_to_archive
from matchlog.runtime.actors.startd import machines_concerned

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.drivers import Driver

LEASE_MS, TIMEOUT_MS = 10_000, 6_000


class World:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.now_ms = 0
        #: The chance that any one message is slow, repeated or lost.
        self.fault_rate = 0.0
        #: The kind of event that is late half of the time. Evenly spread delays would seldom hit the rare kinds.
        self.slow_kind: type[Event] | None = None
        #: How often each thing has happened, which shows that the faults reach what they are meant to.
        self.counts = Counter[str]()
        self._timers: list[tuple[int, int, Callable[..., object], tuple[object, ...]]] = []
        self._order = count()

    def after(self, delay_ms: int, action: Callable[..., object], *arguments: object) -> None:
        heappush(self._timers, (self.now_ms + delay_ms, next(self._order), action, arguments))

    def run(self, for_ms: int) -> None:
        timers, end_ms = self._timers, self.now_ms + for_ms
        while timers and timers[0][0] <= end_ms:
            self.now_ms, _, action, arguments = heappop(timers)
            action(*arguments)
        self.now_ms = end_ms

    def fault(self, name: str) -> bool:
        if self.random.random() >= self.fault_rate:
            return False
        self.counts[name] += 1
        return True

    def latency_ms(self, fault: str) -> int:
        """Draw a latency. Most are short, and a few outlast a lease."""
        draw = self.random.random
        return int(draw() ** 3 * 2 * LEASE_MS) if self.fault(fault) else 1 + int(draw() * 30)


class Clock:
    """A host's monotonic clock, with an origin of its own and a rate that may be a tenth out."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._origin_ms = world.random.randrange(10**9)
        self._rate = world.random.choice((0.9, 1.0, 1.1))

    def now_ms(self) -> int:
        return self._origin_ms + int(self._world.now_ms * self._rate)

    def wait_ms(self, until_ms: int) -> int:
        """How much true time passes before it reads `until_ms`."""
        return max(0, int((until_ms - self._origin_ms) / self._rate) + 1 - self._world.now_ms)


class Store:
    """The log, and a fold that is always up to date. The invariants are checked against it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.log = MemoryLog(self.now_ms, Random(0).randbytes)
        self._clock_offset_ms = 1_700_000_000_000
        self.down_until_ms = 0
        self.state = PoolState()
        #: As a negotiator reads them, and as a startd does.
        self.entries: list[Entry] = []
        self.whole_entries: list[Entry] = []
        self.readers: list[Driver] = []
        self.watchers: list[Callable[[Fact], object]] = []
        self._counts = world.counts

    def now_ms(self) -> int:
        return self._world.now_ms + self._clock_offset_ms

    def archive(self, age_ms: int) -> None:
        """Archive the events that are that old. Only a reader that starts from the beginning may open the archive."""
        path, file = f"archive-{len(self.log.archives())}", MemoryLog()
        before_ms = self.log.head().time_ms + 1 - age_ms
        if move_to_archive(self.log, before_ms, path, lambda: nullcontext(file)).path:
            self.log.open_archives[path] = file
            self._counts["archived event"] += 1

    def step_clock(self, by_ms: int) -> None:
        self._clock_offset_ms += by_ms

    def commit(self, draft: Draft) -> int:
        """Returns the position at which the batch ends."""
        batch = self.log.commit(draft)
        if batch.position > len(self.entries):
            machines: set[str] = set()
            for entry in unpack(batch):
                self.entries.append(entry)
                self.whole_entries += revealed_page(self.log, [entry])
                fact = apply(self.state, self.whole_entries[-1])
                self._counts["refused event" if fact.refusal else type(fact.event).__name__] += 1
                machines |= machines_concerned(fact)
                for watcher in self.watchers:
                    watcher(fact)
            for reader in self.readers:
                reader.on_commit(machines)
        return batch.position + batch.count - 1
