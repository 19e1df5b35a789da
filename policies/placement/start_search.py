"""The search for the earliest start that delays none of a plan's reservations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from matchlog.events.model import FOREVER, Job, Machine, Reservation, Share
from matchlog.policies.placement.fit import best_fit, tightness
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.shadow_time import takes_any_cores

Where = Callable[[Machine], object]
Filter = Callable[[Iterable[Machine]], Iterable[Machine]]
#: A time, a machine, and the number of cores that become free.
End = tuple[int, str, int]

_time = itemgetter(0)


class Fit(NamedTuple):
    """How one job fits."""

    #: Chooses its shares among machines as they are expected to be at the given time.
    choose: Callable[[Job, Iterable[Machine], int], tuple[Share, ...] | None]
    #: The resources that it asks for on any machine. Others may depend on the machine.
    resources: dict[str, int]


class StartSearch:
    """It finds a reservation, and leaves adding it to the caller."""

    def __init__(self, reservations: Reservations) -> None:
        self._reservations = reservations
        self._overlay = overlay = reservations.overlay
        self._now_ms = overlay.state.now_ms
        self._estimate_ms = overlay.estimate_ms

    def earliest(self, job: Job, fit: Fit, where: Where | None = None, from_ms: int = 0) -> Reservation | None:
        """The earliest reservation for the job that delays no other, or None if no wait would be long enough.

        It starts no sooner than `from_ms`. With `where`, it names its machines.
        """
        overlay = self._overlay
        state = overlay.state
        if (
            where is None
            and takes_any_cores(state, job)
            and not (self._reservations.booked and any(self._reservations.booked.values()))
        ):
            start_ms = self._reservations.cores.earliest(job.cpus, self._estimate_ms(job), from_ms)
            if start_ms is None and job.cpus > sum(m.cpus for m in state.machines.values() if not m.draining):
                return None
            return Reservation(job.id, start_ms)
        if self._reservations.has_pool_wide:
            self._assign_machines()

        def allowed(machines: Iterable[Machine]) -> Iterator[Machine]:
            return (machine for machine in machines if not machine.draining and (where is None or where(machine)))

        # Stay on the machines that are already held. Moving would lose what has drained, perhaps repeatedly.
        previous = state.reservations.get(job.id)
        if previous is not None and previous.start_ms is None:
            names = [share.machine for share in previous.shares if share.machine in state.machines]
            kept = list(allowed(map(overlay.machine, names)))
            if undated := self._keep_machines(job, fit, kept):
                return self._earliest_on_machines(job, fit, allowed, kept, self._ends_on(names), from_ms) or undated
        if dated := self._earliest_on_machines(job, fit, allowed, overlay.vacant(), self._ends(), from_ms):
            return dated
        vacant = [machine for machine in overlay.vacant() if machine.free_cpus > 0]
        return self._keep_machines(job, fit, allowed(self._nearest_first(job, vacant)))

    def earliest_on(self, names: Iterable[str], job: Job, fit: Fit, from_ms: int, by_ms: int) -> Reservation | None:
        """The earliest reservation between those times, on those machines or on any whose own reservation ends."""
        machines = self._overlay.state.machines
        names = [name for name in names if name in machines and not machines[name].draining]
        now = map(self._overlay.machine, names)
        return self._earliest_on_machines(job, fit, _not_draining, now, self._ends_on(names), from_ms, by_ms)

    def _ends_on(self, names: Iterable[str]) -> list[End]:
        overlay = self._overlay
        return sorted((overlay.end_ms(job), name, share.cpus) for name in names for job, share in overlay.holders(name))

    def _assign_machines(self) -> None:
        """Give each pool-wide reservation its machines, since the two kinds cannot be planned around each other."""
        self._reservations.has_pool_wide = False
        machines = [machine for machine in self._overlay.machines() if not machine.draining]
        vacant = [machine for machine in machines if machine.free_cpus > 0]
        counts = [
            each
            for each in self._reservations.by_job.values()
            if not each.shares and self._reservations.keeps_room(each)
        ]
        for pool_wide in sorted(counts, key=attrgetter("start")):
            job = self._overlay.state.jobs[pool_wide.job]
            self._reservations.remove(job)
            shares = None
            if pool_wide.start_ms is not None:
                start_ms = max(pool_wide.start_ms, self._now_ms)
                shares = best_fit(
                    job, [self._reservations.room(machine, start_ms, self._estimate_ms(job)) for machine in machines]
                )
            nearest = (each for each in self._nearest_first(job, vacant) if not each.draining)
            named = (
                replace(pool_wide, shares=shares)
                if shares
                else self._keep_machines(job, Fit(best_fit, job.resources), nearest)
            )
            self._reservations.add(job, named or pool_wide)

    def _ends(self) -> Iterator[End]:
        """The end of every share, soonest first. It is lazy, because a search seldom reads far."""
        overlay = self._overlay
        machines, changed, soonest_ms = overlay.state.machines, overlay.changed, self._now_ms + 1
        unchanged = (
            (max(end_ms, soonest_ms), name, cpus)
            for end_ms, name, cpus, _ in overlay.ends()
            if name not in changed and not machines[name].draining
        )
        return merge(unchanged, self._ends_on(name for name in changed if not machines[name].draining), key=_time)

    def _earliest_on_machines(
        self,
        job: Job,
        fit: Fit,
        allowed: Filter,
        machines: Iterable[Machine],
        ends: Iterable[End],
        from_ms: int,
        by_ms: int = FOREVER - 1,
    ) -> Reservation | None:
        """Try `machines` now. Then, each time a job or a reservation ends, try the machines that it frees."""
        overlay, may_span = self._overlay, job.spread or bool(job.members)
        bookings = sorted(
            (end_ms, name, 0) for name, each in self._reservations.booked.items() for _, end_ms, _ in each.values()
        )
        least = 1 if may_span else max(1, job.cpus)
        now = [
            (self._now_ms, each.name, 0)
            for each in machines
            if each.free_cpus >= least and (may_span or each.has_room(job.cpus, fit.resources))
        ]
        # The most cores that each machine could have free by then, and all of them together.
        most: dict[str, int] = {}
        most_in_all = 0
        changes = merge(now, ends, bookings, key=_time)
        for time_ms, ending in groupby(changes, (lambda end: max(end[0], from_ms)) if from_ms else _time):
            if time_ms > by_ms:
                break
            freed: dict[str, None] = {}
            for _, name, cpus in ending:
                if name not in most:
                    most[name] = overlay.machine(name).free_cpus
                    most_in_all += max(0, most[name])
                most[name] += cpus
                most_in_all += cpus
                if most[name] >= job.cpus:
                    freed[name] = None
            # A one-machine job need only retry the machines that have just had something freed.
            if names := most if may_span and most_in_all >= job.cpus else freed:
                rooms = [
                    self._reservations.room(each, time_ms, self._estimate_ms(job))
                    for each in allowed(map(overlay.machine, names))
                ]
                rooms = [room for room in rooms if may_span or room.has_room(job.cpus, fit.resources)]
                if rooms and (shares := fit.choose(job, rooms, time_ms)):
                    return Reservation(job.id, time_ms, shares)
        return None

    def _nearest_first(self, job: Job, vacant: list[Machine]) -> Iterator[Machine]:
        """The machines that lack the fewest cores, then the full ones, and last those that are already reserved."""
        overlay = self._overlay
        reserved = {name for name, bookings in self._reservations.booked.items() if bookings}
        nearest = sorted(vacant, key=lambda each: (max(0, job.cpus - each.free_cpus), *tightness(each)))
        yield from (machine for machine in nearest if machine.name not in reserved)
        machines = (overlay.machine(name) for name in sorted(overlay.state.machines) if name not in reserved)
        yield from (machine for machine in machines if machine.free_cpus <= 0)
        yield from map(overlay.machine, sorted(reserved, key=lambda name: (len(self._reservations.booked[name]), name)))

    def _keep_machines(self, job: Job, fit: Fit, machines: Iterable[Machine]) -> Reservation | None:
        """Reserve, with no start time, the first of those machines that would fit the job once empty."""
        emptied = (replace(machine, free_cpus=machine.cpus, used={}) for machine in machines)
        if job.spread or job.members:
            machine_sets = _growing_prefixes(emptied, job.cpus)
        else:
            machine_sets = ([machine] for machine in emptied if machine.cpus >= job.cpus)
        shares = next(filter(None, (fit.choose(job, each, 2 * FOREVER) for each in machine_sets)), None)
        return Reservation(job.id, None, shares) if shares else None


def _not_draining(machines: Iterable[Machine]) -> Iterator[Machine]:
    return (machine for machine in machines if not machine.draining)


def _growing_prefixes(machines: Iterable[Machine], cpus: int) -> Iterator[list[Machine]]:
    """The first few machines that have that many cores between them, then twice as many cores, and at last all."""
    taken, total = [], 0
    for machine in machines:
        taken.append(machine)
        total += machine.cpus
        if total >= cpus:
            yield taken
            cpus = 2 * total
    yield taken
