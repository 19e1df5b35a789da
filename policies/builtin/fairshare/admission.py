"""How `fairshare` starts a job: where the constraints and hooks allow, preempting if it may."""

from collections.abc import Callable
from functools import partial

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events import Job, Machine, Match, Reservation
from matchlog.policies import History, Plan
from matchlog.policies.accounting.hooks import MachineFilter, MachineRank, Victim
from matchlog.policies.accounting.pool_summary import summary_of
from matchlog.policies.builtin.fairshare.order import FairShareOrder
from matchlog.policies.builtin.fairshare.preemption import Preemption
from matchlog.policies.dispatch.placer import Placer
from matchlog.policies.matching.job_ad import job_ad
from matchlog.policies.placement.fit import Fill


class FairSharePlacer(Placer):
    """Applies the pool's constraints and the machine hooks, and charges each start to its submitter."""

    def __init__(
        self,
        history: History,
        plan: Plan,
        order: FairShareOrder,
        fill: Fill | None,
        machine_filter: MachineFilter | None,
        machine_rank: MachineRank | None,
        victim: Victim | None,
    ) -> None:
        super().__init__(fill)
        summary = summary_of(history)
        self._history = history
        self._order = order
        self.excluded = summary.excluded
        self._constraint = summary.knobs.expression("NEGOTIATOR_JOB_CONSTRAINT")
        self.machine_filter = machine_filter
        self._machine_rank = machine_rank
        self._preemption = Preemption(history, plan, order, victim)
        self.preempts = self._preemption.is_possible
        self.tells_jobs_apart = bool(machine_filter or self._constraint or (victim and self.preempts))

    def start(self, plan: Plan, job: Job) -> Match | None:
        if not self.meets_constraint(job):
            return None
        place = partial(
            plan.place,
            job,
            fill=self.fill,
            where=self._where(job),
            rank=None if self._machine_rank is None else partial(self._machine_rank, job),
        )
        match = place() or (self._preempt(plan, job, place) if self.preempts else None)
        if match is not None:
            submitter = self._order.submitter_of(job)
            self._order.charge(submitter, self._order.usage.accountant.cost(match.shares))
            self._order.first_started.setdefault(submitter, job.id)
        return match

    def reserve(self, plan: Plan, job: Job) -> Reservation | None:
        return plan.reserve(job, where=self._where(job)) if self.meets_constraint(job) else None

    def may_preempt(self, plan: Plan, job: Job) -> bool:
        preemption = self._preemption
        return preemption.may_find_victims(plan, job) or bool(preemption.outranked_reservations(plan, job))

    def deferred_victim(self, plan: Plan, job: Job) -> Job | None:
        return self._preemption.deferred_victim(plan, job, self._where(job))

    def _preempt(self, plan: Plan, job: Job, place: Callable[..., Match | None]) -> Match | None:
        """Try again without the reservations of jobs that the machine ranks below this one, and then by evicting."""
        outranked = self._preemption.outranked_reservations(plan, job)
        for each in outranked:
            plan.unreserve(each)
        match = (place() if outranked else None) or self._preemption.preempt_for(plan, job, place)
        for each in outranked:
            self.reserve(plan, each)
        return match

    def meets_constraint(self, job: Job) -> bool:
        return not self._constraint or is_true(evaluate(self._constraint, job_ad(job), now=self._history.now))

    def _where(self, job: Job) -> Callable[[Machine], object] | None:
        if not self.excluded and self.machine_filter is None:
            return None
        return lambda machine: (
            machine.name not in self.excluded and (self.machine_filter is None or self.machine_filter(job, machine))
        )
