"""The state that the steps of one negotiation cycle share."""

from collections.abc import Hashable
from typing import NamedTuple

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events.ads.convert import UNQUEUED
from matchlog.events.model import Job
from matchlog.policies.accounting import Group, GroupTree, Knobs, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter, MachineRank, UserPriority, Victim
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer
from matchlog.policies.builtin.htcondor.requests import ResourceRequests
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.builtin.htcondor.slot_list import SlotList
from matchlog.policies.builtin.htcondor.slot_weights import SlotWeights
from matchlog.policies.history import History
from matchlog.policies.matching.job_ad import job_ad
from matchlog.policies.plan import Plan
from matchlog.policies.reasons import Reason


class Hooks(NamedTuple):
    """The policy's options. `accounting.hooks` describes each."""

    user_priority: UserPriority | None
    job_order: JobOrder | None
    machine_filter: MachineFilter | None
    machine_rank: MachineRank | None
    victim: Victim | None


class NegotiationCycle:
    def __init__(self, history: History, plan: Plan, hooks: Hooks, unadvertised: set[str]) -> None:
        self.history = history
        self.plan = plan
        self.hooks = hooks
        self.settings = NegotiatorKnobs(Knobs(history.config))
        self.usage = usage = Usage(history, GroupTree(self.settings.knobs))
        self.slot_weights = SlotWeights(plan, usage, self.settings, unadvertised, history.now)
        self.slot_list = SlotList(
            plan,
            self.slot_weights,
            usage,
            self.settings,
            is_first_cycle=not history.fold(NegotiationTimer).has_negotiated,
        )
        self.queues = submitter_queues(history)
        for match in plan.matches.values():  # The jobs that the schedd has started on its claims.
            if job := history.job(match.job):
                usage.charge(usage.submitter_of(job), usage.accountant.cost(match.shares))
        self._requests: dict[str, ResourceRequests] = {}
        #: For explanations: each submitter's slice of their last spin, and the most that each group was allowed.
        self.slices: dict[str, float] = {}
        self.allowed: dict[Group, float] = {}
        self.reasons: dict[Hashable, Reason | None] = {}

    def submitters(self) -> list[str]:
        """Everyone with a job in a queue, idle or running. One who is known only from a claimed slot is left out."""
        running = self.usage.accountant.usage().keys() - self.queues.keys()
        if self.history.job(UNQUEUED + "1") is not None:
            running &= {self.usage.submitter_of(job) for job in self.history.running if not job.id.startswith(UNQUEUED)}
        return sorted(running | self.queues.keys())

    def requests(self, submitter: str) -> ResourceRequests:
        if submitter not in self._requests:
            self._requests[submitter] = ResourceRequests(self.plan, self.queues[submitter], self.hooks.job_order)
        return self._requests[submitter]

    def meets_constraint(self, job: Job) -> bool:
        """Whether the job passes NEGOTIATOR_JOB_CONSTRAINT."""
        constraint = self.settings.job_constraint
        return not constraint or is_true(evaluate(constraint, job_ad(job), now=self.history.now))
