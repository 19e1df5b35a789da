"""A temporary file for a run's measurements, and exact percentiles over it in constant memory."""

import os
import tempfile
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence

#: An offset and a size.
Place = tuple[int, int]

_BLOCK_NUMBERS = 4096


class Scratch:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)

    def write(self, block: bytes) -> Place:
        """Returns the place to `read` it from."""
        place = self._file.tell(), self._file.write(block)
        self._file.flush()
        return place

    def read(self, place: Place) -> bytes:
        offset, size = place
        return os.pread(self._file.fileno(), size, offset)

    def close(self) -> None:
        self._file.close()


class MemoryScratch(Scratch):
    """Compressed blocks in memory. A program may keep thousands of results, and could not keep as many files open."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []

    def write(self, block: bytes) -> Place:
        self._blocks.append(zlib.compress(block, level=1))
        return len(self._blocks) - 1, len(block)

    def read(self, place: Place) -> bytes:
        return zlib.decompress(self._blocks[place[0]])

    def close(self) -> None:
        self._blocks.clear()


class SortedSample:
    """Integers from zero up, kept in sorted blocks."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._places: list[Place] = []
        self._unwritten = array("q")
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def extend(self, numbers: list[int]) -> None:
        self._size += len(numbers)
        self._unwritten.fromlist(numbers)
        if len(self._unwritten) >= _BLOCK_NUMBERS:
            self._places.append(self._scratch.write(array("q", sorted(self._unwritten)).tobytes()))
            del self._unwritten[:]

    def at_ranks(self, ranks: Sequence[int]) -> list[int]:
        """The number at each rank, counting from 1 for the least."""
        self._unwritten = array("q", sorted(self._unwritten))
        if not self._places:
            return [self._unwritten[rank - 1] for rank in ranks]
        # Each answer is found a bit at a time, from the highest: a bit is set if too few numbers lie below it.
        answers = [0] * len(ranks)
        for bit in reversed(range(max(block[-1] for block in self._blocks() if block).bit_length())):
            trials = [answer | 1 << bit for answer in answers]
            below = [0] * len(ranks)
            for block in self._blocks():
                below = [total + bisect_left(block, trial) for total, trial in zip(below, trials, strict=True)]
            answers = [
                trial if total < rank else answer
                for answer, trial, total, rank in zip(answers, trials, below, ranks, strict=True)
            ]
        return answers

    def _blocks(self) -> Iterator[Sequence[int]]:
        yield self._unwritten
        for place in self._places:
            yield memoryview(self._scratch.read(place)).cast("q")
