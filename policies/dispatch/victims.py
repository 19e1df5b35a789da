"""Choosing, from the jobs that may be evicted from a machine, those that have to go."""

from collections.abc import Iterator

from matchlog.events import Job
from matchlog.policies import Plan


def victim_sets(plan: Plan, job: Job, machine: str, victims: list[Job]) -> Iterator[list[Job]]:
    """The sets of victims to try, or nothing if all of them together free too little.

    The first set has only those whose room the job needs. The second has all of them, since an expression may object
    to the ones that would stay.
    """

    def frees_enough(leaving: list[Job]) -> bool:
        room = plan.machine(machine)
        for share in (share for victim in leaving for share in victim.shares if share.machine == machine):
            room = room.taking(share, -1)
        return room.has_room(job.cpus, job.resources)

    if frees_enough(victims):
        needed = victims
        for victim in reversed(victims[:-1]):
            if frees_enough(others := [each for each in needed if each is not victim]):
                needed = others
        yield needed
        if needed is not victims:
            yield victims
