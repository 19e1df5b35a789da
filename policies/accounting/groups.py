"""The tree of accounting groups that GROUP_NAMES describes, and each group's quota.

Quota that one group does not use goes to others: first within its parent's subtree, and then further up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from matchlog.policies.accounting.knobs import Knobs

ROOT = "<none>"
#: HTCondor's accountant looks for this name, whatever NICE_USER_ACCOUNTING_GROUP_NAME says.
_NICE_USER = "nice-user"


@dataclass(eq=False)
class Group:
    name: str
    parent: Group | None = field(default=None, repr=False)
    #: Slot weight if `is_static`, else a fraction of what the parent's static children leave.
    configured: float = 0.0
    is_static: bool = False
    accepts_surplus: bool = False
    autoregroups: bool = False
    children: list[Group] = field(default_factory=list, repr=False)
    #: The quota of the whole subtree, and of the group's own submitters. `GroupTree.assign_quotas` sets both.
    subtree_quota: float = 0.0
    quota: float = 0.0

    def lineage(self) -> Iterator[Group]:
        """The group and its ancestors, up to the root."""
        group: Group | None = self
        while group is not None:
            yield group
            group = group.parent

    def subtree(self) -> list[Group]:
        """The group and its descendants, breadth first."""
        groups = [self]
        for group in groups:
            groups += group.children
        return groups


class GroupTree:
    """Without GROUP_NAMES it is the root alone. As in HTCondor, a group whose parent is not named is ignored."""

    def __init__(self, knobs: Knobs) -> None:
        self._knobs = knobs
        self.root = Group(ROOT, accepts_surplus=True)
        self._named = {"": self.root}
        for name in sorted(knobs.text("GROUP_NAMES").replace(",", " ").split(), key=str.lower):
            parent = self._named.get(name.lower().rpartition(".")[0])
            if parent is not None and name.lower() not in (*self._named, ROOT):
                group = self._named[name.lower()] = _read_group(name, parent, knobs)
                parent.children.append(group)
        #: Breadth first, with the root first.
        self.groups = self.root.subtree()
        self._of_submitter: dict[str, Group] = {}
        self._default_factors: dict[str, float] = {}

    def group_of(self, submitter: str) -> Group:
        """`a.b.user@domain` joins the deepest group that is defined on the path `a.b`."""
        if submitter not in self._of_submitter:
            path = submitter.partition("@")[0].lower().rpartition(".")[0]
            while path not in self._named:
                path = path.rpartition(".")[0]
            self._of_submitter[submitter] = self._named[path]
        return self._of_submitter[submitter]

    def default_factor(self, submitter: str) -> float:
        """The priority factor of a submitter to whom no admin has given one."""
        if submitter not in self._default_factors:
            self._default_factors[submitter] = self._read_default_factor(submitter)
        return self._default_factors[submitter]

    def _read_default_factor(self, submitter: str) -> float:
        knobs = self._knobs
        if submitter.startswith(_NICE_USER):
            return knobs.number("NICE_USER_PRIO_FACTOR", least=1)
        if factor := knobs.number(f"GROUP_PRIO_FACTOR_{self.group_of(submitter).name}"):
            return factor
        is_remote = knobs.text("ACCOUNTANT_LOCAL_DOMAIN") not in ("", submitter.partition("@")[2])
        return knobs.number("REMOTE_PRIO_FACTOR" if is_remote else "DEFAULT_PRIO_FACTOR", least=1)

    def totals(self, by_submitter: Mapping[str, float]) -> dict[Group, float]:
        """For every group, the sum over its own submitters, of usage or of demand."""
        totals = dict.fromkeys(self.groups, 0.0)
        for submitter, amount in by_submitter.items():
            totals[self.group_of(submitter)] += amount
        return totals

    def assign_quotas(self, total: float) -> None:
        """Set every group's quota, for a pool of `total` slot weight."""
        oversubscribes = self._knobs.flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION")
        self.root.subtree_quota = total
        for group in self.groups:
            whole, given = group.subtree_quota, 0.0
            static = sum(child.configured for child in group.children if child.is_static)
            dynamic = sum(child.configured for child in group.children if not child.is_static)
            for_static = static if oversubscribes and whole > 0 else min(static, whole)
            scales = max(0.0, whole - for_static) / max(1.0, dynamic), for_static / (static or 1)
            for child in group.children:
                child.subtree_quota = child.configured * scales[child.is_static]
                given += child.subtree_quota
            group.quota = whole if oversubscribes and group is not self.root else max(0.0, whole - given)

    def allocate(self, demand: Mapping[Group, float]) -> dict[Group, float]:
        """What each group's own submitters may hold: their demand up to its quota, and then a share of any surplus."""
        return _allocate(self.root, demand, in_whole_slots=not self._knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS"))


def _read_group(name: str, parent: Group, knobs: Knobs) -> Group:
    is_static = bool(knobs.text(f"GROUP_QUOTA_{name}"))
    return Group(
        name,
        parent,
        configured=knobs.number(f"GROUP_QUOTA_{name}" if is_static else f"GROUP_QUOTA_DYNAMIC_{name}"),
        is_static=is_static,
        accepts_surplus=knobs.flag(f"GROUP_ACCEPT_SURPLUS_{name}", knobs.flag("GROUP_ACCEPT_SURPLUS")),
        autoregroups=knobs.flag(f"GROUP_AUTOREGROUP_{name}", knobs.flag("GROUP_AUTOREGROUP")),
    )


# Sharing surplus

#: Divides a surplus, given each group's unmet demand and quota. Returns each group's part, and what is left.
_Split = Callable[[float, list[float], list[float]], tuple[list[float], float]]


def _allocate(root: Group, demand: Mapping[Group, float], *, in_whole_slots: bool) -> dict[Group, float]:
    allocation = _Allocation(root, demand)
    allocation.share_surplus(root, lambda group: group.quota - allocation.allocated[group], _by_quota)
    if in_whole_slots:
        allocation.share_surplus(root, allocation.take_back_fraction, _round_robin)
    return allocation.allocated


class _Allocation:
    """What each group has been allocated so far, and the demand that it still has."""

    def __init__(self, root: Group, demand: Mapping[Group, float]) -> None:
        self.allocated = {group: min(demand.get(group, 0.0), group.quota) for group in root.subtree()}
        self._unmet = {group: demand.get(group, 0.0) - given for group, given in self.allocated.items()}

    def share_surplus(self, group: Group, spare: Callable[[Group], float], split: _Split) -> float:
        """Share out what a subtree has to spare, bottom-up. Returns what nobody in it demands."""
        surplus = spare(group)
        for child in group.children:
            surplus += self.share_surplus(child, spare, split)
        return self._offer(group, surplus, split) if group.children else surplus

    def take_back_fraction(self, group: Group) -> float:
        fraction = self.allocated[group] % 1
        self.allocated[group] -= fraction
        self._unmet[group] = round(self._unmet[group] + fraction)
        return fraction

    def _offer(self, group: Group, surplus: float, split: _Split) -> float:
        receivers = [child for child in group.children if child.accepts_surplus]
        demands = [*map(self._unmet_in_subtree, receivers), self._unmet[group]]
        parts, left = split(surplus, demands, [*(child.subtree_quota for child in receivers), group.quota])
        for child, part in zip(receivers, parts, strict=False):
            if part > 0:
                self._offer(child, part, split)
        self.allocated[group] += parts[-1]
        self._unmet[group] -= parts[-1]
        return left

    def _unmet_in_subtree(self, group: Group) -> float:
        return self._unmet[group] + sum(
            self._unmet_in_subtree(child) for child in group.children if child.accepts_surplus
        )


def _by_quota(surplus: float, demands: list[float], quotas: list[float]) -> tuple[list[float], float]:
    """In proportion to quota, repeated as demands are met, and then equally among the groups with no quota."""
    if surplus >= sum(demands):
        return demands, surplus - sum(demands)
    parts, demands = [0.0] * len(demands), list(demands)
    for weights in (quotas, [1.0] * len(demands)):
        while surplus > 0 and (whole := sum(weight for weight, want in zip(weights, demands, strict=True) if want > 0)):
            given, has_filled = 0.0, False
            for index, want in enumerate(demands):
                if want > 0:
                    part = surplus * (weights[index] / whole)
                    has_filled |= part > want
                    part = min(part, want)
                    parts[index] += part
                    demands[index] -= part
                    given += part
            surplus = max(0.0, surplus - given) if has_filled else 0.0
    return parts, surplus


def _round_robin(surplus: float, demands: list[float], quotas: list[float]) -> tuple[list[float], float]:
    """In whole slots, to each group in turn: the largest quota first, and then the largest demand."""
    parts = [0.0] * len(demands)
    order = sorted(range(len(demands)), key=lambda index: (-quotas[index], -demands[index]))
    while surplus >= 1 and (receivers := [index for index in order if demands[index] > parts[index]]):
        each = max(1, math.floor(surplus / len(receivers)))
        for index in receivers:
            part = min(each, demands[index] - parts[index])
            parts[index] += part
            surplus -= part
            if surplus < each:
                break
    return parts, surplus
