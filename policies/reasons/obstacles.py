"""What would make `place` refuse a job, taken in the order that matters to its owner: the permanent first.

What a plan notes about one job while its cycle is re-run for `why`. Ordinary cycles note nothing.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from matchlog.events.model import IDLE, Job, Machine, Match
from matchlog.policies.placement.fit import Choice, best_fit
from matchlog.policies.reasons.amounts import shortage, too_large
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.reasons.reservations import describe_reservation, reservations_in_the_way, spared_reservations
from matchlog.words import listed

if TYPE_CHECKING:
    from matchlog.policies.plan import Plan


_CAPS = ("quota", "ceiling")


def why_waiting(plan: "Plan", job: Job, found: list[Reason] | None = None) -> list[Reason]:
    """The obstacles, unless they have been `found` already, behind the policy's own reason where that matters."""
    found = obstacles(plan, job, Choice()) if found is None else found
    if not all(reason.waiting_helps for reason in found):
        return found
    found = [*_retirements(plan, job), *found]
    own = None if plan._explainer is None else plan._explainer(job)
    if own is None:
        return found
    if own.kind in _CAPS:  # `htcondor` has its own count of these.
        return [own, *(reason for reason in found if reason.kind not in _CAPS)]
    return [*found, own] if found and found[0].kind in (*_CAPS, "retirement") else [own, *found]


def _retirements(plan: "Plan", job: Job) -> list[Reason]:
    """The victims that were spared from the job, or from one like it that the policy tried in its place."""
    spared = plan._spared or {}
    alike = (each for each in spared if each.owner == job.owner and plan.shape(each) == plan.shape(job))
    if (tried := job if job in spared else next(alike, None)) is None:
        return []
    from matchlog.policies.reasons.rules import retiring

    return [retiring(spared[tried])]


def obstacles(plan: "Plan", job: Job, choice: Choice) -> list[Reason]:
    """Empty if nothing stands in the job's way."""
    found = _lack_of_room(plan, job, choice)
    caps = plan._caps
    if caps is None or not caps.binds(job) or not all(reason.waiting_helps for reason in found):
        return found
    from matchlog.policies.reasons.rules import over_caps

    reasons = over_caps(caps, job, caps.demand(job), choice.victims)
    if not (reasons or found or plan._match(job, choice, plan._calendar)):
        # It is within its caps by what it asks for, but not by what the machines that are free would charge.
        match = plan._matcher().match(job, choice, plan._calendar)
        reasons = over_caps(caps, job, caps.demand(job, match.shares, match.limits), choice.victims) if match else []
        if any(caps.could_afford(job, each) and _would_suit(plan, job, each) for each in plan.machines):
            reasons = [replace(reason, waiting_helps=True) for reason in reasons]
    return [*reasons, *found]


def _lack_of_room(plan: "Plan", job: Job, choice: Choice) -> list[Reason]:
    if choice.on is not None:
        machines: Sequence[Machine] = [plan.machine(choice.on)]
    else:
        machines = plan.slots() if plan._needs_matching(job) else plan.machines
    if not machines:
        return [Reason("machines", "The pool has no machines.")]
    if not (plan._board.state.drained or plan._board.state.backoffs):
        return _obstacles_on(plan, job, choice, machines)
    usable = [machine for machine in machines if not machine.draining]
    reasons = _obstacles_on(plan, job, choice, usable) if usable else []
    if usable and not reasons:
        return []
    closed = [machine for machine in machines if machine.draining and (not usable or _would_suit(plan, job, machine))]
    if not closed:
        return reasons
    # What rules out the other machines for good does not rule out these.
    return [*_closures(plan, closed), *(reason for reason in reasons if reason.waiting_helps)]


def _would_suit(plan: "Plan", job: Job, machine: Machine) -> bool:
    if not (job.spread or job.members or best_fit(job, [replace(_emptied(machine), draining=False)])):
        return False
    return not plan._needs_matching(job) or plan._matcher().pair(job, machine.name).agree()


