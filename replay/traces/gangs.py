"""Divides a job among several machines, because its file says so or because no machine is large enough."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from matchlog.errors import InputError
from matchlog.events.ads.convert import gang_of
from matchlog.events.model import FOREVER, MAX_GANG_MEMBERS, UNMETERED, Member
from matchlog.events.types import JobSubmitted, MachineAdvertised

_Amounts = tuple[tuple[str, int], ...]


class JobDivider:
    """Lets a parallel job use several machines when no one machine can hold it."""

    def __init__(self, machines: Iterable[MachineAdvertised]) -> None:
        sizes = ({"cpus": machine.cpus, **machine.resources, "disk": FOREVER} for machine in machines)
        self._sizes = [dict.fromkeys(UNMETERED, FOREVER) | dict(size) for size in {tuple(s.items()) for s in sizes}]
        self._widest = max((size["cpus"] for size in self._sizes), default=0)
        self._fewest_machines = lru_cache(4096)(self._count_machines)

    def divided(self, request: JobSubmitted, nodes: int) -> JobSubmitted:
        """The request, divided unless one machine holds it. `nodes` is how many nodes it ran on, or zero."""
        needed = self._fewest_machines((("cpus", request.cpus), *request.resources.items()))
        if needed == 1 or (not needed and not request.cpus > self._widest > 0):
            return request
        # A spread job's devices go with its cores, which works only if each device has whole cores.
        devices = (amount for name, amount in request.resources.items() if name not in UNMETERED)
        if 0 < needed <= MAX_GANG_MEMBERS and any(request.cpus % amount for amount in devices):
            return as_gang([(request, max(needed, nodes))])
        return replace(request, spread=True) if request.cpus > 1 else request

    def _count_machines(self, amounts: _Amounts) -> int:
        """Zero if no machine has every resource."""
        sizes = (size for size in self._sizes if all(size.get(name) for name, _ in amounts))
        return min((max(-(-amount // size[name]) for name, amount in amounts) for size in sizes), default=0)


def as_gang(parts: list[tuple[JobSubmitted, int]]) -> JobSubmitted:
    """A member for each node of each request, with an even share of it and at least one core."""
    if sum(nodes for _, nodes in parts) > MAX_GANG_MEMBERS:
        raise InputError(f"job {parts[0][0].id[:40]} needs a gang of over {MAX_GANG_MEMBERS:,} members")
    return gang_of(
        [replace(request, spread=False, members=_members(request, max(nodes, 1))) for request, nodes in parts]
    )


def _members(request: JobSubmitted, nodes: int) -> tuple[Member, ...]:
    def share(amount: int, index: int) -> int:
        return amount // nodes + (index < amount % nodes)

    return tuple(
        Member(share(request.cpus, index) or 1, {name: share(n, index) for name, n in request.resources.items()})
        for index in range(nodes)
    )
