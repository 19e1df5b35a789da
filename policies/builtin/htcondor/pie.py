"""Spins of the pie: each submitter gets a slice of the pool by priority, and what is left over is divided again."""

import math
import sys
from itertools import groupby

from matchlog.policies.accounting import ROOT, Group
from matchlog.policies.accounting.hooks import User
from matchlog.policies.builtin.htcondor.cycle import NegotiationCycle
from matchlog.policies.builtin.htcondor.matchlist import Slice
from matchlog.policies.builtin.htcondor.requests import ResourceRequests
from matchlog.policies.builtin.htcondor.submitter_turn import take_turn


def negotiate_with(
    cycle: NegotiationCycle, submitters: list[str], quota: float = math.inf, group: Group | None = None
) -> None:
    """Negotiate for one group's submitters. Those who want no more are taken off the list."""
    usage = cycle.usage
    size = min(cycle.slot_weights.total, quota)
    if below_floor := [name for name in submitters if usage.by_submitter[name] < usage.standing(name).floor]:
        _Pie(cycle, below_floor, size, quota, group, is_for_floors=True).spin()
    tiers = _tiers(cycle, submitters)
    for tier in tiers:
        members = list(tier)
        _Pie(cycle, tier, size, quota, group).spin()
        size -= sum(usage.by_submitter[name] for name in members)
    submitters[:] = [name for tier in tiers for name in tier]


def _tiers(cycle: NegotiationCycle, submitters: list[str]) -> list[list[str]]:
    """The submitters grouped by the `user_priority` hook's key. Each tier divides what the earlier ones have left."""
    hook, usage = cycle.hooks.user_priority, cycle.usage
    if hook is None:
        return [list(submitters)]
    keys = {}
    for name in submitters:
        group = usage.group_of(name).name
        user = name.partition("@")[0] if group == ROOT else name.partition("@")[0].rpartition(".")[2]
        keys[name] = hook(
            User(user, "" if group == ROOT else group, usage.standing(name).priority, usage.by_submitter[name])
        )
    return [list(tier) for _, tier in groupby(sorted(submitters, key=keys.__getitem__), key=keys.__getitem__)]


class _Pie:
    """One pie and its spins. The arithmetic follows HTCondor's step by step, since rounding can decide a match."""

    def __init__(
        self,
        cycle: NegotiationCycle,
        submitters: list[str],
        size: float,
        quota: float,
        group: Group | None,
        *,
        is_for_floors: bool = False,
    ) -> None:
        self._cycle = cycle
        self._usage = cycle.usage
        self._submitters = submitters
        self._size = size
        self._quota = quota
        self._group = group
        self._is_for_floors = is_for_floors
        # A site's weight says nothing of how many jobs it can take, so HTCondor's manual says to set
        # NEGOTIATOR_IGNORE_USER_PRIORITIES where there are sites.
        self._is_unlimited = cycle.settings.ignores_priorities or cycle.slot_weights.has_sites
        self._shares: dict[str, float] = {}
        self._group_room = math.inf
        self._requests: dict[str, list[ResourceRequests]] = {}
        #: What this spin has yet to give out.
        self._left = 0.0

    def spin(self) -> None:
        is_first = True
        while self._submitters and not self._cycle.slot_list.is_empty() and self._spin_once(is_first):
            is_first = False

    def _spin_once(self, is_first: bool) -> bool:
        """Returns whether another spin could match more."""
        cycle, submitters, preempts = self._cycle, self._submitters, self._cycle.settings.preempts
        may_exceed = is_first and preempts
        if not may_exceed and self._room_in_quota() <= 0:
            return False
        if not preempts:
            submitters[:] = [name for name in submitters if name in cycle.queues]
        self._compute_shares()
        self._left = whole = sum(self._limits(name)[0] * (len(self._schedds(name)) or 1) for name in submitters)
        if not preempts and whole <= 0:
            return False
        if is_first:
            submitters.sort(key=self._order)
        count = self._turns()
        for name in list(submitters):
            if not may_exceed and self._room_in_quota() <= 0:
                break
            schedds = self._schedds(name)
            schedds[:] = [each for each in schedds if self._take_turn(name, each, is_first, may_exceed)]
            if not schedds:
                submitters.remove(name)
        return not self._is_for_floors and (self._left < whole or self._turns() < count)

    def _take_turn(self, name: str, requests: ResourceRequests, is_first: bool, may_exceed: bool) -> bool:
        """Returns whether to keep that schedd of the submitter's for the next spin. Each gets a slice of its own."""
        limit, idle_limit = self._limits(name)
        standing, least = self._usage.standing(name), self._cycle.slot_weights.least_weight
        limit = min(limit, self._left, standing.floor if self._is_for_floors else math.inf)
        if (not is_first and limit < least) or (not may_exceed and self._room_in_quota() <= 0):
            return True
        room = math.inf if standing.ceiling is None else standing.ceiling - int(self._usage.by_submitter[name])
        pie_slice = Slice(limit, idle_limit, self._left)
        wants_more = room > 0 and room >= least and take_turn(self._cycle, name, requests, pie_slice, room, may_exceed)
        self._left = pie_slice.left
        return wants_more

    def _schedds(self, name: str) -> list[ResourceRequests]:
        """The submitter's idle jobs in each schedd that still wants more."""
        if name not in self._requests:
            self._requests[name] = list(self._cycle.requests(name)) if name in self._cycle.queues else []
        return self._requests[name]

    def _turns(self) -> int:
        return sum(len(self._schedds(name)) or 1 for name in self._submitters)

    def _room_in_quota(self) -> float:
        return math.inf if self._group is None else self._quota - self._usage.by_group[self._group]

    def _compute_shares(self) -> None:
        priorities = {name: self._usage.standing(name).priority for name in self._submitters}
        top, norm = max(priorities.values(), default=0.0), 0.0
        for priority in priorities.values():
            norm += top / priority  # Not `sum`, which rounds less from Python 3.12 on.
        self._shares = {name: top / (priority * norm) for name, priority in priorities.items()}
        self._group_room = max(0.0, self._room_in_quota())
        if not self._is_for_floors:
            self._cycle.slices.update((name, share * self._size) for name, share in self._shares.items())

    def _limits(self, name: str) -> tuple[float, float]:
        """The most slot weight that the submitter may still take: in all, and from idle slots."""
        limit = max(0.0, self._shares[name] * self._size - self._usage.by_submitter[name])
        limit = sys.float_info.max if self._is_unlimited else limit
        idle_limit = min(limit, self._group_room)
        return limit if self._cycle.settings.preempts else idle_limit, idle_limit

    def _order(self, name: str) -> tuple[float, float, str]:
        held = self._usage.by_submitter[name]
        due = held + self._limits(name)[0]
        return self._usage.standing(name).priority, held / due if due > 0 else math.inf, name
