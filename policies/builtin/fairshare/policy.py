from collections.abc import Callable
from functools import lru_cache
from typing import Any

from matchlog.events import Job
from matchlog.policies import History, Plan
from matchlog.policies.accounting import job_order_key, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter, MachineRank, UserPriority, Victim
from matchlog.policies.builtin.fairshare.admission import FairTerms
from matchlog.policies.builtin.fairshare.order import Shares
from matchlog.policies.builtin.fairshare.reasons import why_barred, why_behind
from matchlog.policies.dispatch.dispatcher import Dispatcher
from matchlog.policies.dispatch.starvation import patient_rounds
from matchlog.policies.dispatch.user_queue import Line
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
    shares = Shares(history, user_priority)
    terms = FairTerms(history, shares, fill, machine_filter, machine_rank, victim)
    dispatcher = Dispatcher(history, plan, history.idle, terms, reservations)
    order = job_order_key if job_order is None else ahead_of_the_usual_order(job_order)
    queues = submitter_queues(history)

    def line_of(job: Job) -> Line:
        return Line(dispatcher, queues[shares.submitter_of(job)], order)

    for _ in dispatcher.rounds() if user_priority else patient_rounds(history, dispatcher, line_of):
        for line in shares.turns([Line(dispatcher, queue, order) for queue in queues.values()]):
            if dispatcher.is_done:
                break
            line.offer_head()
    plan.explain_with(
        lambda job: (
            why_barred(history, plan, terms, job)
            or dispatcher.why_held_back(job)
            or why_behind(history, plan, shares, job)
        )
    )
    return plan


@lru_cache(maxsize=16)  # A queue finds its index again by the key's identity.
def ahead_of_the_usual_order(job_order: JobOrder) -> Callable[[Job], Any]:
    return lambda job: (job_order(job), job_order_key(job))
