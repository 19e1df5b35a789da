"""Follows one job through a cycle that `why` re-runs. Ordinary cycles record nothing."""

from matchlog.events.model import IDLE, Job, Match
from matchlog.policies.placement.fit import PlacementOptions
from matchlog.policies.reasons.obstacles import obstacles
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.reasons.reservations import backfill_reasons, describe_reservation
from matchlog.policies.reasons.waiting import Explainer, why_waiting
from matchlog.policies.working_copy import WorkingCopy


class WatchedJob:
    """Records the plan's state at the moments that matter to one job, since later placements change it."""

    def __init__(self, working: WorkingCopy, job_id: str) -> None:
        self._working = working
        self.job_id = job_id
        #: Why it was refused, or how it was backfilled, at the moment that it was tried.
        self.reasons: list[Reason] = []
        #: The first other job that the plan refused, with its reasons. An untried job waits behind it.
        self.blocker: tuple[Job, list[Reason]] | None = None
        #: Whether the policy tried more jobs after that one.
        self.went_on = False
        #: Its obstacles when the policy skipped it, before later jobs took the room.
        self.when_passed: list[Reason] = []

    def tried(self, job: Job, options: PlacementOptions, match: Match | None) -> None:
        """Note an attempt to place any job, before the plan records it."""
        working = self._working
        if job.id == self.job_id:
            self.reasons = backfill_reasons(working, job) if match else obstacles(working, job, options)
        elif match is None and self.blocker is None:
            self.blocker = (job, obstacles(working, job, options))
        elif self.blocker is not None and job.id != self.blocker[0].id:
            self.went_on = True
            own = working.overlay.state.jobs.get(self.job_id)
            if own and own.status is IDLE and own.position < job.position and not (self.reasons or self.when_passed):
                is_placed = own.id in working.overlay.matches
                self.when_passed = [] if is_placed else obstacles(working, own, PlacementOptions())

    def conclude(self, explainer: Explainer | None) -> list[Reason]:
        """The full explanation, once the policy has returned."""
        working = self._working
        job = working.overlay.state.jobs.get(self.job_id)
        if job is None or job.status is not IDLE:
            return [Reason("status", "It was not waiting when the cycle read the log.")]
        if job.id in working.overlay.matches:
            return self.reasons or [Reason("fit", "It fitted, and no reservation stood in its way.")]
        reasons = why_waiting(working, job, explainer, self.reasons or self.when_passed or None)
        has_stopped = not self.went_on and job.id not in working.reserved()
        if not self.reasons and self.blocker is not None and has_stopped and explainer is None:
            blocker, its_reasons = self.blocker
            text = f"The policy did not try it, having stopped at job {blocker.id}, which had to wait."
            reasons = [Reason("order", text, (blocker.id,)), *(reasons or _about(blocker, its_reasons))]
        reasons = reasons or [Reason("policy", "It fitted, but the policy did not place it.")]
        if (reservation := working.reserved().get(job.id)) is not None:
            reasons = [*reasons, Reason("reserved", f"It had a {describe_reservation(job, reservation)}.")]
        return reasons


def _about(job: Job, reasons: list[Reason]) -> list[Reason]:
    return [Reason("order", f"Job {job.id}: {reason.text}", reason.jobs) for reason in reasons]
