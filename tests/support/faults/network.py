"""An append's way to the store and back, on which it may be delayed, repeated or left unanswered."""

from itertools import count

from matchlog.events.batch import draft
from support.faults.world import LEASE_MS

_RETRY_MS = 500


class Connection:
    """One process's connection. Like the live one, it repeats an append under the same id until that is answered."""

    def __init__(self, world, store, name):
        self.is_open = True
        self.cut_until_ms = self.slow_until_ms = 0
        self._world = world
        self._store = store
        self._ids = (f"{name}-{number}" for number in count())

    @property
    def outage_ms(self):
        """How long it is until the store can be reached."""
        return max(0, max(self.cut_until_ms, self._store.down_until_ms) - self._world.now_ms)

    def append(self, events, writer, on_answer):
        world, batch = self._world, draft(events, next(self._ids), writer, random_bytes=self._store.log.random_bytes)
        if type(events[0]) is world.slow_kind and world.random.random() < 0.5:
            world.counts["delayed append"] += 1
            world.after(world.random.randrange(LEASE_MS), self._send, batch, on_answer)
        else:
            self._send(batch, on_answer)

    def _latency_ms(self, fault):
        world = self._world
        return (
            world.random.randrange(LEASE_MS * 2 // 3) if world.now_ms < self.slow_until_ms else world.latency_ms(fault)
        )

    def _send(self, batch, on_answer):
        world = self._world
        if self.is_open:
            world.after(self._latency_ms("delayed append"), self._arrive, batch, on_answer)
            if world.fault("repeated append"):
                world.after(world.random.randrange(40_000), self._arrive, batch, None)

    def _arrive(self, batch, on_answer):
        """What has been sent arrives even if its sender has died since."""
        world = self._world
        if outage_ms := self.outage_ms:
            world.after(outage_ms + world.random.randrange(2 * _RETRY_MS), self._arrive, batch, on_answer)
            return
        position = self._store.commit(batch)
        if on_answer is None:
            return
        if world.fault("lost acknowledgement"):
            world.after(_RETRY_MS, self._send, batch, on_answer)
        else:
            world.after(self._latency_ms("delayed acknowledgement"), on_answer, position)
