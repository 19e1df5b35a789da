"""How `fairshare` starts a job: where the constraints and hooks allow, preempting if it may."""

from collections.abc import Callable
from functools import partial

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events import Job, Machine, Match, Reservation
from matchlog.policies import History, Plan
from matchlog.policies.accounting.hooks import MachineFilter, MachineRank, Victim
from matchlog.policies.builtin.fairshare.order import Shares
from matchlog.policies.builtin.fairshare.preemption import Preemption
from matchlog.policies.dispatch.dispatcher import Terms
from matchlog.policies.dispatch.pool_summary import summary_of
from matchlog.policies.matching.job_ad import job_ad
from matchlog.policies.placement.fit import Fill


class FairTerms(Terms):
    def __init__(
        self,
        history: History,
        shares: Shares,
        fill: Fill | None,
        machine_filter: MachineFilter | None,
        machine_rank: MachineRank | None,
        victim: Victim | None,
    ) -> None:
        super().__init__(fill)
        survey = summary_of(history)
        self._history = history
        self._shares = shares
        self.excluded = survey.excluded
        self._constraint = survey.knobs.expression("NEGOTIATOR_JOB_CONSTRAINT")
        self.machine_filter = machine_filter
        self._machine_rank = machine_rank
        self._preemption = Preemption(history, shares, victim)
        self.preempts = self._preemption.is_possible
        self.tells_jobs_apart = bool(machine_filter or self._constraint or (victim and self.preempts))

    def start(self, plan: Plan, job: Job) -> Match | None:
        party = self._shares.party_of(job)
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
            self._shares.charge(party, self._shares.accountant.cost(match.shares))
            self._shares.served.setdefault(party, job.id)
        return match

    def reserve(self, plan: Plan, job: Job) -> Reservation | None:
        return plan.reserve(job, where=self._where(job)) if self.meets_constraint(job) else None

    def _preempt(self, plan: Plan, job: Job, place: Callable[..., Match | None]) -> Match | None:
        """A machine that would evict one job for another does not keep room for it either."""
        overruled = self._preemption.outranked_reservations(plan, job)
        for each in overruled:
            plan.unreserve(each)
        match = (place() if overruled else None) or self._preemption.make_way(plan, job, place)
        for each in overruled:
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
