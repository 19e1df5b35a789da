"""The log of a copy of a simulation."""

from collections.abc import Iterator
from itertools import chain, takewhile

from matchlog.events.batch import Batch, Head
from matchlog.events.logs import Log, MemoryLog


class ForkedLog(MemoryLog):
    """Continues another log from its present head, in memory. Earlier batches are read from that log, not copied.

    So the other log must stay open for as long as anything reads this one's past, as a policy's new fold does.
    """

    def __init__(self, parent: Log) -> None:
        super().__init__()
        self._parent = parent
        self._fork = parent.head()

    def head(self) -> Head:
        return own if (own := super().head()).position else self._fork

    def batches(self, after: int = 0) -> Iterator[Batch]:
        end = self._fork.position
        if after > end:
            return super().batches(after)
        return chain(takewhile(lambda batch: batch.position <= end, self._parent.batches(after)), super().batches())
