"""Why `fairshare` left a job waiting, where the cause is the policy's own and not the plan's."""

from matchlog.events import Job
from matchlog.policies import History, Plan, Reason
from matchlog.policies.builtin.fairshare.admission import FairTerms
from matchlog.policies.builtin.fairshare.order import Party, Shares
from matchlog.words import listed


def why_barred(history: History, plan: Plan, terms: FairTerms, job: Job) -> Reason | None:
    """The constraint or hook that keeps the job from every machine that is large enough."""
    if not terms.meets_constraint(job):
        text = f"NEGOTIATOR_JOB_CONSTRAINT is not true of it: {history.config['NEGOTIATOR_JOB_CONSTRAINT']}"
        return Reason("constraint", text, waiting_helps=False)
    return _why_filtered(plan, terms, job)


def _why_filtered(plan: Plan, terms: FairTerms, job: Job) -> Reason | None:
    if job.members or job.spread or not (terms.excluded or terms.machine_filter):
        return None
    suitable = plan.candidates(job, ranked=False)
    included = [machine for machine in suitable if machine.name not in terms.excluded]
    if suitable and not included:
        return Reason("constraint", "NEGOTIATOR_SLOT_CONSTRAINT leaves out every free machine that suits it.")
    if included and terms.machine_filter and not any(terms.machine_filter(job, machine) for machine in included):
        return Reason("policy", "The machine_filter hook refused every free machine that suits it.")
    return None


def why_behind(history: History, plan: Plan, shares: Shares, job: Job) -> Reason | None:
    """The other users who were given room in this cycle, or who had it reserved."""
    party = shares.party_of(job)
    reserved = filter(None, map(history.job, plan.reservations))
    ahead = {shares.party_of(each): each.id for each in reserved} | shares.served
    ahead.pop(party, None)
    if not ahead or job.id in plan.reservations:
        return None
    rule = "Fair share" if shares.user_priority is None else "The user_priority hook"
    others = listed([_standing(shares, other) for other in list(ahead)[:3]] + [""] * (len(ahead) - 3), 3)
    verb = "gave room to" if ahead.keys() & shares.served.keys() else "reserved room for"
    text = f"{rule} {verb} {others} before this job of {_standing(shares, party)}."
    return Reason("priority", text, tuple(ahead.values())[:3])


def _standing(shares: Shares, party: Party) -> str:
    group = party.group
    quota = f", its group {shares.whole[group]:g} of {group.subtree_quota:g}" if group.parent else ""
    return f"{party.standing.name} (priority {party.standing.priority:,.2f}, holding {party.usage:g}{quota})"
