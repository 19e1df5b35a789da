"""The pool as of one log position. Only the fold changes it; the methods here keep its indexes in step."""

from bisect import bisect_left, insort
from collections.abc import MutableMapping

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.dependencies import Graph, RecentJobs
from matchlog.events.model import FOREVER, IDLE, Job, Machine, Match, PrivateRef, Reservation, Share, tally
from matchlog.events.policy_faults import NO_FAULTS
from matchlog.events.queue import MutableQueue
from matchlog.events.types import MachineBackedOff, PolicyChosen, UserAdjusted
from matchlog.events.user_logs import UserLogs


class Lease(Struct, frozen=True):
    holder: str
    lease_ms: int
    #: Where it was last renewed.
    position: int
    #: Whether its holder's heartbeats have stopped since.
    is_lapsed: bool = False


class PoolState:
    # Without slots, CPython looks up every attribute and method by name once an object has over 30 attributes.
    __slots__ = (
        "_ends", "backoffs", "batch_position", "changed_machines", "changed_position", "cluster", "cores", "cycles",
        "drained", "edits", "failed_launches", "graph", "groups", "holders", "idle", "jobs", "knobs",
        "last_cycle_position", "leases", "limits_used", "machine_updates", "machines", "machines_with_attrs",
        "non_plain_machines", "now_ms", "overcommitted", "policy", "policy_faults", "position", "private",
        "read_position", "recent", "reservations", "timers", "user_logs", "users", "vacant", "wake_ms",
    )  # fmt: skip

    def __init__(self) -> None:
        self.position = 0
        self.now_ms = 0
        #: The position at which the latest batch began, which tells one submission's jobs from the next's.
        self.batch_position = 0
        self.knobs: dict[str, str] = {}
        self.users: dict[str, UserAdjusted] = {}
        #: By user: the accounting groups that they may name.
        self.groups: dict[str, tuple[str, ...]] = {}
        self.policy: PolicyChosen | None = None
        self.policy_faults = NO_FAULTS
        self.cycles = 0
        self.last_cycle_position = 0
        self.wake_ms: int | None = None
        #: The position of the last event that calls for a cycle, and the position that the last cycle read.
        self.changed_position = 0
        self.read_position = 0
        #: The position of the batch that opened the newest cluster, the cluster's number, and its count of jobs.
        self.cluster = (0, 0, 0)
        self.jobs: MutableMapping[str, Job] = {}
        self.machines: dict[str, Machine] = {}
        self.reservations: dict[str, Reservation] = {}
        #: By actor: `negotiator`, `schedd:NAME` or `startd:MACHINE`.
        self.leases: dict[str, Lease] = {}
        #: The two reasons for which a machine is `draining`: someone asked, or it keeps failing.
        self.drained: set[str] = set()
        self.backoffs: dict[str, MachineBackedOff] = {}
        #: By job: how often a machine could not start it, and where it was edited if a cycle may have missed that.
        self.failed_launches: dict[str, int] = {}
        self.edits: dict[str, int] = {}
        self.user_logs = UserLogs()
        self.graph = Graph()
        self.recent = RecentJobs()
        #: Each `not_before_ms` and `deadline_ms` that no tick has yet passed, with its job's id, soonest first.
        self.timers: list[tuple[int, str]] = []

        #: Where the private part of the event that is being folded is. It is left out of snapshots.
        self.private: PrivateRef | None = None

        # The rest follows from the above, and is left out of snapshots.
        self.idle = MutableQueue()
        #: For each machine, the share of each job that holds some of it.
        self.holders: dict[str, dict[str, Share]] = {}
        #: The machines that have a free core and are not draining.
        self.vacant: dict[str, Machine] = {}
        #: The cores of those machines, now and as estimates run out.
        self.cores = AvailabilityProfile(0, 0, [], [])
        #: By machine: the cores that jobs hold beyond what it has, as after a loan. They are missing from `cores`.
        self.overcommitted: dict[str, int] = {}
        self.limits_used: dict[str, int] = {}
        #: The machines that have resources or attributes or are static, so that it matters which one a job gets.
        self.non_plain_machines: set[str] = set()
        #: The machines that have ClassAd attributes.
        self.machines_with_attrs: set[str] = set()
        #: The sets that `watch_machines` has given out.
        self.changed_machines: list[set[str]] = []
        #: It goes up whenever a machine is advertised, is drained or leaves.
        self.machine_updates = 0
        self._ends: list[tuple[int, str, int, str]] | None = None

    def ends(self) -> list[tuple[int, str, int, str]]:
        """Each share's estimated end, machine, cores and job, soonest first. Kept up to date after the first call."""
        if self._ends is None:
            self._ends = sorted(
                (job.started_ms + job.estimate_ms, name, share.cpus, job_id)
                for name, holders in self.holders.items()
                for job_id, share in holders.items()
                if (job := self.jobs[job_id]).estimate_ms < FOREVER
            )
        return self._ends

    def watch_machines(self) -> set[str]:
        """A set that gains the name of each machine that changes from now on. Its reader empties it."""
        self.changed_machines.append(changed := set[str]())
        return changed

    def touch_machines(self, job: Job) -> None:
        """Count a job's machines as changed, since their ads and claims show its status and its attributes."""
        for changed in self.changed_machines:
            for share in job.shares:
                changed.add(share.machine)

    def is_blocked(self, job: Job) -> bool:
        return job.id in self.graph.unmet or job.not_before_ms > self.now_ms

    def admit(self, job: Job) -> None:
        """Store a job whose record is not in the queue: a new one, or one that is giving up its match."""
        self.jobs[job.id] = job
        if job.status is IDLE:
            self.idle.track(job)

    def withdraw(self, job: Job) -> None:
        """Take a job out of the queue if it is there, before its record is replaced or dropped."""
        if job.status is IDLE:
            self.idle.untrack(job)
            if self.reservations:
                self.reservations.pop(job.id, None)

    def replace_job(self, job: Job) -> None:
        """Replace a job's record by one with the same status and shares. It keeps any reservation."""
        old, self.jobs[job.id] = self.jobs[job.id], job
        if job.status is IDLE and job is not old:
            self.idle.untrack(old)
            self.idle.track(job)

    def hold(self, job: Job, share: Share, sign: int = 1) -> None:
        """Give a job its share of a machine, or with a `sign` of -1, take it back."""
        name = share.machine
        if sign > 0:
            self.holders[name][job.id] = share
        else:
            del self.holders[name][job.id]
        machine = self.machines[name] = self.machines[name].taking(share, sign)
        for changed in self.changed_machines:
            changed.add(name)
        if self._ends is not None and job.estimate_ms < FOREVER:
            end = (job.started_ms + job.estimate_ms, name, share.cpus, job.id)
            if sign > 0:
                insort(self._ends, end)
            else:
                del self._ends[bisect_left(self._ends, end)]
        if machine.draining:
            return
        cores, cpus = self.cores, sign * share.cpus
        cores.free -= cpus
        if cpus and job.estimate_ms < FOREVER:
            cores.change_at(job.started_ms + job.estimate_ms, cpus)
        if machine.free_cpus > 0:
            self.vacant[name] = machine
        elif name in self.vacant:
            del self.vacant[name]
        if machine.free_cpus < 0:
            self.overcommitted[name] = -machine.free_cpus
        elif self.overcommitted:
            self.overcommitted.pop(name, None)

    def count_limits(self, match: Match, sign: int) -> None:
        self.limits_used = tally(self.limits_used, match.limits, sign)

    def put_machine(self, machine: Machine) -> None:
        """Add a machine or replace its record. Jobs that hold some of it go on doing so."""
        name, old = machine.name, self.machines.get(machine.name)
        # The index of free cores leaves out a draining machine's jobs, so they are counted anew if that changes.
        recounted = self._release_all(name) if old is not None and old.draining != machine.draining else []
        holders, held_cpus, used = self.holders.get(name, {}), 0, {}
        if old is not None:
            old = self._unlist(name)
            held_cpus, used = old.cpus - old.free_cpus, old.used
        self.machines[name] = machine = replace(machine, free_cpus=machine.cpus - held_cpus, used=used)
        self.holders[name] = holders
        self.machine_updates += 1
        for changed in self.changed_machines:
            changed.add(name)
        if machine.resources or machine.attrs or machine.static:
            self.non_plain_machines.add(name)
        if machine.attrs:
            self.machines_with_attrs.add(name)
        if not machine.draining:
            self.cores.free += machine.cpus
            if machine.free_cpus > 0:
                self.vacant[name] = machine
            elif machine.free_cpus < 0:
                self.overcommitted[name] = -machine.free_cpus
        for job, share in recounted:
            self.hold(job, share)

    def drop_machine(self, name: str) -> None:
        self._release_all(name)
        self._unlist(name)
        self.machine_updates += 1

    def _release_all(self, name: str) -> list[tuple[Job, Share]]:
        held = [(self.jobs[job_id], share) for job_id, share in self.holders[name].items()]
        for job, share in held:
            self.hold(job, share, -1)
        return held

    def _unlist(self, name: str) -> Machine:
        machine = self.machines.pop(name)
        del self.holders[name]
        for changed in self.changed_machines:
            changed.add(name)
        self.vacant.pop(name, None)
        self.overcommitted.pop(name, None)
        self.non_plain_machines.discard(name)
        self.machines_with_attrs.discard(name)
        if not machine.draining:
            self.cores.free -= machine.cpus
        return machine
