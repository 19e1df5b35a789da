"""Draws each core's user over time, on a grid of fixed size with a row for each core."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from matchlog.events.model import MachineOffer
from matchlog.replay.report.arrays import Floats, Integers, Records
from matchlog.replay.traces.machines.timeline import MachineTimeline

IDLE = -1
#: A larger pool shows an even sample of its cores.
MAX_ROWS = 320
#: A wider machine is drawn to scale, as if it had this many cores.
_MAX_LANES = 4096
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Rows:
    """For each row, its machine's index and its core on that machine."""

    machines: Integers
    cores: Integers

    @classmethod
    def of(cls, machines: Sequence[MachineOffer]) -> "Rows":
        firsts = np.cumsum([0, *(machine.cpus for machine in machines)])
        rows = np.arange(min(firsts[-1], MAX_ROWS))
        # A fixed stride could land on the first core of every machine, which is the busiest.
        edges = np.arange(len(rows) + 1) * firsts[-1] // len(rows)
        cores = edges[:-1] + (rows * _GOLDEN_RATIO % 1 * np.diff(edges)).astype(np.int64)
        owners = np.searchsorted(firsts, cores, side="right") - 1
        return cls(owners, cores - firsts[owners])


def paint(holdings: Records, machines: Sequence[MachineOffer], rows: Rows, instants_ms: Floats) -> NDArray[np.int8]:
    """Fill the grid. A cell is IDLE, or twice its user's number, plus 1 for alternate jobs to tell them apart."""
    grid = np.full((len(rows.machines), len(instants_ms)), IDLE, np.int8)
    shown = holdings[np.isin(holdings["machine"], rows.machines)]
    shown = shown[np.lexsort((shown["start_ms"], shown["machine"]))]
    firsts, lasts = np.searchsorted(instants_ms, shown["start_ms"]), np.searchsorted(instants_ms, shown["end_ms"])
    for machine in np.unique(rows.machines):
        own = np.flatnonzero((shown["machine"] == machine) & (firsts < lasts))
        own_rows = np.flatnonzero(rows.machines == machine)
        scale = min(1.0, _MAX_LANES / machines[machine].cpus)
        widths = np.diff(np.floor(np.cumsum(shown["cpus"][own] * scale)), prepend=0).astype(np.int64)
        free_from = np.zeros(round(machines[machine].cpus * scale), np.int64)
        row_lanes = (rows.cores[own_rows] * scale).astype(np.int64)
        holders = np.full(len(free_from), -1)
        jobs = zip(firsts[own].tolist(), lasts[own].tolist(), widths.tolist(), shown["user"][own].tolist(), strict=True)
        for number, (first, last, width, user) in enumerate(jobs):
            # No scheduler here picks cores, so a job is drawn on the lowest ones that are free.
            lanes = (free_from <= first).nonzero()[0][:width]
            free_from[lanes], holders[lanes] = last, number
            grid[own_rows[holders[row_lanes] == number], first:last] = 2 * user + number % 2
    return grid


def absent(timeline: MachineTimeline, rows: Rows, instants_ms: Floats) -> NDArray[np.bool_]:
    """The cells of the same grid whose core is not in the pool at that time."""
    grid = np.ones((len(rows.machines), len(instants_ms)), np.bool_)
    for machine in np.unique(rows.machines):
        offer, own_rows = timeline.machines[machine], rows.machines == machine
        cpus = np.zeros(len(instants_ms), np.int64)
        for period in timeline.periods_of(offer.name):
            first, last = np.searchsorted(instants_ms, (period.from_ms, period.until_ms))
            cpus[first:last] = offer.cpus if period.cpus is None else period.cpus
        grid[own_rows] = rows.cores[own_rows, np.newaxis] >= cpus
    return grid
