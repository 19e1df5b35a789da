"""One submitter's turn in a spin: each job in order takes the first slot of its match list, until the slice is used."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from matchlog.events.model import Job
from matchlog.policies.builtin.htcondor.claim_reuse import limits_of
from matchlog.policies.builtin.htcondor.cycle import NegotiationCycle
from matchlog.policies.builtin.htcondor.matchlist import COST, IDLE, KIND, NO_OFFERS, SLOT, MatchList, Offers, Slice
from matchlog.policies.builtin.htcondor.requests import ResourceRequests
from matchlog.policies.plan import Plan, working_copy_of


def take_turn(
    cycle: NegotiationCycle, submitter: str, requests: ResourceRequests, pie_slice: Slice, room: float, may_exceed: bool
) -> bool:
    """Returns whether that schedd could use more for the submitter. `room` is what is left under their ceiling.

    With `may_exceed`, preemption by rank goes on after the slice is used.
    """
    plan, settings, hooks = cycle.plan, cycle.settings, cycle.hooks
    has_hooks = bool(hooks.machine_filter or hooks.machine_rank or hooks.victim)
    cached: tuple[int, bool] | None = None
    matchlist = MatchList(NO_OFFERS, pie_slice)
    is_limited = False
    for job, previous in _offered(cycle, submitter, requests):
        by_rank_only = pie_slice.used >= pie_slice.limit
        if (by_rank_only and not may_exceed) or pie_slice.used >= room:
            return True
        if _is_over_cap(plan, job):
            requests.skip_autocluster()
            continue
        if job.members or job.spread:
            if by_rank_only or not _place_parallel(cycle, submitter, job, pie_slice):
                requests.skip_autocluster()
            continue
        if cached != (requests.autocluster, by_rank_only) or not cycle.slot_list.may_reuse(
            matchlist.offers, job, submitter
        ):
            cached = (requests.autocluster, by_rank_only)
            matchlist = MatchList(cycle.slot_list.offers(job, submitter, by_rank_only=by_rank_only), pie_slice)
        for offer in matchlist.draw(partial(_order_by_hooks, cycle, job) if has_hooks else None):
            takers = _takers(cycle, requests, job, previous, int(offer[SLOT]))
            if _match(cycle, submitter, job, takers, offer, pie_slice, matchlist):
                break
        else:
            is_limited |= matchlist.is_limited
            if matchlist.is_limited and not (settings.preempts or settings.uses_weights):
                return True
            if not len(matchlist.offers):  # If offers remain, a hook refused them, maybe only for this job.
                requests.skip_autocluster()
    # HTCondor tests the ceiling before it finds that no job is left.
    return is_limited or pie_slice.used >= min(pie_slice.limit, room)


def _offered(cycle: NegotiationCycle, submitter: str, requests: ResourceRequests) -> Iterator[tuple[Job, Job | None]]:
    """The jobs that the schedd offers, each with the one before it if that is of the same autocluster."""
    limit = cycle.settings.offer_limit
    first = {job.id for job in islice(_within_constraint(cycle, requests), limit)} if limit else None
    cycle.cut_short.pop((submitter, requests.schedd), None)
    previous, autocluster = None, -1
    for job in _within_constraint(cycle, requests):
        if first is not None and job.id not in first:
            cycle.cut_short[submitter, requests.schedd] = first
            return
        yield job, previous if requests.autocluster == autocluster else None
        previous, autocluster = job, requests.autocluster


def _within_constraint(cycle: NegotiationCycle, requests: ResourceRequests) -> Iterator[Job]:
    for job in requests:
        if cycle.meets_constraint(job):
            yield job
        else:
            requests.skip_autocluster()


def _takers(
    cycle: NegotiationCycle, requests: ResourceRequests, job: Job, previous: Job | None, slot: int
) -> list[Job]:
    """The jobs to which the schedd would give a slot that was matched for this one, best first.

    A series of like jobs is one request, which names only its first job. For each further slot the schedd looks
    through the submitter's whole queue, so it may pick a job that the negotiator has rejected.
    """
    if previous is None or not (earlier := requests.passed_over(job, slot, cycle.slot_list.accepting)):
        return [job]
    earlier = [each for each in earlier if _could_take(cycle, each, job, slot)]
    return [*earlier, job] if earlier and requests.is_one_request(previous, job, cycle.meets_constraint) else [job]


def _could_take(cycle: NegotiationCycle, other: Job, job: Job, slot: int) -> bool:
    if other.members or other.spread:
        return False
    machine, holder, hooks = cycle.slot_list.machine(slot), cycle.slot_list.holder(slot), cycle.hooks
    return (
        limits_of(cycle.plan, other, machine) == limits_of(cycle.plan, job, machine)
        and bool(hooks.machine_filter is None or hooks.machine_filter(other, machine))
        and (hooks.victim is None or holder is None or hooks.victim(other, holder) is not None)
    )


def _is_over_cap(plan: Plan, job: Job) -> bool:
    if "concurrencylimits" in job.attrs and plan.blocking_limits(job):
        return True
    working = working_copy_of(plan)
    return working.tells_accounts_apart and working.is_capped(job)


def _match(
    cycle: NegotiationCycle,
    submitter: str,
    job: Job,
    takers: list[Job],
    offer: list[float],
    pie_slice: Slice,
    matchlist: MatchList,
) -> bool:
    slot, cost = int(offer[SLOT]), offer[COST]
    for taker in takers:
        if cycle.slot_list.take(taker, submitter, slot, cost):
            break
    else:
        cycle.slot_list.refuse(slot)
        return False
    cycle.usage.charge(submitter, cost)
    pie_slice.spend(cost, is_idle=offer[KIND] == IDLE)
    if cycle.settings.caches_lists and len(again := cycle.slot_list.offer_again(job, submitter, slot)):
        matchlist.put_back(again[0])
    return True


def _place_parallel(cycle: NegotiationCycle, submitter: str, job: Job, pie_slice: Slice) -> bool:
    """HTCondor leaves parallel jobs to its dedicated scheduler. Here one takes its turn, and Plan places it."""
    allows, rank = cycle.hooks.machine_filter, cycle.hooks.machine_rank
    if not pie_slice.fits_idle(job.cpus):
        return False
    match = cycle.plan.place(job, where=allows and partial(allows, job), rank=rank and partial(rank, job))
    if match is not None:
        cost = cycle.usage.accountant.cost(match.shares)
        cycle.usage.charge(submitter, cost)
        pie_slice.spend(cost, is_idle=True)
    return match is not None


def _order_by_hooks(cycle: NegotiationCycle, job: Job, offers: Offers) -> list[int]:
    """The indexes of the offers that the hooks allow, in the order that they prefer."""
    hooks, slot_list = cycle.hooks, cycle.slot_list
    slots = offers[:, SLOT].astype(int).tolist()
    order = list(range(len(slots)))
    if (allows := hooks.machine_filter) is not None:
        order = [index for index in order if allows(job, slot_list.machine(slots[index]))]
    if (victim := hooks.victim) is not None:
        keys = {index: victim(job, holder) for index in order if (holder := slot_list.holder(slots[index]))}
        order = [index for index in order if keys.get(index, 0) is not None]
        # The victims change places among themselves, so that the hook never puts one before an idle slot.
        victims = iter(sorted((index for index in order if index in keys), key=keys.__getitem__, reverse=True))
        order = [next(victims) if index in keys else index for index in order]
    if (rank := hooks.machine_rank) is not None:
        order.sort(key=lambda index: rank(job, slot_list.machine(slots[index])), reverse=True)
    return order
