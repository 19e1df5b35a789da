"""Each idle job's shape, kept between cycles."""

from collections.abc import Callable, Hashable, Iterable
from weakref import WeakValueDictionary

from msgspec import Struct

from matchlog.events.model import Job, Machine
from matchlog.policies.placement.amounts import Amounts, Cap


class Shape:
    """What is known of the jobs that have one value of `Plan.shape`. It is compared by identity."""

    __slots__ = ("__weakref__", "agreements", "caps", "demand", "least", "reads_clock", "refused_before")

    def __init__(self, least: Amounts, reads_clock: bool, caps: tuple[Cap, ...], demand: tuple[float, ...]) -> None:
        #: What one machine must have free, at the least.
        self.least = least
        #: Whether Requirements may come true just by waiting.
        self.reads_clock = reads_clock
        #: Some of the quotas, ceilings and limits that bind these jobs, and the least that one adds to each.
        self.caps = caps
        self.demand = demand
        #: Every vacancy with a lower serial number refuses these jobs.
        self.refused_before = 0
        #: By a machine's name: its record when both Requirements were last evaluated, and whether they held.
        self.agreements: dict[str, tuple[Machine, bool]] = {}

    def agreement(self, machine: Machine) -> bool | None:
        """Whether both Requirements hold on the machine as it is, if that is known."""
        known = self.agreements.get(machine.name)
        # A record is replaced at each change, but a static slot is the same each time that it is free.
        return known[1] if known and (known[0] is machine or (machine.static and known[0] == machine)) else None


#: A shape and an estimate.
Need = tuple[Shape, int]


class Needs(Struct, eq=False):
    """What some jobs need. None of them has room unless one of `bounds` has, and one of `each`."""

    bounds: list[Need]
    #: Tighter than `bounds`, and so longer. It may be the same list.
    each: list[Need]
    #: No machine with a lower serial number in `Vacancies`, reserved or not, takes any of the jobs.
    refused_before: int = 0


class Shapes:
    """An index of the idle jobs that is filled in on demand. A shape is forgotten once nothing refers to it."""

    def __init__(self, vacancies: object, jobs: list[Job]) -> None:
        """The queue keeps one for each `vacancies`, since the shapes hold that list's serial numbers."""
        self.reset(None, None)

    def reset(self, autocluster_key: Callable[[Job], Hashable] | None, caps_version: Hashable) -> None:
        """Start again, since the pool now tells jobs apart in another way, or has other caps."""
        #: The function that made the keys. None if only amounts tell the jobs apart.
        self.autocluster_key = autocluster_key
        self.caps_version = caps_version
        #: By the job's position.
        self.of_job: dict[int, Shape] = {}
        self.by_key = WeakValueDictionary[Hashable, Shape]()
        self._bounds = WeakValueDictionary[Hashable, Shape]()

    def lower_bounds(self, needs: Iterable[Need]) -> list[Need]:
        """For each number of cores and set of caps, the least that any of those needs of everything else.

        The shapes of the result have no Requirements. If none of them has room, neither has any of `needs`.
        """
        alike: dict[tuple[int, bool, tuple[Cap, ...]], list[tuple[Amounts, tuple[float, ...], int]]] = {}
        for shape, estimate_ms in needs:
            key = shape.least[0], shape.reads_clock, shape.caps
            alike.setdefault(key, []).append((shape.least, shape.demand, estimate_ms))
        bounds = []
        for (_, reads_clock, caps), each in alike.items():
            amounts, demands, estimates = zip(*each, strict=True)
            cpus, memory, disk, gpus = map(min, zip(*amounts, strict=True))
            fields = (cpus, memory, disk, gpus), reads_clock, caps, tuple(map(min, zip(*demands, strict=True)))
            bounds.append((self._bounds.get(fields) or self._bounds.setdefault(fields, Shape(*fields)), min(estimates)))
        return bounds

    def untrack(self, job: Job) -> None:
        self.of_job.pop(job.position, None)

    track = untrack  # A job may have been edited while it was out of the queue.
