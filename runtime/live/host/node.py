"""One process's connection to a pool: tasks that read, fold and append to the log, and the loop that steps an actor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import NoReturn

import trio
from msgspec import Struct

from matchlog.events.batch import Batch, Draft, Entry, draft
from matchlog.events.fold import Fact
from matchlog.events.logs.records import Heartbeat
from matchlog.events.read_private import revealed
from matchlog.events.reader import StateReader
from matchlog.events.types import Event
from matchlog.runtime.actors.heartbeats import beat_interval_ms
from matchlog.runtime.actors.leases import Identity, LeaseHolder
from matchlog.runtime.actors.orders import Forget, Order
from matchlog.runtime.actors.startd import machines_concerned
from matchlog.runtime.actors.step import Actor
from matchlog.runtime.clock import now_ms
from matchlog.runtime.live import lockfile
from matchlog.runtime.live.host.log_io import AsyncLog, LogTail
from matchlog.runtime.live.host.waiting import Waiters, Wakeup
from matchlog.runtime.monitoring.incidents import incidents, log_incident

#: A large batch is folded this many events at a time, with the host's tasks running in between.
_EVENTS_PER_TURN = 200
_RECENT_EVENTS = 4_000
_LOCK_CHECK_SECONDS = 0.25
#: Every process reads every append, so in a large pool each pauses between reads and takes many at a time.
_ACTORS_PER_PAUSE_MS, _MAX_PAUSE_MS = 4, 100

#: The events of a batch, and its writer.
PendingBatch = tuple[Sequence[Event], str]


class _Append(Struct):
    """Drafts that wait to be committed, and then the batches that they became."""

    drafts: list[Draft]
    batches: list[Batch] = []


class Node:
    """The pool's state in this process, shared by its actors. `follow`, `fold`, `write` and `beat` run as tasks."""

    def __init__(self, io: AsyncLog, reader: StateReader, identity: Identity) -> None:
        self.io = io
        self.log = io.log
        #: Its jobs include the private parts that this login may read, so it must never reach a policy or a snapshot.
        self.state = reader.state
        self.identity = identity
        #: This process's holder ids: its own, and one for each of its startds.
        self.holders = {identity.holder}
        #: Each is called with every fact, refused ones included, as the state reaches it.
        self.observers = reader.observers
        #: These are set after every change.
        self.wakeups: list[Wakeup] = []
        #: By machine: these are set only after a change that concerns the machine.
        self.machine_wakeups: dict[str, Wakeup] = {}
        #: The tasks that wait for the state, or for something else of the host's, to make a condition true.
        self.waiters = Waiters()
        self.until = self.waiters.until
        self._reader = reader
        self._tail = LogTail(io.log, self.state.position)
        self._unfolded = Wakeup()
        self._outbox: list[_Append] = []
        self._posted = Wakeup()
        self._last_append: _Append | None = None
        #: The public entries that were folded last, for a reader in this process that is not far behind.
        self.recent: deque[Entry] = deque(maxlen=_RECENT_EVENTS)

    async def append(self, events: Sequence[Event], writer: str) -> Batch:
        """Append a batch, and return once it is durable and folded. If this is cancelled, it may still be committed."""
        return (await self.append_all([(events, writer)]))[0]

    async def append_all(self, pending: Iterable[PendingBatch]) -> list[Batch]:
        """Like `append`, for several batches, which are committed in this order."""
        log, jobs = self.log, self.state.jobs
        append = _Append([draft(each, log.new_batch_id(), writer, jobs, log.random_bytes) for each, writer in pending])
        self._outbox.append(append)
        self._last_append = append
        self._posted.set()
        await self._folded(append)
        if self._last_append is append:
            self._last_append = None
        return append.batches

    async def flush(self) -> None:
        """Wait until all that this process has appended so far is folded."""
        if self._last_append is not None:
            await self._folded(self._last_append)

    async def _folded(self, append: _Append) -> None:
        await self.until(lambda: append.batches and self.state.position >= append.batches[-1].head.position)

    async def write(self) -> NoReturn:
        """Commit the outbox. Batches that arrive during one commit share the next, with its thread and its flush."""
        while True:
            await self._posted.wait()
            appends, self._outbox = self._outbox, []
            if drafts := [new for append in appends for new in append.drafts]:
                batches = iter(await self.io.call(partial(self._tail.commit, drafts)))
                for append in appends:
                    append.batches = list(islice(batches, len(append.drafts)))
                self._unfolded.set()

    async def follow(self) -> NoReturn:
        """Read what other processes append."""
        while True:
            has_read = await self.io.call(self._tail.fetch)
            self._unfolded.set()
            await self.until(lambda: not self._tail.entries)
            if has_read and (pause_ms := min(len(self.state.leases) // _ACTORS_PER_PAUSE_MS, _MAX_PAUSE_MS)):
                await trio.sleep(pause_ms / 1000)

    def read_now(self) -> None:
        """Read what others have appended, in this thread and without waiting."""
        while self._tail.fetch(0):
            self._unfolded.set()

    async def fold(self) -> NoReturn:
        """Fold the entries that were read or committed, and wake the tasks that wait for them."""
        entries = self._tail.entries
        while True:
            await self._unfolded.wait()
            if not entries:
                self.waiters.notify()  # A batch may have been read and folded before its commit returned.
                continue
            for index in count(1):
                self.recent.append(entry := entries.popleft())
                if entry.private is not None:
                    entry = revealed(entry, self._tail.parts.pop(entry.position, None))
                self._wake_machines(fact := self._reader.apply(entry))
                self._log_incidents(fact)
                if not entries:
                    break
                if not index % _EVENTS_PER_TURN:
                    await trio.lowlevel.checkpoint()
            self.waiters.notify()
            for wakeup in self.wakeups:
                wakeup.set()

    async def beat(self) -> NoReturn:
        """Send this process's heartbeats, and read the others'. A process that runs no actor does neither."""
        identity, heartbeats = self.identity, self.identity.heartbeats
        while True:
            sent_ms = now_ms()
            held: dict[str, list[str]] = {}
            for actor, lease in self.state.leases.items():
                if lease.holder in self.holders:
                    held.setdefault(lease.holder, []).append(actor)
            if held or heartbeats.is_table_wanted:
                position, table = await self.io.call(partial(self._exchange_beats, held))
                await self.reach(position)
                heartbeats.record(sent_ms, table)
                self._wake_actors()
                self.waiters.notify()
            await trio.sleep(max(0, sent_ms + beat_interval_ms(identity.timeout_ms) - now_ms()) / 1000)

    def _exchange_beats(self, held: dict[str, list[str]]) -> tuple[int, dict[str, Heartbeat] | None]:
        position = min(self.log.beat(*each) for each in (held or {self.identity.holder: []}).items())
        return position, self.log.heartbeats() if self.identity.heartbeats.is_table_wanted else None

    def entries_after(self, position: int) -> Iterator[Entry]:
        """As `log.entries`, but those that were folded last are not read again. It blocks, in any thread."""
        recent = list(self.recent)
        if recent and recent[0].position <= position + 1 <= recent[-1].position:
            yield from recent[position + 1 - recent[0].position :]
            position = recent[-1].position
        yield from self.log.entries(position)

    async def reach(self, position: int) -> None:
        await self.until(lambda: self.state.position >= position)

    def _wake_actors(self) -> None:
        for wakeup in (*self.wakeups, *self.machine_wakeups.values()):
            wakeup.set()

    @property
    def is_between_batches(self) -> bool:
        """False while a long fold lets other tasks run, when the state may hold only part of a batch."""
        entries = self._tail.entries
        return not entries or entries[0].position == entries[0].batch_position

    def _wake_machines(self, fact: Fact) -> None:
        if self.machine_wakeups:
            for name in machines_concerned(fact) & self.machine_wakeups.keys():
                self.machine_wakeups[name].set()

    def _log_incidents(self, fact: Fact) -> None:
        """A schedd logs those of the whole pool, and a startd those of its own machines."""
        for incident in incidents(fact):
            schedds = (lease for actor, lease in self.state.leases.items() if actor.startswith("schedd:"))
            if incident.machine in self.machine_wakeups or any(each.holder == self.identity.holder for each in schedds):
                log_incident(incident, fact.position)

    async def drive(
        self,
        actor: Actor,
        writer: str,
        wakeup: Wakeup,
        lease_holder: LeaseHolder,
        obey: Callable[[Order | Forget], None] | None = None,
    ) -> None:
        """Step an actor until it has left the pool. What happens during one append goes into the next, as one batch."""
        while True:
            step = actor.step(now_ms())
            for order in step.orders:
                assert obey is not None, "only a startd gives orders"
                obey(order)
            if step.events:
                await self.append(step.events, writer)
            elif lease_holder.has_left:
                return
            else:
                await wakeup.wait(step.wake_ms)

    def check_holder_locks(self) -> None:
        """Tell the actors which lease holders have died on this host."""
        gone = self.identity.gone
        holders = {lease.holder for lease in self.state.leases.values()} - self.holders
        for holder in gone - holders:
            gone.remove(holder)
            lockfile.remove(holder)
        if found := set(filter(lockfile.is_gone, holders - gone)):
            gone |= found
            self._wake_actors()

    async def watch_holder_locks(self) -> NoReturn:
        while True:
            await trio.sleep(_LOCK_CHECK_SECONDS)
            self.check_holder_locks()
