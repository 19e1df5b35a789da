"""The interface that every log store implements, and its errors. tests/events/test_log_contract.py tests each store."""

import os
import re
import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import islice
from typing import Self

from msgspec import Struct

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
from matchlog.events.model import PrivateRef
from matchlog.events.permissions import ADMIN
from matchlog.events.private import PrivatePart
from matchlog.events.types import Event

#: A snapshot is only a cache, so a store keeps just the newest few.
SNAPSHOTS_KEPT = 3
#: The longest that a batch's id or its writer can be.
MAX_LABEL_BYTES = 512
_PARTS_PER_READ = 500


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


class Heartbeat(Struct, frozen=True):
    """The last sign of life from the holder of an actor's lease. Both times are by the store's clock."""

    holder: str
    #: It grows with each beat, even if the clock steps back.
    time_ms: int
    age_ms: int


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
        """The stored batches, unchecked, from the one that holds position `after` (or the first) to the last."""

    @abstractmethod
    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        """The separately stored private parts that this login may read, by position. Hashes are not checked."""

    @abstractmethod
    def save_snapshot(self, position: int, data: bytes) -> None: ...

    @abstractmethod
    def snapshots(self) -> Iterator[tuple[int, bytes]]:
        """Each snapshot's position and data, newest first."""

    @abstractmethod
    def beat(self, holder: str, actors: Sequence[str]) -> int:
        """Overwrite those actors' heartbeats. Returns the position of the head, as read during the call."""

    @abstractmethod
    def heartbeats(self) -> dict[str, Heartbeat]:
        """The last heartbeat of each actor."""

    @abstractmethod
    def close(self) -> None: ...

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
        stored: dict[int, bytes] = {}
        for start in range(0, len(wanted), _PARTS_PER_READ):
            stored |= self._stored_private(wanted[start : start + _PARTS_PER_READ])
        inline = [ref.position for ref in wanted if not ref.hash and ref.position not in stored]
        if inline and self.sees_all_private():
            stored |= self._inline_private(inline)
        parts = {}
        for ref in wanted:
            if (data := stored.get(ref.position)) is not None:
                if ref.hash and sha256(data).digest() != ref.hash:
                    raise LogDamaged(self.name, ref.position, "the event's private part does not match its hash")
                parts[ref] = decode_private(data)
        return parts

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
        while after > 0:
            batches = self.batches(after)
            anchor = next(batches, None)
            if anchor is None or anchor.position > after:
                break
            if anchor.head.position == after:
                return anchor.head, batches
            after = anchor.position - 1  # Part of this batch is wanted, or it is damaged. Either way, check it.
        return Head(), self.batches()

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
