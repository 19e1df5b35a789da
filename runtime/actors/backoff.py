"""Backs off machines that keep failing. Such a machine frees its cores fastest, so it would fail the whole queue."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from msgspec import Struct

from matchlog.events.fold import Fact
from matchlog.events.model import RUNNING, Command, Job, Verdict
from matchlog.events.private import is_whole
from matchlog.events.state import PoolState
from matchlog.events.types import (
    ClaimRefused,
    Event,
    JobExited,
    JobVacated,
    MachineBackedOff,
    MachineLeft,
    MachineRestored,
)

#: How many claims in a row a machine may refuse, ignore or fail to start.
MAX_FAILED_CLAIMS = 3
#: How many jobs in a row may fail on it while jobs of the same kinds succeed elsewhere.
BAD_EXITS = 10
#: By how many a kind's successes elsewhere must outnumber its failures there.
_MIN_LEAD = 2
#: A job that has run for this long did start, since its startd would have reported a failure by now.
_LAUNCH_MS = 3_000
FIRST_BACKOFF_MS = 5_000
MAX_BACKOFF_MS = 600_000
#: When every failed claim came from one job, the fault may well be that job's.
MAX_ONE_JOB_BACKOFF_MS = 30_000

_OBSERVED = frozenset({JobExited, JobVacated, ClaimRefused, MachineBackedOff, MachineRestored, MachineLeft})
_PER_JOB_MACRO = re.compile(r"(?<!\$)\$\(")

Kind = tuple[str, str, str]
#: The folders and files that a command needs in order to start.
Paths = tuple[str, ...]


def _kind_of(job: Job) -> Kind:
    """Jobs that should succeed or fail alike: a cluster, or an owner's single jobs that have the same requirements."""
    cluster, _, proc = job.id.partition(".")
    return (job.owner, "", job.attrs.get("requirements", "")) if proc in ("", "0") else (job.owner, cluster, "")


def _paths_of(job: Job) -> Paths:
    """Empty if they may differ from job to job, or if this schedd's login may not read them."""
    if not isinstance(task := job.task, Command) or not is_whole(task) or task.transfer or task.from_rank:
        return ()
    paths = (task.cwd, task.argv[0], task.stdin, *(path.rpartition("/")[0] for path in (task.stdout, task.stderr)))
    return () if any(map(_PER_JOB_MACRO.search, paths)) else paths


def _launch_kind_of(job: Job) -> Hashable:
    """Jobs that should start alike: an owner's that need the same paths, or else a cluster."""
    return job.owner, _paths_of(job) or job.id.partition(".")[0]


class _Unstarted(Struct):
    """The jobs of one launch kind that a machine could not start."""

    #: When the first was granted. What started well before that may have lost its files since.
    since_ms: int
    #: If they share only a cluster, the position of the first. Only later jobs are evidence against the machine.
    position: int
    count: int = 0

    def is_contradicted_by(self, started: Job) -> bool:
        return started.started_ms >= self.since_ms - _LAUNCH_MS and started.position > self.position


class _Failures(Struct):
    """How one kind of job has failed on a machine."""

    #: The place in the queue of the first. Only later jobs count in `lead`, since the rest of a cluster may be bad.
    position: int
    count: int = 0
    #: The kind's successes on other machines since then, less the failures that each of them ended there.
    lead: int = 0


class _MachineRecord(Struct):
    """What has gone wrong on a machine since a job last succeeded there."""

    failed_claims: list[str] = []
    failures: dict[Kind, _Failures] = {}
    unstarted: dict[Hashable, _Unstarted] = {}
    next_backoff_ms: int = FIRST_BACKOFF_MS

    @property
    def bad_exits(self) -> int:
        """The failures that are evidence against the machine."""
        return sum(each.count for each in self.failures.values() if each.lead >= _MIN_LEAD)

    @property
    def backoff_ms(self) -> int:
        is_one_job = len(set(self.failed_claims)) == 1 and self.bad_exits < BAD_EXITS
        return min(self.next_backoff_ms, MAX_ONE_JOB_BACKOFF_MS) if is_one_job else self.next_backoff_ms


