"""Reserves for a job under caps, which needs machines and its part of each cap at the same time."""

from collections.abc import Callable
from functools import partial

from matchlog.events.model import Job, Machine, Reservation
from matchlog.policies.placement.start_search import Where
from matchlog.policies.rules.caps import Caps

#: As `StartSearch.earliest` for one job, given `where` and `from_ms`.
Search = Callable[[Where | None, int], Reservation | None]


def earliest_within(caps: Caps, job: Job, search: Search, where: Where | None, now_ms: int) -> Reservation | None:
    """The earliest reservation that the caps allow.

    If no estimate says when they will allow the job, it names no machines, and holds only the job's part of each cap.
    """
    caps.unreserve(job)  # It may have been set aside.
    affordable = partial(_is_allowed, caps, job, where)
    allowed = where if caps.could_afford_any_machine(job) else affordable
    from_ms = caps.earliest(job, caps.demand(job), now_ms)
    while True:
        reservation = search(allowed, from_ms if from_ms and from_ms > now_ms else 0)
        if reservation is None or caps.is_too_large(job, reservation.shares):
            return None
        if from_ms is None:
            return Reservation(job.id, None)
        if reservation.start_ms is None:
            if reservation.shares:
                return reservation
            allowed = affordable  # With neither a start nor machines, it would keep no room.
            continue
        from_ms = caps.earliest(job, caps.demand(job, reservation.shares), reservation.start_ms)
        if from_ms == reservation.start_ms:
            return reservation


def _is_allowed(caps: Caps, job: Job, where: Where | None, machine: Machine) -> bool:
    return bool(where is None or where(machine)) and caps.could_afford(job, machine)
