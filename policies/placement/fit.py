"""Chooses machines for a job by amounts alone. Names break ties, so the order of the machines never matters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from matchlog.events.model import FOREVER, Job, Machine, Match, Share

#: Breadth-first goes to the computer with the fewest busy cores, and depth-first to the one with the most.
Fill = Literal["breadth", "depth"]


class PlacementOptions(Struct, frozen=True):
    """What the policy asked for when placing one job. Most fields are arguments of `Plan.place`."""

    on: str | None = None
    victims: tuple[str, ...] = ()
    fill: Fill | None = None
    where: Callable[[Machine], object] | None = None
    rank: Callable[[Machine], Any] | None = None
    accept: Callable[[Match], object] | None = None
    #: A claim that the job must fit in, and takes whole.
    within: Share | None = None
    #: Whether the pool's caps let the job hold those shares and concurrency limits.
    affords: Callable[[Sequence[Share], Mapping[str, int]], bool] | None = None
    #: If it is known, the only machines that may take the job. Both sides' Requirements hold on them.
    shortlist: Sequence[str] | None = None


#: The policy has no preference.
ANYWHERE = PlacementOptions()


def best_fit(job: Job, machines: Iterable[Machine], time_ms: int = 0) -> tuple[Share, ...] | None:
    """Shares on the tightest machine that fits, which keeps large ones free. A spread job may take several."""
    cpus, resources = job.cpus, job.resources
    best = None
    for machine in machines:
        if (
            machine.free_cpus >= cpus
            and (best is None or (machine.free_cpus <= best.free_cpus and tightness(machine) < tightness(best)))
            and not machine.draining
            and (not machine.static or machine.free_cpus == machine.cpus)
            and (not resources or machine.has_room(cpus, resources))
        ):
            best = machine
    if best is not None:
        return (share_of(best, cpus, resources),)
    return spread(job, machines) if job.spread else None


def tightness(machine: Machine) -> tuple[int, int, str]:
    """A sort key that puts the machine with the least free first."""
    return machine.free_cpus, machine.free("memory") if machine.resources else FOREVER, machine.name


def is_available(machine: Machine) -> bool:
    """Whether the machine takes new jobs: it is not draining, and is not a claimed static slot."""
    return not machine.draining and (not machine.static or machine.free_cpus == machine.cpus)


def share_of(machine: Machine, cpus: int, resources: dict[str, int]) -> Share:
    """The share that a request takes: all of a static slot, and only cores on a machine that counts nothing else."""
    if machine.static:
        return Share(machine.name, machine.cpus, {name: n for name, n in machine.resources.items() if "*" not in name})
    return Share(machine.name, cpus, resources) if machine.resources else Share(machine.name, cpus)


def spread(job: Job, machines: Iterable[Machine]) -> tuple[Share, ...] | None:
    """Spread the job over as few machines as possible. Other resources are split in proportion to the cores."""
    shares = []
    missing = job.cpus
    for machine in sorted(filter(is_available, machines), key=lambda machine: (-machine.free_cpus, machine.name)):
        cpus = min(
            missing,
            machine.free_cpus,
            *(machine.free(name) * job.cpus // amount for name, amount in job.resources.items() if amount),
        )
        if cpus > 0:
            resources = {name: -(-amount * cpus // job.cpus) for name, amount in job.resources.items()}
            shares.append(share_of(machine, cpus, resources))
            missing -= cpus
            if not missing:
                return tuple(shares)
    return None
