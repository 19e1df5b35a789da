"""A queue in some order, in blocks. A search passes over a whole block if none of its jobs could start."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, compress, count, islice, repeat
from operator import lt
from typing import Any, Protocol

from matchlog.events.model import FOREVER, Job
from matchlog.events.queue import SortedJobs
from matchlog.policies.placement.shapes import Needs, Shape, Shapes

#: For each shape, the shortest estimate with which a job of it is refused.
Refusals = dict[Shape, int]
#: Longer than any estimate.
NEVER = FOREVER + 1
#: Whether any of some jobs could have room.
RoomTest = Callable[[Needs], bool]

#: A block is split when it has twice this many jobs.
BLOCK_JOBS = 128
#: With this many shapes or fewer, it is quicker to test each than to find what they all need.
_FEW_SHAPES = 8
#: The same for a queue's blocks.
_FEW_BLOCKS = 4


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
        each = list(zip(self.shortest, self.shortest_ms, strict=True))
        self.needs = Needs(shaper.shapes.lower_bounds(each) if len(each) > _FEW_SHAPES else each, each)

    def drop(self, index: int, job: Job) -> bool:
        """Leave a job out. Returns whether the summary is still right."""
        del self.estimates[index]
        return self.shortest[self.shapes.pop(index)] is not job

    def has_candidates(self, refusals: Refusals, has_room: RoomTest) -> bool:
        return any(_not_refused(refusals, self.shortest, self.shortest_ms)) and has_room(self.needs)


class _Block(list[Job]):
    is_summarised = False
    #: An outdated one is kept until the next is made, since `Shapes` holds the lower bounds only weakly.
    _summary: _Summary | None = None

    def summary(self, shaper: Shaper) -> _Summary:
        if not (self._summary and self.is_summarised and self._summary.source is shaper.shapes.of_job):
            self._summary, self.is_summarised = _Summary(self, shaper), True
        return self._summary

    def drop(self, index: int) -> None:
        job = self.pop(index)
        if self._summary and self.is_summarised:
            self.is_summarised = self._summary.drop(index, job)


class Backlog:
    """An index of a queue, in order of `order` and then of arrival."""

    def __init__(self, order: Callable[[Job], Any], jobs: list[Job]) -> None:
        self.jobs = SortedJobs(order, jobs)
        starts = range(0, max(1, len(jobs)), BLOCK_JOBS)
        self._blocks = [_Block(self.jobs[start : start + BLOCK_JOBS]) for start in starts]
        #: As a block's `needs` and `source`, for the whole queue. They stay true as jobs leave, but may become too low.
        self._needs = Needs([], [])
        self._source: object = None
        self._may_be_too_low = False

    def track(self, job: Job) -> None:
        number, index = self._locate(self.jobs.track(job))
        block = self._blocks[number]
        block.insert(index, job)
        block.is_summarised, self._source = False, None
        if len(block) >= 2 * BLOCK_JOBS:
            self._blocks.insert(number + 1, _Block(block[BLOCK_JOBS:]))
            del block[BLOCK_JOBS:]

    def untrack(self, job: Job) -> None:
        number, index = self._locate(self.jobs.untrack(job))
        blocks, block, self._may_be_too_low = self._blocks, self._blocks[number], True
        block.drop(index)
        if not block and len(blocks) > 1:
            del blocks[number]
        elif number and len(blocks[number - 1]) + len(block) <= BLOCK_JOBS:
            block[:0] = blocks.pop(number - 1)
            block.is_summarised = False

    def _locate(self, index: int) -> tuple[int, int]:
        """For an index in the whole queue, the number of its block and the index there."""
        starts = list(accumulate(map(len, self._blocks[:-1]), initial=0))
        number = bisect_right(starts, index) - 1
        return number, index - starts[number]

    def search(self, shaper: Shaper, refusals: Refusals, has_room: RoomTest, after: Job | None = None) -> Iterator[Job]:
        """The jobs in order. It leaves out those that `refusals` covers, and blocks in which no job has room.

        The caller may add to `refusals` meanwhile.
        """
        first, skipped = (0, 0) if after is None else self._locate(self.jobs.find(after) + 1)
        for block, summary in self._with_candidates(shaper, refusals, has_room, first):
            start = skipped if block is self._blocks[first] else 0
            shapes, estimates = islice(summary.shapes, start, None), islice(summary.estimates, start, None)
            # By index, since merely passing a job's record would fetch it from memory.
            yield from map(block.__getitem__, compress(count(start), _not_refused(refusals, shapes, estimates)))

    def _with_candidates(
        self, shaper: Shaper, refusals: Refusals, has_room: RoomTest, first: int
    ) -> Iterator[tuple[_Block, _Summary]]:
        has_needs = self._source is shaper.shapes.of_job
        if has_needs and not has_room(self._needs):
            return
        for block in self._blocks[first:]:
            summary = block.summary(shaper)
            if summary.has_candidates(refusals, has_room):
                yield block, summary
        if len(self._blocks) > _FEW_BLOCKS:
            self._sum_up(shaper, has_needs)

    def _sum_up(self, shaper: Shaper, has_needs: bool) -> None:
        """Bring the whole queue's needs up to what its blocks now show."""
        needs = [block.summary(shaper).needs for block in self._blocks]
        if self._may_be_too_low or not has_needs:
            bounds = shaper.shapes.lower_bounds(chain.from_iterable(each.bounds for each in needs))
            self._needs, self._source, self._may_be_too_low = Needs(bounds, bounds), shaper.shapes.of_job, False
        self._needs.refused_before = min(each.refused_before for each in needs)


def _not_refused(refusals: Refusals, shapes: Iterable[Shape], estimates: Iterable[int]) -> Iterator[bool]:
    """Lazily, whether each job is not yet refused. It runs no Python code, since there may be thousands."""
    return map(lt, estimates, map(refusals.get, shapes, repeat(NEVER)))
