"""One submitter's turn: their jobs in order, each to the head of its match list, until their slice is used."""

from functools import partial

from matchlog.events.model import Job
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
    cycle.ledger.charge(submitter, cost)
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
        cost = cycle.ledger.accountant.cost(match.shares)
        cycle.ledger.charge(submitter, cost)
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
