"""Remembers between cycles where a shape could preempt by the machine's Rank, which in a settled pool is nowhere."""

from collections.abc import Iterable
from operator import itemgetter
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from matchlog.events import Job, Status
from matchlog.policies import Plan
from matchlog.policies.accounting.pool_summary import number_or
from matchlog.policies.builtin.fairshare.machine_ranks import MachineRanks
from matchlog.policies.placement.machine_changes import MachineChanges
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.shapes import Shape
from matchlog.policies.plan import working_copy_of


class _Known(Struct):
    #: Of the machines that last changed before `serial`, only `machines` may have victims.
    serial: int
    machines: set[str]


class OutrankedJobs:
    """Only a machine that has changed can have gained a job that it ranks below a waiting one."""

    def __init__(self) -> None:
        self.ranks = MachineRanks()
        self._known = WeakKeyDictionary[Shape, _Known]()
        #: A serial number for the last change of each machine that has a Rank, oldest first.
        self._serials: dict[str, int] = {}
        self._next_serial = 0
        self._changes = MachineChanges()
        #: For some of those machines, the Rank of each job on them, lowest first.
        self._held_ranks: dict[str, list[tuple[float, Job]]] = {}
        #: A log position, and those of the machines that then had a job that was not running, which a search misses.
        self._starting: tuple[int, set[str]] | None = None

    def note_search(self, plan: Plan, job: Job, with_rank: frozenset[str], found: Iterable[str]) -> None:
        """A full search has found running jobs that the job outranks on just those machines."""
        working = working_copy_of(plan)
        state, shape = working.overlay.state, working.start_filter().shape(job)
        if (
            shape not in self._known
            and working.matcher().ads.reads_only_the_pair(job)
            and not self.ranks.may_change_alone(plan, job)
        ):
            self._catch_up(working.overlay, with_rank)
            if self._starting is None or self._starting[0] != state.position:
                holders = ((name, state.jobs[each]) for name in with_rank for each in state.holders[name])
                self._starting = state.position, {name for name, each in holders if each.status is not Status.RUNNING}
            self._known[shape] = _Known(self._next_serial, {*found, *self._starting[1]})

    def may_exist(self, plan: Plan, job: Job, with_rank: frozenset[str]) -> bool:
        """False only if the job can preempt nothing by Rank."""
        working = working_copy_of(plan)
        if (known := self._known.get(working.start_filter().shape(job))) is None:
            return True
        self._catch_up(working.overlay, with_rank)
        if known.serial != self._next_serial:
            for name, serial in reversed(self._serials.items()):
                if serial < known.serial:
                    break
                known.machines.add(name)
            known.serial = self._next_serial
        for name in list(known.machines):
            if name in with_rank and self._has_victims(plan, job, name):
                return True
            known.machines.remove(name)
        return False

    def may_exist_on(self, plan: Plan, job: Job, name: str, with_rank: frozenset[str]) -> bool:
        """As `may_exist`, on one machine."""
        self._catch_up(working_copy_of(plan).overlay, with_rank)
        return self.ranks.may_change_alone(plan, job) or self._has_victims(plan, job, name)

    def _has_victims(self, plan: Plan, job: Job, name: str) -> bool:
        working = working_copy_of(plan)
        state = working.overlay.state
        if (held := self._held_ranks.get(name)) is None:
            holders = (state.jobs[each] for each in state.holders[name])
            ranks = ((plan.evaluate("MY.CurrentRank", None, name, holder=each), each) for each in holders)
            held = sorted(((number_or(rank, 0.0), each) for rank, each in ranks), key=itemgetter(0))
            self._held_ranks[name] = held
        if not held or (rank := self.ranks.of(plan, job, name)) <= held[0][0]:
            return False
        victims, room = [each for current, each in held if current < rank], plan.machine(name)
        for victim in victims:
            room = room.taking(state.holders[name][victim.id], -1)
        # Asking about a victim that may not be evicted yet brings a later cycle, whether or not it frees enough.
        may_retire = room.attrs.get("maxjobretirementtime", state.knobs.get("MAXJOBRETIREMENTTIME", "0")) != "0"
        may_retire |= any(len(victim.shares) > 1 for victim in victims)  # Another of its machines may promise that.
        if not (may_retire or room.has_room(job.cpus, job.resources)):
            return False
        matcher = working.matcher()
        rows = np.array([matcher.ads.columns.layout.rows[name]], np.intp)
        return bool(matcher.search.candidates(job, opening=False, occupied=True, ranked=False, rows=rows))

    def _catch_up(self, overlay: PoolOverlay, with_rank: frozenset[str]) -> None:
        for name in self._changes.since_last(overlay):
            self._serials.pop(name, None)
            self._held_ranks.pop(name, None)
            if name in with_rank:
                self._serials[name], self._next_serial = self._next_serial, self._next_serial + 1
