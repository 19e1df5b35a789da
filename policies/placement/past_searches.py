"""Keeps the result of a search for a reservation, so that the next one need try only the machines that have changed.

When one machine can first take a job depends only on that machine's jobs and bookings. So a machine that has not
changed and has no booking is still no better than the best that was found.
"""

from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import Job, Reservation
from matchlog.policies.placement.fit import tightness
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.start_search import Fit, StartSearch

#: With more machines than this to try again, a search of the whole pool costs little more.
MAX_CHANGED = 16
_MAX_KEPT = 16


class _Best(Struct):
    found: Reservation
    #: Its start and the `tightness` of its machine then. A search takes the least.
    key: tuple[int, int, int, str]
    #: The machines that may differ from what the search saw.
    changed: set[str]


class PastSearches:
    """Kept between cycles. It is only for a one-machine job whose fit depends on nothing but it and the machine."""

    def __init__(self) -> None:
        self._best: dict[Hashable, _Best] = {}
        self._changed_by_events: set[str] | None = None

    def earliest(
        self, reservations: Reservations, job: Job, shape: Hashable, fit: Fit, from_ms: int
    ) -> Reservation | None:
        """As `StartSearch.earliest`."""
        overlay, search = reservations.overlay, StartSearch(reservations)
        previous = overlay.state.reservations.get(job.id)
        if previous and previous.start_ms is None and previous.shares:  # It is tried only on the machine that it holds.
            return search.earliest(job, fit, None, from_ms)
        self._catch_up(overlay)
        question, found = (shape, job.estimate_ms, from_ms), None
        unsettled = {*overlay.changed, *reservations.booked}
        if (past := self._best.pop(question, None)) and past.key[0] > overlay.state.now_ms + 1:
            changed = past.changed | unsettled
            rival = search.earliest_on(changed, job, fit, from_ms, past.key[0])
            if rival and _key(reservations, job, rival) <= past.key:
                found = rival
            elif past.found.shares[0].machine not in changed:
                found = replace(past.found, job=job.id)
        found = found or search.earliest(job, fit, None, from_ms)
        if found and found.start_ms is not None and len(unsettled) <= MAX_CHANGED:
            self._best[question] = _Best(found, _key(reservations, job, found), unsettled)
            if len(self._best) > _MAX_KEPT:
                del self._best[next(iter(self._best))]
        return found

    def _catch_up(self, overlay: PoolOverlay) -> None:
        if self._changed_by_events is None:
            self._changed_by_events = overlay.state.watch_machines()
        if self._changed_by_events:
            for question, best in list(self._best.items()):
                best.changed |= self._changed_by_events
                if len(best.changed) > MAX_CHANGED:
                    del self._best[question]
            self._changed_by_events.clear()


def _key(reservations: Reservations, job: Job, found: Reservation) -> tuple[int, int, int, str]:
    assert found.start_ms is not None
    machine = reservations.overlay.machine(found.shares[0].machine)
    return found.start_ms, *tightness(reservations.room(machine, found.start_ms, job.estimate_ms))
