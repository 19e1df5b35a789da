"""The log's format: events are stored in batches, and each batch's hash covers every batch before it.

docs/reference/logs.md specifies it. A body holds public copies of its events, and each private part's salted hash.
"""

import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import repeat
from types import MappingProxyType
from typing import Any, Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import Job, PrivateRef
from matchlog.events.permissions import REPLAY
from matchlog.events.private import PrivatePart, owner_of, split, split_format_1, with_placeholder
from matchlog.events.types import Event, Undecodable

FORMAT_VERSION: Final = 2
MAX_BATCH_EVENTS: Final = 1_000_000
MAX_BATCH_BYTES: Final = 256 * 2**20

_SALT_BYTES: Final = 16
#: An event's index in its batch, and the hash of its private part.
_HASH_RECORD = struct.Struct(">I32s")
#: MessagePack for an array of three that starts with a `bin 32`. It is fixed, so that a server can check the hashes.
_BODY_START: Final = b"\x93\xc6"
_NO_JOBS: Mapping[str, Job] = MappingProxyType({})


class Entry(Struct, frozen=True, gc=False):
    """One event, in its place in the log. Positions count events from 1."""

    position: int
    time_ms: int
    writer: str
    event: Event
    batch_position: int = 0
    format_version: int = FORMAT_VERSION
    #: Where the rest of the event is, if it has a private part.
    private: PrivateRef | None = None


class Head(Struct, frozen=True):
    """Where a log ends."""

    position: int = 0
    time_ms: int = 0
    hash: bytes = sha256(b"matchlog 1").digest()

    @property
    def digest(self) -> str:
        return self.hash.hex()


class PrivateRow(Struct, frozen=True, gc=False):
    """A private part as it is stored."""

    #: Its event's index in the batch.
    index: int
    owner: str
    #: Salt, and then the encoded part.
    data: bytes


class Draft(Struct, frozen=True):
    """A batch that has no position or time yet. Appending it twice under the same id stores it once."""

    id: str
    writer: str
    count: int
    body: bytes
    #: Set in virtual time only. Otherwise the store's clock decides.
    time_ms: int | None = None
    private: Sequence[PrivateRow] = ()

    @property
    def size(self) -> int:
        return len(self.body) + sum(len(row.data) for row in self.private)


class Batch(Struct, frozen=True):
    #: The position of its first event.
    position: int
    count: int
    time_ms: int
    id: str
    writer: str
    body: bytes
    hash: bytes
    #: Whether this is the public copy of a format 1 batch with private fields. It has the original's hash and no id.
    is_copy: bool = False

    @property
    def head(self) -> Head:
        """The log's head once this batch is in it."""
        return Head(self.position + self.count - 1, self.time_ms, self.hash)

    @property
    def format_version(self) -> int:
        return 2 if self.body.startswith(_BODY_START) and not self.is_copy else 1


_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(tuple[list[Event], list[int]])
_raw_decoder = msgspec.msgpack.Decoder(tuple[list[msgspec.Raw], list[int]])
_event_decoder: msgspec.msgpack.Decoder[Event] = msgspec.msgpack.Decoder(Event)
_part_decoder = msgspec.msgpack.Decoder(PrivatePart)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def draft(
    events: Sequence[Event],
    batch_id: str,
    writer: str,
    jobs: Mapping[str, Job] = _NO_JOBS,
    random_bytes: Callable[[int], bytes] = os.urandom,
) -> Draft:
    """Encode events for appending, having made sure that they can be read back. `jobs` says who owns which job."""
    public, rows = list(events), []
    try:
        for index, event in enumerate(events):
            if halves := _split_checked(event, writer):
                public[index], encoded = halves
                rows.append(PrivateRow(index, owner_of(event, writer, jobs), random_bytes(_SALT_BYTES) + encoded))
    except msgspec.ValidationError as error:
        raise _unreadable(error) from None
    content = checked_content(public)
    hashes = {row.index: sha256(row.data).digest() for row in rows}
    return _within_limit(Draft(batch_id, writer, len(events), _body(hashes, content), private=rows))


def checked_content(events: Sequence[Event]) -> bytes:
    """The events as they are, encoded. Raises `MatchlogError` if they could not be read back."""
    try:
        # msgspec checks types only as it decodes. One event at a time keeps a large batch's memory low.
        for part in _raw_decoder.decode(content := _content(events, ()))[0]:
            _event_decoder.decode(part)
    except msgspec.ValidationError as error:
        raise _unreadable(error) from None
    return content


def _split_checked(event: Event, writer: str) -> tuple[Event, bytes] | None:
    try:
        halves = split(event, writer)
    except (OverflowError, TypeError, UnicodeEncodeError) as error:
        raise _unencodable(error) from None
    if halves is None:
        return None
    _part_decoder.decode(encoded := _encode(halves[1]))
    return halves[0], encoded


def virtual_draft(events: Sequence[Event], times_ms: Sequence[int], position: int) -> Draft:
    """Encode the simulator's events, each with its own time, under an id that is the same on each run.

    They have no private parts: the readers of traces and dumps leave out what would be private.
    """
    body = _body({}, _content(events, times_ms))
    return _within_limit(Draft(f"replay-{position}", REPLAY, len(events), body, times_ms[-1]))


def _content(events: Sequence[Event], times_ms: Sequence[int]) -> bytes:
    """`[events, times]`, which is the whole of a body in format 1."""
    if not 1 <= len(events) <= MAX_BATCH_EVENTS:
        raise MatchlogError(f"a batch holds 1 to {MAX_BATCH_EVENTS:,} events, not {len(events):,}")
    return _encode((events, times_ms))


