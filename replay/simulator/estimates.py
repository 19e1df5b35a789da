"""What policies are told of each job's run time."""

from collections.abc import Sequence
from typing import Literal, get_args

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER
from matchlog.replay.traces import TraceJob
from matchlog.words import count, suggestion

#: `declared` is only what the trace states. `filled` gives the other jobs their true run time, and `exact` every job.
Estimates = Literal["declared", "filled", "exact"]


def parse_estimates(text: str) -> Estimates:
    choices: tuple[Estimates, ...] = get_args(Estimates)
    for choice in choices:
        if text.strip().lower() == choice:
            return choice
    raise MatchlogError(f"--estimates takes declared, filled or exact, not {text!r}{suggestion(text, choices)}")


def with_estimates(jobs: Sequence[TraceJob], estimates: Estimates) -> Sequence[TraceJob]:
    if estimates == "declared":
        return jobs
    return [
        _with_true_estimate(job) if estimates == "exact" or job.request.estimate_ms >= FOREVER else job for job in jobs
    ]


def count_unestimated(jobs: Sequence[TraceJob]) -> int:
    return len([job for job in jobs if job.request.estimate_ms >= FOREVER and not job.is_background])


def describe_estimates(estimates: Estimates, unestimated: int) -> list[str]:
    if estimates == "exact":
        return ["Policies see every job's true run time, which no real scheduler can."]
    if not unestimated:
        return []
    missing = f"No estimate for {count(unestimated, 'job')}"
    if estimates == "filled":
        return [f"{missing}: policies see the true run time instead, which no real scheduler can."]
    return [f"{missing}: policies cannot tell how long those run. --estimates filled tells them."]


def _with_true_estimate(job: TraceJob) -> TraceJob:
    return replace(job, request=replace(job.request, estimate_ms=min(job.run_ms, job.request.time_limit_ms)))
