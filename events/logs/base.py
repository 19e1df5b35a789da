"""The interface that every log store implements, and its errors. tests/events/test_log_contract.py tests each store."""

import os
import re
import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Self

from matchlog.errors import MatchlogError
from matchlog.events.batch import (
    FORMAT_VERSION,
    MAX_BATCH_BYTES,
    MAX_BATCH_EVENTS,
    Batch,
    Draft,
    Entry,
    Head,
    chain,
    decode_private,
    draft,
    inline_private,
    unpack,
)
from matchlog.events.logs.notify import Notifier
from matchlog.events.logs.records import Archive, Heartbeat, JobColumn, JobRow, superseded
from matchlog.events.model import FOREVER, PrivateRef
from matchlog.events.permissions import ADMIN
from matchlog.events.private import PrivatePart
from matchlog.events.types import Event

#: The longest that a batch's id or its writer can be.
MAX_LABEL_BYTES = 512
_VALUES_PER_QUERY = 500


class LogError(MatchlogError):
    """The log cannot be opened, read or written."""


class LogAccessDenied(LogError):
    """The server refused because this login lacks a grant."""


class LogUnavailable(LogError):
    """A transient fault, such as a lost connection or a full disk. Retry an append with the same batch id."""


class LogDamaged(LogError):
    """The stored data is corrupt. Everything before `position` is intact."""

    def __init__(self, log: str, position: int, cause: str) -> None:
        super().__init__(log, position, cause)
        self.log = log
        self.position = position
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.log} is damaged at position {self.position}: {self.cause}"


class LogRewound(LogError):
    """The log has lost events that this reader has already folded, so the reader's state is wrong."""

    def __init__(self, log: str, position: int) -> None:
        super().__init__(log, position)
        self.log = log
        self.position = position

    def __str__(self) -> str:
        return (
            f"this reader is ahead of {self.log}, which does not hold what was read up to position {self.position}: "
            "after a failover or a restore, restart whatever uses the log"
        )


class ArchiveMissing(LogError):
    """Events were asked for that are in an archive, and its file cannot be read."""


def check_limits(new: Draft) -> None:
    """Refuse a draft that exceeds the limits which all stores share."""
    for what, label in (("id", new.id), ("writer", new.writer)):
        if not (label.isprintable() and 1 <= len(label.encode()) <= MAX_LABEL_BYTES):
            raise LogError(f"a batch's {what} must be printable text of 1 to {MAX_LABEL_BYTES} bytes")
    if not 1 <= new.count <= min(MAX_BATCH_EVENTS, len(new.body)) or new.size > MAX_BATCH_BYTES:
        raise LogError(f"a batch cannot hold {new.count:,} events in {new.size:,} bytes")


