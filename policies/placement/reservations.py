"""A plan's reservations, and the search for the earliest start that delays none of them.

If any cores will do, a reservation is pool-wide: only a count of cores in the availability profile. Otherwise it names
its machines, and then all the others must name theirs too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from matchlog.events.model import FOREVER, Job, Machine, Match, Reservation, Share
from matchlog.policies.placement.calendar import Calendar
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.fit import best_fit, tightness
from matchlog.policies.placement.future_machines import FutureMachines
from matchlog.policies.placement.keep_idle import share_to_keep_idle
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.shadow_time import takes_any_cores

Where = Callable[[Machine], object]
Filter = Callable[[Iterable[Machine]], Iterable[Machine]]
#: A time, a machine, and the number of cores that become free.
End = tuple[int, str, int]
#: A start, an end, and what is held between them.
Booking = tuple[int, int, Share]

_time = itemgetter(0)


class Fit(NamedTuple):
    """How one job fits."""

    #: Chooses its shares among machines as they are expected to be at the given time.
    choose: Callable[[Job, Iterable[Machine], int], tuple[Share, ...] | None]
    #: The resources that it asks for on any machine. Others may depend on the machine.
    resources: dict[str, int]


class ReservableCaps(Protocol):
    """Quotas, ceilings and concurrency limits. A reservation holds its job's part of these as well as machines."""

    def binds(self, job: Job) -> bool: ...
    def reserve(self, job: Job, reservation: Reservation, start_ms: int, end_ms: int) -> None: ...
    def unreserve(self, job: Job) -> None: ...


