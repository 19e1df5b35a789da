"""The one reader of a log: it starts from a snapshot or from the beginning, and folds the entries that follow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from matchlog.events.batch import Entry
from matchlog.events.fold import Fact, apply, facts
from matchlog.events.logs import Log, MemoryLog
from matchlog.events.model import FOREVER
from matchlog.events.snapshot import Snapshot, copy_state, encode_snapshot, read_snapshots
from matchlog.events.state import PoolState

#: The fewest events between snapshots, by default.
SNAPSHOT_EVENTS = 50_000
#: A large pool waits for this many events per job and machine, so that snapshots stay a small part of the work.
_EVENTS_PER_RECORD = 50

ReadEntries = Callable[[], Iterable[Entry]]


class StateReader:
    """A position in a log, and the pool's state there.

    A writer that folds its events before it commits them gives `read_entries`, which returns every entry so far.
    """

    def __init__(self, log: Log, snapshot: Snapshot | None = None, read_entries: ReadEntries | None = None) -> None:
        self.log = log
        self.state = PoolState() if snapshot is None else snapshot.restore()
        #: The policy's folds, encoded, in the snapshot at `snapshot_position`.
        self.saved_folds: Mapping[str, bytes] = {} if snapshot is None else snapshot.folds
        #: Each is called with every fact, refused ones included, as the state reaches it.
        self.observers: list[Callable[[Fact], None]] = []
        #: Where the reader started, or last saved a snapshot.
        self.snapshot_position = self.state.position
        self._read_entries = read_entries or log.entries

    @staticmethod
    def restore(log: Log, last: int = FOREVER) -> "StateReader":
        """A reader at the newest snapshot up to position `last`, or at the beginning of the log if there is none."""
        return StateReader(log, next(read_snapshots(log, last), None))

    @staticmethod
    def at(log: Log, position: int) -> "StateReader":
        reader = StateReader.restore(log, position)
        reader.catch_up(position)
        return reader

    def apply(self, entry: Entry) -> Fact:
        """Fold the next entry."""
        fact = apply(self.state, entry)
        for observer in self.observers:
            observer(fact)
        return fact

    def advance(self, to: int | None = None) -> Iterator[Fact]:
        """Read on to position `to`, or to the head of the log, and yield each fact as the state reaches it."""
        position = self.state.position
        return map(self.apply, islice(self.log.entries(position), None if to is None else max(0, to - position)))

    def catch_up(self, to: int | None = None) -> PoolState:
        """Like `advance`, for a caller that wants only the state."""
        for _ in self.advance(to):
            pass
        return self.state

    def past(self) -> Iterator[Fact]:
        """Every fact up to this position, oldest first. This folds the log again from the beginning."""
        return facts(islice(self._read_entries(), self.state.position))

    def copy(self, log: Log | None = None, read_entries: ReadEntries | None = None) -> "StateReader":
        """An independent reader at the same position, with no observers. Its cost follows the size of the pool.

        To fork, give the new `log`. It, or else `read_entries`, must begin with the entries that were read so far.
        """
        if log is None:
            log, read_entries = self.log, read_entries or self._read_entries
        copy = StateReader(log, None, read_entries)
        copy.state, copy.snapshot_position = copy_state(self.state), self.snapshot_position
        return copy

    def is_snapshot_due(self, every: int = SNAPSHOT_EVENTS) -> bool:
        """Whether `every` events have passed since the last snapshot, or more if the pool is large."""
        records = len(self.state.jobs) + len(self.state.machines)
        spacing = max(every, records * _EVENTS_PER_RECORD * every // SNAPSHOT_EVENTS)
        return self.state.position - self.snapshot_position >= spacing

    def save_snapshot(self, folds: dict[str, bytes]) -> None:
        """Store the state in the log, with the policy's encoded folds."""
        self.log.save_snapshot(self.state.position, encode_snapshot(self.state, folds))
        self.snapshot_position, self.saved_folds = self.state.position, folds


class ListReader(StateReader):
    """A reader of entries that are in no log. It folds them at once and keeps the facts, so `past` folds nothing."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: list[Entry] = []
        self._facts: list[Fact] = []
        super().__init__(MemoryLog(), read_entries=lambda: self._entries)
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> Fact:
        self._entries.append(entry)
        self._facts.append(fact := super().apply(entry))
        return fact

    def past(self) -> Iterator[Fact]:
        return iter(self._facts)


def current_state(log: Log) -> PoolState:
    """The pool's state at the head of the log."""
    return StateReader.restore(log).catch_up()
