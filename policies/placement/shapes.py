"""Each idle job's shape, kept between cycles."""

from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from matchlog.events.model import Job, Machine
from matchlog.policies.placement.amounts import Amounts


class Shape:
    """What is known of the jobs that have one value of `Plan.shape`. It is compared by identity."""

    __slots__ = ("__weakref__", "agreements", "least", "reads_clock", "refused_before")

    def __init__(self, least: Amounts, reads_clock: bool = False) -> None:
        #: What one machine must have free, at the least.
        self.least = least
        #: Whether Requirements may come true just by waiting.
        self.reads_clock = reads_clock
        #: Every vacancy with a lower serial number refuses these jobs.
        self.refused_before = 0
        #: By a machine's name: its record when both Requirements were last evaluated, and whether they held.
        self.agreements: dict[str, tuple[Machine, bool]] = {}


class Shapes:
    """An index of the idle jobs that is filled in on demand. A shape is forgotten once nothing refers to it."""

    def __init__(self, vacancies: object, jobs: list[Job]) -> None:
        """The queue keeps one for each `vacancies`, since the shapes hold that list's serial numbers."""
        self.reset(None)

    def reset(self, autocluster_key: Callable[[Job], Hashable] | None) -> None:
        """Start again, since the pool now tells jobs apart in another way."""
        #: The function that made the keys. None if only amounts tell the jobs apart.
        self.autocluster_key = autocluster_key
        #: By the job's position.
        self.of_job: dict[int, Shape] = {}
        self.by_key = WeakValueDictionary[Hashable, Shape]()
        self._by_amounts = WeakValueDictionary[Hashable, Shape]()

    def of_amounts(self, least: Amounts, reads_clock: bool) -> Shape:
        """A shape with those amounts and no Requirements. If it has no room, neither has any that needs more."""
        return self._by_amounts.setdefault((least, reads_clock), Shape(least, reads_clock))

    def untrack(self, job: Job) -> None:
        self.of_job.pop(job.position, None)

    track = untrack  # A job may have been edited while it was out of the queue.
