"""Keeps a plan's profile of free cores for the next plan, so that it need not book every reservation again."""

from operator import attrgetter

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import FOREVER, Reservation
from matchlog.policies.placement.overlay import PoolOverlay

_start_ms, _shares = attrgetter("start_ms"), attrgetter("shares")


class Calendar:
    """The last plan that kept reservations. It can be reused only if they all have start times and name no machines."""

    def __init__(self) -> None:
        #: That plan's own profile and reservations, which go on changing with it.
        self.cores: AvailabilityProfile | None = None
        self.by_job: dict[str, Reservation] = {}
        self._overlay: PoolOverlay | None = None
        self._position = 0
        #: The cores that running jobs were to free at each time, when that plan began.
        self._running: dict[int, int] = {}

    def take_over(self, overlay: PoolOverlay, running: AvailabilityProfile) -> tuple[AvailabilityProfile, int] | None:
        """`running` with the pool's reservations booked, and their latest start. None if they must be booked anew."""
        state, cores = overlay.state, self.cores
        last, last_position, last_steps = self._overlay, self._position, self._running
        self._overlay, self._position, self._running = overlay, state.position, running.steps()
        if cores is None or last is None or last.evicted or self.by_job != state.reservations:
            return None
        if any(map(_shares, self.by_job.values())) or (state.edits and max(state.edits.values()) > last_position):
            return None
        starts = list(map(_start_ms, self.by_job.values()))
        # A reservation that was due in the last cycle has no step at its start, and a late one must be moved.
        if not all(starts) or min(starts) < max(state.now_ms, cores.now_ms + 1):
            return None
        for job, share, sign in last.steps:
            if job.id in last.matches and (end_ms := cores.now_ms + job.estimate_ms) < FOREVER:
                last_steps[end_ms] = last_steps.get(end_ms, 0) + sign * share.cpus
        steps = self._running
        differing = (time_ms for time_ms, _ in steps.items() ^ last_steps.items())
        changes = {time_ms: steps.get(time_ms, 0) - last_steps.get(time_ms, 0) for time_ms in differing}
        return cores.moved_on(state.now_ms, running.free, changes), max(starts)
