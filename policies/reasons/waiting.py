"""Why a job still waits: the plan's obstacles together with the policy's own reason."""

from collections.abc import Callable, Hashable, Iterable, Iterator

from matchlog.events.model import Job
from matchlog.policies.placement.fit import PlacementOptions
from matchlog.policies.reasons.obstacles import obstacles
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.working_copy import WorkingCopy

#: Gives the policy's own reason for leaving a job waiting.
Explainer = Callable[[Job], Reason | None]

_CAPS = ("quota", "ceiling")


def why_waiting(
    working: WorkingCopy, job: Job, explainer: Explainer | None, found: list[Reason] | None = None
) -> list[Reason]:
    """The job's obstacles and the policy's own reason, most important first. `found` is the obstacles, if known."""
    found = obstacles(working, job, PlacementOptions()) if found is None else found
    if not all(reason.waiting_helps for reason in found):
        return found
    found = [*_retirements(working, job), *found]
    own = None if explainer is None else explainer(job)
    if own is None:
        return found
    if own.kind in _CAPS:  # `htcondor` counts these itself, so its reason replaces the plan's.
        return [own, *(reason for reason in found if reason.kind not in _CAPS)]
    return [*found, own] if found and found[0].kind in (*_CAPS, "retirement") else [own, *found]


def why_each_waits(
    working: WorkingCopy, jobs: Iterable[Job], explainer: Explainer | None
) -> Iterator[tuple[Job, list[Reason]]]:
    """`why_waiting` for each job that has no match. Jobs that are alike share one search for obstacles."""
    found: dict[Hashable, list[Reason]] = {}
    reserved = working.reserved()
    for job in jobs:
        if job.id not in working.overlay.matches:
            kind = (
                working.shape(job),
                bool(reserved) and (working.overlay.estimate_ms(job), job.id in reserved and job.id),
            )
            if kind not in found:
                found[kind] = obstacles(working, job, PlacementOptions())
            yield job, why_waiting(working, job, explainer, found[kind])


def _retirements(working: WorkingCopy, job: Job) -> list[Reason]:
    """The victims whose retirement time stopped this job, or a like job that the policy tried instead."""
    retiring_victims = working.retiring_victims or {}
    alike = (each for each in retiring_victims if each.owner == job.owner and working.shape(each) == working.shape(job))
    if (tried := job if job in retiring_victims else next(alike, None)) is None:
        return []
    from matchlog.policies.reasons.rules import retiring

    return [retiring(retiring_victims[tried])]
