"""A gang is placed one member at a time, and its members' shares are then joined by machine."""

from collections.abc import Iterable

from matchlog.events.model import Job, Share, tally
from matchlog.policies.matching.jobads import member_of


def largest_first(job: Job) -> list[tuple[int, Job]]:
    """Each member's index, and a job that asks for it alone. The large go first, and like ones together."""
    if not job.members:
        return [(0, job)]
    alike: dict[object, Job] = {}
    members = []
    for index, member in enumerate(job.members):
        size = (member.cpus, *sorted(member.resources.items()))
        if size not in alike:
            alike[size] = member_of(job, member.cpus, member.resources)
        members.append((index, alike[size]))
    order = {id(member): (*_largeness(member), at) for at, member in enumerate(alike.values())}
    return sorted(members, key=lambda each: order[id(each[1])])


def _largeness(job: Job) -> tuple[int, int, int]:
    return -job.resources.get("gpus", 0), -job.cpus, -job.resources.get("memory", 0)


def merge_shares(placed: Iterable[tuple[int, Share]]) -> tuple[Share, ...]:
    """One share for each machine, in order of the first member on each."""
    shares: dict[str, Share] = {}
    for index, share in sorted(placed, key=lambda each: each[0]):
        so_far = shares.get(share.machine) or Share(share.machine, 0)
        resources = tally(so_far.resources, share.resources)
        shares[share.machine] = Share(share.machine, so_far.cpus + share.cpus, resources, (*so_far.members, index))
    return tuple(shares.values())
