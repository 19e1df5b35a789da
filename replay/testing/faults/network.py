"""A simulated connection to the store. An append or a heartbeat may be delayed, repeated or left unanswered."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TypeVar

from matchlog.events import Event
from matchlog.events.batch import draft
from matchlog.events.logs.records import Heartbeat
from matchlog.replay.testing.faults.world import LEASE_MS, Store, World

_RETRY_MS = 500

T = TypeVar("T")
#: The answer to a heartbeat: the head of the log, and each actor's last heartbeat.
Beat = tuple[int, dict[str, Heartbeat]]


class Connection:
    """One process's connection. Like the live one, it repeats an append under the same id until that is answered."""

    def __init__(self, world: World, store: Store, name: str) -> None:
        self.is_open = True
        self.cut_until_ms = self.slow_until_ms = 0
        self._world = world
        self._store = store
        self._ids = (f"{name}-{number}" for number in count())

    @property
    def outage_ms(self) -> int:
        """How long it is until the store can be reached."""
        return max(0, max(self.cut_until_ms, self._store.down_until_ms) - self._world.now_ms)

    def append(self, events: Sequence[Event], writer: str, on_answer: Callable[[int], object]) -> None:
        self.append_all([(events, writer)], on_answer)

    def append_all(self, batches: Sequence[tuple[Sequence[Event], str]], on_answer: Callable[[int], object]) -> None:
        """Several batches in one commit."""
        world, salt = self._world, self._store.log.random_bytes
        drafts = [draft(events, next(self._ids), writer, random_bytes=salt) for events, writer in batches]

        def commit() -> int:
            return max(map(self._store.commit, drafts))

        if type(batches[0][0][0]) is world.slow_kind and world.random.random() < 0.5:
            world.counts["delayed append"] += 1
            world.after(world.random.randrange(LEASE_MS), self._send, commit, on_answer, "append")
        else:
            self._send(commit, on_answer, "append")

    def beat(self, holders: Mapping[str, str], on_answer: Callable[[Beat], object]) -> None:
        """Send a heartbeat. `holders` maps each actor to the holder of its lease."""
        log = self._store.log

        def exchange() -> Beat:
            for actor, holder in holders.items():
                log.beat(holder, [actor])
            return log.head().position, log.heartbeats()

        self._send(exchange, on_answer, "heartbeat")

    def _latency_ms(self, fault: str) -> int:
        world = self._world
        return (
            world.random.randrange(LEASE_MS * 2 // 3) if world.now_ms < self.slow_until_ms else world.latency_ms(fault)
        )

    def _send(self, call: Callable[[], T], on_answer: Callable[[T], object], kind: str) -> None:
        world = self._world
        if not self.is_open:
            return
        if kind == "heartbeat" and world.fault("lost heartbeat"):
            world.after(world.random.randrange(2 * LEASE_MS), self._send, call, on_answer, kind)
            return
        world.after(self._latency_ms(f"delayed {kind}"), self._arrive, call, on_answer, kind)
        if world.fault(f"repeated {kind}"):
            world.after(world.random.randrange(40_000), self._arrive, call, None, kind)

    def _arrive(self, call: Callable[[], T], on_answer: Callable[[T], object] | None, kind: str) -> None:
        """What has been sent arrives even if its sender has died since."""
        world = self._world
        if outage_ms := self.outage_ms:
            world.after(outage_ms + world.random.randrange(2 * _RETRY_MS), self._arrive, call, on_answer, kind)
            return
        answer = call()
        if on_answer is None:
            return
        if world.fault("lost acknowledgement"):
            world.after(_RETRY_MS, self._send, call, on_answer, kind)
        else:
            world.after(self._latency_ms("delayed acknowledgement"), on_answer, answer)
