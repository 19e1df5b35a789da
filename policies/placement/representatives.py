"""One job of each shape in a queue, so that a question about all its jobs costs no more than there are shapes."""

from collections.abc import Hashable

from matchlog.events.model import Job
from matchlog.events.queue import MutableQueue, Queue, SortedGroups
from matchlog.policies.placement.backlog import Shaper
from matchlog.policies.placement.shapes import Shapes


class Representatives:
    """An index of a queue. A shape's representative is its shortest job, which has room if any of its jobs has."""

    def __init__(self, shapes: Shapes, jobs: list[Job]) -> None:
        self._shapes = shapes
        self._jobs = jobs
        self._reset()

    def _reset(self) -> None:
        #: The mapping that the shapes came from. `Shapes.reset` replaces it.
        self._source = shape_of = self._shapes.of_job
        #: The jobs whose shapes are not yet known, by position.
        self._new = {job.position: job for job in self._jobs}
        #: Each shape's jobs, longest first. So of equals the newest is chosen, which will usually stay longest.
        self._by_shape = SortedGroups((lambda job: shape_of[job.position], lambda job: -job.estimate_ms), [])
        self._changed: set[Hashable] = set()
        self._chosen: dict[Hashable, Job] = {}
        self._queue = MutableQueue()

    def track(self, job: Job) -> None:
        self._new[job.position] = job

    def untrack(self, job: Job) -> None:
        if self._new.pop(job.position, None) is None:
            shape = self._by_shape.untrack(job)
            if self._chosen[shape].position == job.position:
                self._changed.add(shape)

    def queue(self, shaper: Shaper) -> Queue:
        """The representatives as they are now."""
        if self._source is not self._shapes.of_job:
            self._reset()
        self._changed |= set(map(shaper.shape, self._new.values()))
        for job in self._new.values():
            self._by_shape.track(job)
        self._new.clear()
        if self._changed:
            self._choose_again()
        return self._queue

    def _choose_again(self) -> None:
        # All leave before any joins, since an edited job may have gone from one shape to another.
        for shape in self._changed:
            if shape in self._chosen:
                self._queue.untrack(self._chosen.pop(shape))
        for shape in self._changed:
            if members := self._by_shape.groups.get(shape):
                self._queue.track(self._chosen.setdefault(shape, members[-1][2]))
        self._changed.clear()
