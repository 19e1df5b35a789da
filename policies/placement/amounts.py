"""What a job needs room in: the four amounts that nearly every job asks for, and the caps."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from matchlog.events.model import Machine

#: Cores, memory, disk and GPUs. Any other resource is left to the full test of a machine.
Amounts = tuple[int, int, int, int]


class Cap(NamedTuple):
    """A limit on what a set of jobs may hold together."""

    kind: Literal["ceiling", "quota", "limit"]
    #: The user, group or limit.
    name: str
    #: In slot weight, or for a limit in its own units.
    most: float


def amounts_of(cpus: int, resources: Mapping[str, int]) -> Amounts:
    return cpus, resources.get("memory", 0), resources.get("disk", 0), resources.get("gpus", 0)


def free_amounts(machine: Machine) -> Amounts:
    free = machine.free
    return machine.free_cpus, max(0, free("memory")), max(0, free("disk")), max(0, free("gpus"))


def covers(free: Amounts, least: Amounts) -> bool:
    return free[0] >= least[0] and free[1] >= least[1] and free[2] >= least[2] and free[3] >= least[3]
