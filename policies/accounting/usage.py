"""Who holds how much, as one negotiation counts it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from matchlog.classad.values import literal
from matchlog.events.model import Job
from matchlog.policies.accounting import Accountant, Group, GroupTree, Knobs, Standing, submitter_of
from matchlog.policies.history import History
from matchlog.policies.matching.job_ad import Texts


class Ledger:
    def __init__(self, history: History, knobs: Knobs) -> None:
        self.accountant = history.fold(Accountant)
        self.tree = GroupTree(knobs)
        self.has_groups = len(self.tree.groups) > 1
        self.usage = defaultdict(float, self.accountant.usage())
        self.group_usage = self.tree.totals(self.usage)
        #: HTCondor tells a held slot of its group's quota only once an earlier negotiation has worked that out.
        self.knows_remote_groups = False
        self._now_ms = history.now_ms
        self._domain = knobs.domain
        self._standings: dict[str, Standing] = {}
        self._groups: dict[str, Group] = {}

    def submitter_of(self, job: Job) -> str:
        holding = self.accountant.holdings.get(job.id)
        return holding.submitter if holding else submitter_of(job, self._domain)

    def standing(self, submitter: str) -> Standing:
        if submitter not in self._standings:
            self._standings[submitter] = self.accountant.standing(submitter, self._now_ms, self.tree)
        return self._standings[submitter]

    def group_of(self, submitter: str) -> Group:
        if submitter not in self._groups:
            self._groups[submitter] = self.tree.group_of(submitter)
        return self._groups[submitter]

    def charge(self, submitter: str, weight: float) -> None:
        self.usage[submitter] += weight
        self.group_usage[self.group_of(submitter)] += weight

    def subtree_usage(self, group: Group) -> float:
        return sum(self.group_usage[each] for each in group.subtree())

    def submitter_attrs(self, submitter: str) -> Texts:
        """What the negotiator adds to a job's ad."""
        priority = repr(self.standing(submitter).priority)
        attrs = {
            "submitteruserprio": priority,
            "submittorprio": priority,
            "submitteruserresourcesinuse": repr(self.usage[submitter]),
        }
        if self.has_groups:
            group = self.group_of(submitter)
            attrs["submittergroup"] = attrs["submitternegotiatinggroup"] = literal(group.name)
            attrs["submittergroupquota"] = repr(group.quota)
            attrs["submittergroupresourcesinuse"] = repr(self.group_usage[group])
        return attrs

    def remote_attrs(self, holder: str, index: int) -> Texts:
        """What it adds to a held slot's ad. Usage changes with each match, so that is read from `usage_attrs`."""
        standing = self.standing(holder)
        attrs = {
            "remoteuserprio": repr(float(np.float32(min(standing.priority, 3e38)))),
            "remoteuserfloor": str(standing.floor),
            "remoteuserresourcesinuse": "TARGET.UsageOfHolders[MY.HolderIndex]",
            "holderindex": str(index),
        }
        if self.has_groups and self.knows_remote_groups:
            group = self.group_of(holder)
            attrs["remotegroup"], attrs["remotegroupquota"] = literal(group.name), repr(group.quota)
            attrs["remotegroupresourcesinuse"] = "TARGET.UsageOfGroups[MY.HolderIndex]"
        return attrs

    def usage_attrs(self, holders: list[str]) -> Texts:
        return {
            "usageofholders": _list_of(self.usage[holder] for holder in holders),
            "usageofgroups": _list_of(self.group_usage[self.group_of(holder)] for holder in holders),
        }


def _list_of(amounts: Iterable[float]) -> str:
    return f"{{{', '.join(map(repr, amounts))}}}"