class Log(ABC):
    """An append-only sequence of events with no gaps, written in atomic batches."""

    #: The log's name in messages. It never contains a password.
    name: str
    #: Notified when the head may have moved, and when the log is closed.
    _notifier: Notifier
    #: The source of batch ids and salt. A simulation seeds it, to get the same digest on each run.
    random_bytes: Callable[[int], bytes] = staticmethod(os.urandom)
    #: A read from this head is checked against it, and so need not fetch the batch before, which may be large.
    known_head = Head()

    @abstractmethod
    def commit(self, new: Draft) -> Batch:
        """Durably store a draft and its private parts. If the writer has already used this id, return that batch."""

    def commit_all(self, drafts: Sequence[Draft]) -> list[Batch]:
        """Commit one or more drafts in order, with one flush if the store can. After a fault, commit all again."""
        return [self.commit(new) for new in drafts]

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def batches(self, after: int = 0) -> Iterator[Batch]:
        """The stored batches, unchecked, from the one that holds position `after` (or the first) to the last.

        Those that have moved to an archive are left out.
        """

    @abstractmethod
    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]: ...

    # Snapshots

    def save_snapshot(self, position: int, data: bytes) -> None:
        self._store_snapshot(position, data, superseded([position, *self.snapshot_positions()]))

    def snapshots(self, last: int = FOREVER) -> Iterator[tuple[int, bytes]]:
        """The position and data of each snapshot up to position `last`, newest first."""
        for position in sorted(self.snapshot_positions(), reverse=True):
            if position <= last and (data := self._stored_snapshot(position)) is not None:
                yield position, data

    @abstractmethod
    def snapshot_positions(self) -> list[int]: ...

    @abstractmethod
    def _stored_snapshot(self, position: int) -> bytes | None: ...

    @abstractmethod
    def _store_snapshot(self, position: int, data: bytes, dropped: list[int]) -> None: ...

    # The index by job

    @abstractmethod
    def index_position(self) -> int: ...

    @abstractmethod
    def summary(self) -> bytes:
        """What was saved with the index's newest rows. Empty if there is no index."""

    @abstractmethod
    def save_index(self, since: int, position: int, summary: bytes, rows: Sequence[JobRow]) -> bool:
        """Store the rows that changed between two positions. Returns False unless the index was between them."""

    def job_rows(self, column: JobColumn, values: Sequence[object]) -> list[JobRow]:
        """The rows that have one of those values in that column."""
        starts = range(0, len(values), _VALUES_PER_QUERY)
        return [row for start in starts for row in self._job_rows(column, values[start : start + _VALUES_PER_QUERY])]

    @abstractmethod
    def _job_rows(self, column: JobColumn, values: Sequence[object]) -> list[JobRow]: ...

    @abstractmethod
    def job_rows_after(self, submitted: int, limit: int) -> list[JobRow]:
        """The next rows in order of submission."""

    # Archives

    @abstractmethod
    def archives(self) -> list[Archive]:
        """Oldest first."""

    @abstractmethod
    def archived_state(self, archive: Archive) -> bytes:
        """The snapshot at the end of an archive."""

    @abstractmethod
    def add_archive(self, archive: Archive, state: bytes) -> None: ...

    @abstractmethod
    def drop_archived(self, after: int, through: int, kept_private: Sequence[int]) -> None:
        """Delete the batches that end before `through`, and the private parts up to it but for those that are kept.

        Jobs that ended between the two positions lose their records in the index. A person's batch leaves a receipt.
        """

    def reclaim_space(self) -> None:  # noqa: B027 (a server does it by itself)
        """Give what has been deleted back to the file system."""

    def archive_at(self, position: int) -> "Log":
        """The archive that holds a position, opened until this log is closed."""
        archive = next((each for each in self.archives() if position <= each.head.position), None)
        if archive is None:
            raise self._gap(position, position)
        if archive.path not in self.open_archives:
            from matchlog.events.logs.sqlite import open_archive

            self.open_archives[archive.path] = open_archive(archive, self)
        return self.open_archives[archive.path]

    @cached_property
    def open_archives(self) -> "dict[str, Log]":
        return {}

    def _archived_position(self) -> int:
        return max((archive.head.position for archive in self.archives()), default=0)

    # Heartbeats

    @abstractmethod
    def beat(self, holder: str, actors: Sequence[str]) -> int:
        """Overwrite those actors' heartbeats. Returns the position of the head, as read during the call."""

    @abstractmethod
    def heartbeats(self) -> dict[str, Heartbeat]:
        """The last heartbeat of each actor."""

    def close(self) -> None:
        while self.open_archives:
            self.open_archives.popitem()[1].close()

    def check_storage(self) -> None:  # noqa: B027 (most stores have nothing to check)
        """Raise `LogDamaged` for a fault in the store that reading every batch would not reveal."""

    def format_version(self) -> int:
        return FORMAT_VERSION

    def sees_all_private(self) -> bool:
        """Whether this login may read every private part. If so, a missing part has been lost."""
        return True

    def writer(self, kind: str, name: str) -> str:
        """The writer recorded on an actor's or user's batches. In a log without logins, every user is the admin."""
        return ADMIN if kind in ("user", ADMIN) else f"{kind}:{name}"

    def wait(self, after: int, timeout: float) -> bool:
        """Block until the head is past position `after` and return True, or return False after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            generation = self._notifier.generation
            if self._is_past(after):
                return True
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._notifier.wait(generation, min(left, self._poll_seconds()))

    def _is_past(self, position: int) -> bool:
        return self.head().position > position

    def _poll_seconds(self) -> float:
        """How long `wait` waits for a notification before it reads the head anyway."""
        return 1.0

    def append(self, events: Sequence[Event], *, writer: str = ADMIN, batch_id: str | None = None) -> Batch:
        """Add events as one batch. After an unknown outcome, append again with the same `batch_id`."""
        return self.commit(draft(events, batch_id or self.new_batch_id(), writer, random_bytes=self.random_bytes))

    def new_batch_id(self) -> str:
        return self.random_bytes(16).hex()

    def entries(self, after: int = 0) -> Iterator[Entry]:
        """The public copies of the events past position `after`, to at least the present head."""
        for batch in self.checked_batches(after):
            yield from islice(unpack(batch), max(0, after + 1 - batch.position), None)

    def private_parts(self, refs: Iterable[PrivateRef | None]) -> dict[PrivateRef, PrivatePart]:
        """The private parts that this login may read. Raises `LogDamaged` if one does not match its hash."""
        wanted = sorted(set(filter(None, refs)))
        stored = self.stored_private(wanted)
        if (unread := [ref for ref in wanted if ref.hash and ref.position not in stored]) and self.sees_all_private():
            stored |= self._archived_private(unread)
        inline = [ref.position for ref in wanted if not ref.hash and ref.position not in stored]
        if inline and self.sees_all_private():
            stored |= self._inline_private(inline)
        parts = {}
        for ref in wanted:
            if (data := stored.get(ref.position)) is not None:
                if ref.hash and not ref.matches(data):
                    raise LogDamaged(self.name, ref.position, "the event's private part does not match its hash")
                parts[ref] = decode_private(data)
        return parts

    def stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        """The bytes of the parts that are in this store and that this login may read, by position, unchecked."""
        stored: dict[int, bytes] = {}
        for start in range(0, len(refs), _VALUES_PER_QUERY):
            stored |= self._stored_private(refs[start : start + _VALUES_PER_QUERY])
        return stored

    def _archived_private(self, refs: list[PrivateRef]) -> dict[int, bytes]:
        stored: dict[int, bytes] = {}
        first = 0
        for last in (archive.head.position for archive in self.archives()):
            if inside := [ref for ref in refs if first < ref.position <= last]:
                with suppress(ArchiveMissing):  # Then they are as private as another user's.
                    stored |= self.archive_at(last).stored_private(inside)
            first = last
        return stored

    def _inline_private(self, positions: list[int]) -> dict[int, bytes]:
        """The private parts of events of format 1, from their own batches, in one pass over the log."""
        found: dict[int, bytes] = {}
        for batch in self.checked_batches(positions[0] - 1):
            if positions[bisect_left(positions, batch.position)] <= batch.head.position:
                found |= inline_private(batch)
            if batch.head.position >= positions[-1]:
                break
        return found

    def checked_batches(self, after: int = 0) -> Iterator[Batch]:
        """The batches that hold the events past position `after`. Raises `LogDamaged` at a broken link."""
        end = self.head()
        if end.position <= 0 and end != Head():
            raise LogDamaged(self.name, 1, "the record of its head is wrong")
        if end.position == after > 0:
            return
        reached, batches = self._resume(min(after, max(0, end.position - 1)))
        for batch in batches:
            self._check_link(reached, batch)
            reached = batch.head
            if batch.position <= end.position <= reached.position and reached != end:
                raise LogDamaged(self.name, batch.position, "the last batch is not the one that the head records")
            if end.position >= after and reached.position > after:
                yield batch
        if reached.position < end.position:
            raise self._gap(reached.position + 1, end.position)
        if end.position < after:  # Only now is it known that the head is not simply damaged.
            raise LogRewound(self.name, after)

    def _resume(self, after: int) -> tuple[Head, Iterator[Batch]]:
        """A head at or before `after` that the next batch can be checked against, and the batches that follow it."""
        if self.known_head.position == after > 0:
            return self.known_head, self._with_archived(after + 1)
        while after > 0:
            batches = self._with_archived(after)
            anchor = next(batches, None)
            if anchor is None or anchor.position > after:
                break
            if anchor.head.position == after:
                return anchor.head, batches
            after = anchor.position - 1  # Part of this batch is wanted, or it is damaged. Either way, check it.
        return Head(), self._with_archived(0)

    def _with_archived(self, after: int) -> Iterator[Batch]:
        """`batches`, with any gap filled from the archives. An archive's last batch is also left in the store."""
        wanted = max(after, 1)
        for batch in self.batches(after):
            while wanted < batch.position and wanted <= self._archived_position():
                first = wanted
                for old in self.archive_at(wanted).batches(wanted):
                    if wanted <= old.head.position < batch.position:
                        yield old
                        wanted = old.head.position + 1
                if wanted == first:
                    break  # The archive is damaged, which the caller finds.
            yield batch
            wanted = batch.head.position + 1

    def _check_link(self, before: Head, batch: Batch) -> None:
        if batch.position > before.position + 1:
            raise self._gap(before.position + 1, batch.position - 1)
        fields = (batch.position, batch.count, batch.time_ms, batch.id, batch.writer, batch.body)
        if not batch.is_copy and chain(before.hash, *fields) != batch.hash:
            cause = f"the batch of positions {batch.position} to {batch.head.position} does not match its hash"
            raise LogDamaged(self.name, before.position + 1, cause)
        # Anyone can compute the hash, so it does not prove that the batch is within the limits.
        if batch.position <= before.position or not 1 <= batch.count <= min(MAX_BATCH_EVENTS, len(batch.body)):
            cause = f"no batch at position {batch.position} holds {batch.count:,} events in {len(batch.body):,} bytes"
            raise LogDamaged(self.name, before.position + 1, cause)

    def _gap(self, first: int, last: int) -> LogDamaged:
        return LogDamaged(self.name, first, f"positions {first} to {last} are missing")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_ADDRESS = re.compile(r"^[^/]+://|^\W*postgres[\w+]*:|^[^/]*:[^/]*@|password\s*=", re.IGNORECASE)


def is_address(location: str | os.PathLike[str]) -> bool:
    """Whether this is a server's URL, even a mistyped one: as a path, it would be printed with its password."""
    return _ADDRESS.search(os.fspath(location)) is not None and not os.path.lexists(location)
