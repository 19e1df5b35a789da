"""Allocation rounds: each group negotiates for its quota and its part of the surplus, then unused quota is shared."""

import math
from collections import defaultdict

from matchlog.classad import evaluate
from matchlog.classad.values import literal
from matchlog.events.ads.convert import UNQUEUED
from matchlog.policies.accounting import Group, idle_demand
from matchlog.policies.builtin.htcondor.cycle import NegotiationCycle
from matchlog.policies.builtin.htcondor.pie import negotiate_with
from matchlog.policies.builtin.htcondor.submitter_ads import SubmitterAd


def negotiate(cycle: NegotiationCycle) -> None:
    """Run one negotiation cycle, adding its matches to the plan."""
    if cycle.usage.has_groups:
        _AllocationRounds(cycle).run()
    else:
        negotiate_with(cycle, cycle.submitters())


class _AllocationRounds:
    def __init__(self, cycle: NegotiationCycle) -> None:
        self._cycle = cycle
        self._usage = usage = cycle.usage
        self._tree = tree = usage.tree
        tree.assign_quotas(cycle.slot_weights.quota_total)
        self._members: dict[Group, list[str]] = {group: [] for group in tree.groups}
        self._demand = dict.fromkeys(tree.groups, 0.0)
        demand = self._queued_demand() if cycle.ads is None else self._advertised_demand(cycle.ads)
        for name in cycle.submitters():
            group = usage.group_of(name)
            self._members[group].append(name)
            self._demand[group] += demand.get(name, 0.0)
        regrouped = [group for group in tree.groups[1:] if group.autoregroups]
        self._members[tree.root] += [name for group in regrouped for name in self._members[group]]
        self._regroups = bool(regrouped)

    def _advertised_demand(self, ads: dict[str, dict[str, SubmitterAd]]) -> dict[str, float]:
        is_weighted = self._cycle.settings.knobs.flag("NEGOTIATOR_USE_WEIGHTED_DEMAND")
        return {name: sum(ad.weight if is_weighted else ad.jobs for ad in each.values()) for name, each in ads.items()}

    def _queued_demand(self) -> dict[str, float]:
        running, knobs = self._running_demand(), self._cycle.settings.knobs
        return running | {
            name: running.get(name, 0.0) + idle_demand(queue, knobs) for name, queue in self._cycle.queues.items()
        }

    def _running_demand(self) -> dict[str, float]:
        """The demand of running jobs. Schedds report demand, so a claim with no job in a queue adds none."""
        cycle, accountant = self._cycle, self._usage.accountant
        is_weighted = cycle.settings.knobs.flag("NEGOTIATOR_USE_WEIGHTED_DEMAND")
        if cycle.history.job(UNQUEUED + "1") is None:
            if not is_weighted:
                return {name: account.running for name, account in accountant.accounts.items()}
            if cycle.settings.uses_weights:
                return accountant.usage()
        demand = defaultdict[str, float](float)
        for job in cycle.history.running:
            if not job.id.startswith(UNQUEUED):
                weights = (accountant.stated_weight(each.machine, each.cpus, each.resources) for each in job.shares)
                demand[self._usage.submitter_of(job)] += sum(weights) if is_weighted else 1
        return demand

    def run(self) -> None:
        held = self._usage.by_group
        for _ in range(self._cycle.settings.rounds):
            allocated = self._tree.allocate(self._demand)
            if self._regroups:
                self._tree.root.quota = allocated[self._tree.root] = self._cycle.slot_weights.quota_total
            self._round(allocated)
            short = {group: held[group] for group in allocated if held[group] < allocated[group]}
            if not short:
                return
            self._demand |= short

    def _round(self, allocated: dict[Group, float]) -> None:
        cycle, root = self._cycle, self._tree.root
        start = dict(self._usage.by_group)
        shares_surplus = any(group.accepts_surplus for group in self._tree.groups[1:])
        is_anyone_short = any(start[group] < (allocated[group] if shares_surplus else group.quota) for group in start)
        for group in sorted(allocated, key=lambda each: self._sort_key(each, allocated[each])):
            if allocated[group] <= 0 or (start[group] >= allocated[group] and not cycle.settings.preempts):
                continue
            extra = max(allocated[group], group.quota) - start[group]
            # HTCondor scales a shortfall by the largest one, and 0 / 0 leaves the group with nothing.
            quota = 0 if extra > 0 and not is_anyone_short else int(start[group] + min(extra, self._headroom(group)))
            cycle.allowed[group] = max(quota, cycle.allowed.get(group, 0))
            negotiate_with(cycle, self._members[group], quota, None if self._regroups and group is root else group)

    def _headroom(self, group: Group) -> float:
        """What is left under the quota of each subtree that holds the group and refuses surplus."""
        if not self._cycle.settings.enforces_quotas:
            return math.inf
        # The sum is taken afresh, not read from `by_subtree`: the caller truncates it, so its rounding matters.
        rooms = (
            (each.configured if each.is_static else each.subtree_quota)
            - sum(self._usage.by_group[member] for member in each.subtree())
            for each in group.lineage()
            if not each.accepts_surplus
        )
        return max(0.0, min(rooms, default=math.inf))

    def _sort_key(self, group: Group, allocated: float) -> tuple[bool, float]:
        ad = {
            "accountinggroup": literal(group.name),
            "groupquota": repr(group.quota),
            "groupresourcesallocated": repr(allocated),
            "groupresourcesinuse": repr(self._usage.by_group[group]),
        }
        key = evaluate(self._cycle.settings.group_sort or "0", ad, now=self._cycle.history.now)
        return self._regroups and group is self._tree.root, key if isinstance(key, int | float) else math.inf
