"""The machines as a plan has left them so far: the pool's own records, under a layer of changes."""

from collections.abc import Iterable

from msgspec import Struct

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import Job, Machine, Match, Share
from matchlog.events.state import PoolState


class PoolOverlay(Struct, eq=False):
    state: PoolState
    free_cpus: int
    changed: dict[str, Machine] = {}
    matches: dict[str, Match] = {}
    #: Each share taken (1) or, after a gang's trial, put back (-1).
    steps: list[tuple[Job, Share, int]] = []
    #: The first so many steps, by machine.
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
        """Who holds what on a machine, in order of arrival, and then what this plan has placed there."""
        jobs = self.state.jobs
        held = [(jobs[job_id], share) for job_id, share in self.state.holders[name].items()]
        if len(held) > 1:
            held.sort(key=lambda holder: holder[0].position)
        return held + self._placements().get(name, []) if name in self.changed else held

    def _placements(self) -> dict[str, list[tuple[Job, Share]]]:
        """The steps by machine. Most plans never ask, so this is brought up to date on demand."""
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
        """When a holder's estimate runs out. One that has overrun is expected to end at any moment."""
        now_ms = self.state.now_ms
        return now_ms + job.estimate_ms if not job.shares else max(job.started_ms + job.estimate_ms, now_ms + 1)

    def cores(self) -> AvailabilityProfile:
        """A copy of the pool's timeline, with this plan's placements on it."""
        now_ms = self.state.now_ms
        cores = self.state.cores.seen_from(now_ms)
        for match in self.matches.values():
            for share in match.shares:
                cores.book(now_ms, now_ms + self.state.jobs[match.job].estimate_ms, share.cpus)
        return cores

    def step(self, job: Job, share: Share, sign: int) -> None:
        name = share.machine
        self.changed[name] = (self.changed.get(name) or self.state.machines[name]).taking(share, sign)
        self.free_cpus -= sign * share.cpus
        self.steps.append((job, share, sign))