class Reservations:
    """What each machine will have free over time, given the jobs' estimates and the reservations so far."""

    __slots__ = (
        "_caps",
        "_estimate_ms",
        "_future",
        "_now_ms",
        "_overlay",
        "_removed",
        "booked",
        "by_job",
        "cores",
        "freed_from_ms",
        "has_pool_wide",
        "horizon_ms",
    )  # fmt: skip

    def __init__(self, overlay: PoolOverlay, caps: ReservableCaps | None, future: FutureMachines) -> None:
        state = overlay.state
        self._overlay = overlay
        self._estimate_ms = overlay.estimate_ms
        self._caps = caps
        self._future = future
        self._now_ms = self.horizon_ms = state.now_ms
        self.by_job: dict[str, Reservation] = {}
        self.cores = overlay.cores()
        #: Whether any reservation is pool-wide, and so shows only in `cores`.
        self.has_pool_wide = False
        #: The earliest time from which cores have been given back, since `compress` last reset it.
        self.freed_from_ms = FOREVER
        #: For each machine, the booking of each reservation on it, by job id.
        self.booked: dict[str, dict[str, Booking]] = {}
        #: The booking that was last removed from each machine.
        self._removed: dict[str, Booking] = {}

    def start(self, job: Job, match: Match) -> None:
        """Book the cores of a job that starts now."""
        cpus = match.shares[0].cpus if len(match.shares) == 1 else sum(share.cpus for share in match.shares)
        self.cores.book(self._now_ms, self._now_ms + self._estimate_ms(job), cpus)

    def evict(self, job: Job) -> None:
        """Give back the cores that a running job was expected to hold."""
        self.freed_from_ms = self._now_ms
        self.cores.book(self._now_ms, self._overlay.end_ms(job), -self._overlay.usable_cpus(job))

    def add(self, job: Job, reservation: Reservation) -> None:
        self.by_job[job.id] = reservation
        if not reservation.shares and self.keeps_room(reservation):
            self.has_pool_wide = True
        self._book(job, reservation, 1)

    def keeps_room(self, reservation: Reservation) -> bool:
        """False if the job waits for a cap for an unknown time. Its reservation then holds no machines or cores."""
        if self._caps is None or reservation.shares or reservation.start_ms is not None:
            return True
        return not self._caps.binds(self._overlay.state.jobs[reservation.job])

    def carry_over(self, calendar: Calendar) -> None:
        """Add the previous cycle's reservations that have a start time."""
        if self._caps is not None or self._estimate_ms is not DECLARED:
            self._book_standing()
            return
        if kept := calendar.take_over(self._overlay, self.cores):
            self.cores, self.horizon_ms = kept
            self.by_job.update(self._overlay.state.reservations)
            self.has_pool_wide = True
        else:
            self._book_standing()
        calendar.cores, calendar.by_job = self.cores, self.by_job

    def _book_standing(self) -> None:
        state, now_ms, estimate_ms = self._overlay.state, self._now_ms, self._estimate_ms
        jobs, by_job, changes, horizon_ms = state.jobs, self.by_job, defaultdict[int, int](int), 0
        for job_id, reservation in state.reservations.items():
            if (start_ms := reservation.start_ms) is None:
                continue
            job = jobs[job_id]
            if reservation.shares or start_ms <= now_ms:
                self.add(job, reservation)
                continue
            by_job[job_id] = reservation
            changes[start_ms] -= job.cpus
            changes[start_ms + estimate_ms(job)] += job.cpus
            if start_ms > horizon_ms:
                horizon_ms = start_ms
        if changes:
            self.has_pool_wide = True
            self.horizon_ms = max(self.horizon_ms, horizon_ms)
            self.cores.change_all(changes)

    def move(self, job: Job) -> Reservation | None:
        """Give a job that takes any cores its earliest start, if the estimates say when. No machine may be booked."""
        cores, estimate_ms = self.cores, self._estimate_ms(job)
        self.remove(job)
        if (start_ms := cores.earliest(job.cpus, estimate_ms)) is None:
            return None
        reservation = self.by_job[job.id] = Reservation(job.id, start_ms)
        cores.book(start_ms, start_ms + estimate_ms, job.cpus)
        self.has_pool_wide = True
        if start_ms > self.horizon_ms:
            self.horizon_ms = start_ms
        return reservation

    def remove(self, job: Job) -> Reservation | None:
        reservation = self.by_job.pop(job.id, None)
        if reservation is not None:
            self._book(job, reservation, -1)
        return reservation

    def put_back(self, job: Job, reservation: Reservation) -> None:
        """Undo the latest `remove` exactly, so that trying a job in vain changes nothing."""
        self.add(job, reservation)
        for share in reservation.shares:
            self.booked[share.machine][job.id] = self._removed[share.machine]

    def _book(self, job: Job, reservation: Reservation, sign: int) -> None:
        start_ms = reservation.start_ms
        if start_ms is None:  # With no start time, only holding the share from now on prevents starvation.
            start_ms, end_ms = self._now_ms, FOREVER
        else:
            start_ms = start_ms if start_ms > self._now_ms else self._now_ms
            end_ms = start_ms + self._estimate_ms(job)
            if start_ms > self.horizon_ms:
                self.horizon_ms = start_ms
        if sign < 0 and start_ms < self.freed_from_ms:
            self.freed_from_ms = start_ms
        if self._caps is not None:
            if sign > 0:
                self._caps.reserve(job, reservation, start_ms, end_ms)
            else:
                self._caps.unreserve(job)
            if not self.keeps_room(reservation):
                return
        # Cores held with no start time may still be busy. Booking them pool-wide would block other machines too.
        if reservation.start_ms is not None or not reservation.shares:
            self.cores.book(start_ms, end_ms, sign * job.cpus)
        for share in reservation.shares:
            bookings = self.booked.setdefault(share.machine, {})
            if sign < 0:
                self._removed[share.machine] = bookings.pop(job.id)
            elif reservation.start_ms is None:
                bookings[job.id] = (
                    start_ms,
                    end_ms,
                    share_to_keep_idle(self._overlay, share, len(reservation.shares) == 1),
                )
            else:
                bookings[job.id] = (start_ms, end_ms, share)

    def has_cores(self, job: Job) -> bool:
        """Whether the pool can spare the job's cores from now until its estimate ends or its own reservation starts."""
        own = self.by_job.get(job.id)
        until_ms = min(self._now_ms + self._estimate_ms(job), self.horizon_ms + 1 if own is None else own.start_ms or 0)
        return not self.has_pool_wide or until_ms <= self._now_ms or not self.cores.dips_below(job.cpus, until_ms)

    def backfill_limits(self) -> tuple[int, int]:
        """To start now, a job must need at most this many cores, or else end within this many milliseconds."""
        return self.cores.low_point(self.horizon_ms + 1)

    def free_now(self, job: Job) -> Iterable[Machine]:
        """The vacant machines, each with only what stays free until the job's estimate runs out."""
        machines = self._overlay.vacant()
        return (
            [self.room(machine, self._now_ms, self._estimate_ms(job)) for machine in machines]
            if self.booked
            else machines
        )

    def rooms_now(self, machine: Machine) -> list[tuple[int, Machine]]:
        """The machine's `room` for a job that starts now. Each is for estimates from the given one up to the next."""
        now_ms, bookings = self._now_ms, self.booked.get(machine.name, {}).values()
        estimates = sorted({0, *(start_ms - now_ms + 1 for start_ms, _, _ in bookings if start_ms > now_ms)})
        return [(estimate_ms, self.room(machine, now_ms, estimate_ms)) for estimate_ms in estimates]

    def room(self, machine: Machine, start_ms: int, duration_ms: int) -> Machine:
        """The machine with only as much free as will stay free for that whole span."""
        if not (booked := self.booked.get(machine.name)):
            return self._future.at(self._overlay, machine, start_ms)
        bookings = booked.values()
        peaks = {start_ms, *(start for start, _, _ in bookings if start_ms < start < start_ms + duration_ms)}
        free_cpus, used = machine.cpus, dict[str, int]()
        for time_ms in peaks:
            then = self._future.at(self._overlay, machine, time_ms)
            for start, end, share in bookings:
                then = then.taking(share) if start <= time_ms < end else then
            free_cpus = min(free_cpus, then.free_cpus)
            used |= {name: amount for name, amount in then.used.items() if amount > used.get(name, 0)}
        return replace(machine, free_cpus=free_cpus, used=used)

    def earliest(self, job: Job, fit: Fit, where: Where | None = None, from_ms: int = 0) -> Reservation | None:
        """The earliest reservation for the job that delays no other, or None if no wait would be long enough.

        With `where`, the reservation names its machines, and starts no sooner than `from_ms`.
        """
        overlay = self._overlay
        state = overlay.state
        if where is None and takes_any_cores(state, job) and not (self.booked and any(self.booked.values())):
            start_ms = self.cores.earliest(job.cpus, self._estimate_ms(job))
            if start_ms is None and job.cpus > sum(m.cpus for m in state.machines.values() if not m.draining):
                return None
            return Reservation(job.id, start_ms)
        if self.has_pool_wide:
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
        vacant = [machine for machine in allowed(overlay.vacant()) if machine.free_cpus > 0]
        dated = self._earliest_on_machines(job, fit, allowed, vacant, self._ends(), from_ms)
        return dated or self._keep_machines(job, fit, allowed(self._nearest_first(job, vacant)))

    def earliest_on(self, names: Iterable[str], job: Job, fit: Fit, by_ms: int = FOREVER - 1) -> Reservation | None:
        """The earliest reservation by that time, on those machines or on any whose own reservation ends."""
        machines = self._overlay.state.machines
        names = [name for name in names if name in machines and not machines[name].draining]
        now = list(map(self._overlay.machine, names))
        return self._earliest_on_machines(job, fit, _not_draining, now, self._ends_on(names), 0, by_ms)

    def _ends_on(self, names: list[str]) -> list[End]:
        overlay = self._overlay
        return sorted((overlay.end_ms(job), name, share.cpus) for name in names for job, share in overlay.holders(name))

    def _assign_machines(self) -> None:
        """Give each pool-wide reservation its machines, since the two kinds cannot be planned around each other."""
        self.has_pool_wide = False
        machines = [machine for machine in self._overlay.machines() if not machine.draining]
        vacant = [machine for machine in machines if machine.free_cpus > 0]
        counts = [each for each in self.by_job.values() if not each.shares and self.keeps_room(each)]
        for pool_wide in sorted(counts, key=attrgetter("start")):
            job = self._overlay.state.jobs[pool_wide.job]
            self.remove(job)
            shares = None
            if pool_wide.start_ms is not None:
                start_ms = max(pool_wide.start_ms, self._now_ms)
                shares = best_fit(job, [self.room(machine, start_ms, self._estimate_ms(job)) for machine in machines])
            nearest = (each for each in self._nearest_first(job, vacant) if not each.draining)
            named = (
                replace(pool_wide, shares=shares)
                if shares
                else self._keep_machines(job, Fit(best_fit, job.resources), nearest)
            )
            self.add(job, named or pool_wide)

    def _ends(self) -> Iterator[End]:
        """The end of every share, soonest first. It is lazy, because a search seldom reads far."""
        overlay = self._overlay
        jobs, soonest_ms = overlay.state.jobs, self._now_ms + 1
        running = ((max(end_ms, soonest_ms), name, cpus) for end_ms, name, cpus in overlay.ends())
        placed = [(jobs[match.job], share) for match in overlay.matches.values() for share in match.shares]
        starting = sorted((overlay.end_ms(job), share.machine, share.cpus) for job, share in placed)
        return merge(running, starting, key=_time)

    def _earliest_on_machines(
        self,
        job: Job,
        fit: Fit,
        allowed: Filter,
        machines: list[Machine],
        ends: Iterable[End],
        from_ms: int,
        by_ms: int = FOREVER - 1,
    ) -> Reservation | None:
        """Try `machines` now. Then, each time a job or a reservation ends, try the machines that it frees."""
        overlay, may_span = self._overlay, job.spread or bool(job.members)
        bookings = sorted((end_ms, name, 0) for name, each in self.booked.items() for _, end_ms, _ in each.values())
        now = [(self._now_ms, each.name, 0) for each in machines if may_span or each.has_room(job.cpus, fit.resources)]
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
                    self.room(each, time_ms, self._estimate_ms(job)) for each in allowed(map(overlay.machine, names))
                ]
                rooms = [room for room in rooms if may_span or room.has_room(job.cpus, fit.resources)]
                if rooms and (shares := fit.choose(job, rooms, time_ms)):
                    return Reservation(job.id, time_ms, shares)
        return None

    def _nearest_first(self, job: Job, vacant: list[Machine]) -> Iterator[Machine]:
        """The machines that lack the fewest cores, then the full ones, and last those that are already reserved."""
        overlay = self._overlay
        reserved = {name for name, bookings in self.booked.items() if bookings}
        nearest = sorted(vacant, key=lambda each: (max(0, job.cpus - each.free_cpus), *tightness(each)))
        yield from (machine for machine in nearest if machine.name not in reserved)
        machines = (overlay.machine(name) for name in sorted(overlay.state.machines) if name not in reserved)
        yield from (machine for machine in machines if machine.free_cpus <= 0)
        yield from map(overlay.machine, sorted(reserved, key=lambda name: (len(self.booked[name]), name)))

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
