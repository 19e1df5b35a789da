"""A log in one SQLite file, for the processes of one user on one host."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple, replace

from matchlog.events.batch import Batch, Draft, Head, stamp
from matchlog.events.logs.base import ArchiveMissing, Log, LogDamaged, LogError, check_limits
from matchlog.events.logs.memory import wall_clock_ms
from matchlog.events.logs.notify import FileNotifier
from matchlog.events.logs.records import RECEIPT_MS, Archive, Heartbeat, JobColumn, JobRow
from matchlog.events.logs.sqlite_connection import SqliteConnection
from matchlog.events.logs.sqlite_file import already_exists, create_private, refuse_address
from matchlog.events.logs.sqlite_schema import set_up
from matchlog.events.model import PrivateRef
from matchlog.events.permissions import is_person

_BATCH_ROW = tuple[int, int, int, str, str, bytes, bytes]
_JOB_ROW = tuple[int, int, bytes, bytes, bytes | None, int, bytes]
#: Reads are paged, because a long read keeps the write-ahead log from being reset.
_PAGE_BYTES = 2**20
#: Enough for the indexes of a large submission.
_CACHE_KIB = 16384
#: Without inotify, waiters poll at a twentieth of the time since the last append, within these bounds.
_POLL_SECONDS = (0.001, 0.05)

_DROP_ARCHIVED = (
    "DELETE FROM receipts WHERE time_ms < :oldest_ms",
    """INSERT OR IGNORE INTO receipts SELECT position, count, time_ms, id, writer, x'', hash FROM batches
        WHERE position < :through AND time_ms >= :oldest_ms AND (writer = 'admin' OR writer GLOB 'user:*')""",
    "DELETE FROM batches WHERE position < :through AND position + count <= :through",
    "DELETE FROM private WHERE position <= :through AND position NOT IN (SELECT value FROM json_each(:kept))",
    "UPDATE jobs SET record = x'' WHERE has_ended AND changed > :after AND changed <= :through",
)

#: This process's connections to one file share a notifier.
_notifiers: WeakValueDictionary[Path | None, FileNotifier] = WeakValueDictionary()


class SqliteLog(SqliteConnection, Log):
    _notifier: FileNotifier

    def __init__(self, name: str, path: Path | None) -> None:
        super().__init__(name, path)
        self._notifier = _notifiers.setdefault(path, FileNotifier(path))
        self._seen_position = 0
        self._seen_at = time.monotonic()

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, create: bool = False) -> Self:
        """Open a log. With `create`, start one if there is none, and get ready to share it with other writers."""
        path = Path(path)
        if create:
            with suppress(FileExistsError):
                create_private(path)
        return cls._open(path, create)

    @classmethod
    def _open(
        cls, path: Path, create: bool, page_bytes: int = 4096, cache_kib: int = _CACHE_KIB, is_damaged: bool = False
    ) -> Self:
        if not path.is_file():
            raise LogError(f"{path}: {'this is a folder, not a log' if path.is_dir() else 'there is no such log'}")
        log = cls(str(path), path.resolve())
        try:
            log._configure(cache_kib, is_damaged)
            if create:
                log._start_if_empty(path, page_bytes)
            log._check_format()
            if create:
                log._choose_journal(path)
        except BaseException:
            log.close()
            raise
        return log

    @classmethod
    def create(cls, path: str | os.PathLike[str]) -> Self:
        """Start a log for one run, which is a single self-contained file once closed. Never overwrites."""
        try:
            create_private(Path(path))
        except FileExistsError:
            raise already_exists(path) from None
        # Its batches are large, so large pages save system calls. A large cache would only fill with the log.
        log: Self = cls._open(Path(path), True, page_bytes=16384, cache_kib=2048)
        log._is_sole_writer = True
        return log

    @classmethod
    def open_damaged(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file even if it is truncated, to read what is left of it."""
        return cls._open(Path(path), False, is_damaged=True)

    @classmethod
    def temporary(cls) -> Self:
        """A log that spills to disk as it grows, and leaves nothing behind however the process ends."""
        log = cls("the temporary log", None)
        with log._connection("open"), log._transaction():
            set_up(log._db)
        return log

    def commit(self, new: Draft) -> Batch:
        return self.commit_all([new])[0]

    def commit_all(self, drafts: Sequence[Draft]) -> list[Batch]:
        for new in drafts:
            check_limits(new)
        batches = []
        with self._connection("write"):
            with self._writing():
                head = self.head()
                for new in drafts:
                    batches.append(batch := self._insert(head, new))
                    if batch.position > head.position:
                        head = batch.head
                self._db.execute("UPDATE head SET position = ?, time_ms = ?, hash = ?", astuple(head))
            self._seen_position, self._seen_at = head.position, time.monotonic()
            self._checkpoint_soon()
        self._notifier.notify_processes()
        return batches

    def _insert(self, head: Head, new: Draft) -> Batch:
        if is_person(new.writer):
            for receipt in self._db.execute("SELECT * FROM receipts WHERE writer = ? AND id = ?", (new.writer, new.id)):
                return replace(Batch(*receipt), body=new.body)
        batch = stamp(head, new, wall_clock_ms())
        insert = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (writer, id) DO NOTHING"
        if self._db.execute(insert, astuple(batch)[:7]).rowcount:
            if rows := [(batch.position + row.index, row.owner, row.data) for row in new.private]:
                self._db.executemany("INSERT INTO private VALUES (?, ?, ?)", rows)
            return batch
        earlier = self._db.execute("SELECT * FROM batches WHERE writer = ? AND id = ?", (new.writer, new.id))
        return Batch(*earlier.fetchone())

    def copy_in(self, batches: Sequence[Batch], private: Mapping[int, bytes]) -> None:
        """Add another log's batches and private parts as they are."""
        with self._writing():
            rows = [astuple(batch)[:7] for batch in batches]
            self._db.executemany("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            self._db.executemany("INSERT OR IGNORE INTO private VALUES (?, '', ?)", private.items())
            for batch in batches[-1:]:
                self._db.execute("UPDATE head SET position = ?, time_ms = ?, hash = ?", astuple(batch.head))

    def _is_past(self, position: int) -> bool:
        if self._seen_position > position:
            return True
        # An append may hold the connection while it waits for the write lock, and `wait` must keep its timeout.
        if self._lock.acquire(timeout=_POLL_SECONDS[1]):
            try:
                if (reached := self.head().position) != self._seen_position:
                    self._seen_position, self._seen_at = reached, time.monotonic()
            finally:
                self._lock.release()
        else:
            self._notifier.notify()  # The head was not read, so make `wait` try again at once.
        return self._seen_position > position

    def _poll_seconds(self) -> float:
        shortest, longest = _POLL_SECONDS
        if self._notifier.has_inotify:
            return longest
        return min(max(shortest, (time.monotonic() - self._seen_at) / 20), longest)

    def head(self) -> Head:
        with self._reading(1):
            row = self._db.execute("SELECT * FROM head").fetchone()
            return Head(*msgspec.convert(row, tuple[int, int, bytes], builtin_types=[bytes]))

    def batches(self, after: int = 0) -> Iterator[Batch]:
        with self._reading(after + 1):
            position = self._value("SELECT max(position) FROM batches WHERE position <= ?", after) or 1
        while page := self._page(position):
            yield from page
            position = page[-1].position + 1

    def _page(self, position: int) -> list[Batch]:
        page: list[Batch] = []
        size = 0
        try:
            with self._reading(position):
                rows = self._db.execute("SELECT * FROM batches WHERE position >= ? ORDER BY position", (position,))
                for row in rows:
                    page.append(Batch(*msgspec.convert(row, _BATCH_ROW, builtin_types=[bytes])))
                    size += len(page[-1].body)
                    if size > _PAGE_BYTES:
                        break
                rows.close()
        except LogDamaged:
            if not page:  # Otherwise return the intact batches. Reading the next page raises.
                raise
        return page

    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        if not (positions := [ref.position for ref in refs if ref.hash]):  # A file of format 1 has no such table.
            return {}
        select = f"SELECT position, data FROM private WHERE position IN ({', '.join('?' * len(positions))})"
        with self._reading(positions[0]):
            rows = self._db.execute(select, positions).fetchall()
            return dict(msgspec.convert(rows, list[tuple[int, bytes]], builtin_types=[bytes]))

    def snapshot_positions(self) -> list[int]:
        with suppress(LogDamaged):  # They are only a cache. `check_storage` reports the damage.
            return [position for (position,) in self._select(tuple[int], "SELECT position FROM snapshots")]
        return []

    def _stored_snapshot(self, position: int) -> bytes | None:
        with suppress(LogDamaged):
            for (data,) in self._select(tuple[bytes], "SELECT data FROM snapshots WHERE position = ?", position):
                return bytes(data)
        return None

    def _store_snapshot(self, position: int, data: bytes, dropped: list[int]) -> None:
        with self._writing():
            self._db.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (position, data))
            self._db.executemany("DELETE FROM snapshots WHERE position = ?", zip(dropped))

    def index_position(self) -> int:
        with suppress(LogDamaged):
            for (position,) in self._select(tuple[int], "SELECT position FROM summary"):
                return int(position)
        return 0

    def summary(self) -> bytes:
        with suppress(LogDamaged):
            for (data,) in self._select(tuple[bytes], "SELECT data FROM summary"):
                return bytes(data)
        return b""

    def save_index(self, since: int, position: int, summary: bytes, rows: Sequence[JobRow]) -> bool:
        update = "UPDATE summary SET position = ?, data = ? WHERE position BETWEEN ? AND ?"
        upsert = """INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (submitted)
            DO UPDATE SET changed = excluded.changed, has_ended = excluded.has_ended, record = excluded.record"""
        with self._writing():
            if is_saved := self._db.execute(update, (position, summary, since, position)).rowcount > 0:
                self._db.executemany(upsert, map(astuple, rows))
        return is_saved

    def _job_rows(self, column: JobColumn, values: Sequence[object]) -> list[JobRow]:
        select = f"SELECT * FROM jobs WHERE {column} IN ({', '.join('?' * len(values))})"
        return [JobRow(*row) for row in self._select(_JOB_ROW, select, *values)]

    def job_rows_after(self, submitted: int, limit: int) -> list[JobRow]:
        select = "SELECT * FROM jobs WHERE submitted > ? ORDER BY submitted LIMIT ?"
        return [JobRow(*row) for row in self._select(_JOB_ROW, select, submitted, limit)]

    def archives(self) -> list[Archive]:
        select = "SELECT path, position, time_ms, hash FROM archives ORDER BY position"
        return [Archive(path, Head(*head)) for path, *head in self._select(tuple[str, int, int, bytes], select)]

    def archived_state(self, archive: Archive) -> bytes:
        select = "SELECT state FROM archives WHERE position = ?"
        return bytes(self._select(tuple[bytes], select, archive.head.position)[0][0])

    def add_archive(self, archive: Archive, state: bytes) -> None:
        with self._writing():
            row = archive.path, *astuple(archive.head), state
            self._db.execute("INSERT INTO archives VALUES (?, ?, ?, ?, ?)", row)

    def drop_archived(self, after: int, through: int, kept_private: Sequence[int]) -> None:
        values = {"after": after, "through": through, "oldest_ms": wall_clock_ms() - RECEIPT_MS}
        values_and_kept = {**values, "kept": msgspec.json.encode(kept_private).decode()}
        with self._writing():
            for statement in _DROP_ARCHIVED:
                self._db.execute(statement, values_and_kept)

    def reclaim_space(self) -> None:
        with self._connection("write"):
            self._db.execute("VACUUM")
            self._checkpoint("TRUNCATE")

    def beat(self, holder: str, actors: Sequence[str]) -> int:
        upsert = """INSERT INTO heartbeats VALUES (?, ?, ?) ON CONFLICT (actor)
            DO UPDATE SET holder = excluded.holder, time_ms = max(time_ms + 1, excluded.time_ms)"""
        if actors:
            with self._writing():
                self._db.executemany(upsert, [(actor, holder, wall_clock_ms()) for actor in actors])
        return self.head().position

    def heartbeats(self) -> dict[str, Heartbeat]:
        rows = self._select(tuple[str, str, int, int], "SELECT *, ? - time_ms FROM heartbeats", wall_clock_ms())
        return {actor: Heartbeat(*beat) for actor, *beat in rows}

    def check_storage(self) -> None:
        position = self.head().position + 1
        with self._reading(position):
            verdict = self._value("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise self._damage(position, f"every event is whole, but SQLite says: {verdict.splitlines()[-1]}")

    def close(self) -> None:
        super().close()
        self._disconnect()
        self._notifier.notify()


def open_archive(archive: Archive, log: Log) -> SqliteLog:
    """Open an archive where it was written, or else beside the log or in the folder `MATCHLOG_ARCHIVES`."""
    written = Path(archive.path)
    folders = [Path(log.name).parent, *map(Path, filter(None, [os.environ.get("MATCHLOG_ARCHIVES")]))]
    causes = []
    for path in (written, *(folder / written.name for folder in folders)):
        try:
            with ExitStack() as unless_right:
                opened = unless_right.enter_context(SqliteLog.open(path))
                if opened.head() == archive.head:
                    unless_right.pop_all()
                    return opened
            causes.append(f"{path} is another log")
        except LogDamaged:
            raise
        except (LogError, OSError) as error:
            causes.append(str(error))
    raise ArchiveMissing(
        f"the events of {log.name} up to position {archive.head.position} are in an archive that cannot be read "
        f"({causes[0]}): put it back, or set MATCHLOG_ARCHIVES to its folder"
    )


def refuse_to_overwrite(path: Path) -> None:
    """Raise now if `SqliteLog.create` would refuse this path later."""
    refuse_address(path)
    if os.path.lexists(path):
        raise already_exists(path)
