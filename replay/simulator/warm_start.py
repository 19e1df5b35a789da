"""Puts a job that was running before a replay begins where it really ran, or else wherever there is room."""

from collections.abc import Iterable

from matchlog.classad import Ad
from matchlog.events.ads.slots import parent_name
from matchlog.events.model import Job, Machine, Share, host_of, tally
from matchlog.events.state import PoolState
from matchlog.events.types import JobObserved
from matchlog.policies.matching.concurrency_limits import parse_limits


def observed_start(state: PoolState, job: Job, recorded: str) -> JobObserved | None:
    """None if the pool has no room for the job. `recorded` is the slot or host that the trace gives, if any."""
    machines = {machine.name: machine for machine in (*recorded_machines(state, recorded), *state.vacant.values())}
    shares = _spread(job, machines.values()) if job.spread else _whole(job, machines)
    return JobObserved(job.id, shares, limits_of(job.attrs)) if shares else None


def recorded_machines(state: PoolState, recorded: str) -> list[Machine]:
    """The machines that a slot's or a host's name can stand for, likeliest first."""
    names = (recorded, parent_name(recorded), host_of(recorded), f"slot1@{recorded}")
    return [machine for name in names if (machine := state.machines.get(name)) is not None]


def limits_of(attrs: dict[str, str]) -> dict[str, int]:
    """The concurrency limits that the ad of a running job, or of its slot, states."""
    limits = Ad(attrs).get("concurrencylimits")
    return parse_limits(limits) if isinstance(limits, str) else {}


def _whole(job: Job, machines: dict[str, Machine]) -> tuple[Share, ...]:
    """Each member of a gang, or the job itself, on the first machine that has room."""
    taken: dict[str, Share] = {}
    for part in job.members or (job,):
        machine = next((each for each in machines.values() if each.has_room(part.cpus, part.resources)), None)
        if machine is None:
            return ()
        share = _share(machine, part.cpus, part.resources)
        machines[machine.name] = machine.taking(share)
        had = taken.get(machine.name, Share(machine.name, 0))
        taken[machine.name] = Share(machine.name, had.cpus + share.cpus, tally(had.resources, share.resources))
    return tuple(taken.values())


def _spread(job: Job, machines: Iterable[Machine]) -> tuple[Share, ...]:
    shares, left = [], job.cpus
    for machine in machines:
        cpus = min(left, machine.free_cpus)
        resources = {name: amount * cpus // job.cpus for name, amount in job.resources.items()}
        if cpus > 0 and machine.has_room(cpus, resources):
            shares.append(_share(machine, cpus, resources))
            if not (left := left - cpus):
                return tuple(shares)
    return ()


def _share(machine: Machine, cpus: int, resources: dict[str, int]) -> Share:
    return Share(machine.name, machine.cpus if machine.static else cpus, resources)
