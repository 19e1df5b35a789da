"""The state that the steps of one negotiation cycle share."""

from collections.abc import Hashable
from typing import NamedTuple

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events.ads.convert import UNQUEUED
from matchlog.events.model import Job
from matchlog.events.queue import Queue
from matchlog.policies.accounting import Group, GroupTree, Knobs, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter, MachineRank, UserPriority, Victim
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.chance import chance
from matchlog.policies.builtin.htcondor.claim_reuse import HiddenRoom
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer
from matchlog.policies.builtin.htcondor.requests import ResourceRequests, schedd_name
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.builtin.htcondor.slot_list import SlotList
from matchlog.policies.builtin.htcondor.slot_weights import SlotWeights
from matchlog.policies.builtin.htcondor.submitter_ads import SubmitterAd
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
    def __init__(self, history: History, plan: Plan, hooks: Hooks, hidden: HiddenRoom) -> None:
        self.history = history
        self.plan = plan
        self.hooks = hooks
        self.settings = NegotiatorKnobs(Knobs(history.config))
        self.usage = usage = Usage(history, GroupTree(self.settings.knobs))
        self.slot_weights = SlotWeights(plan, usage, self.settings, hidden, history.now)
        timer, ties = history.fold(NegotiationTimer), chance(self.settings.knobs, "slots")
        self.slot_list = SlotList(
            plan, self.slot_weights, usage, self.settings, ties, is_first_cycle=not timer.has_negotiated
        )
        #: Each submitter's ads by schedd, or None if they are as good as the queues themselves.
        self.ads: dict[str, dict[str, SubmitterAd]] | None = None
        #: The idle jobs of each submitter who is known to have any.
        self.queues = submitter_queues(history)
        if timer.submitter_ads is not None:
            self.ads = {}
            for schedd, name, ad in timer.submitter_ads.at(history.now_ms):
                self.ads.setdefault(name, {})[schedd] = ad
            self.queues = {name: queue for name, queue in self.queues.items() if self._schedds(name, queue)}
        for match in plan.matches.values():  # The jobs that the schedd has started on its claims.
            if job := history.job(match.job):
                usage.charge(usage.submitter_of(job), usage.accountant.cost(match.shares))
        for claim in hidden.idle_claims:
            usage.charge(claim.submitter, usage.accountant.cost(claim.match.shares))
        self._requests: dict[str, list[ResourceRequests]] = {}
        #: For explanations: each submitter's slice of their last spin, and the most that each group was allowed.
        self.slices: dict[str, float] = {}
        self.allowed: dict[Group, float] = {}
        #: By submitter and schedd: the jobs that were offered, if the last turn ended for want of more.
        self.cut_short: dict[tuple[str, str], set[str]] = {}
        self.reasons: dict[Hashable, Reason | None] = {}

    def submitters(self) -> list[str]:
        """Everyone with a job in a queue, idle or running. One who is known only from a claimed slot is left out."""
        if self.ads is not None:
            return sorted(self.ads)
        running = self.usage.accountant.usage().keys() - self.queues.keys()
        if self.history.job(UNQUEUED + "1") is not None:
            running &= {self.usage.submitter_of(job) for job in self.history.running if not job.id.startswith(UNQUEUED)}
        return sorted(running | self.queues.keys())

    def requests(self, submitter: str) -> list[ResourceRequests]:
        """The submitter's jobs in each schedd, in the order of their turns."""
        if submitter not in self._requests:
            queues = self._schedds(submitter, self.queues[submitter])
            self._requests[submitter] = [ResourceRequests(self.plan, each, self.hooks.job_order) for each in queues]
        return self._requests[submitter]

    def _schedds(self, submitter: str, queue: Queue) -> list[Queue]:
        """The queue's part in each schedd that has advertised idle jobs of the submitter's."""
        queues = queue.grouped_by(schedd_name)
        if self.ads is None:
            return list(queues.values())
        ads = self.ads.get(submitter, {})
        return [queues[schedd] for schedd, ad in ads.items() if ad.idle and schedd in queues]

    def meets_constraint(self, job: Job) -> bool:
        """Whether the job passes NEGOTIATOR_JOB_CONSTRAINT."""
        constraint = self.settings.job_constraint
        return not constraint or is_true(evaluate(constraint, job_ad(job), now=self.history.now))
