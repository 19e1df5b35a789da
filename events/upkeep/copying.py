"""Copies parts of a log into a new one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from matchlog.events.batch import Batch, unpack
from matchlog.events.logs import Log, LogDamaged, LogError, MemoryLog, SqliteLog
from matchlog.events.logs.records import JobRow
from matchlog.events.logs.sqlite import refuse_to_overwrite
from matchlog.events.model import PrivateRef
from matchlog.events.permissions import ADMIN
from matchlog.textfile import FilePath

NewLog = SqliteLog | MemoryLog

_PAGE_BYTES = 8 * 2**20
_PAGE_ROWS = 10_000


def require_admin(log: Log, action: str) -> None:
    """Anyone else would leave out other users' private parts."""
    if log.writer(ADMIN, "") != ADMIN:
        raise LogError(f"cannot {action} {log.name}: only an admin may")


def check_new_log(path: FilePath) -> Path:
    """Raise unless a log can be created there."""
    refuse_to_overwrite(target := Path(path))
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise LogError(f"cannot create {target}: {target.parent} is not a folder that you can write to")
    return target


@contextmanager
def new_log_file(path: FilePath) -> Iterator[SqliteLog]:
    """A log that only its owner can read. It appears at `path` once it is whole and on the disk."""
    target = check_new_log(path)
    with TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as folder:
        with SqliteLog.create(partial := Path(folder, target.name)) as log:
            log.name = str(target)
            yield log
        refuse_to_overwrite(target)
        partial.rename(target)
    descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def batches_since_archive(log: Log) -> Iterator[Batch]:
    """The batches that are not archived, checked. The last archived one comes first, to link the chain to."""
    archives = log.archives()
    after = archives[-1].head.position if archives else 0
    if archives:
        yield next(log.batches(after))
    yield from log.checked_batches(after)


def copy_archive_list(log: Log, target: NewLog) -> int:
    """Returns the last archived position."""
    position = 0
    for archive in log.archives():
        target.add_archive(archive, log.archived_state(archive))
        position = archive.head.position
    return position


def copy_batches(log: Log, batches: Iterable[Batch], target: NewLog, archived: int) -> None:
    """Copy batches, and their private parts past position `archived`, which are checked."""
    for page in paged(batches):
        refs = [ref for batch in page for ref in private_refs(batch) if ref.position > archived]
        stored = log.stored_private(refs)
        if lost := next((ref for ref in refs if not ref.matches(stored.get(ref.position))), None):
            raise LogDamaged(log.name, lost.position, "the event's private part is missing or does not match its hash")
        target.copy_in(page, stored)


def paged(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    page: list[Batch] = []
    size = 0
    for batch in batches:
        page.append(batch)
        if (size := size + len(batch.body)) > _PAGE_BYTES:
            yield page
            page, size = [], 0
    yield page


def private_refs(batch: Batch) -> list[PrivateRef]:
    """The parts that are stored apart from the batch."""
    return [entry.private for entry in unpack(batch) if entry.private and entry.private.hash]


def job_pages(log: Log) -> Iterator[list[JobRow]]:
    after = 0
    while rows := log.job_rows_after(after, _PAGE_ROWS):
        yield rows
        after = rows[-1].submitted
