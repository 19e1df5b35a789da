"""Moves each reservation to its earliest start, where every reservation is only a count of cores.

A job can move if its cores are free just before its start, or if an earlier hole is as long as its estimate. The
longest hole is found once for each number of cores. A move frees cores only from the job's old start on, so what is
known of the time before that still holds.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from matchlog.events.model import FOREVER, Job, Reservation
from matchlog.events.state import PoolState
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.shadow_time import takes_any_cores

#: For each number of cores, times at which too few are free, each with the longest hole before it.
_LongestHoles = dict[int, list[tuple[int, int]]]


def compress(state: PoolState, reservations: Reservations, on_move: Callable[[], None]) -> Iterator[Job]:
    """As `Plan.compress`, in a pool of plain machines with no caps. It calls `on_move` after each move."""
    cores, by_job, now_ms = reservations.cores, reservations.by_job, state.now_ms
    times_ms, levels = cores.levels()
    is_feasible = min(levels) >= 0
    longest: _LongestHoles = {}
    for job in state.idle:
        own, cpus = by_job.get(job.id), job.cpus
        if own and is_feasible and (start_ms := own.start_ms or 0) > now_ms:
            # Find the last step before the job's start at which it lacks cores.
            step = last = bisect_left(times_ms, start_ms) - 1
            while levels[step] >= cpus and step:
                step -= 1
            if levels[step] < cpus and (not state.edits or takes_any_cores(state, job)):
                known = longest.get(cpus) or longest.setdefault(cpus, [(now_ms - 1, 0)])
                until_ms, hole_ms = known[-1]
                if until_ms < times_ms[step]:
                    hole_ms = _longest_hole(times_ms, levels, cpus, bisect_left(times_ms, until_ms), step, hole_ms)
                    known.append((times_ms[step], hole_ms))
                elif job.estimate_ms <= hole_ms:
                    hole_ms = known[bisect_left(known, (times_ms[step],))][1]
                if job.estimate_ms > hole_ms:
                    if step < last:
                        cores.shift(start_ms, times_ms[step + 1], job.estimate_ms, cpus)
                        del by_job[job.id]  # The log lists reservations in the order in which they were made.
                        by_job[job.id] = Reservation(job.id, times_ms[step + 1])
                        times_ms, levels = cores.levels()
                        _forget_from(start_ms, longest)
                        on_move()
                    continue
        reservations.freed_from_ms = FOREVER
        yield job
        times_ms, levels = cores.levels()
        is_feasible = is_feasible and not reservations.booked
        _forget_from(reservations.freed_from_ms, longest)


def _longest_hole(times_ms: list[int], levels: list[int], cpus: int, first: int, last: int, longest_ms: int) -> int:
    opened_ms = None
    for step in range(first, last + 1):
        if levels[step] >= cpus:
            if opened_ms is None:
                opened_ms = times_ms[step]
        elif opened_ms is not None:
            if times_ms[step] - opened_ms > longest_ms:
                longest_ms = times_ms[step] - opened_ms
            opened_ms = None
    return longest_ms


def _forget_from(time_ms: int, longest: _LongestHoles) -> None:
    for known in longest.values():
        while known[-1][0] >= time_ms:
            known.pop()
