"""What a forecast returns. Times are in seconds on the log's clock, and None is past the horizon."""

from typing import Literal

from msgspec import Struct

#: Why waiting will not help a job: it is on hold, no machine would take it, or it waits for such a job.
Obstacle = Literal["held", "unmatchable", "parent"]


class JobForecast(Struct, frozen=True):
    """When a waiting job will next start: by these times in 10%, 50% and 90% of the futures."""

    job: str
    owner: str
    start_p10: float | None
    start_p50: float | None
    start_p90: float | None
    obstacle: Obstacle | None = None


class ClusterForecast(Struct, frozen=True):
    """When the last of a cluster's jobs will leave the pool."""

    cluster: str
    owner: str
    #: How many jobs it has left, with those that are running or yet to be materialized.
    jobs: int
    finish_p10: float | None
    finish_p50: float | None
    finish_p90: float | None
    #: That of one of its jobs, if any has one.
    obstacle: Obstacle | None = None


class WhatIfForecast(Struct, frozen=True):
    """The same jobs and clusters, in the same order and the same futures, after a change."""

    name: str
    changes: str
    policy: str
    jobs: list[JobForecast]
    clusters: list[ClusterForecast]


class Forecast(Struct, frozen=True):
    #: The moment, and the time up to which the futures were followed.
    now: float
    horizon: float
    policy: str
    #: How many futures were simulated, and how many ended jobs they draw on.
    draws: int
    past_jobs: int
    jobs: list[JobForecast]
    clusters: list[ClusterForecast]
    what_ifs: list[WhatIfForecast]
    #: What was assumed, in sentences.
    notes: list[str]
