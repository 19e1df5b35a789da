"""How long a plan expects each job to run: as the job declares, or as the policy predicts."""

from collections.abc import Callable
from numbers import Real
from operator import attrgetter

from matchlog.events.model import FOREVER, Job
from matchlog.events.state import PoolState
from matchlog.policies.running_job import as_of

#: The seconds from the start of a job's present or next run to its end.
Estimate = Callable[[Job], float]
EstimateMs = Callable[[Job], int]

DECLARED: EstimateMs = attrgetter("estimate_ms")


def predicted(estimate: Estimate, state: PoolState) -> EstimateMs:
    """The policy's estimates for one plan. Each job is asked about once, so that its bookings stay consistent."""
    known: dict[int, int] = {}

    def estimate_ms(job: Job) -> int:
        if job.position not in known:
            seconds: object = estimate(as_of(state.jobs[job.id], state.now_ms))  # `job` may be a gang's member.
            if not (isinstance(seconds, Real) and float(seconds) >= 0):
                raise ValueError(f"the estimate of job {job.id} must be seconds, from 0 up, not {seconds!r:.60}")
            known[job.position] = max(round(min(float(seconds) * 1000, FOREVER)), 1)
        return known[job.position]

    return estimate_ms
