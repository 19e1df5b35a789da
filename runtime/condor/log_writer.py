"""Appends the bridge's events to its log. One process writes a pool's log at a time, and the newest takes over."""

import os
import time
from collections.abc import Sequence

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.index import IndexedReader
from matchlog.events.logs import Log, LogUnavailable
from matchlog.events.model import FOREVER
from matchlog.events.reader import StateReader
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.state import PoolState
from matchlog.events.types import Event, LeaseEnded, LeaseRenewed
from matchlog.policies.runner import PolicyRunner

_HOLDER_PREFIX = "condor:"
#: Commands on a recording read on from its last snapshot, so they are saved more often than a replay's.
SNAPSHOT_EVENTS = 5_000
_BATCH_EVENTS = 5_000
#: The waits before each new try of an append. After the last the run ends, and a new one carries on from the log.
_RETRY_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 10, 30)


def is_bridged(state: PoolState) -> bool:
    """Whether the state is that of an HTCondor pool's log."""
    lease = state.leases.get(NEGOTIATOR)
    return lease is not None and lease.holder.startswith(_HOLDER_PREFIX)


class LogWriter:
    """Takes the log's negotiator lease, and keeps a reader and a policy runner at the head of the log."""

    def __init__(self, log: Log) -> None:
        self.holder = f"{_HOLDER_PREFIX}{os.urandom(8).hex()}"
        self.reader = StateReader.restore(log)
        self.runner = PolicyRunner(self.reader)
        self._log = log
        state = self.reader.catch_up()
        lease = state.leases.get(NEGOTIATOR)
        if state.position and not is_bridged(state):
            raise MatchlogError(f"{log.name} is not the log of an HTCondor pool: give --log a new one")
        ended_ms = state.now_ms
        ending = [LeaseEnded(NEGOTIATOR, lease.position, "another process took over")] if lease else []
        self.append([*ending, LeaseRenewed(NEGOTIATOR, self.holder, FOREVER)])
        #: Jobs that were submitted before this time and have since left are in the log already, or predate it.
        self.since = (ended_ms or state.now_ms) // 1000

    def append(self, events: Sequence[Event]) -> list[Fact]:
        facts = []
        for start in range(0, len(events), _BATCH_EVENTS):
            self._commit(events[start : start + _BATCH_EVENTS])
            facts += self.catch_up()
        return facts

    def catch_up(self) -> list[Fact]:
        """Fold the new entries, and save a snapshot if one is due. Raises if another process has taken over."""
        facts = list(self.reader.advance())
        lease = self.reader.state.leases.get(NEGOTIATOR)
        if lease is None or lease.holder != self.holder:
            raise MatchlogError(f"another process has taken over {self._log.name}")
        if self.reader.is_snapshot_due(SNAPSHOT_EVENTS) and not self.runner.has_undecoded_folds:
            self.reader.save_snapshot(self.runner.saved_folds())
            IndexedReader(self._log).update()
        return facts

    def _commit(self, events: Sequence[Event]) -> None:
        batch_id = os.urandom(16).hex()
        for seconds in _RETRY_SECONDS:
            try:
                self._log.append(events, batch_id=batch_id)
                return
            except LogUnavailable:
                time.sleep(seconds)
        self._log.append(events, batch_id=batch_id)