class BackoffTracker:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._records: defaultdict[str, _MachineRecord] = defaultdict(_MachineRecord)
        self._to_back_off: dict[str, str] = {}
        self._restore_ms: dict[str, int] = {}

    def observe(self, fact: Fact) -> None:
        if type(fact.event) not in _OBSERVED:  # Most events would be tried against every case.
            return
        match event := fact.event:
            case JobExited() if fact.jobs[0].is_success(event.exit_code, event.signal):
                self._succeeded(event.machine, fact.jobs[0])
            case JobVacated(avoid=True):
                self._could_not_start(event.machine, fact.jobs[0])
                self._failed(event.machine, fact.jobs[0])
            case JobExited() | JobVacated(verdict=Verdict()):
                if not event.started:
                    self._forget_failures_of(event.job)
                    self._could_not_start(event.machine, fact.jobs[0])
                self._failed(event.machine, fact.jobs[0])
            case ClaimRefused():
                self.note_failed_claim(event.machine, event.job, f"it keeps refusing jobs ({event.reason})")
            case JobVacated(failed=True):
                self.note_failed_claim(event.machine, event.job, f"it keeps failing to start jobs, such as {event.job}")
            case MachineBackedOff():
                record = self._records[event.machine]
                record.next_backoff_ms = min(2 * event.rest_ms, MAX_BACKOFF_MS)
                record.failures.clear()
            case MachineRestored():
                self._restore_ms.pop(event.machine, None)
            case MachineLeft():
                self._records.pop(event.machine, None)
                self._restore_ms.pop(event.machine, None)

    def note_failed_claim(self, machine: str, job: str, reason: str) -> None:
        if not self._state.machines[machine].draining:
            record = self._records[machine]
            record.failed_claims = [*record.failed_claims, job][-MAX_FAILED_CLAIMS:]
            if len(record.failed_claims) == MAX_FAILED_CLAIMS:
                self._to_back_off[machine] = reason

    def _succeeded(self, machine: str, job: Job) -> None:
        if not self._records:
            return
        kind, own = _kind_of(job), self._records.pop(machine, _MachineRecord())
        failed_here = own.failures[kind].count if kind in own.failures else 0
        for record in self._records.values():
            if failures := record.failures.get(kind):
                failures.lead += (job.position > failures.position) - failed_here

    def _failed(self, machine: str, job: Job) -> None:
        record = self._records[machine]
        record.failures.setdefault(_kind_of(job), _Failures(job.position)).count += 1
        if record.bad_exits >= BAD_EXITS:
            self._back_off_if_few(machine, f"{record.bad_exits} jobs in a row failed on it, but not elsewhere")

    def _could_not_start(self, machine: str, job: Job) -> None:
        """A machine that lacks a mount would fail the whole queue before one long job had succeeded elsewhere."""
        kind, first = _launch_kind_of(job), _Unstarted(job.started_ms, 0 if _paths_of(job) else job.position)
        unstarted = self._records[machine].unstarted.setdefault(kind, first)
        unstarted.count += 1
        if unstarted.count < BAD_EXITS or any(self._started_on(machine, kind)):
            return
        failing = {name for name, record in self._records.items() if kind in record.unstarted}
        started = (other for name in self._state.holders.keys() - failing for other in self._started_on(name, kind))
        if any(map(unstarted.is_contradicted_by, started)):
            self._back_off_if_few(machine, f"it cannot start jobs that start elsewhere, such as {job.id}")

    def _started_on(self, machine: str, kind: Hashable) -> Iterator[Job]:
        state = self._state
        for job in map(state.jobs.__getitem__, state.holders.get(machine, ())):
            if job.status is RUNNING and job.started_ms <= state.now_ms - _LAUNCH_MS and _launch_kind_of(job) == kind:
                yield job

    def _back_off_if_few(self, machine: str, reason: str) -> None:
        """Jobs fail for their own reasons too, so their failures never take out more than half of the pool."""
        if 2 * (len(self._state.backoffs) + len(self._to_back_off) + 1) <= len(self._state.machines):
            self._to_back_off[machine] = reason

    def _forget_failures_of(self, job: str) -> None:
        """No machine could start this job, so its failures say nothing about those that tried."""
        for machine, record in self._records.items():
            if job in record.failed_claims:
                record.failed_claims = [other for other in record.failed_claims if other != job]
                record.next_backoff_ms = FIRST_BACKOFF_MS
                self._to_back_off.pop(machine, None)
                if machine in self._state.backoffs:
                    self._restore_ms[machine] = 0

    def step(self, now_ms: int) -> list[Event]:
        state = self._state
        events: list[Event] = [
            MachineBackedOff(machine, reason, self._records[machine].backoff_ms)
            for machine, reason in self._to_back_off.items()
            if machine in state.machines and machine not in state.backoffs
        ]
        self._to_back_off.clear()
        for machine, backoff in state.backoffs.items():
            if now_ms >= self._restore_ms.setdefault(machine, now_ms + backoff.rest_ms):
                events.append(MachineRestored(machine))
        return events

    @property
    def wakes_ms(self) -> list[int]:
        return list(self._restore_ms.values())
