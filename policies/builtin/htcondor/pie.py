"""Spins of the pie: each submitter gets a slice by priority, and what they leave is cut up again.

One submitter's turn: their jobs in order, each to the head of its match list, until their slice is used.
"""

import math
import sys
from functools import partial
from itertools import groupby

from matchlog.events.model import Job
from matchlog.policies.accounting import ROOT, Group
from matchlog.policies.accounting.hooks import User
from matchlog.policies.builtin.htcondor.cycle import Cycle
from matchlog.policies.builtin.htcondor.matchlist import COST, IDLE, KIND, NO_OFFERS, SLOT, MatchList, Offers, Slice
from matchlog.policies.plan import Plan


def take_turn(cycle: Cycle, submitter: str, pie: Slice, room: float, *, is_generous: bool) -> bool:
    """Says whether the submitter could use more. In a generous turn, preemption by rank goes on past the slice."""
    plan, settings, hooks = cycle.plan, cycle.settings, cycle.hooks
    requests = cycle.requests(submitter)
    has_hooks = bool(hooks.machine_filter or hooks.machine_rank or hooks.victim)
    cached: tuple[int, bool] | None = None
    matchlist = MatchList(NO_OFFERS, pie)
    is_limited = False
    for job in requests:
        by_rank_only = pie.used >= pie.limit
        if (by_rank_only and not is_generous) or pie.used >= room:
            return True
        if not cycle.is_offered(job) or _is_over_cap(plan, job):
            requests.skip_like()
            continue
        if job.members or job.spread:
            if by_rank_only or not _place_in_parts(cycle, submitter, job, pie):
                requests.skip_like()
            continue
        if cached != (requests.kind, by_rank_only) or not cycle.market.may_reuse(matchlist.offers, job, submitter):
            cached = (requests.kind, by_rank_only)
            matchlist = MatchList(cycle.market.offers(job, submitter, by_rank_only=by_rank_only), pie)
        for offer in matchlist.draw(partial(_as_hooks_say, cycle, job) if has_hooks else None):
            if _match(cycle, submitter, job, offer, pie, matchlist):
                break
        else:
            is_limited |= matchlist.is_limited
            if matchlist.is_limited and not (settings.preempts or settings.uses_weights):
                return True
            if not len(matchlist.offers):  # Else a hook has turned them down, perhaps for this job alone.
                requests.skip_like()
    # HTCondor tests the ceiling before it finds that no job is left.
    return is_limited or pie.used >= min(pie.limit, room)


def _is_over_cap(plan: Plan, job: Job) -> bool:
    if "concurrencylimits" in job.attrs and plan.blocking_limits(job):
        return True
    return plan._tells_accounts_apart and plan._is_capped(job)


def _match(cycle: Cycle, submitter: str, job: Job, offer: list[float], pie: Slice, matchlist: MatchList) -> bool:
    slot, cost = int(offer[SLOT]), offer[COST]
    if not cycle.market.take(job, submitter, slot, cost):
        return False
    cycle.usage.charge(submitter, cost)
    pie.spend(cost, is_idle=offer[KIND] == IDLE)
    if cycle.settings.caches_lists and len(again := cycle.market.offer_again(job, submitter, slot)):
        matchlist.put_back(again[0])
    return True


def _place_in_parts(cycle: Cycle, submitter: str, job: Job, pie: Slice) -> bool:
    """HTCondor leaves a parallel job to another scheduler. Here it waits its turn, and Plan finds its machines."""
    allows, rank = cycle.hooks.machine_filter, cycle.hooks.machine_rank
    if not pie.fits_idle(job.cpus):
        return False
    match = cycle.plan.place(job, where=allows and partial(allows, job), rank=rank and partial(rank, job))
    if match is not None:
        cost = cycle.usage.accountant.cost(match.shares)
        cycle.usage.charge(submitter, cost)
        pie.spend(cost, is_idle=True)
    return match is not None


def _as_hooks_say(cycle: Cycle, job: Job, offers: Offers) -> list[int]:
    hooks, market = cycle.hooks, cycle.market
    slots = offers[:, SLOT].astype(int).tolist()
    order = list(range(len(slots)))
    if (allows := hooks.machine_filter) is not None:
        order = [index for index in order if allows(job, market.machine(slots[index]))]
    if (victim := hooks.victim) is not None:
        keys = {index: victim(job, holder) for index in order if (holder := market.holder(slots[index]))}
        order = [index for index in order if keys.get(index, 0) is not None]
        # The victims change places among themselves, so that the hook never puts one before an idle slot.
        victims = iter(sorted((index for index in order if index in keys), key=keys.__getitem__, reverse=True))
        order = [next(victims) if index in keys else index for index in order]
    if (rank := hooks.machine_rank) is not None:
        order.sort(key=lambda index: rank(job, market.machine(slots[index])), reverse=True)
    return order


