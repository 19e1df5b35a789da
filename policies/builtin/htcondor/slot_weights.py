"""The first step of a negotiation cycle: which slots count, what they weigh, and how large the pool is."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events.ads.convert import has_consumption_policy, is_site
from matchlog.events.model import Machine
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.claim_reuse import HiddenRoom
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.layout import safe_references
from matchlog.policies.matching.slot_ad import claim_ad
from matchlog.policies.plan import Plan

#: Without preemption, the collector sends only these of a claimed slot, and the attributes that they read.
_CLAIMED_SLOT_PROJECTION = (
    "name mytype state activity startdipaddr accountinggroup owner remoteuser requirements slotweight "  # noqa: SIM905
    "concurrencylimits".split()
)


class SlotWeights:
    """Each array has an item for each machine.

    Building this also takes out of `usage` the jobs on slots that NEGOTIATOR_SLOT_CONSTRAINT leaves out.
    """

    def __init__(self, plan: Plan, usage: Usage, settings: NegotiatorKnobs, hidden: HiddenRoom, now: float) -> None:
        slots = self.slots = plan.slots(opening=True)
        self.counts = self._meeting(settings.slot_constraint)
        in_pool_size = self.counts & self._meeting(settings.size_constraint)
        # A claimed static slot is weighed through its job, so its ad need not be kept up to date in the columns.
        is_claimed_static = slots.having(_is_static) & (slots.free("cpus") < 0)
        is_weighed = self.counts & ~is_claimed_static
        self.has_sites = bool(slots.having(_is_site).any())
        self.weights = np.ones(len(slots))
        if usage.accountant.weighs_cores and not self.has_sites:
            self.weights[:] = np.maximum(slots.free("cpus"), 0)
        elif settings.uses_weights:
            weights = slots[is_weighed].numbers(f"MY.SlotWeight ?: ({settings.slot_weight})")
            self.weights[is_weighed] = np.where((weights >= 0) & (weights < np.inf), weights, 1.0)
        self.is_idle = is_weighed & (slots.free("cpus") > 0)
        claimed = 0
        for name, cpus in (hidden.claimed + hidden.unadvertised).items():
            row = bisect_left(range(len(slots)), name, key=slots.name_at)
            self.is_idle[row] &= slots[row].free_cpus > cpus
            # A dynamic slot's ad goes at once, so its cores are in no ad until the partitionable slot's next.
            if usage.accountant.weighs_cores and not (self.has_sites or slots[row].static):
                self.weights[row] = max(self.weights[row] - cpus, 0)
                claimed += hidden.claimed[name] if in_pool_size[row] else 0
        #: The slots that stay in the pool after a match, and the resources that jobs may consume on them.
        self.is_reusable = slots.having(has_consumption_policy) | slots.having(_is_site)
        consumable = {name for machine in slots[self.is_reusable] for name in machine.resources if "*" not in name}
        self.consumed = ["cpus", *sorted(consumable)]

        holdings = usage.accountant.holdings
        left_out = {job.id for machine in slots[~self.counts] for job in plan.jobs_on(machine)} & holdings.keys()
        for job_id in sorted(left_out):
            usage.charge(holdings[job_id].submitter, -holdings[job_id].weight)
        if settings.size_constraint and not settings.preempts:
            unsized = (
                left_out | {*_failing_once_trimmed(plan, slots, settings.size_constraint, now)}
            ) & holdings.keys()
        else:
            unsized = {job.id for machine in slots[~in_pool_size] for job in plan.jobs_on(machine)} & holdings.keys()
        held = sum(usage.accountant.usage().values()) - sum(holdings[job_id].weight for job_id in sorted(unsized))
        self.total = float(self.weights[in_pool_size & ~is_claimed_static].sum()) + held + claimed
        #: What group quotas divide. With slot weights off, a partitionable slot counts there for each free core.
        cores = slots[in_pool_size & ~slots.having(_is_static) & ~slots.having(_is_site)].free("cpus")
        self.quota_total = self.total if settings.uses_weights else self.total + float((cores.clip(0) - 1).sum())
        counted = Counter(usage.accountant.weights) - Counter(holdings[job_id].weight for job_id in left_out)
        least_held = min(counted, default=np.inf)
        self.least_weight = float(self.weights[is_weighed].min(initial=least_held))

    def _meeting(self, constraint: str) -> NDArray[np.bool_]:
        return self.slots.truth(constraint) if constraint else np.ones(len(self.slots), bool)

    def preemptible(self, settings: NegotiatorKnobs) -> Candidates:
        """The machines on which some job might be preempted."""
        if not settings.preempts:
            return self.slots[:0]
        return self.slots[self.counts if settings.preempts_by_priority else self.counts & self.slots.having(_has_rank)]


def _failing_once_trimmed(plan: Plan, slots: Candidates, constraint: str, now: float) -> Iterator[str]:
    """The jobs whose slots fail the constraint, as the negotiator sees them when it does not consider preemption."""
    for machine in slots:
        for job in plan.jobs_on(machine):
            share = next((share for share in job.shares if share.machine == machine.name), None)
            if share and not is_true(evaluate(constraint, _trimmed(claim_ad(machine, job, share)), now=now)):
                yield job.id


def _trimmed(ad: Texts) -> Texts:
    kept, pending = {}, list(_CLAIMED_SLOT_PROJECTION)
    while pending:
        if (name := pending.pop()) in ad and name not in kept:
            kept[name] = ad[name]
            pending += safe_references(ad[name]).names
    return kept


def _is_static(machine: Machine) -> bool:
    return machine.static


def _is_site(machine: Machine) -> bool:
    return is_site(machine.attrs)


def _has_rank(machine: Machine) -> bool:
    return not {machine.attrs.get("rank", "0"), machine.attrs.get("currentrank", "0")} <= {"0", "0.0"}
