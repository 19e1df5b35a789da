"""The machines with a plan's placements applied. The pool's state itself is never changed."""

from collections.abc import Iterable

from msgspec import Struct

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import Job, Machine, Match, Share
from matchlog.events.state import PoolState


class PoolOverlay(Struct, eq=False):
    """The pool's state, and on top of it the machines that the plan has changed."""

    state: PoolState
    free_cpus: int
    changed: dict[str, Machine] = {}
    matches: dict[str, Match] = {}
    #: Each share that was taken (1), or given back (-1) after trying out a gang.
    steps: list[tuple[Job, Share, int]] = []
    #: How many of the steps are in `_placed`.
    _steps_indexed: int = 0
    _placed: dict[str, list[tuple[Job, Share]]] = {}

    def machine(self, name: str) -> Machine:
        return self.changed.get(name) or self.state.machines[name]

    def machines(self) -> list[Machine]:
        return [self.machine(name) for name in sorted(self.state.machines)]

    def vacant(self) -> Iterable[Machine]:
        """At least every machine that has a free core, in no particular order."""
        return (self.state.vacant | self.changed if self.changed else self.state.vacant).values()

    def holders(self, name: str) -> list[tuple[Job, Share]]:
        """The jobs on a machine with their shares: running jobs in order of arrival, then this plan's placements."""
        jobs = self.state.jobs
        held = [(jobs[job_id], share) for job_id, share in self.state.holders[name].items()]
        if len(held) > 1:
            held.sort(key=lambda holder: holder[0].position)
        return held + self._placements().get(name, []) if name in self.changed else held

    def _placements(self) -> dict[str, list[tuple[Job, Share]]]:
        """This plan's placements by machine. Most plans never need them, so the index is updated on demand."""
        for job, share, sign in self.steps[self._steps_indexed :]:
            if sign > 0:
                self._placed.setdefault(share.machine, []).append((job, share))
            else:
                self._placed[share.machine].pop()
        self._steps_indexed = len(self.steps)
        return self._placed

    def lookup(self, name: str) -> tuple[Machine, list[tuple[Job, Share]]]:
        return self.machine(name), self.holders(name)

    def end_ms(self, job: Job) -> int:
        """When a job's estimate runs out. A job that is past its estimate is expected to end at any moment."""
        now_ms = self.state.now_ms
        return now_ms + job.estimate_ms if not job.shares else max(job.started_ms + job.estimate_ms, now_ms + 1)

    def cores(self) -> AvailabilityProfile:
        """A copy of the pool's availability profile, with this plan's placements booked."""
        now_ms = self.state.now_ms
        cores = self.state.cores.seen_from(now_ms)
        for match in self.matches.values():
            for share in match.shares:
                cores.book(now_ms, now_ms + self.state.jobs[match.job].estimate_ms, share.cpus)
        return cores

    def step(self, job: Job, share: Share, sign: int) -> None:
        """Take a share (`sign` is 1) or give it back (-1)."""
        name = share.machine
        self.changed[name] = (self.changed.get(name) or self.state.machines[name]).taking(share, sign)
        self.free_cpus -= sign * share.cpus
        self.steps.append((job, share, sign))
