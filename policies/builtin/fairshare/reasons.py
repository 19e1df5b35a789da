"""Why `fairshare` left a job waiting, where the cause is the policy's order or constraints."""

from matchlog.events import Job
from matchlog.policies import History, Plan, Reason
from matchlog.policies.builtin.fairshare.admission import FairSharePlacer
from matchlog.policies.builtin.fairshare.order import FairShareOrder, Submitter
from matchlog.policies.builtin.fairshare.preemption import DEEP_QUEUE
from matchlog.words import listed


def why_excluded(history: History, plan: Plan, placer: FairSharePlacer, job: Job) -> Reason | None:
    """The constraint or hook that keeps the job from every machine that is large enough."""
    if not placer.meets_constraint(job):
        text = f"NEGOTIATOR_JOB_CONSTRAINT is not true of it: {history.config['NEGOTIATOR_JOB_CONSTRAINT']}"
        return Reason("constraint", text, waiting_helps=False)
    return _why_filtered(plan, placer, job)


def _why_filtered(plan: Plan, placer: FairSharePlacer, job: Job) -> Reason | None:
    if job.members or job.spread or not (placer.excluded or placer.machine_filter):
        return None
    suitable = plan.candidates(job, ranked=False)
    included = [machine for machine in suitable if machine.name not in placer.excluded]
    if suitable and not included:
        return Reason("constraint", "NEGOTIATOR_SLOT_CONSTRAINT leaves out every free machine that suits it.")
    if included and placer.machine_filter and not any(placer.machine_filter(job, machine) for machine in included):
        return Reason("policy", "The machine_filter hook refused every free machine that suits it.")
    return None


def why_deferred(plan: Plan, placer: FairSharePlacer, job: Job) -> Reason | None:
    if (victim := placer.deferred_victim(plan, job)) is None:
        return None
    text = (
        f"It might preempt job {victim.id} by priority, but with over {DEEP_QUEUE} jobs waiting "
        "that is tried only once in each NEGOTIATOR_INTERVAL."
    )
    return Reason("interval", text, (victim.id,))


def why_behind(history: History, plan: Plan, order: FairShareOrder, job: Job) -> Reason | None:
    """The other users who were given room in this cycle, or who had it reserved."""
    submitter = order.submitter_of(job)
    reserved = filter(None, map(history.job, plan.reservations))
    ahead = {order.submitter_of(each): each.id for each in reserved} | order.first_started
    ahead.pop(submitter, None)
    if not ahead or job.id in plan.reservations:
        return None
    rule = "Fair share" if order.user_priority is None else "The user_priority hook"
    others = listed([_describe(order, other) for other in list(ahead)[:3]] + [""] * (len(ahead) - 3), 3)
    verb = "gave room to" if ahead.keys() & order.first_started.keys() else "reserved room for"
    text = f"{rule} {verb} {others} before this job of {_describe(order, submitter)}."
    return Reason("priority", text, tuple(ahead.values())[:3])


def _describe(order: FairShareOrder, submitter: Submitter) -> str:
    group = submitter.group
    quota = f", its group {order.usage.by_subtree[group]:g} of {group.subtree_quota:g}" if group.parent else ""
    standing = submitter.standing
    return f"{standing.name} (priority {standing.priority:,.2f}, holding {order.held_by(submitter):g}{quota})"
