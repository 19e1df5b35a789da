"""The `fairshare` policy: its options, and the loop over submitters."""

from matchlog.events import Job
from matchlog.policies import History, Plan
from matchlog.policies.accounting import job_order_with, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter, MachineRank, UserPriority, Victim
from matchlog.policies.builtin.fairshare.admission import FairSharePlacer
from matchlog.policies.builtin.fairshare.order import FairShareOrder
from matchlog.policies.builtin.fairshare.reasons import why_behind, why_deferred, why_excluded
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.dispatch.starvation import rounds_without_starvation
from matchlog.policies.dispatch.user_queue import UserQueue
from matchlog.policies.placement.fit import Fill


def fairshare(
    history: History,
    *,
    fill: Fill | None = None,
    reservations: int = 1,
    user_priority: UserPriority | None = None,
    job_order: JobOrder | None = None,
    machine_filter: MachineFilter | None = None,
    machine_rank: MachineRank | None = None,
    victim: Victim | None = None,
) -> Plan:
    """Fair share by HTCondor's configuration: whoever is furthest below their share starts their next job.

    The first jobs that lack only room get `reservations`, and the rest may backfill. `fill` is "breadth" or "depth".
    Each of the other options is a function that replaces one step.
    """
    plan = Plan(history)
    order = FairShareOrder(history, user_priority)
    placer = FairSharePlacer(history, plan, order, fill, machine_filter, machine_rank, victim)
    backfiller = Backfiller(history, plan, history.idle, placer, reservations)
    job_key = job_order_with(job_order)
    queues = submitter_queues(history)

    def queue_of(job: Job) -> UserQueue:
        return UserQueue(backfiller, queues[order.usage.submitter_of(job)], job_key)

    for _ in backfiller.rounds() if user_priority else rounds_without_starvation(history, backfiller, queue_of):
        if not backfiller.is_done:
            order.take_turns(backfiller, {name: UserQueue(backfiller, jobs, job_key) for name, jobs in queues.items()})
    plan.explain_with(
        lambda job: (
            why_excluded(history, plan, placer, job)
            or backfiller.why_held_back(job)
            or why_deferred(plan, placer, job)
            or why_behind(history, plan, order, job)
        )
    )
    return plan
