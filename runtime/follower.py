"""One reader's place in a log: the pool's state there, and the history that a policy would see."""

from collections.abc import Callable, Iterable, Iterator

from matchlog.events.batch import Entry
from matchlog.events.fold import Fact, apply
from matchlog.events.logs import Log
from matchlog.events.snapshot import Snapshot, encode_snapshot
from matchlog.events.state import PoolState
from matchlog.events.types import PolicyChosen
from matchlog.policies import History
from matchlog.runtime.loader.saved_folds import SavedFolds, with_code_record

#: Events between snapshots, at the least. A large pool waits longer, so that snapshots stay a small part of the work.
SNAPSHOT_EVENTS = 50_000
_EVENTS_PER_RECORD = 50


class Follower:
    def __init__(
        self, log: Log, snapshot: Snapshot | None = None, read_entries: Callable[[], Iterable[Entry]] | None = None
    ) -> None:
        self.log = log
        self.state = PoolState() if snapshot is None else snapshot.restore()
        self.history = History(self.state, read_entries or log.entries)
        if snapshot is not None and snapshot.folds:
            self.history._saved = (SavedFolds(snapshot.folds), [])
        self._snapshot_position = self.state.position

    def apply(self, entry: Entry) -> Fact:
        fact = apply(self.state, entry)
        if not fact.refusal:
            if type(fact.event) is PolicyChosen:
                self.history._folds.clear()  # The new policy's folds are built from the log when it asks for them.
            self.history._advance(fact)
        return fact

    def catch_up(self) -> Iterator[Fact]:
        """Read to the log's head, giving each fact as the state reaches it."""
        return map(self.apply, self.log.entries(self.state.position))

    @property
    def has_unclaimed_folds(self) -> bool:
        """Whether the snapshot that this came from has folds, and no cycle has run since to decode them."""
        return self.history._saved is not None

    def is_snapshot_due(self, every: int = SNAPSHOT_EVENTS) -> bool:
        records = len(self.state.jobs) + len(self.state.machines)
        spacing = max(every, records * _EVENTS_PER_RECORD * every // SNAPSHOT_EVENTS)
        return self.state.position - self._snapshot_position >= spacing

    def save_snapshot(self) -> None:
        folds = with_code_record(self.history._encode_folds())
        self.log.save_snapshot(self.state.position, encode_snapshot(self.state, folds))
        self._snapshot_position = self.state.position
