"""Remembers between cycles where a shape could preempt by the machine's Rank, which in a settled pool is nowhere."""

from collections.abc import Iterable
from itertools import takewhile
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from matchlog.classad.analysis import References
from matchlog.events import Job, Status
from matchlog.policies import Plan
from matchlog.policies.accounting.pool_summary import number_or
from matchlog.policies.matching.plan_ads import reads_beyond_the_pair
from matchlog.policies.placement.machine_changes import MachineChanges
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.shapes import Shape
from matchlog.policies.plan import working_copy_of


class _Known(Struct):
    #: Of the machines that last changed before `serial`, only `machines` may have victims.
    serial: int
    machines: set[str]
    #: Whether a Rank may read what is free on its machine.
    reads_placements: bool
    #: The Rank that some machines gave the shape, each with the record, or the offer, that it then had.
    ranks: dict[str, tuple[object, float]] = {}


class OutrankedJobs:
    """Only a machine that has changed can have gained a job that it ranks below a waiting one."""

    def __init__(self) -> None:
        self._known = WeakKeyDictionary[Shape, _Known]()
        #: A serial number for the last change of each machine that has a Rank, oldest first.
        self._serials: dict[str, int] = {}
        self._next_serial = 0
        self._changes = MachineChanges()
        #: For some of those machines, the Rank of each job on them.
        self._held_ranks: dict[str, list[tuple[Job, float]]] = {}
        #: A log position, and those of the machines that then had a job that was not running, which a search misses.
        self._starting: tuple[int, set[str]] | None = None

    def note_search(self, plan: Plan, job: Job, with_rank: frozenset[str], found: Iterable[str]) -> None:
        """A full search has found running jobs that the job outranks on just those machines."""
        working = working_copy_of(plan)
        ads, state = working.matcher().ads, working.overlay.state
        shape = working.start_filter().shape(job)
        if (
            shape not in self._known
            and ads.reads_only_the_pair(job)
            and not ads.may_read(job, "Rank", _may_change_alone)
        ):
            self._catch_up(working.overlay, with_rank)
            if self._starting is None or self._starting[0] != state.position:
                holders = ((name, state.jobs[each]) for name in with_rank for each in state.holders[name])
                self._starting = state.position, {name for name, each in holders if each.status is not Status.RUNNING}
            reads_placements = ads.may_read(job, "Rank", ads.columns.layout.reads_placements)
            self._known[shape] = _Known(self._next_serial, {*found, *self._starting[1]}, reads_placements)

    def may_exist(self, plan: Plan, job: Job, with_rank: frozenset[str]) -> bool:
        """False only if the job can preempt nothing by Rank."""
        working = working_copy_of(plan)
        if (known := self._known.get(working.start_filter().shape(job))) is None:
            return True
        self._catch_up(working.overlay, with_rank)
        if known.serial != self._next_serial:
            serials = self._serials
            known.machines.update(takewhile(lambda name: serials[name] >= known.serial, reversed(serials)))
            known.serial = self._next_serial
        for name in list(known.machines):
            if name in with_rank and working.overlay.state.holders[name] and self._has_victims(plan, job, name):
                return True
            known.machines.remove(name)
        return False

    def may_exist_on(self, plan: Plan, job: Job, name: str, with_rank: frozenset[str]) -> bool:
        """As `may_exist`, on one machine."""
        working = working_copy_of(plan)
        self._catch_up(working.overlay, with_rank)
        return working.matcher().ads.may_read(job, "Rank", _may_change_alone) or self._has_victims(plan, job, name)

    def rank(self, plan: Plan, job: Job, name: str) -> float:
        """The machine's Rank of a waiting job."""
        known = self._known.get(working_copy_of(plan).start_filter().shape(job))
        machine, ranks = plan.machine(name), known.ranks if known else {}
        is_steady = known and not (known.reads_placements or machine.static)
        source = (machine.attrs, machine.cpus, machine.resources) if is_steady else machine
        if name not in ranks or not (ranks[name][0] == source if is_steady else ranks[name][0] is source):
            ranks[name] = source, number_or(plan.evaluate("MY.Rank", job, name), 0.0)
        return ranks[name][1]

    def _has_victims(self, plan: Plan, job: Job, name: str) -> bool:
        working = working_copy_of(plan)
        ads, state, room = working.matcher().ads, working.overlay.state, plan.machine(name)
        if name not in self._held_ranks:
            holders = (state.jobs[each] for each in state.holders[name])
            ranks = ((each, plan.evaluate("MY.CurrentRank", None, name, holder=each)) for each in holders)
            self._held_ranks[name] = [(each, number_or(rank, 0.0)) for each, rank in ranks]
        rank = self.rank(plan, job, name)
        if not (victims := [each for each, current in self._held_ranks[name] if current < rank]):
            return False
        for victim in victims:
            room = room.taking(state.holders[name][victim.id], -1)
        # Asking about a victim that may not be evicted yet brings a later cycle, whether or not it frees enough.
        may_retire = room.attrs.get("maxjobretirementtime", state.knobs.get("MAXJOBRETIREMENTTIME", "0")) != "0"
        may_retire |= any(len(victim.shares) > 1 for victim in victims)  # Another of its machines may promise that.
        if not (may_retire or room.has_room(job.cpus, job.resources)):
            return False
        rows = np.array([ads.columns.layout.rows[name]], np.intp)
        return bool(working.matcher().search.candidates(job, opening=False, occupied=True, ranked=False, rows=rows))

    def _catch_up(self, overlay: PoolOverlay, with_rank: frozenset[str]) -> None:
        for name in self._changes.since_last(overlay):
            self._serials.pop(name, None)
            self._held_ranks.pop(name, None)
            if name in with_rank:
                self._serials[name], self._next_serial = self._next_serial, self._next_serial + 1


def _may_change_alone(found: References) -> bool:
    """Whether a Rank could change although no job has come or gone. A running job's priority can be edited."""
    return reads_beyond_the_pair(found) or "jobprio" in found.names
