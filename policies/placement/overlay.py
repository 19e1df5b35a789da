"""The machines with a plan's placements applied. The pool's state itself is never changed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import FOREVER, Job, Machine, Match, Share
from matchlog.events.state import PoolState
from matchlog.policies.placement.estimates import DECLARED, EstimateMs


class PoolOverlay(Struct, eq=False):
    """The pool's state, and on top of it the machines that the plan has changed."""

    state: PoolState
    #: On the machines that take new jobs. One that is overcommitted adds nothing, and takes nothing away.
    free_cpus: int
    #: Every part of the plan reads estimates through this.
    estimate_ms: EstimateMs = DECLARED
    #: The running jobs that the plan has evicted, each with the number of matches that were made before that.
    evicted: dict[str, int] | None = None
    changed: dict[str, Machine] = {}
    matches: dict[str, Match] = {}
    #: Each share that was taken (1), or given back (-1) by an eviction or after trying out a gang.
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
        if self.evicted:
            held = [holder for holder in held if holder[0].id not in self.evicted]
        if len(held) > 1:
            held.sort(key=lambda holder: holder[0].position)
        return held + self.placements().get(name, []) if name in self.changed else held

    def placements(self) -> dict[str, list[tuple[Job, Share]]]:
        """This plan's placements by machine. Most plans never need them, so the index is updated on demand."""
        for job, share, sign in self.steps[self._steps_indexed :]:
            if sign > 0:
                self._placed.setdefault(share.machine, []).append((job, share))
            elif job.id not in (self.evicted or ()):
                self._placed[share.machine].pop()
        self._steps_indexed = len(self.steps)
        return self._placed

    def lookup(self, name: str) -> tuple[Machine, list[tuple[Job, Share]]]:
        return self.machine(name), self.holders(name)

    def end_ms(self, job: Job) -> int:
        """When a job's estimate runs out. A job that is past its estimate is expected to end at any moment."""
        now_ms, estimate_ms = self.state.now_ms, self.estimate_ms(job)
        return now_ms + estimate_ms if not job.shares else max(job.started_ms + estimate_ms, now_ms + 1)

    def ends(self) -> list[tuple[int, str, int, str]]:
        """As `PoolState.ends`, by the plan's estimates and without the jobs that it has evicted."""
        state, evicted = self.state, self.evicted or ()
        if self.estimate_ms is DECLARED and not evicted:
            return state.ends()
        return sorted(
            (end_ms, name, share.cpus, job_id)
            for name, holders in state.holders.items()
            for job_id, share in holders.items()
            if job_id not in evicted and (end_ms := self.end_ms(state.jobs[job_id])) < FOREVER
        )

    def usable_cpus(self, job: Job) -> int:
        """The cores that a running job holds on machines that take new jobs."""
        return sum(share.cpus for share in job.shares if not self.state.machines[share.machine].draining)

    def cores(self) -> AvailabilityProfile:
        """A copy of the pool's availability profile, with this plan's placements booked."""
        state, now_ms = self.state, self.state.now_ms
        if self.estimate_ms is DECLARED and not self.evicted:
            cores = state.cores.seen_from(now_ms)
        else:
            freed = sum(self.usable_cpus(state.jobs[job_id]) for job_id in self.evicted or ())
            cores = AvailabilityProfile(now_ms, state.cores.free + freed, [], [])
            for end_ms, name, cpus, _ in self.ends():
                if not state.machines[name].draining:
                    cores.change_at(end_ms, cpus)
        for match in self.matches.values():
            for share in match.shares:
                cores.book(now_ms, now_ms + self.estimate_ms(state.jobs[match.job]), share.cpus)
        return cores

    def evict(self, job: Job) -> None:
        """Give back all that a running job holds."""
        if self.evicted is None:
            self.evicted = {}
        self.evicted[job.id] = len(self.matches)
        for share in job.shares:
            self.step(job, share, -1)

    def matches_with_victims(self) -> Iterator[Match]:
        """The matches, each waiting for the jobs that were evicted from its machines before it was made."""
        evicted, holders = self.evicted or {}, self.state.holders
        for index, match in enumerate(self.matches.values()):
            there = {job_id for share in match.shares for job_id in holders[share.machine]}
            victims = sorted(job_id for job_id in there if evicted.get(job_id, index + 1) <= index)
            yield replace(match, victims=(*match.victims, *victims)) if victims else match

    def step(self, job: Job, share: Share, sign: int) -> None:
        """Take a share (`sign` is 1) or give it back (-1)."""
        name = share.machine
        before = self.changed.get(name) or self.state.machines[name]
        after = self.changed[name] = before.taking(share, sign)
        if not after.draining:
            free, was_free = after.free_cpus, before.free_cpus
            self.free_cpus += (free if free > 0 else 0) - (was_free if was_free > 0 else 0)
        self.steps.append((job, share, sign))


class LazyHolders(Sequence[tuple[Job, Share]]):
    """As `PoolOverlay.holders`, but listed only when they are read. Most slots' ads need only their number."""

    __slots__ = ("_name", "_overlay")

    def __init__(self, overlay: PoolOverlay, name: str) -> None:
        self._overlay = overlay
        self._name = name

    def __len__(self) -> int:
        overlay, name = self._overlay, self._name
        if overlay.evicted:
            return len(overlay.holders(name))
        return len(overlay.state.holders[name]) + len(overlay.placements().get(name, ()))

    def __iter__(self) -> Iterator[tuple[Job, Share]]:
        return iter(self._overlay.holders(self._name))

    def __getitem__(self, index: Any) -> Any:
        return self._overlay.holders(self._name)[index]
