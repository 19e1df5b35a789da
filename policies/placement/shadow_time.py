"""The fast path for a plan with one reservation that takes any cores, as in every cycle of EASY on most traces.

Free cores only rise until that reservation starts, so two numbers are enough: its start (the shadow time) and the
cores that it leaves over. A plan that needs more switches to `Reservations`.
"""

from msgspec import Struct

from matchlog.events.model import UNMETERED, Job, Reservation
from matchlog.events.state import PoolState
from matchlog.policies.placement.overlay import PoolOverlay


def takes_any_cores(state: PoolState, job: Job) -> bool:
    """Whether it makes no difference to the job which cores it gets."""
    return (
        job.spread
        and not state.non_plain_machines
        and not state.overcommitted
        and not job.attrs
        and (not job.resources or job.resources.keys() <= UNMETERED)
    )


class ShadowTime(Struct, gc=False):
    """A job can backfill if it ends within `window_ms`, or needs at most `spare_cpus`."""

    reservation: Reservation
    window_ms: int
    spare_cpus: int


def find_shadow_time(overlay: PoolOverlay, job: Job) -> ShadowTime | None:
    """Reserve for a job that takes any cores, unless the estimates cannot say when it will start."""
    state = overlay.state
    cores = overlay.cores() if overlay.matches or state.cores.is_overdue(state.now_ms) else state.cores
    if cores.free >= job.cpus or (rise := cores.first_rise_to(job.cpus)) is None:
        return None
    start_ms, free = rise
    reservation = state.reservations.get(job.id)
    if reservation is None or reservation.start_ms != start_ms or reservation.shares:
        reservation = Reservation(job.id, start_ms)
    return ShadowTime(reservation, start_ms - state.now_ms, free - job.cpus)
