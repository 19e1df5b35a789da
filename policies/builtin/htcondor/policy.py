"""The `htcondor` policy: the schedd reuses its claims, and then the negotiator runs if it is due."""

from matchlog.policies.accounting.hooks import JobOrder, MachineFilter, MachineRank, UserPriority, Victim
from matchlog.policies.builtin.htcondor.claim_reuse import ScheddClaims, has_leftovers, hide_room, use_claims
from matchlog.policies.builtin.htcondor.cycle import Hooks, NegotiationCycle
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer
from matchlog.policies.builtin.htcondor.reasons import between_negotiations, explain
from matchlog.policies.builtin.htcondor.rounds import negotiate
from matchlog.policies.history import History
from matchlog.policies.plan import Plan, working_copy_of


def htcondor(
    history: History,
    *,
    user_priority: UserPriority | None = None,
    job_order: JobOrder | None = None,
    machine_filter: MachineFilter | None = None,
    machine_rank: MachineRank | None = None,
    victim: Victim | None = None,
) -> Plan:
    """Match as HTCondor does, by the pool's knobs. Each option is a function that replaces one step."""
    plan = Plan(history)
    working = working_copy_of(plan)
    working.round_as_negotiator(True)
    _run_daemons(history, plan, Hooks(user_priority, job_order, machine_filter, machine_rank, victim))
    working.round_as_negotiator(False)  # Whatever a caller adds to the plan is held to the caps strictly.
    return plan


def _run_daemons(history: History, plan: Plan, hooks: Hooks) -> None:
    """Add the schedd's and the negotiator's matches to the plan, and ask for the next cycle."""
    timer, claims = history.fold(NegotiationTimer), history.fold(ScheddClaims)
    idle_claims = use_claims(history, plan, claims, hooks.job_order, hooks.machine_filter) if claims.open else []
    if len(plan.matches) == len(history.idle):
        return
    if not timer.is_due:
        plan.wake_at(timer.due_ms / 1000)
        plan.explain_with(lambda job: between_negotiations(timer))
        return
    released = claims.unadvertised(history.now_ms) if timer.interval_ms else {}
    cycle = NegotiationCycle(history, plan, hooks, hide_room(plan, idle_claims, released))
    negotiate(cycle)
    plan.explain_with(lambda job: explain(cycle, job))
    if len(plan.matches) < len(history.idle):
        if claims.uses_leftovers and any(has_leftovers(plan.machine(name)) for name in cycle.slot_list.matched):
            plan.wake_at(history.now)
        elif (
            plan.matches
            or idle_claims
            or _has_news(timer, claims, history.now_ms)
            or cycle.slot_list.may_change_with_time()
        ):
            plan.wake_at(min([timer.retry_ms(history.now_ms), *timer.reschedules_after(history.now_ms)]) / 1000)
            plan.wake_at(timer.first_after(history.now_ms, cycle.slot_list.least_retirement) / 1000)


def _has_news(timer: NegotiationTimer, claims: ScheddClaims, now_ms: int) -> bool:
    """Whether a startd or a schedd has yet to tell the collector of a change."""
    return bool(claims.unadvertised(now_ms)) or (
        timer.submitter_ads is not None and timer.submitter_ads.are_stale(now_ms)
    )
