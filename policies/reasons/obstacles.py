"""What would make `Plan.place` refuse a job. Obstacles that no wait can remove come first."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from matchlog.events.model import Job, Machine
from matchlog.policies.placement.fit import PlacementOptions, best_fit
from matchlog.policies.reasons.amounts import shortage, too_large
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.reasons.reservations import reservations_in_the_way
from matchlog.policies.working_copy import WorkingCopy
from matchlog.words import listed


def obstacles(working: WorkingCopy, job: Job, options: PlacementOptions) -> list[Reason]:
    """Why the plan would refuse the job now. Empty if it would not."""
    found = _lack_of_room(working, job, options)
    caps = working.caps
    if caps is None or not caps.binds(job) or not all(reason.waiting_helps for reason in found):
        return found
    from matchlog.policies.reasons.rules import over_caps

    reasons = over_caps(caps, job, caps.demand(job), options.victims)
    if not (reasons or found or working.match(job, options, working.all_reservations)):
        # Its request is within the caps, but the weight of the free slots is not.
        match = working.matcher().match(job, options, working.all_reservations)
        reasons = over_caps(caps, job, caps.demand(job, match.shares, match.limits), options.victims) if match else []
        if any(caps.could_afford(job, each) and _would_suit(working, job, each) for each in working.overlay.machines()):
            reasons = [replace(reason, waiting_helps=True) for reason in reasons]
    return [*reasons, *found]


def _lack_of_room(working: WorkingCopy, job: Job, options: PlacementOptions) -> list[Reason]:
    if options.on is not None:
        machines: Sequence[Machine] = [working.machine(options.on)]
    else:
        machines = working.matcher().slots(opening=False) if working.needs_matcher(job) else working.overlay.machines()
    if not machines:
        return [Reason("machines", "The pool has no machines.")]
    if not (working.overlay.state.drained or working.overlay.state.backoffs):
        return _obstacles_on(working, job, options, machines)
    usable = [machine for machine in machines if not machine.draining]
    reasons = _obstacles_on(working, job, options, usable) if usable else []
    if usable and not reasons:
        return []
    closed = [
        machine for machine in machines if machine.draining and (not usable or _would_suit(working, job, machine))
    ]
    if not closed:
        return reasons
    # Drop the permanent reasons: they apply to the other machines, and these may return.
    return [*_draining_reasons(working, closed), *(reason for reason in reasons if reason.waiting_helps)]


def _would_suit(working: WorkingCopy, job: Job, machine: Machine) -> bool:
    """Whether the job could run on the machine if that were empty and not draining."""
    if not (job.spread or job.members or best_fit(job, [replace(_emptied(machine), draining=False)])):
        return False
    return not working.needs_matcher(job) or working.matcher().ads.pair(job, machine.name).agree()


def _draining_reasons(working: WorkingCopy, machines: list[Machine]) -> Iterator[Reason]:
    backoffs = working.overlay.state.backoffs
    if drained := [machine.name for machine in machines if machine.name not in backoffs]:
        yield Reason("machines", f"Draining keeps new jobs off {listed(drained)}.")
    if backed_off := [f"{each.name} ({backoffs[each.name].reason})" for each in machines if each.name in backoffs]:
        yield Reason("machines", f"Repeated failures keep new jobs off {listed(backed_off)} for a while.")


def _emptied(machine: Machine) -> Machine:
    return replace(machine, free_cpus=machine.cpus, used={})


def _obstacles_on(working: WorkingCopy, job: Job, options: PlacementOptions, usable: Sequence[Machine]) -> list[Reason]:
    if options.where is not None and not (usable := list(filter(options.where, usable))):
        return [Reason("policy", "The policy's machine filter refused every machine.")]
    reservations = working.reservations_if_any()
    own = working.lift_reservation(job)
    try:
        if working.needs_matcher(job):
            from matchlog.policies.reasons.expressions import mismatches

            if reasons := mismatches(working.matcher(), job, usable, options):
                return reasons
            is_free = reservations is None or bool(working.matcher().match(job, options, reservations))
        else:
            emptied = [_emptied(machine) for machine in usable]
            if best_fit(job, emptied) is None:
                return [too_large(job, emptied)]
            if best_fit(job, usable) is None:
                large = [
                    now for now, empty in zip(usable, emptied, strict=True) if job.spread or best_fit(job, [empty])
                ]
                return shortage(working.overlay, job, large)
            is_free = reservations is None or bool(best_fit(job, reservations.free_now(job)))
        if reservations is None or (is_free and reservations.has_cores(job)):
            return []
        return reservations_in_the_way(working, job, usable)
    finally:
        if own:
            working.restore_reservation(job, own)
