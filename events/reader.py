"""A reader's start: the newest snapshot that will do, and the log from there."""

from collections.abc import Iterator

from matchlog.events.fold import Fact, facts
from matchlog.events.logs import Log
from matchlog.events.model import FOREVER
from matchlog.events.snapshot import read_snapshots
from matchlog.events.state import PoolState


def saved_state(log: Log, latest: int = FOREVER) -> PoolState:
    """The newest saved state that is not past position `latest`, or else the empty pool."""
    snapshot = next((snapshot for snapshot in read_snapshots(log) if snapshot.fields.position <= latest), None)
    return PoolState() if snapshot is None else snapshot.restore()


def new_facts(log: Log, state: PoolState) -> Iterator[Fact]:
    return facts(log.entries(state.position), state)


def catch_up(log: Log, state: PoolState) -> PoolState:
    for _ in new_facts(log, state):
        pass
    return state


def current_state(log: Log) -> PoolState:
    return catch_up(log, saved_state(log))
