"""A plan's reservations, and the room that they leave over time.

If any cores will do, a reservation is pool-wide: only a count of cores in the availability profile. Otherwise it names
its machines, and then all the others must name theirs too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from msgspec.structs import replace

from matchlog.events.model import FOREVER, Job, Machine, Match, Reservation, Share
from matchlog.policies.placement.future_machines import FutureMachines
from matchlog.policies.placement.keep_idle import share_to_keep_idle
from matchlog.policies.placement.overlay import PoolOverlay

#: A start, an end, and what is held between them.
Booking = tuple[int, int, Share]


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
        "_removed",
        "booked",
        "by_job",
        "cores",
        "has_pool_wide",
        "horizon_ms",
        "overlay",
    )  # fmt: skip

    def __init__(self, overlay: PoolOverlay, caps: ReservableCaps | None, future: FutureMachines) -> None:
        state = overlay.state
        self.overlay = overlay
        self._estimate_ms = overlay.estimate_ms
        self._caps = caps
        self._future = future
        self._now_ms = state.now_ms
        #: No reservation starts later than this.
        self.horizon_ms = state.now_ms
        self.by_job: dict[str, Reservation] = {}
        self.cores = overlay.cores()
        #: Whether any reservation is pool-wide, and so shows only in `cores`.
        self.has_pool_wide = False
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
        self.cores.book(self._now_ms, self.overlay.end_ms(job), -self.overlay.usable_cpus(job))

    def add(self, job: Job, reservation: Reservation) -> None:
        self.by_job[job.id] = reservation
        if not reservation.shares and self.keeps_room(reservation):
            self.has_pool_wide = True
        self._book(job, reservation, 1)

    def keeps_room(self, reservation: Reservation) -> bool:
        """False if the job waits for a cap for an unknown time. Its reservation then holds no machines or cores."""
        if self._caps is None or reservation.shares or reservation.start_ms is not None:
            return True
        return not self._caps.binds(self.overlay.state.jobs[reservation.job])

    def book_standing(self) -> None:
        """Add the previous cycle's reservations that have a start time."""
        state, now_ms, estimate_ms = self.overlay.state, self._now_ms, self._estimate_ms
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

    def reorder(self, job_ids: list[str]) -> None:
        """List those jobs' reservations last, in that order. The log keeps the order, and `starvation` reads it."""
        for job_id in filter(self.by_job.__contains__, job_ids):
            self.by_job[job_id] = self.by_job.pop(job_id)

    def _book(self, job: Job, reservation: Reservation, sign: int) -> None:
        start_ms = reservation.start_ms
        if start_ms is None:  # With no start time, only holding the share from now on prevents starvation.
            start_ms, end_ms = self._now_ms, FOREVER
        else:
            start_ms = start_ms if start_ms > self._now_ms else self._now_ms
            end_ms = start_ms + self._estimate_ms(job)
            if start_ms > self.horizon_ms:
                self.horizon_ms = start_ms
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
                    share_to_keep_idle(self.overlay, share, len(reservation.shares) == 1),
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
        machines = self.overlay.vacant()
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
            return self._future.at(self.overlay, machine, start_ms)
        bookings = booked.values()
        peaks = {start_ms, *(start for start, _, _ in bookings if start_ms < start < start_ms + duration_ms)}
        free_cpus, used = machine.cpus, dict[str, int]()
        for time_ms in peaks:
            then = self._future.at(self.overlay, machine, time_ms)
            for start, end, share in bookings:
                then = then.taking(share) if start <= time_ms < end else then
            free_cpus = min(free_cpus, then.free_cpus)
            used |= {name: amount for name, amount in then.used.items() if amount > used.get(name, 0)}
        return replace(machine, free_cpus=free_cpus, used=used)
