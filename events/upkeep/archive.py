"""Moves a log's old events to a file. The log keeps the state at that point, so a pool runs on without the file."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple

from matchlog.events.batch import FORMAT_VERSION, Head
from matchlog.events.index import IndexedReader
from matchlog.events.logs import Log, LogError, LogSource, SqliteLog, using
from matchlog.events.logs.memory import wall_clock_ms
from matchlog.events.logs.records import Archive
from matchlog.events.model import FOREVER, PrivateRef
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import read_snapshots, sealed, snapshot_of
from matchlog.events.upkeep.copying import (
    NewLog,
    batches_since_archive,
    copy_archive_list,
    copy_batches,
    job_pages,
    new_log_file,
    require_admin,
)
from matchlog.textfile import FilePath
from matchlog.units import Time, parse_time, read_duration
from matchlog.words import DATES_MS

#: Events are deleted this many at a time, so that appends do not wait for long.
_EVENTS_PER_DELETE = 100_000


class Archived(Struct, frozen=True):
    #: None if no event was old enough, and so no file was written.
    path: str | None
    events: int
    #: The position and log time of the last event that is now in an archive.
    position: int
    time: float


def archive(log: LogSource, path: FilePath | None = None, *, before: Time) -> Archived:
    """Move the events from before a time to a new file, which is a log itself. The pool may be running.

    In a log whose times are dates, a duration such as "30d" is an age.
    """
    before_ms = round(parse_time("--before", before) * 1000)
    with using(log) as source:
        require_admin(source, "archive")
        if _is_duration(before) and source.head().time_ms in DATES_MS:
            before_ms = wall_clock_ms() - before_ms
        path = path or _default_path(source)
        return move_to_archive(source, before_ms, str(Path(path).absolute()), partial(new_log_file, path))


def _is_duration(time: Time) -> bool:
    return isinstance(time, timedelta) or (isinstance(time, str) and read_duration(time.strip()) is not None)


def _default_path(log: Log) -> Path:
    if not isinstance(log, SqliteLog):
        raise LogError(f"{log.name} is in no folder, so name the file to archive it to")
    path = Path(log.name)
    numbered = (path.with_stem(f"{path.stem}-archive-{number}") for number in count(len(log.archives()) + 1))
    return next(each for each in numbered if not each.exists())  # A run that was interrupted may have left one.


def move_to_archive(
    log: Log, before_ms: int, path: str, create: Callable[[], AbstractContextManager[NewLog]]
) -> Archived:
    """The file is whole before the log lists it, and listed before anything is deleted. So a crash loses nothing."""
    start = max((each.head for each in log.archives()), key=lambda head: head.position, default=Head())
    end = _last_head_before(log, before_ms, start)
    if end != start:
        IndexedReader(log).update()
        if log.format_version() < FORMAT_VERSION:
            raise LogError(f'{log.name} has format version 1: upgrade it first, with "matchlog postgres init"')
        with create() as target:
            copy_archive_list(log, target)
            batches = takewhile(lambda batch: batch.position <= end.position, batches_since_archive(log))
            copy_batches(log, batches, target, start.position)
            for rows in job_pages(log):
                ended = [row for row in rows if row.has_ended and start.position < row.changed <= end.position]
                target.save_index(0, 0, b"", ended)
            log.check_storage()  # Deleting from a damaged file could destroy what a repair would save.
            if log.archives() != target.archives():
                raise LogError(f"{log.name} was archived by another process meanwhile: try again")
        log.add_archive(Archive(path, end), sealed(snapshot_of(StateReader.at(log, end.position).state)))
    _drop_archived(log, end.position)
    return Archived(path if end != start else None, end.position - start.position, end.position, end.time_ms / 1000)


def _last_head_before(log: Log, before_ms: int, start: Head) -> Head:
    """It is never past the newest snapshot of the policy's folds, so a negotiator can restart without the archive."""
    last = next((snapshot.fields.position for snapshot in read_snapshots(log) if snapshot.folds), FOREVER)
    end = start
    for batch in log.checked_batches(start.position):
        if batch.time_ms >= before_ms or batch.head.position > last:
            break
        end = batch.head
    return end


def _drop_archived(log: Log, end: int) -> None:
    """This also finishes the work of a run that was interrupted."""
    if not end:
        return
    first = next(log.batches()).position
    kept = [ref.position for ref in private_in_use(log)]
    after = 0
    for through in (*range(first + _EVENTS_PER_DELETE, end, _EVENTS_PER_DELETE), end):
        log.drop_archived(after, through, kept)
        after = through
    log.reclaim_space()


def private_in_use(log: Log) -> list[PrivateRef]:
    """The archived private parts that also stay in the log, since the pool still needed them where the archive ends."""
    if not (archives := log.archives()):
        return []
    return sorted(set(_refs_in(next(read_snapshots(log, archives[-1].head.position)))))


def _refs_in(value: object) -> Iterator[PrivateRef]:
    if isinstance(value, PrivateRef):
        yield value
    elif isinstance(value, Struct | dict | list | tuple):
        for item in (
            astuple(value) if isinstance(value, Struct) else value.values() if isinstance(value, dict) else value
        ):
            if item and not isinstance(item, str | int):
                yield from _refs_in(item)
