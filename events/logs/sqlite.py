"""A log in one SQLite file, for the processes of one user on one host."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import msgspec

from matchlog.diagnostics import logger
from matchlog.events.batch import Batch, Draft, Head, stamp
from matchlog.events.logs import sqlite_file
from matchlog.events.logs.base import SNAPSHOTS_KEPT, Heartbeat, Log, LogDamaged, LogError, LogUnavailable, check_limits
from matchlog.events.logs.memory import wall_clock_ms
from matchlog.events.logs.notify import FileNotifier
from matchlog.events.logs.sqlite_file import already_exists, create_private, has_wal_race, is_archived, refuse_address
from matchlog.events.logs.sqlite_schema import APPLICATION_ID, set_up
from matchlog.events.logs.upgrade import check_version
from matchlog.events.model import PrivateRef

_BUSY_SECONDS = 30
#: Reads are paged, because a long read keeps the write-ahead log from being reset.
_PAGE_BYTES = 2**20
#: Without inotify, waiters poll at a twentieth of the time since the last append, within these bounds.
_POLL_SECONDS = (0.001, 0.05)

#: This process's connections to one file share a notifier.
_notifiers: WeakValueDictionary[Path | None, FileNotifier] = WeakValueDictionary()


class SqliteLog(Log):
    _notifier: FileNotifier

    def __init__(self, name: str, path: Path | None) -> None:
        self.name = name
        address = "" if path is None else f"{path.as_uri()}?{'immutable=1' if is_archived(path) else 'mode=rw'}"
        self._lock = threading.RLock()
        self._is_sole_writer = False
        self._notifier = _notifiers.setdefault(path, FileNotifier(path))
        self._seen_position = 0
        self._seen_at = time.monotonic()
        with self._connection("open"):
            self._db = sqlite3.connect(
                address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, create: bool = False) -> Self:
        """Open a log. With `create`, start one if there is none, and get ready to share it with other writers."""
        path = Path(path)
        if create:
            with suppress(FileExistsError):
                create_private(path)
        return cls._open(path, create)

    @classmethod
    def _open(cls, path: Path, create: bool, page_bytes: int = 4096) -> Self:
        if not path.is_file():
            raise LogError(f"{path}: {'this is a folder, not a log' if path.is_dir() else 'there is no such log'}")
        log = cls(str(path), path.resolve())
        try:
            log._configure()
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
        # Its batches are large, so large pages save system calls.
        log: Self = cls._open(Path(path), True, page_bytes=16384)
        log._is_sole_writer = True
        return log

    @classmethod
    def temporary(cls) -> Self:
        """A log that spills to disk as it grows, and leaves nothing behind however the process ends."""
        log = cls("the temporary log", None)
        with log._connection("open"), log._transaction():
            set_up(log._db)
        return log

    def _configure(self) -> None:
        with self._reading(1):
            self._db.execute("PRAGMA trusted_schema = OFF")
            self._db.execute("PRAGMA cell_size_check = ON")
            self._db.execute("PRAGMA synchronous = FULL")  # NORMAL can lose acknowledged commits with the power.
            self._db.execute("PRAGMA fullfsync = ON")

    def _start_if_empty(self, path: Path, page_bytes: int) -> None:
        """Create the tables if the file is empty: it is new, or its creation was interrupted."""
        if path.stat().st_size:
            return
        with self._connection("open"):
            self._db.execute(f"PRAGMA page_size = {page_bytes}")
            with self._transaction():
                if not path.stat().st_size:  # Another process may have won the race.
                    path.chmod(0o600)
                    set_up(self._db)

    def _check_format(self) -> None:
        with self._reading(1):
            views = "SELECT count(*) FROM sqlite_master WHERE lower(type) = 'view'"  # A view's query may never end.
            if self._value("PRAGMA application_id") != APPLICATION_ID or self._value(views):
                raise LogError(f"{self.name}: this is not a matchlog log")
        check_version(self.name, self.format_version())

    def format_version(self) -> int:
        with self._reading(1):
            return int(self._value("PRAGMA user_version"))

    def _choose_journal(self, path: Path) -> None:
        kind = sqlite_file.filesystem_kind(path)
        mode = "WAL"
        if sqlite_file.is_network(kind):
            mode = "DELETE"
            logger().warning(
                "the log is on a network file system, so it uses a slower journal and only one host may open it; "
                "put it on a local disk, or use PostgreSQL",
                path=str(path),
                filesystem=kind,
            )
        deadline = time.monotonic() + _BUSY_SECONDS
        with self._connection("open"):
            while True:
                try:
                    self._db.execute(f"PRAGMA journal_mode = {mode}")
                    return
                except sqlite3.OperationalError as error:
                    # This pragma ignores the busy timeout when two first opens race.
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def commit(self, new: Draft) -> Batch:
        return self.commit_all([new])[0]

    def commit_all(self, drafts: Sequence[Draft]) -> list[Batch]:
        for new in drafts:
            check_limits(new)
        batches = []
        with self._connection("write"):
            with self._transaction():
                set_up(self._db)  # An old log is upgraded by its first append, so that reading one never changes it.
                head = self.head()
                for new in drafts:
                    batches.append(batch := self._insert(head, new))
                    if batch.position > head.position:
                        head = batch.head
                self._db.execute("UPDATE head SET position = ?, time_ms = ?, hash = ?", msgspec.structs.astuple(head))
            self._seen_position, self._seen_at = head.position, time.monotonic()
        self._notifier.notify_processes()
        return batches

    def _insert(self, head: Head, new: Draft) -> Batch:
        batch = stamp(head, new, wall_clock_ms())
        insert = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (writer, id) DO NOTHING"
        if self._db.execute(insert, msgspec.structs.astuple(batch)[:7]).rowcount:
            rows = [(batch.position + row.index, row.owner, row.data) for row in new.private]
            self._db.executemany("INSERT INTO private VALUES (?, ?, ?)", rows)
            return batch
        earlier = self._db.execute("SELECT * FROM batches WHERE writer = ? AND id = ?", (new.writer, new.id))
        return Batch(*earlier.fetchone())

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

    def save_snapshot(self, position: int, data: bytes) -> None:
        with self._connection("write"), self._transaction():
            self._db.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", (position, data))
            newest = "SELECT position FROM snapshots ORDER BY position DESC LIMIT ?"
            self._db.execute(f"DELETE FROM snapshots WHERE position NOT IN ({newest})", (SNAPSHOTS_KEPT,))

    def snapshots(self) -> Iterator[tuple[int, bytes]]:
        try:
            with self._reading(1):
                rows = self._db.execute("SELECT * FROM snapshots ORDER BY 1 DESC").fetchall()
                return iter(msgspec.convert(rows, list[tuple[int, bytes]], builtin_types=[bytes]))
        except LogDamaged:
            return iter(())  # They are only a cache. `check_storage` reports the damage.

    def beat(self, holder: str, actors: Sequence[str]) -> int:
        upsert = """INSERT INTO heartbeats VALUES (?, ?, ?) ON CONFLICT (actor)
            DO UPDATE SET holder = excluded.holder, time_ms = max(time_ms + 1, excluded.time_ms)"""
        if actors:
            with self._connection("write"), self._transaction():
                self._db.executemany(upsert, [(actor, holder, wall_clock_ms()) for actor in actors])
        return self.head().position

    def heartbeats(self) -> dict[str, Heartbeat]:
        if self.format_version() == 1:
            return {}
        with self._connection("read"):
            rows = self._db.execute("SELECT *, ? - time_ms FROM heartbeats", (wall_clock_ms(),))
            return {actor: Heartbeat(*beat) for actor, *beat in rows}

    def check_storage(self) -> None:
        position = self.head().position + 1
        with self._reading(position):
            verdict = self._value("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise self._damage(position, f"every event is whole, but SQLite says: {verdict.splitlines()[-1]}")

    def close(self) -> None:
        with self._lock:
            if self._is_sole_writer:
                self._is_sole_writer = False
                with suppress(sqlite3.OperationalError):  # A reader has it open, and will checkpoint the journal.
                    self._db.execute("PRAGMA busy_timeout = 0")
                    self._db.execute("PRAGMA journal_mode = DELETE")
            self._db.close()
        self._notifier.notify()

    def _value(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        # A transaction that starts by reading fails at once if another writes first. IMMEDIATE waits its turn.
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    @contextmanager
    def _connection(self, action: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = _code(error)
            if code == sqlite3.SQLITE_NOTADB:
                raise LogError(f"{self.name}: this is not a matchlog log") from None
            hint = ": the file is truncated or damaged" if code == sqlite3.SQLITE_CORRUPT else ""
            kind = LogUnavailable if code in _TRANSIENT_CODES else LogError
            raise kind(f"cannot {action} {self.name}{hint} ({error})") from error

    @contextmanager
    def _reading(self, position: int) -> Iterator[None]:
        with self._connection("read"):
            try:
                yield
            except (sqlite3.DatabaseError, msgspec.ValidationError, UnicodeDecodeError, MemoryError) as error:
                if _code(error) in _NOT_DAMAGE or isinstance(error, sqlite3.ProgrammingError):
                    raise
                raise self._damage(position, f"the file is truncated or cannot be read from there ({error})") from None

    def _damage(self, position: int, cause: str) -> LogDamaged:
        if has_wal_race(sqlite3.sqlite_version_info):
            cause += f"; SQLite {sqlite3.sqlite_version} has a rare race that can do this, which 3.51.3 fixes"
        return LogDamaged(self.name, position, " ".join(cause.split()))


_BATCH_ROW = tuple[int, int, int, str, str, bytes, bytes]
_TRANSIENT_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_PROTOCOL,
)
_NOT_DAMAGE = (*_TRANSIENT_CODES, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that is not SQLite's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def refuse_to_overwrite(path: Path) -> None:
    """Raise now if `SqliteLog.create` would refuse this path later."""
    refuse_address(path)
    if os.path.lexists(path):
        raise already_exists(path)
