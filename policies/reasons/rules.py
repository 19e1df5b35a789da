"""Reasons about the pool's hard rules: quotas, ceilings, reserved limits and retirement times."""

from collections.abc import Mapping, Sequence

from matchlog.events.model import FOREVER, Job
from matchlog.policies.placement.amounts import Cap
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.rules.caps import TOLERANCE, Caps, Demand
from matchlog.words import instant, listed

_MAX_JOBS_LISTED = 3


def over_caps(caps: Caps, job: Job, demand: Demand, victims: Sequence[str]) -> list[Reason]:
    """One reason for each cap that the job would exceed, except limits in use, which `expressions` explains."""
    reasons = (_over_cap(caps, job, cap, demand[cap]) for cap in caps.blocking(job, demand, victims))
    return sorted(filter(None, reasons), key=lambda reason: reason.waiting_helps)


def _over_cap(caps: Caps, job: Job, cap: Cap, amount: float) -> Reason | None:
    held = caps.held(cap)
    is_over = held + amount > cap.most + TOLERANCE
    if cap.kind == "limit":
        if is_over:
            return None
        text = f"It needs {amount:g} of the concurrency limit {cap.name}, and {held:g} of {cap.most:g} are in use."
    else:
        who = f"User {cap.name}" if cap.kind == "ceiling" else f"Group {cap.name}, which accepts no surplus,"
        text = f"{who} held {held:g} of a {cap.kind} of {cap.most:g}, and the job would add {amount:g}."
    if is_over:
        return Reason(cap.kind, text, waiting_helps=amount <= cap.most + TOLERANCE)
    others = {other: span[2] for other, span in caps.reserved[cap].items() if other != job.id}
    kept = listed([f"{part:g} for job {other}" for other, part in others.items()], _MAX_JOBS_LISTED)
    return Reason(cap.kind, f"{text} Reservations kept {kept}.", tuple(others))


def retiring(ends_ms: Mapping[str, int]) -> Reason:
    """The reason for a job that could not preempt. `ends_ms` has the end of each victim's retirement time."""
    soonest = sorted(ends_ms, key=ends_ms.__getitem__)
    jobs = [
        f"job {job} ({f'until {instant(ends_ms[job])}' if ends_ms[job] < FOREVER else 'with no end'})"
        for job in soonest
    ]
    text = f"MaxJobRetirementTime kept it from preempting {listed(jobs, _MAX_JOBS_LISTED)}."
    return Reason("retirement", text, tuple(soonest))
