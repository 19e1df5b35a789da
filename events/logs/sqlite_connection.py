"""A connection to a SQLite log's file: its settings, transactions, checkpoints and errors."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from matchlog.diagnostics import logger
from matchlog.events.logs import sqlite_file
from matchlog.events.logs.base import LogDamaged, LogError, LogUnavailable
from matchlog.events.logs.sqlite_file import has_wal_race, is_immutable
from matchlog.events.logs.sqlite_schema import APPLICATION_ID, set_up
from matchlog.events.logs.upgrade import check_version

_BUSY_SECONDS = 30
#: How long an append may be in the write-ahead log alone, where a plain copy of the file would miss it.
_CHECKPOINT_SECONDS = 0.5
#: How long a checkpoint waits for other connections.
_CHECKPOINT_BUSY_MS = 100


class SqliteConnection:
    def __init__(self, name: str, path: Path | None) -> None:
        self.name = name
        address = "" if path is None else f"{path.as_uri()}?{'immutable=1' if is_immutable(path) else 'mode=rw'}"
        self._lock = threading.RLock()
        self._is_sole_writer = path is None
        self._checkpoint_timer: threading.Timer | None = None
        with self._connection("open"):
            self._db = sqlite3.connect(
                address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )

    def _configure(self, cache_kib: int, is_damaged: bool) -> None:
        with self._reading(1):
            if is_damaged:
                self._db.execute("PRAGMA writable_schema = ON")  # SQLite then overlooks that pages are missing.
                self._db.execute("PRAGMA query_only = ON")
            self._db.execute("PRAGMA trusted_schema = OFF")
            self._db.execute("PRAGMA cell_size_check = ON")
            self._db.execute("PRAGMA synchronous = FULL")  # NORMAL can lose acknowledged commits with the power.
            self._db.execute("PRAGMA fullfsync = ON")
            self._db.execute(f"PRAGMA cache_size = -{cache_kib}")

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

    def _checkpoint_soon(self) -> None:
        if self._checkpoint_timer is None and not self._is_sole_writer:
            self._checkpoint_timer = threading.Timer(_CHECKPOINT_SECONDS, self._checkpoint_if_due)
            self._checkpoint_timer.daemon = True
            self._checkpoint_timer.start()

    def _checkpoint_if_due(self) -> None:
        with self._lock:
            timer, self._checkpoint_timer = self._checkpoint_timer, None
            if timer is not None:
                timer.cancel()
                if not self._checkpoint("FULL"):
                    self._checkpoint_soon()

    def _checkpoint(self, mode: str) -> bool:
        """Move the write-ahead log into the file. The mode must lock out writers, for `has_wal_race`."""
        with suppress(sqlite3.Error):  # The next append reports the fault.
            try:
                self._db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_BUSY_MS}")
                return not self._value(f"PRAGMA wal_checkpoint({mode})")
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        return True

    def _disconnect(self) -> None:
        with self._lock:
            timer, self._checkpoint_timer = self._checkpoint_timer, None
            if timer is not None:
                timer.cancel()
                self._checkpoint("FULL")
            if self._is_sole_writer:
                self._is_sole_writer = False
                with suppress(sqlite3.OperationalError):  # A reader has it open, and will checkpoint the journal.
                    self._db.execute("PRAGMA busy_timeout = 0")
                    self._db.execute("PRAGMA journal_mode = DELETE")
            self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A transaction. An old log is upgraded by its first one, so that reading it never changes it."""
        with self._connection("write"), self._transaction():
            set_up(self._db)
            yield

    def _select(self, shape: Any, query: str, *parameters: object) -> list[Any]:
        """Rows of that shape, from a table that format 1 lacks."""
        if self.format_version() == 1:
            return []
        with self._reading(1):
            rows = self._db.execute(query, parameters).fetchall()
            converted: list[Any] = msgspec.convert(rows, list[shape], builtin_types=[bytes])
            return converted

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
