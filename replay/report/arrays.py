"""A run's outcomes as NumPy columns, and the curves over time that are made from them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from matchlog.events.model import FOREVER, MachineOffer
from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.traces.machines.timeline import MachineTimeline

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Records = NDArray[np.void]

#: Marks a job that never started, or an unknown machine.
NONE = -1

_JOB = np.dtype([(name, np.int64) for name in ("number", "submit_ms", "start_ms", "end_ms", "is_left")])
_HOLDING = np.dtype([(name, np.int64) for name in ("start_ms", "end_ms", "cpus", "user", "machine", "is_first")])


@dataclass(frozen=True)
class RunArrays:
    name: str
    #: How many jobs could have started, and never did.
    starved: float
    #: `is_left` is 1 for a job that was still in the queue when the run ended.
    jobs: Records
    #: The same for the jobs outside `--since` and `--until`. They are in the queue and on the machines.
    background: Records
    #: One row for each machine of each run of a job. `is_first` is 1 in one row of each run.
    holdings: Records
    machines: MachineTimeline

    @classmethod
    def of(
        cls, name: str, outcomes: Outcomes, users: Sequence[str], machines: MachineTimeline, starved: float
    ) -> "RunArrays":
        """Convert outcomes to columns. Users and machines become indexes, with `len(users)` for any other user."""
        user_numbers, places = {user: number for number, user in enumerate(users)}, _Places(machines.machines)
        jobs, background, holdings = array("q"), array("q"), array("q")
        for outcome in chain(chain.from_iterable(outcomes.blocks()), outcomes.background()):
            start_ms = NONE if outcome.start_ms is None else outcome.start_ms
            is_left = outcome.fate in ("idle", "blocked", "held")
            row = outcome.number, outcome.submit_ms, start_ms, outcome.end_ms, is_left
            (background if outcome.is_background else jobs).extend(row)
            user = user_numbers.get(outcome.owner, len(users))
            for span in outcome.spans:
                shares = [(share.machine, share.cpus) for share in span.shares] or [("", outcome.cpus)]
                for index, (machine, held) in enumerate(shares):
                    cpus = min(held, outcome.cpus)  # As in the figures, the spare cores of a slot count as unused.
                    holdings.extend((span.start_ms, span.end_ms, cpus, user, places[machine], not index))
        columns = np.frombuffer(jobs, _JOB), np.frombuffer(background, _JOB), np.frombuffer(holdings, _HOLDING)
        return cls(name, starved, *columns, machines)

    @property
    def started(self) -> Records:
        return np.compress(self.jobs["start_ms"] != NONE, self.jobs)

    def waits(self) -> Floats:
        """The wait in seconds of each job in `started`."""
        started = self.started
        return np.asarray((started["start_ms"] - started["submit_ms"]) / 1000)

    def cores(self, edges_ms: Floats, user: int | None = None) -> Floats:
        """The mean number of cores in use between each edge and the next."""
        held = self.holdings if user is None else self.holdings[self.holdings["user"] == user]
        return _mean_level(edges_ms, held["start_ms"], held["end_ms"], held["cpus"])

    def capacity(self, edges_ms: Floats) -> Floats:
        """The mean number of cores in the pool. Those that a job keeps after its machine shrinks still count."""
        _, starts_ms, ends_ms, cpus = np.array(list(self.machines.spans())).T
        capacity = _mean_level(edges_ms, starts_ms, ends_ms, cpus)
        return np.maximum(capacity, self.cores(edges_ms)) if self.machines.periods else capacity

    def queue(self, edges_ms: Floats) -> Floats:
        """The mean number of jobs that are in the pool and not running."""
        jobs = np.concatenate([self.jobs, self.background])
        ends_ms = np.where(jobs["is_left"], FOREVER, jobs["end_ms"])
        present = _mean_level(edges_ms, jobs["submit_ms"], ends_ms, np.ones(len(jobs), np.int64))
        running = _mean_level(edges_ms, self.holdings["start_ms"], self.holdings["end_ms"], self.holdings["is_first"])
        return np.maximum(present - running, 0)


def _mean_level(edges_ms: Floats, starts_ms: Integers, ends_ms: Integers, amounts: Integers) -> Floats:
    """The mean of a step function in each bin. A step counts in part in its own bin, and in full after it."""
    bins = len(edges_ms) - 1
    places = np.clip((np.concatenate([starts_ms, ends_ms]) - edges_ms[0]) / (edges_ms[1] - edges_ms[0]), 0, bins)
    steps, own_bins = np.concatenate([amounts, -amounts]), places.astype(np.int64)
    in_full = np.cumsum(np.bincount(own_bins, steps, bins + 1))
    before_step = np.bincount(own_bins, steps * (places - own_bins), bins + 1)
    return np.asarray(in_full - before_step, np.float64)[:bins].clip(min=0)


class _Places(dict[str, int]):
    """Finds a machine's index by name. A recording names dynamic slots, but an inferred pool names only their hosts."""

    def __init__(self, machines: Sequence[MachineOffer]) -> None:
        super().__init__((machine.name, index) for index, machine in enumerate(machines))
        self._unknown = 0 if len(machines) == 1 else NONE

    def __missing__(self, name: str) -> int:
        slot, _, host = name.rpartition("@")
        self[name] = index = self.get(f"{slot.partition('_')[0]}@{host}", self.get(host, self._unknown))
        return index
