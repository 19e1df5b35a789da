"""Reserves for a job under caps, which needs machines and its part of each cap at the same time."""

from matchlog.events.model import Job, Machine, Reservation
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.start_search import Fit, StartSearch, Where
from matchlog.policies.rules.caps import Caps


def earliest_within(
    caps: Caps, reservations: Reservations, job: Job, fit: Fit, where: Where | None, now_ms: int
) -> Reservation | None:
    """The earliest reservation that the caps allow.

    If no estimate says when they will allow the job, it names no machines, and holds only the job's part of each cap.
    """

    def is_allowed(machine: Machine) -> bool:
        return bool(where is None or where(machine)) and caps.could_afford(job, machine)

    from_ms = caps.earliest(job, caps.demand(job), now_ms)
    while True:
        reservation = StartSearch(reservations).earliest(job, fit, is_allowed, from_ms or 0)
        if reservation is None or caps.is_too_large(job, reservation.shares):
            return None
        if from_ms is None:
            return Reservation(job.id, None)
        if reservation.start_ms is None:
            return reservation
        from_ms = caps.earliest(job, caps.demand(job, reservation.shares), reservation.start_ms)
        if from_ms == reservation.start_ms:
            return reservation