def _body(hashes: Mapping[int, bytes], content: bytes) -> bytes:
    """`[hashes, events, times]`."""
    records = b"".join(map(_HASH_RECORD.pack, hashes, hashes.values()))
    return b"".join((_BODY_START, len(records).to_bytes(4), records, memoryview(content)[1:]))


def _encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except (OverflowError, TypeError, UnicodeEncodeError) as error:
        raise _unencodable(error) from None


def _unencodable(error: Exception) -> MatchlogError:
    return MatchlogError(f"cannot append an event that could not be encoded: {error}")


def _unreadable(error: Exception) -> MatchlogError:
    return MatchlogError(f"cannot append an event that could not be read back: {error}")


def _within_limit(new: Draft) -> Draft:
    if new.size > MAX_BATCH_BYTES:
        raise MatchlogError(f"a batch holds at most {MAX_BATCH_BYTES:,} bytes, not {new.size:,}")
    return new


def stamp(head: Head, new: Draft, clock_ms: int) -> Batch:
    """Give a draft the next position, a time that never goes back, and its link in the chain."""
    time_ms = max(head.time_ms, clock_ms if new.time_ms is None else new.time_ms)
    fields = (head.position + 1, new.count, time_ms, new.id, new.writer, new.body)
    return Batch(*fields, chain(head.hash, *fields))


def chain(previous: bytes, position: int, count: int, time_ms: int, batch_id: str, writer: str, body: bytes) -> bytes:
    """SHA-256 over the previous hash and the batch's fields, with lengths included so that fields cannot blur."""
    id_bytes, writer_bytes = batch_id.encode(), writer.encode()
    numbers = struct.pack(">5q", position, count, time_ms, len(id_bytes), len(writer_bytes))
    digest = sha256(previous + numbers + id_bytes + writer_bytes)
    digest.update(body)
    return digest.digest()


def unpack(batch: Batch) -> Iterator[Entry]:
    """The batch's entries, without their private parts: exactly `count` of them, whatever its body holds."""
    hashes, events, times_ms = _decode(batch)
    for index, (public, _) in _inline_parts(batch, events).items():
        hashes[index], events[index] = b"", public
    refs: list[PrivateRef | None] = [None] * batch.count
    for index, digest in hashes.items():
        if index < batch.count:
            refs[index] = PrivateRef(batch.position + index, b"" if batch.is_copy else digest)
            events[index] = with_placeholder(events[index], batch.position + index)
    is_virtual = batch.writer == REPLAY and len(times_ms) == batch.count
    return map(
        Entry,
        range(batch.position, batch.position + batch.count),
        times_ms if is_virtual else repeat(batch.time_ms),
        repeat(batch.writer),
        events,
        repeat(batch.position),
        repeat(batch.format_version),
        refs,
    )


def decode_private(data: bytes) -> PrivatePart:
    """A stored private part. One that cannot be decoded holds nothing."""
    try:
        return _part_decoder.decode(memoryview(data)[_SALT_BYTES:])
    except _UNREADABLE:
        return PrivatePart()


def inline_private(batch: Batch) -> dict[int, bytes]:
    """The private parts that a batch of format 1 has in its own body, by position, as they would be stored."""
    parts = _inline_parts(batch, _decode(batch)[1])
    return {batch.position + index: bytes(_SALT_BYTES) + _encode(part) for index, (_, part) in parts.items()}


def public_copy(batch: Batch) -> Batch:
    """A format 1 batch without its private fields or random id, so that its hash cannot confirm a guess at them."""
    _, events, times_ms = _decode(batch)
    parts = _inline_parts(batch, events)
    for index, (public, _) in parts.items():
        events[index] = public
    return replace(batch, id="", body=_body(dict.fromkeys(parts, b""), _content(events, times_ms)), is_copy=True)


def _inline_parts(batch: Batch, events: list[Event]) -> dict[int, tuple[Event, PrivatePart]]:
    if batch.body.startswith(_BODY_START) or batch.writer == REPLAY:
        return {}
    return {index: halves for index, event in enumerate(events) if (halves := split_format_1(event, batch.writer))}


def _decode(batch: Batch) -> tuple[dict[int, bytes], list[Event], list[int]]:
    body, hashes = batch.body, {}
    if body.startswith(_BODY_START):
        end = 6 + int.from_bytes(body[2:6])
        records = body[6:end]
        hashes = dict(_HASH_RECORD.iter_unpack(records[: len(records) - len(records) % _HASH_RECORD.size]))
        body = b"\x92" + body[end:]  # What is left is an array of two.
    events, times_ms = _decode_content(body)
    if len(events) != batch.count:
        events = [Undecodable(f"the batch does not hold the {batch.count} events that it claims")] * batch.count
    return hashes, events, times_ms


def _decode_content(content: bytes) -> tuple[list[Event], list[int]]:
    try:
        return _decoder.decode(content)
    except _UNREADABLE:
        pass  # Decode one at a time, so that a bad event does not lose the others.
    try:
        parts, times_ms = _raw_decoder.decode(content)
    except _UNREADABLE:
        return [], []
    return [_decode_one(part) for part in parts], times_ms


def _decode_one(part: Any) -> Event:
    try:
        return _event_decoder.decode(part)
    except _UNREADABLE as error:
        return Undecodable(f"the event cannot be decoded: {error}")
