"""A log in memory, which lasts as long as the process."""

import os
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from matchlog.events.batch import Batch, Draft, Head, stamp
from matchlog.events.logs.base import SNAPSHOTS_KEPT, Heartbeat, Log, check_limits
from matchlog.events.logs.notify import Notifier
from matchlog.events.model import PrivateRef


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class MemoryLog(Log):
    name = "the log in memory"

    def __init__(
        self, clock_ms: Callable[[], int] = wall_clock_ms, random_bytes: Callable[[int], bytes] = os.urandom
    ) -> None:
        self.random_bytes = random_bytes
        self._clock_ms = clock_ms
        self._lock = threading.Lock()
        self._notifier = Notifier()
        self._batches: list[Batch] = []
        self._by_id: dict[tuple[str, str], Batch] = {}
        self._private: dict[int, bytes] = {}
        self._snapshots: dict[int, bytes] = {}
        self._beats: dict[str, tuple[str, int]] = {}

    def commit(self, new: Draft) -> Batch:
        check_limits(new)
        key = (new.writer, new.id)
        with self._lock:
            if key not in self._by_id:
                batch = self._by_id[key] = stamp(self.head(), new, self._clock_ms())
                self._private |= {batch.position + row.index: row.data for row in new.private}
                self._batches.append(batch)
                self._notifier.notify()
            return self._by_id[key]

    def head(self) -> Head:
        return self._batches[-1].head if self._batches else Head()

    def batches(self, after: int = 0) -> Iterator[Batch]:
        first = bisect_right(self._batches, after, key=lambda batch: batch.position)
        return iter(self._batches[max(0, first - 1) :])

    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        return {ref.position: self._private[ref.position] for ref in refs if ref.position in self._private}

    def save_snapshot(self, position: int, data: bytes) -> None:
        with self._lock:
            self._snapshots = dict(sorted((self._snapshots | {position: data}).items(), reverse=True)[:SNAPSHOTS_KEPT])

    def snapshots(self) -> Iterator[tuple[int, bytes]]:
        return iter(self._snapshots.items())

    def beat(self, holder: str, actors: Sequence[str]) -> int:
        with self._lock:
            for actor in actors:
                _, last_ms = self._beats.get(actor, ("", 0))
                self._beats[actor] = holder, max(last_ms + 1, self._clock_ms())
            return self.head().position

    def heartbeats(self) -> dict[str, Heartbeat]:
        with self._lock:
            now_ms = self._clock_ms()
            return {actor: Heartbeat(holder, ms, now_ms - ms) for actor, (holder, ms) in self._beats.items()}

    def close(self) -> None:
        pass
