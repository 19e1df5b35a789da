"""Moves each reservation to its earliest start, where every reservation is only a count of cores.

A job can move if its cores are free just before its start, or if an earlier hole is as long as its estimate.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from matchlog.events.model import Job, Reservation
from matchlog.events.state import PoolState
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.shadow_time import takes_any_cores


def compress(state: PoolState, reservations: Reservations, on_move: Callable[[], None]) -> Iterator[Job]:
    """As `Plan.compress`, in a pool of plain machines with no caps. It calls `on_move` after each move."""
    cores, by_job, now_ms, edits = reservations.cores, reservations.by_job, state.now_ms, state.edits
    times_ms, levels = cores.times_ms, cores.levels()
    is_feasible = min(levels) >= 0
    # A job that is as wide and as long as the one before it, as in a job array, cannot start sooner than that one.
    last_cpus = last_estimate_ms = 0
    soonest_ms = now_ms
    for job in state.idle:
        own, cpus, estimate_ms = by_job.get(job.id), job.cpus, job.estimate_ms
        if cpus < last_cpus or estimate_ms < last_estimate_ms:
            soonest_ms = now_ms
        start_ms = own.start_ms if own and is_feasible and (not edits or takes_any_cores(state, job)) else None
        if start_ms and start_ms > now_ms:
            if start_ms == soonest_ms:
                continue
            # Find the last step before the job's start at which it lacks cores.
            step = last = bisect_left(times_ms, start_ms)
            while levels[step] >= cpus and step:
                step -= 1
            if levels[step] < cpus and not _has_hole(times_ms, levels, soonest_ms, step, cpus, estimate_ms):
                if step < last:
                    old_ms, start_ms = start_ms, times_ms[step]
                    del by_job[job.id]  # The log lists reservations in the order in which they were made.
                    by_job[job.id] = Reservation(job.id, start_ms)
                    cores.shift(old_ms, start_ms, estimate_ms, cpus)
                    levels = cores.levels()
                    on_move()
                last_cpus, last_estimate_ms, soonest_ms = cpus, estimate_ms, start_ms
                continue
        yield job
        levels, soonest_ms = cores.levels(), now_ms
        is_feasible = is_feasible and min(levels) >= 0 and not reservations.booked


def _has_hole(times_ms: list[int], levels: list[int], from_ms: int, step: int, cpus: int, duration_ms: int) -> bool:
    """Whether the cores are free for that long between `from_ms` and a step at which they are lacking.

    It tries the latest start. If cores are lacking on the way, the hole must end before there.
    """
    while step and (start_ms := times_ms[step - 1] - duration_ms) >= from_ms:
        end, step = step, bisect_right(times_ms, start_ms, 0, step)
        while levels[step] >= cpus:
            step += 1
        if step == end:
            return True
    return False
