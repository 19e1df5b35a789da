"""What a store keeps beside its batches: heartbeats, the index by job, and the list of its archives."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from matchlog.events.batch import Head

#: A store keeps this many of the newest snapshots, and ever fewer of the older ones.
SNAPSHOTS_KEPT = 3
#: How long a person's batch is known by its id after it was archived, so that a late retry does not repeat it.
RECEIPT_MS = 30 * 86_400_000


class Heartbeat(Struct, frozen=True):
    """The last sign of life from the holder of an actor's lease. Both times are by the store's clock."""

    holder: str
    #: It grows with each beat, even if the clock steps back.
    time_ms: int
    age_ms: int


class JobRow(Struct, frozen=True, gc=False):
    """One job in the index. events/index.py says what the columns hold."""

    #: The positions of its submission, and of the last event that changed it.
    submitted: int
    changed: int
    name: bytes
    cluster: bytes
    key: bytes | None
    has_ended: bool
    #: Empty once it has moved to an archive.
    record: bytes


JobColumn = Literal["submitted", "name", "cluster", "key", "has_ended"]


class Archive(Struct, frozen=True):
    """A file that holds the batches up to `head`, back to the archive before it."""

    path: str
    head: Head


def superseded(positions: Iterable[int]) -> list[int]:
    """The snapshots to delete. The gaps between those that stay grow in proportion to their age."""
    ordered = sorted(set(positions))
    oldest: dict[tuple[int, int], int] = {}
    for position in ordered[:-SNAPSHOTS_KEPT]:
        scale = (ordered[-1] - position).bit_length() - 1
        oldest.setdefault((scale, position >> scale), position)
    return [position for position in ordered[:-SNAPSHOTS_KEPT] if position not in oldest.values()]
