"""Keeps a plan's profile of free cores for the next plan, so that it need not book every reservation again."""

from matchlog.events.model import FOREVER
from matchlog.policies.placement.reservations import Reservations


class Calendar:
    """The last plan that kept reservations. It can be reused only if they all have start times and name no machines."""

    def __init__(self) -> None:
        self._last: Reservations | None = None
        self._position = 0
        #: The cores that running jobs were to free at each time, when that plan began.
        self._running: set[tuple[int, int]] = set()

    def carry_over(self, new: Reservations) -> None:
        """As `new.book_standing()`, for a plan that has no caps and uses the declared estimates."""
        state, running = new.overlay.state, new.cores.steps()
        if (last := self._last) is not None and self._is_reusable(last):
            steps = [*(running - self._running)]
            for time_ms, change in self._running - running:
                steps.append((time_ms, -change))
            for job, share, sign in last.overlay.steps:  # What it started is in `running` now, unless it has ended.
                if job.id in last.overlay.matches and (end_ms := last.cores.now_ms + job.estimate_ms) < FOREVER:
                    steps.append((end_ms, -sign * share.cpus))
            new.cores = last.cores.moved_on(state.now_ms, new.cores.free, steps)
            new.by_job, new.has_pool_wide = state.reservations.copy(), True
            new.horizon_ms = max(last.horizon_ms, state.now_ms)
        else:
            new.book_standing()
        self._last, self._position, self._running = new, state.position, running

    def _is_reusable(self, last: Reservations) -> bool:
        state = last.overlay.state
        if last.booked or last.overlay.evicted or last.by_job != state.reservations:
            return False
        if state.edits and max(state.edits.values()) > self._position:
            return False
        # A reservation that was due in the last cycle has no step at its start, and a late one must be moved.
        soonest_ms = max(state.now_ms, last.cores.now_ms + 1)
        for reservation in last.by_job.values():
            if (reservation.start_ms or 0) < soonest_ms:
                return False
        return bool(last.by_job)
