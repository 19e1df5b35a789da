"""The part of a dispatch that a policy overrides: where a job starts, and where room is reserved for it."""

from matchlog.errors import InputError
from matchlog.events import Job, Match, Reservation
from matchlog.policies import Plan
from matchlog.policies.dispatch.victims import victim_sets
from matchlog.policies.placement.fit import Fill


class Placer:
    """Starts and reserves wherever the plan allows. Subclass it to count what starts, to filter, or to preempt."""

    #: Set this if `start` can succeed without free room. Otherwise a job that fits no machine may not be offered.
    preempts = False
    #: Set this if `start` can refuse one job and accept another of the same user and shape. Otherwise one refusal
    #: skips them all.
    tells_jobs_apart = False

    def __init__(self, fill: Fill | None = None) -> None:
        if fill not in (None, "breadth", "depth"):
            raise InputError(f"option fill must be breadth or depth, not {fill!r}")
        self.fill = fill

    def start(self, plan: Plan, job: Job) -> Match | None:
        """Start the job now, or return None."""
        return plan.place(job, fill=self.fill)

    def reserve(self, plan: Plan, job: Job) -> Reservation | None:
        """Reserve room for a job that `start` has refused, or return None."""
        return plan.reserve(job)

    def may_preempt(self, plan: Plan, job: Job) -> bool:
        """With `preempts`: False if no job of this shape could start by preempting. Once none can, the cycle ends."""
        return True

    def preempt(self, plan: Plan, job: Job, machine: str, victims: list[Job]) -> Match | None:
        """Start the job on that machine by evicting only as many of `victims` as it needs, or return None."""
        for evicted in victim_sets(plan, job, machine, victims):
            if match := plan.place(job, machine, evict=evicted):
                return match
        return None
