"""Keeps a reservation from one cycle to the next, instead of searching the whole pool for it again.

When one machine can first take a job depends only on that machine's jobs and bookings. So last cycle's reservation is
still the earliest if its own machine is as it was, and no machine that has changed can do as well.
"""

from collections.abc import Hashable

from msgspec import Struct

from matchlog.events.model import Job, Reservation, Share
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.start_search import Fit, StartSearch

#: With more reservations than this before it, a job's search costs little more than the check.
MAX_EARLIER = 16

#: For each machine, the bookings on it. One that has begun has no start.
_Bookings = dict[str, list[tuple[int | None, int, Share]]]


class _Search(Struct):
    job: Job
    shape: Hashable
    found: Reservation
    bookings: _Bookings
    #: The machines that may differ from what the search saw.
    changed: set[str]


class PastSearches:
    """Kept between cycles. It is only for a one-machine job whose fit depends on nothing but it and the machine."""

    def __init__(self) -> None:
        self._searches: dict[str, _Search] = {}
        self._changed_by_events: set[str] | None = None

    def earliest(self, reservations: Reservations, job: Job, shape: Hashable, fit: Fit) -> Reservation | None:
        """As `StartSearch.earliest`."""
        overlay, search = reservations.overlay, StartSearch(reservations)
        self._catch_up(overlay)
        past, now_ms = self._searches.pop(job.id, None), overlay.state.now_ms
        bookings: _Bookings = {
            name: [(start if start > now_ms else None, end, share) for start, end, share in booked.values()]
            for name, booked in reservations.booked.items()
            if booked
        }
        found, previous = None, overlay.state.reservations.get(job.id)
        if past and past.job is job and past.shape == shape and past.found == previous:
            rebooked = (name for name in bookings | past.bookings if bookings.get(name) != past.bookings.get(name))
            changed = past.changed.union(overlay.changed, rebooked)
            found = past.found if _still_holds(past.found, changed, search, job, fit, now_ms) else None
        found = found or search.earliest(job, fit)
        # A job that had no start time was tried only on the machine that it held.
        if found and (found.start_ms is None or previous is None or previous.start_ms is not None):
            self._searches[job.id] = _Search(job, shape, found, bookings, set(overlay.changed))
        return found

    def _catch_up(self, overlay: PoolOverlay) -> None:
        if self._changed_by_events is None:
            self._changed_by_events = overlay.state.watch_machines()
        if self._changed_by_events:
            standing = overlay.state.reservations
            self._searches = {job_id: each for job_id, each in self._searches.items() if job_id in standing}
            for search in self._searches.values():
                search.changed |= self._changed_by_events
            self._changed_by_events.clear()


def _still_holds(found: Reservation, changed: set[str], search: StartSearch, job: Job, fit: Fit, now_ms: int) -> bool:
    if found.shares[0].machine in changed:
        return False
    if found.start_ms is None:  # Such a job stays on its machine, unless the end of a reservation makes room.
        return search.earliest_on((), job, fit) is None
    return found.start_ms > now_ms + 1 and search.earliest_on(changed, job, fit, found.start_ms) is None
