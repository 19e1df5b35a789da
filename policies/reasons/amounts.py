"""Reasons about resource amounts: what a job lacks, and who holds it."""

from collections import Counter
from collections.abc import Sequence

from matchlog.events.model import Job, Machine, Share
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.reasons.reason import Reason
from matchlog.words import count, listed

_UNITS = {"memory": "MiB of memory", "disk": "KiB of disk"}
_MAX_MACHINES_LISTED = 5


def amount(resource: str, number: int) -> str:
    return count(number, "core") if resource == "cpus" else f"{number:,} {_UNITS.get(resource, resource)}"


def _needs(job: Job) -> dict[str, int]:
    return {"cpus": job.cpus, **job.resources}


def lacks(job: Job, machines: Sequence[Machine]) -> dict[str, int]:
    """For each resource of which those machines together have too little, how much they have free."""
    free = {name: sum(max(0, machine.free(name)) for machine in machines) for name in _needs(job)}
    return {name: free[name] for name, needed in _needs(job).items() if free[name] < needed}


def too_large(job: Job, emptied: Sequence[Machine]) -> Reason:
    """The reason for a job that does not fit even on the `emptied` machines."""
    if job.spread or job.members:
        sizes = [f"the pool has {amount(name, have)}" for name, have in lacks(job, emptied).items()]
    else:
        sizes = [
            f"{machine.name} has only {listed([amount(name, have) for name, have in lacks(job, [machine]).items()])}"
            for machine in emptied
        ]
    asked = listed([amount(name, needed) for name, needed in _needs(job).items() if needed])
    detail = f": {listed(sizes, _MAX_MACHINES_LISTED)}" if sizes else ""
    return Reason("size", f"It needs {asked}, which even an empty pool cannot give{detail}.", waiting_helps=False)


def shortage(overlay: PoolOverlay, job: Job, machines: Sequence[Machine], among: int = 0) -> list[Reason]:
    """One reason for each resource that the job lacks now, with its holders.

    If `machines` are only the nearest misses, `among` is how many machines they were chosen from.
    """
    where = "in the pool"
    if not (job.spread or job.members):
        nearest = min(machines, key=lambda machine: (len(lacks(job, [machine])), -machine.free_cpus, machine.name))
        among = among or len(machines)
        where = f"on {nearest.name}" + (f", the nearest miss of {among:,}" if among > 1 else "")
        machines = [nearest]
    holders = [holder for machine in machines for holder in overlay.holders(machine.name)]
    if len(machines) == 1 and machines[0].static and holders:
        holder = holders[-1][0]
        whose = f" of user {holder.owner}" if holder.owner else ""
        text = f"No slot that suits it was free. Job {holder.id}{whose} held {where.removeprefix('on ')}."
        return [Reason("resources", text, (holder.id,))]
    reasons = []
    for name, free in (lacks(job, machines) or {"cpus": 0}).items():
        held: Counter[Job] = Counter()
        for holder, share in holders:
            held[holder] += _held(share, name)
        largest = [(holder, number) for holder, number in held.most_common() if number]
        names = [f"job {holder.id} ({amount(name, number)}{_owned(holder)})" for holder, number in largest]
        text = f"It needed {amount(name, _needs(job)[name])}, with {free:,} free {where}. The rest was held by "
        reasons.append(Reason("resources", f"{text}{listed(names)}.", tuple(holder.id for holder, _ in largest)))
    return reasons


def _held(share: Share, resource: str) -> int:
    return share.cpus if resource == "cpus" else share.resources.get(resource, 0)


def _owned(job: Job) -> str:
    return f", user {job.owner}" if job.owner else ""
