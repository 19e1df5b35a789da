"""The trio driver: one process's place in a pool. One task folds the log, and each actor has a task that steps it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, islice
from typing import NoReturn

import trio
from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.batch import Batch, Draft, Entry, draft
from matchlog.events.fold import Fact, apply
from matchlog.events.model import FOREVER
from matchlog.events.read_private import revealed
from matchlog.events.state import PoolState
from matchlog.events.types import Event
from matchlog.runtime.actors.leases import Identity, Tenure
from matchlog.runtime.actors.startd import machines_concerned
from matchlog.runtime.actors.step import Actor, Order
from matchlog.runtime.live import lockfile
from matchlog.runtime.live.host.log_io import AsyncLog, LogTail

#: A large batch is folded this many events at a time, with the host's tasks running in between.
_EVENTS_PER_TURN = 200
_RECENT_EVENTS = 1_000
_LOCK_CHECK_SECONDS = 0.25
#: Every process reads every append, so in a large pool each rests between reads and takes many appends at a time.
_ACTORS_PER_REST_MS, _LONGEST_REST_MS = 4, 100

#: The events of a batch, and its writer.
PendingBatch = tuple[Sequence[Event], str]


def now_ms() -> int:
    """Not trio's clock, which the watchdog cannot read and a test may have replaced."""
    return time.monotonic_ns() // 1_000_000


class PoolClosed(MatchlogError):
    def __str__(self) -> str:
        return "the pool is closed: use it inside its `async with` block. Its unfinished jobs stay in the log"


class Wakeup:
    """Wakes one task. A ring is not lost if it comes while the task is busy."""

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


class _Append(Struct):
    drafts: list[Draft]
    batches: list[Batch] = []


class Node:
    def __init__(self, io: AsyncLog, state: PoolState, identity: Identity) -> None:
        self.io = io
        self.log = io.log
        #: Its jobs have the private parts that this login may read, so it is never for a policy or a snapshot.
        self.state = state
        self.identity = identity
        #: Each is called with every fact, refused ones included, as the state reaches it.
        self.watchers: list[Callable[[Fact], None]] = []
        #: Rung at any change, and those of startds only at a change that names their machine.
        self.wakeups: list[Wakeup] = []
        self.machine_wakeups: dict[str, Wakeup] = {}
        self._moved = trio.Event()
        self._is_stopped = False
        self._tail = LogTail(io.log, state.position)
        self._unfolded = Wakeup()
        self._outbox: list[_Append] = []
        self._posted = Wakeup()
        #: The public entries that were folded last, for a reader in this process that is not far behind.
        self.recent: deque[Entry] = deque(maxlen=_RECENT_EVENTS)

    async def append(self, events: Sequence[Event], writer: str) -> Batch:
        """Returns once the batch is durable and folded. If this is cancelled, the batch may or may not land."""
        return (await self.append_all([(events, writer)]))[0]

    async def append_all(self, pending: Iterable[PendingBatch]) -> list[Batch]:
        """The same for several batches, which land in this order."""
        log, jobs = self.log, self.state.jobs
        parcel = _Append([draft(said, log.new_batch_id(), writer, jobs, log.random_bytes) for said, writer in pending])
        self._outbox.append(parcel)
        self._posted.set()
        await self.until(lambda: parcel.batches and self.state.position >= parcel.batches[-1].head.position)
        return parcel.batches

    async def write(self) -> NoReturn:
        """Whatever the actors say during one commit shares the next, and so its thread and its flush."""
        while True:
            await self._posted.wait()
            parcels, self._outbox = self._outbox, []
            if drafts := [new for parcel in parcels for new in parcel.drafts]:
                batches = iter(await self.io.call(partial(self._tail.commit, drafts)))
                for parcel in parcels:
                    parcel.batches = list(islice(batches, len(parcel.drafts)))
                self._unfolded.set()

    async def follow(self) -> NoReturn:
        while True:
            has_read = await self.io.call(self._tail.fetch)
            self._unfolded.set()
            await self.until(lambda: not self._tail.entries)
            if has_read and (rest_ms := min(len(self.state.leases) // _ACTORS_PER_REST_MS, _LONGEST_REST_MS)):
                await trio.sleep(rest_ms / 1000)

    async def fold(self) -> NoReturn:
        entries = self._tail.entries
        while True:
            await self._unfolded.wait()
            if not entries:
                self.notify_all()  # A batch may have been read and folded before its commit returned.
                continue
            for index in count(1):
                self.recent.append(entry := entries.popleft())
                if entry.private is not None:
                    entry = revealed(entry, self._tail.parts.pop(entry.position, None))
                self._spread(apply(self.state, entry))
                if not entries:
                    break
                if not index % _EVENTS_PER_TURN:
                    await trio.lowlevel.checkpoint()
            self.notify_all()
            for wakeup in self.wakeups:
                wakeup.set()

    @property
    def is_between_batches(self) -> bool:
        """False while a long fold lets other tasks run, when the state may hold only part of a batch."""
        entries = self._tail.entries
        return not entries or entries[0].position == entries[0].batch_position

    def _spread(self, fact: Fact) -> None:
        for watcher in tuple(self.watchers):
            watcher(fact)
        if self.machine_wakeups:
            for name in machines_concerned(fact) & self.machine_wakeups.keys():
                self.machine_wakeups[name].set()

    def notify_all(self) -> None:
        """Have every waiter look at its condition again."""
        self._moved.set()
        self._moved = trio.Event()

    def stop(self) -> None:
        self._is_stopped = True
        self.notify_all()

    async def next_change(self) -> None:
        await self._moved.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for the state to make a condition true."""
        while not condition():
            if self._is_stopped:
                raise PoolClosed
            await self.next_change()

    async def drive(
        self, actor: Actor, writer: str, wakeup: Wakeup, tenure: Tenure, obey: Callable[[Order], None] | None = None
    ) -> None:
        """Step an actor until it has left the pool. What happens during one append goes into the next, as one batch."""
        while True:
            step = actor.step(now_ms())
            for order in step.orders:
                assert obey is not None, "only a startd gives orders"
                obey(order)
            if step.events:
                await self.append(step.events, writer)
            elif tenure.has_left:
                return
            else:
                await wakeup.wait(step.wake_ms)

    def check_holder_locks(self) -> None:
        """Tell the actors which of the leases' holders are known to have died on this host."""
        gone = self.identity.gone
        holders = {lease.holder for lease in self.state.leases.values()} - {self.identity.holder}
        for holder in gone - holders:
            gone.remove(holder)
            lockfile.forget(holder)
        if found := set(filter(lockfile.is_gone, holders - gone)):
            gone |= found
            for wakeup in (*self.wakeups, *self.machine_wakeups.values()):
                wakeup.set()

    async def watch_holder_locks(self) -> NoReturn:
        while True:
            await trio.sleep(_LOCK_CHECK_SECONDS)
            self.check_holder_locks()
