"""Sums many futures up, for each job and each cluster that was asked about."""

from collections.abc import Mapping

import numpy as np

from matchlog.events.model import FOREVER
from matchlog.replay.forecasting.draws import Draw
from matchlog.replay.forecasting.results import ClusterForecast, JobForecast, Obstacle
from matchlog.replay.forecasting.selection import Selection
from matchlog.words import seconds

Percentiles = tuple[float | None, float | None, float | None]


class Tally:
    def __init__(self, selection: Selection, obstacles: Mapping[str, Obstacle], until_ms: int) -> None:
        #: The jobs that each future is to follow.
        self.watched = selection.ids() - obstacles.keys()
        #: How many futures there have been, how many of those were cut off, and their events.
        self.draws = self.cut_off = self.events = 0
        self._selection = selection
        self._obstacles = obstacles
        self._until_ms = until_ms
        #: A row for each future, with a column for each job and then each cluster.
        self._times_ms: list[np.ndarray] = []

    def add(self, future: Draw) -> None:
        self.draws += 1
        self.cut_off += future.is_cut_off
        self.events += future.events
        starts = [future.starts_ms.get(job.id, FOREVER) for job in self._selection.jobs]
        clusters = self._selection.clusters.values()
        finishes = [max(future.finishes_ms.get(job.id, FOREVER) for job in jobs) for jobs in clusters]
        self._times_ms.append(np.array([*starts, *finishes], dtype=np.int64))

    def results(self) -> tuple[list[JobForecast], list[ClusterForecast]]:
        columns, obstacle_of = iter(self._percentiles()), self._obstacles.get
        jobs = [JobForecast(job.id, job.owner, *next(columns), obstacle_of(job.id)) for job in self._selection.jobs]
        clusters = []
        for name, members in self._selection.clusters.items():
            obstacle = next(filter(None, (obstacle_of(job.id) for job in members)), None)
            clusters.append(ClusterForecast(name, members[0].owner, len(members), *next(columns), obstacle))
        return jobs, clusters

    def _percentiles(self) -> list[Percentiles]:
        """One more future would fall outside the kth least and kth greatest of n with a chance of 2k / (n + 1)."""
        draws = self.draws
        outer = max((draws + 1) // 10 - 1, 0)
        ranked = np.sort(self._times_ms, axis=0)[[outer, draws // 2, draws - 1 - outer]]
        return [(self._shown(low), self._shown(middle), self._shown(high)) for low, middle, high in ranked.T.tolist()]

    def _shown(self, time_ms: int) -> float | None:
        return seconds(time_ms) if time_ms <= self._until_ms else None
