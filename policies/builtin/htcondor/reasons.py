"""Why the negotiator left a job waiting. Plan adds the reasons that would hold under any policy."""

from matchlog.events.model import Job
from matchlog.policies.builtin.htcondor.cycle import NegotiationCycle
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer
from matchlog.policies.builtin.htcondor.requests import schedd_name
from matchlog.policies.builtin.htcondor.submitter_ads import SubmitterAd
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.reasons import Reason
from matchlog.policies.reasons.rules import retiring
from matchlog.policies.rules.retirement import retirement_end_ms
from matchlog.words import instant


def between_negotiations(timer: NegotiationTimer) -> Reason:
    text = f"Its submitter had no claim that suited it, and the negotiator next runs at {instant(timer.due_ms)}."
    return Reason("interval", text)


def explain(cycle: NegotiationCycle, job: Job) -> Reason | None:
    submitter = cycle.usage.submitter_of(job)
    key = (
        cycle.plan.shape(job),
        submitter,
        schedd_name(job),
        _is_past_limit(cycle, job, submitter),
        cycle.hooks.machine_filter and job.id,
    )
    if key not in cycle.reasons:
        cycle.reasons[key] = _reason(cycle, job, submitter)
    return cycle.reasons[key]


def _reason(cycle: NegotiationCycle, job: Job, submitter: str) -> Reason | None:
    if not cycle.meets_constraint(job):
        text = f"NEGOTIATOR_JOB_CONSTRAINT is not true of it: {cycle.settings.job_constraint}."
        return Reason("constraint", text, waiting_helps=False)
    if cycle.plan.blocking_limits(job):
        return None
    if unoffered := _unoffered(cycle, job, submitter):
        return unoffered
    if job.members or job.spread:
        return _ceiling(cycle, submitter) or _quota(cycle, submitter, job.cpus) or _share(cycle, submitter)
    roomy = cycle.plan.candidates(job, ranked=False).roomy()
    if refusal := _excluded(cycle, job, roomy):
        return refusal
    roomy = roomy[cycle.slot_weights.counts[roomy.rows]]
    on_offer = roomy[cycle.slot_list.is_on_offer(roomy.rows)]
    weights = cycle.slot_weights.weights[on_offer.rows[~cycle.slot_weights.is_reusable[on_offer.rows]]]
    cost = weights.min() if len(weights) == len(on_offer) > 0 else max(1.0, cycle.slot_weights.least_weight)
    if bound := _ceiling(cycle, submitter) or _quota(cycle, submitter, cost):
        return bound
    if on_offer:
        return _share(cycle, submitter, f" That leaves too little for {_names(on_offer)}, at a cost of {cost:g}.")
    if roomy and cycle.slot_weights.is_idle[roomy.rows].any():
        return Reason(
            "once", f"There is room on {_names(roomy)}, but HTCondor matches a partitionable slot once a cycle."
        )
    if roomy:
        return Reason("interval", f"There is room on {_names(roomy)}, but the slot's ad does not show it yet.")
    had_room = cycle.plan.candidates(job, opening=True, ranked=False).roomy()
    if cycle.slot_list.went_to_others(had_room.rows, submitter):
        return _share(cycle, submitter, " A slot that suits it went to another user in this cycle.")
    if victims := cycle.slot_list.retiring_victims(job, submitter):
        return retiring({victim.id: retirement_end_ms(cycle.history._state, victim) for victim in victims})
    return None


def _unoffered(cycle: NegotiationCycle, job: Job, submitter: str) -> Reason | None:
    if cycle.ads is not None and not cycle.ads.get(submitter, {}).get(schedd_name(job), SubmitterAd()).idle:
        text = f"Its schedd has yet to advertise that {submitter} has idle jobs, which can take SCHEDD_INTERVAL."
        return Reason("interval", text)
    if _is_past_limit(cycle, job, submitter):
        return Reason(
            "limit",
            f"Its schedd offered only the first {cycle.settings.offer_limit} idle jobs of {submitter} "
            "(MAX_CONCURRENT_UPLOADS_PER_USER).",
        )
    return None


def _is_past_limit(cycle: NegotiationCycle, job: Job, submitter: str) -> bool:
    """Whether the submitter's last turn ended because the schedd offered no more jobs, and not this one."""
    offered = cycle.cut_short.get((submitter, schedd_name(job)))
    return offered is not None and job.id not in offered


def _excluded(cycle: NegotiationCycle, job: Job, roomy: Candidates) -> Reason | None:
    constraint, allows = cycle.settings.slot_constraint, cycle.hooks.machine_filter
    if not (constraint or allows):
        return None
    suited = cycle.plan.candidates(job, occupied=True, ranked=False)
    for slots, which in ((suited, "that suits it"), (roomy, "that has room for it")):
        counted = slots[cycle.slot_weights.counts[slots.rows]]
        if slots and not counted:
            text = f"Every slot {which}, such as {slots[0].name}, fails NEGOTIATOR_SLOT_CONSTRAINT: {constraint}."
            return Reason("constraint", text, waiting_helps=slots is roomy)
        if allows and counted and not any(allows(job, machine) for machine in counted):
            return Reason("policy", f"The machine_filter hook refused every machine {which}.")
    return None


def _ceiling(cycle: NegotiationCycle, submitter: str) -> Reason | None:
    ceiling, held = cycle.usage.standing(submitter).ceiling, cycle.usage.by_submitter[submitter]
    if ceiling is None or ceiling - int(held) >= max(1, cycle.slot_weights.least_weight):
        return None
    return Reason("ceiling", f"{submitter} holds {held:g} against a ceiling of {ceiling}.", waiting_helps=ceiling > 0)


def _quota(cycle: NegotiationCycle, submitter: str, cost: float) -> Reason | None:
    usage = cycle.usage
    group = usage.group_of(submitter)
    held, allowed = usage.by_group[group], cycle.allowed.get(group, 0)
    if not usage.has_groups or group.autoregroups or held + cost <= allowed:
        return None
    for each in group.lineage():
        if not each.accepts_surplus and (total := usage.by_subtree[each]) + cost > each.subtree_quota:
            text = f"Group {each.name} holds {total:g} of its quota of {each.subtree_quota:g}, and accepts no surplus."
            return Reason("quota", text, waiting_helps=each.subtree_quota >= 1)
    text = f"Group {group.name} holds {held:g}, and its quota of {group.quota:g} with any surplus came to {allowed:g}."
    return Reason("quota", text)


def _share(cycle: NegotiationCycle, submitter: str, outcome: str = "") -> Reason:
    usage = cycle.usage
    priority, held = usage.standing(submitter).priority, usage.by_submitter[submitter]
    if cycle.hooks.user_priority is not None:
        standing = "takes its turn by the user_priority hook"
    else:
        better = sum(usage.standing(name).priority < priority for name in cycle.queues)
        standing = f"has priority {priority:g}, number {better + 1} of the {len(cycle.queues)} who wait"
    share = f" against a fair share of {cycle.slices[submitter]:.4g}" if submitter in cycle.slices else ""
    return Reason("priority", f"{submitter} {standing}, and holds {held:g}{share}.{outcome}")


def _names(slots: Candidates) -> str:
    return slots[0].name + (f" and {len(slots) - 1:,} more" if len(slots) > 1 else "")
