"""A queue in some order, in blocks. A search passes over a whole block if none of its jobs could start."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, repeat, starmap
from operator import lt
from typing import Any, Protocol

from matchlog.events.model import FOREVER, Job
from matchlog.policies.placement.amounts import Amounts
from matchlog.policies.placement.shapes import Shape, Shapes

#: For each shape, the shortest estimate with which a job of it is refused.
Refusals = dict[Shape, int]
#: Longer than any estimate.
NEVER = FOREVER + 1
#: Whether a job with that shape and estimate could have room.
RoomTest = Callable[[Shape, int], bool]

#: A block is split when it has twice this many jobs.
BLOCK_JOBS = 128
#: With this many shapes or fewer, it is quicker to test each than to find what they all need.
_FEW_SHAPES = 8


class Shaper(Protocol):
    """Finds the shape of a job that `shapes` does not have yet."""

    shapes: Shapes

    def shape(self, job: Job) -> Shape: ...


class _Summary:
    """What a search needs to know of a block's jobs."""

    def __init__(self, jobs: list[Job], shaper: Shaper) -> None:
        #: The mapping that the shapes came from. `Shapes.reset` replaces it.
        self.source = known = shaper.shapes.of_job
        self.shapes = [known.get(job.position) or shaper.shape(job) for job in jobs]
        self.estimates = [job.estimate_ms for job in jobs]
        #: The shortest job of each shape. Of equals it is the last, which will usually stay longest.
        self.shortest: dict[Shape, Job] = {}
        for shape, job in zip(self.shapes, jobs, strict=True):
            if job.estimate_ms <= self.shortest.setdefault(shape, job).estimate_ms:
                self.shortest[shape] = job
        self.shortest_ms = [job.estimate_ms for job in self.shortest.values()]
        self._bounds = self._lower_bounds(shaper.shapes) if len(self.shortest) > _FEW_SHAPES else []

    def _lower_bounds(self, shapes: Shapes) -> list[tuple[Shape, int]]:
        """For each number of cores, the least that those jobs ask of each other resource, and of time."""
        alike: dict[tuple[int, bool], list[tuple[Amounts, int]]] = {}
        for shape, job in self.shortest.items():
            alike.setdefault((shape.least[0], shape.reads_clock), []).append((shape.least, job.estimate_ms))
        bounds = []
        for (_, reads_clock), needs in alike.items():
            amounts, estimates = zip(*needs, strict=True)
            cpus, memory, disk, gpus = map(min, zip(*amounts, strict=True))
            bounds.append((shapes.of_amounts((cpus, memory, disk, gpus), reads_clock), min(estimates)))
        return bounds

    def drop(self, index: int, job: Job) -> bool:
        """Leave a job out. Returns whether the summary is still right."""
        del self.estimates[index]
        return self.shortest[self.shapes.pop(index)] is not job

    def has_candidates(self, refusals: Refusals, has_room: RoomTest) -> bool:
        if self._bounds and not any(starmap(has_room, self._bounds)):
            return False
        return any(_not_refused(refusals, self.shortest, self.shortest_ms))


class _Block:
    __slots__ = ("_summary", "is_summarised", "jobs", "keys")

    def __init__(self, jobs: list[Job], keys: list[Any]) -> None:
        self.jobs = jobs
        self.keys = keys
        self.is_summarised = False
        #: An outdated one is kept until the next is made, since `Shapes` holds the lower bounds only weakly.
        self._summary: _Summary | None = None

    def summary(self, shaper: Shaper) -> _Summary:
        if not (self._summary and self.is_summarised and self._summary.source is shaper.shapes.of_job):
            self._summary, self.is_summarised = _Summary(self.jobs, shaper), True
        return self._summary

    def drop(self, index: int) -> None:
        del self.keys[index]
        job = self.jobs.pop(index)
        if self._summary and self.is_summarised:
            self.is_summarised = self._summary.drop(index, job)


class Backlog:
    """An index of a queue, in order of `order` and then of arrival."""

    def __init__(self, order: Callable[[Job], Any], jobs: list[Job]) -> None:
        self._order = order
        self._key_of = {job.position: (order(job), job.position) for job in jobs}
        ordered = sorted(jobs, key=lambda job: self._key_of[job.position])
        parts = (ordered[start : start + BLOCK_JOBS] for start in range(0, len(ordered), BLOCK_JOBS))
        self._blocks = [_Block(part, [self._key_of[job.position] for job in part]) for part in parts]

    def track(self, job: Job) -> None:
        key = self._key_of[job.position] = (self._order(job), job.position)
        if not self._blocks:
            self._blocks.append(_Block([job], [key]))
            return
        number, index = self._cursor_at(key)
        block = self._blocks[number]
        block.jobs.insert(index, job)
        block.keys.insert(index, key)
        block.is_summarised = False
        if len(block.jobs) >= 2 * BLOCK_JOBS:
            self._blocks.insert(number + 1, _Block(block.jobs[BLOCK_JOBS:], block.keys[BLOCK_JOBS:]))
            del block.jobs[BLOCK_JOBS:], block.keys[BLOCK_JOBS:]

    def untrack(self, job: Job) -> None:
        blocks, key = self._blocks, self._key_of.pop(job.position)
        number, index = self._cursor_at(key)
        if blocks[number].keys[index : index + 1] != [key]:  # Keys such as NaN have no order to search by.
            number, index = next((n, each.keys.index(key)) for n, each in enumerate(blocks) if key in each.keys)
        block = blocks[number]
        block.drop(index)
        if not block.jobs:
            del blocks[number]
        elif number and len(blocks[number - 1].jobs) + len(block.jobs) <= BLOCK_JOBS:
            before = blocks.pop(number - 1)
            block.jobs[:0], block.keys[:0] = before.jobs, before.keys
            block.is_summarised = False

    def key(self, job: Job) -> Any:
        return self._key_of[job.position]

    def _cursor_at(self, key: Any) -> tuple[int, int]:
        """The number of the block where that key belongs, and its index there."""
        number = bisect_right(self._blocks, key, 1, key=_first_key) - 1
        return number, bisect_left(self._blocks[number].keys, key)

    def search(self, shaper: Shaper, refusals: Refusals, has_room: RoomTest, after: Job | None = None) -> Iterator[Job]:
        """The jobs in order. It leaves out those that `refusals` covers, and blocks in which no job has room.

        The caller may add to `refusals` meanwhile.
        """
        first, last_seen = (0, -1) if after is None else self._cursor_at(self.key(after))
        start = last_seen + 1
        for block in self._blocks[first:]:
            summary = block.summary(shaper)
            if summary.has_candidates(refusals, has_room):
                yield from compress(
                    block.jobs[start:], _not_refused(refusals, summary.shapes[start:], summary.estimates[start:])
                )
            start = 0

    def shortest_of_each_shape(self, shaper: Shaper, refusals: Refusals, has_room: RoomTest) -> Iterator[Job]:
        """As `search`, but only the shortest job of each shape in each block."""
        for block in self._blocks:
            summary = block.summary(shaper)
            if summary.has_candidates(refusals, has_room):
                yield from compress(
                    summary.shortest.values(), _not_refused(refusals, summary.shortest, summary.shortest_ms)
                )


def _first_key(block: _Block) -> Any:
    return block.keys[0]


def _not_refused(refusals: Refusals, shapes: Iterable[Shape], estimates: Iterable[int]) -> Iterator[bool]:
    """Lazily, whether each job is not yet refused. It runs no Python code, since there may be thousands."""
    return map(lt, estimates, map(refusals.get, shapes, repeat(NEVER)))