def _closures(plan: "Plan", machines: list[Machine]) -> Iterator[Reason]:
    backoffs = plan._board.state.backoffs
    if drained := [machine.name for machine in machines if machine.name not in backoffs]:
        yield Reason("machines", f"Draining keeps new jobs off {listed(drained)}.")
    if resting := [f"{each.name} ({backoffs[each.name].reason})" for each in machines if each.name in backoffs]:
        yield Reason("machines", f"Repeated failures keep new jobs off {listed(resting)} for a while.")


def _emptied(machine: Machine) -> Machine:
    return replace(machine, free_cpus=machine.cpus, used={})


def _obstacles_on(plan: "Plan", job: Job, choice: Choice, usable: Sequence[Machine]) -> list[Reason]:
    if choice.where is not None and not (usable := list(filter(choice.where, usable))):
        return [Reason("policy", "The policy's machine filter refused every machine.")]
    calendar = plan._full_calendar() if plan._shadow else plan._calendar
    own = calendar.lift(job) if calendar else None
    try:
        if plan._needs_matching(job):
            from matchlog.policies.reasons.expressions import mismatches

            if reasons := mismatches(plan._matcher(), job, usable, choice):
                return reasons
            is_free = calendar is None or bool(plan._matcher().match(job, choice, calendar))
        else:
            emptied = [_emptied(machine) for machine in usable]
            if best_fit(job, emptied) is None:
                return [too_large(job, emptied)]
            if best_fit(job, usable) is None:
                large = [
                    now for now, empty in zip(usable, emptied, strict=True) if job.spread or best_fit(job, [empty])
                ]
                return shortage(plan._board, job, large)
            is_free = calendar is None or bool(best_fit(job, calendar.rooms_now(job)))
        if calendar is None or (is_free and calendar.has_cores(job)):
            return []
        return reservations_in_the_way(plan, job, usable)
    finally:
        if calendar and own:
            calendar.add(job, own)


class Notes:
    def __init__(self, job_id: str) -> None:
        self.job_id = job_id
        #: Why it was refused, or what its placement took care not to harm, at the moment that it was tried.
        self.reasons: list[Reason] = []
        #: The first other job that the plan refused, which is what a job that was never tried waits behind.
        self.blocker: tuple[Job, list[Reason]] | None = None
        #: Whether the policy tried yet other jobs after that one.
        self.went_on = False
        #: What stood in its way when it was passed over untried, before later jobs took the room.
        self.when_passed: list[Reason] = []

    def tried(self, plan: "Plan", job: Job, choice: Choice, match: Match | None) -> None:
        if job.id == self.job_id:
            self.reasons = spared_reservations(plan, job) if match else obstacles(plan, job, choice)
        elif match is None and self.blocker is None:
            self.blocker = (job, obstacles(plan, job, choice))
        elif self.blocker is not None and job.id != self.blocker[0].id:
            self.went_on = True
            own = plan._board.state.jobs.get(self.job_id)
            if own and own.status is IDLE and own.position < job.position and not (self.reasons or self.when_passed):
                self.when_passed = [] if own.id in plan.matches else obstacles(plan, own, Choice())

    def conclude(self, plan: "Plan") -> list[Reason]:
        """The whole account, once the policy has returned."""
        job = plan._board.state.jobs.get(self.job_id)
        if job is None or job.status is not IDLE:
            return [Reason("status", "It was not waiting when the cycle read the log.")]
        if job.id in plan._board.matches:
            return self.reasons or [Reason("fit", "It fitted, and no reservation stood in its way.")]
        reasons = why_waiting(plan, job, self.reasons or self.when_passed or None)
        has_stopped = not self.went_on and job.id not in plan.reservations
        if not self.reasons and self.blocker is not None and has_stopped and plan._explainer is None:
            blocker, its_reasons = self.blocker
            text = f"The policy did not try it, having stopped at job {blocker.id}, which had to wait."
            reasons = [Reason("order", text, (blocker.id,)), *(reasons or _about(blocker, its_reasons))]
        reasons = reasons or [Reason("policy", "It fitted, but the policy did not place it.")]
        if (reservation := plan.reservations.get(job.id)) is not None:
            reasons = [*reasons, Reason("reserved", f"It had a {describe_reservation(job, reservation)}.")]
        return reasons


def _about(job: Job, reasons: list[Reason]) -> list[Reason]:
    return [Reason("order", f"Job {job.id}: {reason.text}", reason.jobs) for reason in reasons]
