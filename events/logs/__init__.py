"""The stores that can hold a log."""

import os
from contextlib import AbstractContextManager, nullcontext

from matchlog.events.logs.base import Log, LogDamaged, LogError, LogRewound, LogUnavailable, is_address
from matchlog.events.logs.memory import MemoryLog
from matchlog.events.logs.sqlite import SqliteLog
from matchlog.events.logs.sqlite_file import is_sqlite_file

__all__ = [
    "Log",
    "LogDamaged",
    "LogError",
    "LogRewound",
    "LogSource",
    "LogUnavailable",
    "MemoryLog",
    "SqliteLog",
    "is_log",
    "open_log",
    "using",
]

#: A log that is already open, or where to find one.
LogSource = Log | str | os.PathLike[str]


def open_log(location: str | os.PathLike[str], *, create: bool = False) -> Log:
    """Open the log at a path or a postgresql:// URL. With `create`, start one if there is none."""
    if is_address(location):
        from matchlog.events.logs.postgres import PostgresLog

        return PostgresLog.open(os.fspath(location), create=create)
    return SqliteLog.open(location, create=create)


def using(source: LogSource) -> AbstractContextManager[Log]:
    """The log for the length of a `with` block. It is closed afterwards only if it was opened here."""
    return nullcontext(source) if isinstance(source, Log) else open_log(source)


def is_log(location: str | os.PathLike[str]) -> bool:
    """Whether the location is a log, as opposed to a text file."""
    return is_address(location) or is_sqlite_file(location)
