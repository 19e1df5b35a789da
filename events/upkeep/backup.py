"""Copies a log, which may be in use, to one file."""

from msgspec import Struct

from matchlog.events.logs import LogSource, LogUnavailable, using
from matchlog.events.upkeep.archive import private_in_use
from matchlog.events.upkeep.copying import (
    batches_since_archive,
    copy_archive_list,
    copy_batches,
    job_pages,
    new_log_file,
    require_admin,
)
from matchlog.textfile import FilePath


class Backup(Struct, frozen=True):
    path: str
    #: The position and hash of its head.
    events: int
    digest: str
    #: The files that hold its older events. They are not copied.
    archives: list[str]


def backup(log: LogSource, path: FilePath) -> Backup:
    """Copy a log to a new SQLite file, checking every hash. It has all that was acknowledged before the call."""
    with using(log) as source:
        require_admin(source, "back up")
        with new_log_file(path) as target:
            archived = copy_archive_list(source, target)
            # The caches come first, so that the batches reach at least as far as they do.
            position, summary = source.index_position(), source.summary()
            for rows in job_pages(source):
                target.save_index(0, 0, b"", rows)
            target.save_index(0, position, summary, [])
            for position, data in source.snapshots():
                target.save_snapshot(position, data)
            target.copy_in([], source.stored_private(private_in_use(source)))
            copy_batches(source, batches_since_archive(source), target, archived)
            if source.archives() != target.archives():
                raise LogUnavailable(f"{source.name} was archived during the backup: try again")
            head = target.head()
        return Backup(str(path), head.position, head.digest, [archive.path for archive in source.archives()])
