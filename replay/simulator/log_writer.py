"""The simulator's log writer. It folds each event at once, and commits it later with the rest of its batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from matchlog.events.batch import Entry, virtual_draft
from matchlog.events.fold import Fact
from matchlog.events.logs import Log
from matchlog.events.model import Job
from matchlog.events.permissions import REPLAY
from matchlog.events.reader import StateReader
from matchlog.events.rules import RULES, Refused
from matchlog.events.rules.blocking import with_dependents
from matchlog.events.types import Event
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.simulator.forked_log import ForkedLog

#: Batches are cut by count, never by the clock, so the same run always gives the same digest.
#: A commit takes about as long as a hundred events.
BATCH_EVENTS = 16_384


class SimulatedLogWriter:
    __slots__ = ("_events", "_snapshot_every", "_times_ms", "reader", "runner", "state", "watchers")

    def __init__(self, log: Log, snapshot_every: int | None = None) -> None:
        self.reader = StateReader(log, read_entries=self._entries)
        self.runner = PolicyRunner(self.reader)
        self.state = self.reader.state
        #: Called with each fact, refused ones included.
        self.watchers: list[Callable[[Fact], None]] = []
        self._snapshot_every = snapshot_every
        self._events: list[Event] = []
        self._times_ms: list[int] = []
        self.state.batch_position = 1

    @classmethod
    def continuing(cls, runner: PolicyRunner, log: Log, events: list[Event], times_ms: list[int]) -> Self:
        """A writer with a copy of the runner's state and folds. `log`, and then `events`, are what led to those."""
        writer = cls(log)
        writer.reader = runner.reader.copy(log, writer._entries)
        writer.runner = runner.copy(writer.reader)
        writer.state = writer.reader.state
        writer.state.batch_position = log.head().position + 1
        writer._events, writer._times_ms = events, times_ms
        return writer

    def fork(self) -> Self:
        """An independent writer with no watchers, on a `ForkedLog`."""
        # The open batch is copied, not committed, since where batches end is part of the digest.
        return self.continuing(self.runner, ForkedLog(self.reader.log), self._events.copy(), self._times_ms.copy())

    def append(self, event: Event, time_ms: int) -> Sequence[Job]:
        """Append an event, and return the jobs that it changed."""
        if len(self._events) == BATCH_EVENTS:
            self.flush()
        self._events.append(event)
        self._times_ms.append(time_ms)
        state = self.state
        # This is `fold.apply` without its checks of the writer. It is inline because a call here slows a replay by 1%.
        state.position += 1
        if time_ms > state.now_ms:
            state.now_ms = time_ms
        try:
            jobs = RULES[type(event)](state, event)
        except Refused as refusal:
            self._notify(Fact(state.position, time_ms, event, (), str(refusal)))
            return ()
        if state.graph.children:
            jobs = with_dependents(state, jobs)
        if self.runner.folds or self.watchers:
            self._notify(Fact(state.position, time_ms, event, jobs))
        return jobs

    def _notify(self, fact: Fact) -> None:
        self.runner.observe(fact)
        for watcher in self.watchers:
            watcher(fact)

    def flush(self) -> None:
        """Commit the open batch, and save a snapshot if one is due."""
        if not self._events:
            return
        self.reader.log.commit(virtual_draft(self._events, self._times_ms, self.state.batch_position))
        self._events, self._times_ms = [], []
        self.state.batch_position = self.state.position + 1
        if self._snapshot_every and self.reader.is_snapshot_due(self._snapshot_every):
            self.reader.save_snapshot(self.runner.saved_folds())

    def _entries(self) -> Iterator[Entry]:
        """Every entry so far: those in the log, then those of the open batch."""
        yield from self.reader.log.entries()
        first = self.state.batch_position
        for offset, (event, time_ms) in enumerate(zip(self._events, self._times_ms, strict=True)):
            yield Entry(first + offset, time_ms, REPLAY, event, first)
