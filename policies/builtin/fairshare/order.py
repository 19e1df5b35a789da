"""Who holds how much of the pool as a cycle goes on, and so whose turn it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heapreplace
from typing import Any

from matchlog.classad import evaluate
from matchlog.classad.values import literal
from matchlog.events import Job
from matchlog.policies import History
from matchlog.policies.accounting import Accountant, Group, Standing, submitter_of
from matchlog.policies.accounting.hooks import User, UserPriority
from matchlog.policies.dispatch.pool_summary import number_or, summary_of
from matchlog.policies.dispatch.user_queue import Line
from matchlog.policies.rules.caps import TOLERANCE


@dataclass(eq=False)
class Party:
    """A submitter, with what the plan has given them and taken from them so far."""

    standing: Standing
    group: Group
    usage: float
    #: One of their jobs.
    sample: Job


@dataclass(order=True)
class _Waiter:
    key: Any
    party: Party = field(compare=False)
    line: Line = field(compare=False)


class Shares:
    def __init__(self, history: History, user_priority: UserPriority | None) -> None:
        survey = summary_of(history)
        self.accountant = history.fold(Accountant)
        self.user_priority = user_priority
        self.tree = tree = survey.groups
        self._now_ms = history.now_ms
        self._parties: dict[str, Party] = {}
        #: The first job that the plan has started for each party.
        self.served: dict[Party, str] = {}
        self._sort_expression = history.config.get("GROUP_SORT_EXPR") and survey.knobs.expression("GROUP_SORT_EXPR")
        self._ignores_shares = survey.knobs.flag("NEGOTIATOR_IGNORE_USER_PRIORITIES")
        self._group_keys: dict[Group, Any] = {}
        #: The usage of each group's own submitters, and of the group with all its descendants.
        self.own = dict.fromkeys(tree.groups, 0.0)
        self.whole = dict.fromkeys(tree.groups, 0.0)
        if tree.root.children:
            for group, usage in tree.totals(self.accountant.usage()).items():
                self._charge_group(group, usage)

    def submitter_of(self, job: Job) -> str:
        return submitter_of(job, self.accountant.domain)

    def party_of(self, job: Job) -> Party:
        submitter = self.submitter_of(job)
        party = self._parties.get(submitter)
        if party is None:
            standing = self.accountant.standing(submitter, self._now_ms, self.tree)
            party = self._parties[submitter] = Party(standing, self.tree.group_of(submitter), standing.usage, job)
        return party

    def charge(self, party: Party, weight: float) -> None:
        party.usage += weight
        self._charge_group(party.group, weight)

    def _charge_group(self, group: Group, weight: float) -> None:
        self.own[group] += weight
        for each in group.lineage():
            self.whole[each] += weight
            if each.parent is self.tree.root and self._group_keys:
                for kin in each.subtree():
                    self._group_keys.pop(kin, None)
        self._group_keys.pop(group, None)

    # Quotas

    def is_guaranteed(self, group: Group, weight: float) -> bool:
        """Whether the group could take that much more without any surplus."""
        return all(usage + weight <= quota + TOLERANCE for usage, quota in self.levels(group).values())

    def levels(self, group: Group) -> dict[str, tuple[float, float]]:
        """Usage and quota from the top of the tree down: of each ancestor, of the group, and of its own submitters."""
        path = reversed([*group.lineage()][:-1])
        levels = {each.name: (self.whole[each], each.subtree_quota) for each in path}
        left = group.subtree_quota - sum(child.subtree_quota for child in group.children)
        return levels | {f"{group.name}.": (self.own[group], max(0.0, left))}

    # Order

    def user_key(self, party: Party) -> Any:
        """Least first. Counting the next core makes shares inversely proportional to priorities from the very first."""
        share = (party.usage >= party.standing.floor, self.load(party, party.usage + 1))
        return share if self.user_priority is None else (self.hooked(party), *share)

    def load(self, party: Party, usage: float) -> float:
        """How well served the party would be with that usage. Unless shares count, priority alone decides."""
        return party.standing.priority * (1 if self._ignores_shares else usage)

    def hooked(self, party: Party) -> Any:
        assert self.user_priority is not None
        account, owner = party.standing.name.partition("@")[0], party.sample.owner
        is_owners = f".{account}".endswith(f".{owner}")  # An owner's own name may have dots in it.
        group, _, user = (account.removesuffix(owner)[:-1], "", owner) if is_owners else account.rpartition(".")
        return self.user_priority(User(user, group, party.standing.priority, party.usage))

    def group_key(self, group: Group) -> Any:
        if group not in self._group_keys:
            fullness = [fullness_of(*level) for level in self.levels(group).values()]
            self._group_keys[group] = (self._configured_key(group), fullness)
        return self._group_keys[group]

    def _configured_key(self, group: Group) -> float:
        if not self._sort_expression:
            return 0.0
        amounts = {"groupquota": group.quota, "groupresourcesinuse": self.own[group]}
        ad = {name: literal(value) for name, value in {"accountinggroup": group.name, **amounts}.items()}
        return number_or(evaluate(self._sort_expression, ad, now=self._now_ms / 1000), math.inf)

    def turns(self, lines: Sequence[Line]) -> Iterator[Line]:
        """Whose next job to offer: first while groups are within their quotas, and then for the surplus."""
        if self.tree.root.children:
            yield from self._turns(lines, guaranteed=True)
        yield from self._turns(lines, guaranteed=False)

    def _turns(self, lines: Sequence[Line], *, guaranteed: bool) -> Iterator[Line]:
        heaps: dict[Group, list[_Waiter]] = {}
        for line in lines:
            party = self.party_of(line.oldest)
            heaps.setdefault(party.group, []).append(_Waiter(self._waiter_key(party, line.oldest), party, line))
        for heap in heaps.values():
            heapify(heap)
        while heaps:
            if len(heaps) == 1:
                group = next(iter(heaps))
            else:
                group = min(heaps, key=lambda group: (self.group_key(group), heaps[group][0].key))
            heap = heaps[group]
            party, line = heap[0].party, heap[0].line
            if (job := line.head) is None or (guaranteed and not self.is_guaranteed(group, self.asked(job))):
                heappop(heap)
                if not heap:
                    del heaps[group]
            elif (key := self._waiter_key(party, job)) != heap[0].key:
                heapreplace(heap, _Waiter(key, party, line))
            else:
                yield line

    def _waiter_key(self, party: Party, job: Job) -> Any:
        return self.user_key(party), job.position

    def asked(self, job: Job) -> float:
        """What the job would be charged on a machine that gave it just what it asks for."""
        parts = job.members or (job,)
        return sum(self.accountant.weight("", part.cpus, part.resources) for part in parts)


def fullness_of(usage: float, quota: float) -> tuple[bool, float]:
    """Least first: by the part of the quota in use, and then those with no quota, by usage."""
    return (False, usage / quota) if quota > 0 else (True, usage)