def serve(cycle: Cycle, submitters: list[str], quota: float = math.inf, group: Group | None = None) -> None:
    """Negotiate for one group's submitters. Those who want no more are taken off the list."""
    usage = cycle.usage
    size = min(cycle.survey.total, quota)
    if below_floor := [name for name in submitters if usage.by_submitter[name] < usage.standing(name).floor]:
        _Pie(cycle, below_floor, size, quota, group, is_for_floors=True).spin()
    tiers = _tiers(cycle, submitters)
    for tier in tiers:
        members = list(tier)
        _Pie(cycle, tier, size, quota, group).spin()
        size -= sum(usage.by_submitter[name] for name in members)
    submitters[:] = [name for tier in tiers for name in tier]


def _tiers(cycle: Cycle, submitters: list[str]) -> list[list[str]]:
    """With a hook, those who tie share one pie, and those after them share what is left of it."""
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
    """Nothing is rounded, and the arithmetic is in HTCondor's order, since a slice's last bit can decide a match."""

    def __init__(
        self,
        cycle: Cycle,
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
        # A site's weight says nothing of how many jobs it can take, so HTCondor's manual asks for this knob there.
        self._is_unlimited = cycle.settings.ignores_priorities or cycle.survey.has_sites
        self._shares: dict[str, float] = {}
        self._group_room = math.inf

    def spin(self) -> None:
        is_first = True
        while self._submitters and not self._cycle.market.is_empty() and self._spin_once(is_first):
            is_first = False

    def _spin_once(self, is_first: bool) -> bool:
        """Says whether another spin could do more."""
        cycle, submitters, preempts = self._cycle, self._submitters, self._cycle.settings.preempts
        is_generous = is_first and preempts
        if not is_generous and self._room_in_quota() <= 0:
            return False
        if not preempts:
            submitters[:] = [name for name in submitters if name in cycle.queues]
        self._cut()
        left = whole = sum(self._limits(name)[0] for name in submitters)
        if not preempts and left <= 0:
            return False
        if is_first:
            submitters.sort(key=self._order)
        count = len(submitters)
        for name in list(submitters):
            if not is_generous and self._room_in_quota() <= 0:
                break
            limit, idle_limit = self._limits(name)
            standing = self._usage.standing(name)
            pie = Slice(min(limit, left, standing.floor if self._is_for_floors else math.inf), idle_limit, left)
            room = math.inf if standing.ceiling is None else standing.ceiling - int(self._usage.by_submitter[name])
            least = cycle.survey.least_weight
            if name in cycle.queues and not is_first and pie.limit < least:
                continue
            may_play = name in cycle.queues and room > 0 and room >= least
            if not (may_play and take_turn(cycle, name, pie, room, is_generous=is_generous)):
                submitters.remove(name)
            left = pie.left
        return not self._is_for_floors and (left < whole or len(submitters) < count)

    def _room_in_quota(self) -> float:
        return math.inf if self._group is None else self._quota - self._usage.by_group[self._group]

    def _cut(self) -> None:
        priorities = {name: self._usage.standing(name).priority for name in self._submitters}
        top, norm = max(priorities.values(), default=0.0), 0.0
        for priority in priorities.values():
            norm += top / priority  # Not `sum`, which rounds less from Python 3.12 on.
        self._shares = {name: top / (priority * norm) for name, priority in priorities.items()}
        self._group_room = max(0.0, self._room_in_quota())
        if not self._is_for_floors:
            self._cycle.slices.update((name, share * self._size) for name, share in self._shares.items())

    def _limits(self, name: str) -> tuple[float, float]:
        """What the submitter may take in all, and of idle slots."""
        limit = max(0.0, self._shares[name] * self._size - self._usage.by_submitter[name])
        limit = sys.float_info.max if self._is_unlimited else limit
        idle_limit = min(limit, self._group_room)
        return limit if self._cycle.settings.preempts else idle_limit, idle_limit

    def _order(self, name: str) -> tuple[float, float, str]:
        held = self._usage.by_submitter[name]
        due = held + self._limits(name)[0]
        return self._usage.standing(name).priority, held / due if due > 0 else math.inf, name
