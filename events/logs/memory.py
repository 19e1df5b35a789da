"""A log in memory, which lasts as long as the process."""

import os
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from matchlog.events.batch import Batch, Draft, Head, stamp
from matchlog.events.logs.base import Log, check_limits
from matchlog.events.logs.notify import Notifier
from matchlog.events.logs.records import Archive, Heartbeat, JobColumn, JobRow
from matchlog.events.model import PrivateRef
from matchlog.events.permissions import is_person


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class MemoryLog(Log):
    name = "the log in memory"

    def __init__(
        self, clock_ms: Callable[[], int] = wall_clock_ms, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> None:
        self.random_bytes = random_bytes
        self.clock_ms = clock_ms
        #: Called after each commit, in the thread that made it.
        self.on_commit: Callable[[], object] | None = None
        self._lock = threading.Lock()
        self._notifier = Notifier()
        self._batches: list[Batch] = []
        self._by_id: dict[tuple[str, str], Batch] = {}
        self._private: dict[int, bytes] = {}
        self._snapshots: dict[int, bytes] = {}
        self._index = 0, b""
        self._jobs: dict[int, JobRow] = {}
        #: By column and value: the positions of submission of the rows that have had it.
        self._job_lookup: dict[tuple[str, object], dict[int, None]] = {}
        self._archives: dict[Archive, bytes] = {}
        self._beats: dict[str, tuple[str, int]] = {}

    def commit(self, new: Draft) -> Batch:
        check_limits(new)
        key = (new.writer, new.id)
        with self._lock:
            if key not in self._by_id:
                batch = self._by_id[key] = stamp(self.head(), new, self.clock_ms())
                self._private |= {batch.position + row.index: row.data for row in new.private}
                self._batches.append(batch)
                self._notifier.notify()
                if self.on_commit:
                    self.on_commit()
            return self._by_id[key]

    def copy_in(self, batches: Sequence[Batch], private: Mapping[int, bytes]) -> None:
        """Add another log's batches and private parts as they are."""
        self._batches += batches
        self._private |= private

    def head(self) -> Head:
        return self._batches[-1].head if self._batches else Head()

    def batches(self, after: int = 0) -> Iterator[Batch]:
        first = bisect_right(self._batches, after, key=lambda batch: batch.position)
        return iter(self._batches[max(0, first - 1) :])

    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        return {ref.position: self._private[ref.position] for ref in refs if ref.position in self._private}

    def snapshot_positions(self) -> list[int]:
        return list(self._snapshots)

    def _stored_snapshot(self, position: int) -> bytes | None:
        return self._snapshots.get(position)

    def _store_snapshot(self, position: int, data: bytes, dropped: list[int]) -> None:
        with self._lock:
            saved = self._snapshots | {position: data}
            self._snapshots = {each: saved[each] for each in saved.keys() - dropped}

    def index_position(self) -> int:
        return self._index[0]

    def summary(self) -> bytes:
        return self._index[1]

    def save_index(self, since: int, position: int, summary: bytes, rows: Sequence[JobRow]) -> bool:
        with self._lock:
            if not since <= self._index[0] <= position:
                return False
            for row in rows:
                self._jobs[row.submitted] = row
                for column in ("name", "cluster", "key"):
                    self._job_lookup.setdefault((column, getattr(row, column)), {})[row.submitted] = None
            self._index = position, summary
            return True

    def _job_rows(self, column: JobColumn, values: Sequence[object]) -> list[JobRow]:
        with self._lock:
            if column in ("submitted", "has_ended"):
                return [row for row in self._jobs.values() if getattr(row, column) in values]
            return [self._jobs[each] for value in values for each in self._job_lookup.get((column, value), ())]

    def job_rows_after(self, submitted: int, limit: int) -> list[JobRow]:
        with self._lock:
            return [self._jobs[each] for each in sorted(self._jobs) if each > submitted][:limit]

    def archives(self) -> list[Archive]:
        return list(self._archives)

    def archived_state(self, archive: Archive) -> bytes:
        return self._archives[archive]

    def add_archive(self, archive: Archive, state: bytes) -> None:
        self._archives[archive] = state

    def drop_archived(self, after: int, through: int, kept_private: Sequence[int]) -> None:
        with self._lock:
            self._batches = [batch for batch in self._batches if batch.head.position >= through]
            self._by_id = {
                key: batch
                for key, batch in self._by_id.items()
                if batch.head.position >= through or is_person(batch.writer)
            }
            kept = set(kept_private)
            self._private = {each: data for each, data in self._private.items() if each > through or each in kept}
            for row in self._jobs.values():
                if row.has_ended and after < row.changed <= through:
                    self._jobs[row.submitted] = replace(row, record=b"")

    def beat(self, holder: str, actors: Sequence[str]) -> int:
        with self._lock:
            for actor in actors:
                _, last_ms = self._beats.get(actor, ("", 0))
                self._beats[actor] = holder, max(last_ms + 1, self.clock_ms())
            return self.head().position

    def heartbeats(self) -> dict[str, Heartbeat]:
        with self._lock:
            now_ms = self.clock_ms()
            return {actor: Heartbeat(holder, ms, now_ms - ms) for actor, (holder, ms) in self._beats.items()}
