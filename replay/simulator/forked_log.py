"""The log of a copy of a simulation."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from matchlog.events.batch import Batch, Head
from matchlog.events.logs import Log, MemoryLog
from matchlog.events.model import PrivateRef


class ForkedLog(MemoryLog):
    """Continues another log in memory, from its present head or an earlier one.

    Earlier batches are read from that log, not copied. So it must stay open for as long as anything reads this one's
    past, as a policy's new fold does.
    """

    def __init__(self, parent: Log, head: Head | None = None) -> None:
        super().__init__()
        self._fork = parent.head() if head is None else head
        self._root: Log = parent
        self._root_position = self._fork.position
        if isinstance(parent, ForkedLog) and head is None:  # However deep the forks go, a read passes through one.
            self._root, self._root_position = parent._root, parent._root_position  # noqa: SLF001
            self.copy_in(parent._batches, {})  # noqa: SLF001

    def head(self) -> Head:
        return own if (own := super().head()).position else self._fork

    def batches(self, after: int = 0) -> Iterator[Batch]:
        if max(after, 1) <= (end := self._root_position):
            yield from takewhile(lambda batch: batch.position <= end, self._root.checked_batches(max(after - 1, 0)))
        yield from super().batches(after)

    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        stored = self._root.stored_private(refs)
        return stored | self._root._archived_private([ref for ref in refs if ref.position not in stored])  # noqa: SLF001
