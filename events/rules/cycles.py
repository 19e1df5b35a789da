"""The rules for negotiation cycles. The state may have changed since the policy read it, so each match is rechecked."""

from msgspec.structs import replace

from matchlog.events.model import IDLE, MATCHED, STOPPING, Job, Match
from matchlog.events.policy_faults import NO_FAULTS, PolicyFaults
from matchlog.events.rules import attempts
from matchlog.events.rules.refusal import Refused, check_amounts, known_machine
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted, PolicyChosen, PolicyStopped, SuccessorsChosen


def choose_policy(state: PoolState, event: PolicyChosen) -> tuple[()]:
    state.policy = event
    replaced = state.policy_faults.replaced
    state.policy_faults = PolicyFaults(replaced=replaced) if replaced and replaced.fallback == event.name else NO_FAULTS
    state.reservations.clear()
    state.wake_ms = None
    state.last_cycle_position = state.changed_position = state.position
    return ()


def stop_policy(state: PoolState, event: PolicyStopped) -> tuple[()]:
    if event.read < state.last_cycle_position:
        raise Refused(f"the policy was stopped at {event.read}, before the decision at {state.last_cycle_position}")
    state.policy_faults = (
        PolicyFaults(replaced=event) if event.fallback else replace(state.policy_faults, stopped=event)
    )
    return ()


def complete(state: PoolState, cycle: CycleCompleted) -> list[Job]:
    # A cycle that has not seen the one before it could break any rule that spans jobs, such as a limit or affinity.
    if not state.last_cycle_position <= cycle.read < state.position:
        raise Refused(f"the cycle read up to {cycle.read}, and missed the decision at {state.last_cycle_position}")
    if state.policy is None:
        raise Refused("no policy has been chosen")
    state.cycles += 1
    state.last_cycle_position = state.position
    state.read_position = cycle.read
    state.wake_ms = cycle.wake_ms
    if cycle.error:
        state.policy_faults = replace(state.policy_faults, error=cycle.error)
    elif state.policy_faults is not NO_FAULTS:
        replaced = state.policy_faults.replaced
        state.policy_faults = PolicyFaults(replaced=replaced) if replaced else NO_FAULTS
    changed: list[Job] = []
    if cycle.shadow or not (cycle.matches or cycle.reserved or cycle.unreserved or cycle.evicted):
        return changed
    for job_id in cycle.unreserved:
        state.reservations.pop(job_id, None)
    for reservation in cycle.reserved:
        job = state.jobs.get(reservation.job)
        shares = reservation.shares
        if job and job.status is IDLE and (not shares or all(share.machine in state.machines for share in shares)):
            state.reservations[job.id] = reservation
    for match in cycle.matches if cycle.read + 1 == state.position else _for_unchanged_jobs(state, cycle):
        job = state.jobs.get(match.job)
        if job is None or job.status is not IDLE:
            continue  # The event that took it out of the queue has already triggered a new cycle.
        if job.deadline_ms <= state.now_ms:
            continue  # The next tick removes it.
        try:
            _check_match(state, job, match)
        except Refused as refusal:
            changed.append(attempts.stop(state, job, IDLE, f"its match was overtaken: {refusal}"))
            continue
        for victim in match.victims:
            if victim in state.jobs and any(victim in state.holders[share.machine] for share in match.shares):
                changed.append(attempts.interrupt(state, state.jobs[victim], f"preempted by job {job.id}"))
        changed.append(attempts.begin(state, job, match, MATCHED, state.now_ms))
    for job_id in cycle.evicted:
        if (job := state.jobs.get(job_id)) and job.shares and job.status is not STOPPING:
            changed.append(attempts.interrupt(state, job, "evicted by the policy"))
    return changed


def choose_successors(state: PoolState, event: SuccessorsChosen) -> tuple[()]:
    if state.policy is None or event.read + 1 != state.position:
        raise Refused("successors must be chosen by a policy that has read the whole log")
    return ()


def _for_unchanged_jobs(state: PoolState, cycle: CycleCompleted) -> list[Match]:
    """The matches whose jobs have not been edited or resubmitted since the policy read the log."""
    return [
        match
        for match in cycle.matches
        if (job := state.jobs.get(match.job)) and max(job.position, state.edits.get(job.id, 0)) <= cycle.read
    ]


def _check_match(state: PoolState, job: Job, match: Match) -> None:
    shares = match.shares
    if match.attempt != job.attempt + 1:
        raise Refused(f"it was for attempt {match.attempt}")
    if len(shares) != 1 and (not shares or len({share.machine for share in shares}) != len(shares)):
        raise Refused("it needs one share for each of its machines")
    for share in shares:
        machine = state.machines.get(share.machine) or known_machine(state, share.machine)
        if share.cpus < 0 or share.resources:
            check_amounts(share.cpus, share.resources)
        if machine.draining:
            raise Refused(f"{machine.name} is draining")
        if match.victims:
            for victim in state.holders[machine.name].keys() & match.victims:
                machine = machine.taking(state.holders[machine.name][victim], -1)
        if not machine.has_room(share.cpus, share.resources):
            raise Refused(f"{machine.name} no longer has room")
