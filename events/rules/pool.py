"""The rules for the pool's knobs, its users' priorities and its machines."""

import math
from typing import NoReturn

from msgspec.structs import asdict, astuple, replace

from matchlog.events.model import CLAIMING, MATCHED, Job, Machine
from matchlog.events.rules import attempts
from matchlog.events.rules.refusal import Refused, check_amounts, known_machine
from matchlog.events.state import PoolState
from matchlog.events.types import (
    GroupGranted,
    LogRepaired,
    MachineAdvertised,
    MachineBackedOff,
    MachineDrained,
    MachineLeft,
    MachineRestored,
    PoolConfigured,
    Undecodable,
    UserAdjusted,
)


def configure(state: PoolState, event: PoolConfigured) -> tuple[()]:
    state.knobs = event.knobs
    state.changed_position = state.position
    return ()


def adjust_user(state: PoolState, event: UserAdjusted) -> tuple[()]:
    if not all(0 < term < math.inf for term in (event.factor, event.real_priority) if term is not None):
        raise Refused("a priority or its factor must be a number above zero")
    terms = {name: term for name, term in asdict(event).items() if term is not None}
    state.users[event.user] = replace(state.users.get(event.user, event), **terms)
    state.changed_position = state.position
    return ()


def grant_group(state: PoolState, event: GroupGranted) -> tuple[()]:
    others = {*state.groups.pop(event.user, ())} - {event.group}
    if groups := others | {event.group} if event.granted else others:
        state.groups[event.user] = tuple(sorted(groups))
    return ()


def note_repair(state: PoolState, event: LogRepaired) -> tuple[()]:
    return ()


def refuse_undecodable(state: PoolState, event: Undecodable) -> NoReturn:
    raise Refused(event.reason)


def advertise(state: PoolState, event: MachineAdvertised) -> tuple[()]:
    if not event.name:
        raise Refused("a machine needs a name")
    check_amounts(event.cpus, event.resources)
    lease = state.leases.get(f"startd:{event.name}")
    if lease is not None and lease.position < state.batch_position:
        raise Refused(f"{event.name} has a startd, so its offer must come with a renewal of that lease")
    if lease is None and event.name not in state.machines:
        state.drained.discard(event.name)  # Only a startd that comes back is known to be the same machine.
    _put(state, Machine(*astuple(event)))
    state.changed_position = state.position
    return ()


def drain(state: PoolState, event: MachineDrained) -> tuple[()]:
    if not event.draining and event.machine in state.drained and event.machine not in state.machines:
        state.drained.remove(event.machine)  # Its startd is down, and would otherwise come back drained.
        return ()
    machine = known_machine(state, event.machine)
    if event.draining:
        state.drained.add(machine.name)
    else:
        state.drained.discard(machine.name)
    _put(state, machine)
    _unreserve(state, machine.name)
    return ()


def back_off(state: PoolState, event: MachineBackedOff) -> tuple[()]:
    machine = known_machine(state, event.machine)
    if machine.name in state.backoffs:
        raise Refused(f"{machine.name} is already backed off")
    state.backoffs[machine.name] = event
    _put(state, machine)
    _unreserve(state, machine.name)
    return ()


def restore(state: PoolState, event: MachineRestored) -> tuple[()]:
    if state.backoffs.pop(event.machine, None) is None:
        raise Refused(f"{event.machine} is not backed off")
    _put(state, state.machines[event.machine])
    state.changed_position = state.position
    return ()


def _put(state: PoolState, machine: Machine) -> None:
    lease = state.leases.get(f"startd:{machine.name}")
    is_out = machine.name in state.drained or machine.name in state.backoffs or (lease is not None and lease.is_lapsed)
    state.put_machine(replace(machine, draining=is_out))


def follow_lease(state: PoolState, actor: str) -> list[Job]:
    """A machine takes no work while its lease has lapsed. Its running jobs stay, and the rest go elsewhere."""
    if not actor.startswith("startd:") or (machine := state.machines.get(actor.removeprefix("startd:"))) is None:
        return []
    _put(state, machine)
    _unreserve(state, machine.name)
    jobs = sorted((state.jobs[job_id] for job_id in state.holders[machine.name]), key=lambda job: job.position)
    unstarted = [job for job in jobs if job.status in (MATCHED, CLAIMING)]
    return [attempts.interrupt(state, job, f"{machine.name} does not answer") for job in unstarted]


def lose_machine(state: PoolState, event: MachineLeft) -> list[Job]:
    name = known_machine(state, event.machine).name
    if f"startd:{name}" in state.leases:
        raise Refused(f"{name} still has its lease, so its jobs may be running")
    state.backoffs.pop(name, None)
    reason = f"{name} left the pool: {event.reason}" if event.reason else f"{name} left the pool"
    changed = []
    for job in sorted((state.jobs[job_id] for job_id in state.holders[name]), key=lambda job: job.position):
        job = attempts.lose(state, job, reason) if event.lost else attempts.interrupt(state, job, reason)
        changed.append(attempts.leave(state, job, name) if job.shares else job)
    state.drop_machine(name)
    _unreserve(state, name)
    return changed


def _unreserve(state: PoolState, machine: str) -> None:
    for reservation in list(state.reservations.values()):
        if any(share.machine == machine for share in reservation.shares):
            del state.reservations[reservation.job]
    state.changed_position = state.position
