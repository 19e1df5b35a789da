"""One job of each shape in a queue, so that a question about all its jobs costs no more than there are shapes."""

from bisect import bisect_left, insort

from matchlog.events.model import Job
from matchlog.events.queue import Keyed, MutableQueue, Queue
from matchlog.policies.placement.backlog import Shaper
from matchlog.policies.placement.shapes import Shape, Shapes


class Representatives:
    """An index of a queue. A shape's representative is its shortest job, which has room if any of its jobs has."""

    def __init__(self, shapes: Shapes, jobs: list[Job]) -> None:
        self._shapes = shapes
        self._jobs = jobs
        self._reset()

    def _reset(self) -> None:
        #: The mapping that the shapes came from. `Shapes.reset` replaces it.
        self._source = self._shapes.of_job
        #: The jobs whose shapes are not yet known, and the places of the others, by position.
        self._new = {job.position: job for job in self._jobs}
        self._places: dict[int, tuple[Shape, Keyed]] = {}
        #: Each shape's jobs, longest first. So of equals the newest is chosen, which will usually stay longest.
        self._members: dict[Shape, list[Keyed]] = {}
        self._changed: dict[Shape, None] = {}
        self._chosen: dict[Shape, Job] = {}
        self._queue = MutableQueue()

    def track(self, job: Job) -> None:
        self._new[job.position] = job

    def untrack(self, job: Job) -> None:
        if self._new.pop(job.position, None) is None:
            shape, keyed = self._places.pop(job.position)
            members = self._members[shape]
            del members[bisect_left(members, keyed[:2])]
            if self._chosen[shape].position == job.position:
                self._changed[shape] = None

    def queue(self, shaper: Shaper) -> Queue:
        """The representatives as they are now."""
        if self._source is not self._shapes.of_job:
            self._reset()
        for job, shape in [(job, shaper.shape(job)) for job in self._new.values()]:
            keyed = -job.estimate_ms, job.position, job
            self._places[job.position] = shape, keyed
            insort(self._members.setdefault(shape, []), keyed)
            self._changed[shape] = None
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
            if members := self._members[shape]:
                self._queue.track(self._chosen.setdefault(shape, members[-1][2]))
            else:
                del self._members[shape]
        self._changed.clear()
