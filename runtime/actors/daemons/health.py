"""Which machines to back off. A broken machine frees its cores fastest, so left alone it would swallow the queue."""

from collections import defaultdict

from msgspec import Struct

from matchlog.events.fold import Fact
from matchlog.events.model import Job, Verdict
from matchlog.events.state import PoolState
from matchlog.events.vocabulary import (
    ClaimRefused,
    Event,
    JobExited,
    JobVacated,
    MachineBackedOff,
    MachineLeft,
    MachineRestored,
)
from matchlog.runtime.actors.job_policy import is_success

#: How many claims in a row a machine may refuse, ignore or fail to start.
STRIKES = 3
#: How many jobs in a row may fail on it while jobs of the same kinds succeed elsewhere.
BAD_EXITS = 10
#: By how many a kind's successes elsewhere must outnumber its failures there.
_LEAST_LEAD = 2
FIRST_REST_MS = 5_000
LONGEST_REST_MS = 600_000
#: When every strike came from one job, the fault may well be that job's.
LONGEST_DOUBTFUL_REST_MS = 30_000


Kind = tuple[str, str, str]


def _kind_of(job: Job) -> Kind:
    """Jobs of one kind should fare alike: a cluster, or an owner's single jobs that have the same requirements."""
    cluster, _, proc = job.id.partition(".")
    return (job.owner, "", job.attrs.get("requirements", "")) if proc in ("", "0") else (job.owner, cluster, "")


class _Failures(Struct):
    """How one kind of job has failed on a machine."""

    #: The place in the queue of the first. Only later jobs count in `lead`, since the rest of a cluster may be bad.
    position: int
    count: int = 0
    #: The kind's successes on other machines since then, less the failures that each of them ended there.
    lead: int = 0


class _Record(Struct):
    """What has gone wrong on a machine since a job last succeeded there."""

    struck_by: list[str] = []
    failures: dict[Kind, _Failures] = {}
    next_rest_ms: int = FIRST_REST_MS

    @property
    def bad_exits(self) -> int:
        """The failures that are evidence against the machine."""
        return sum(each.count for each in self.failures.values() if each.lead >= _LEAST_LEAD)

    @property
    def rest_ms(self) -> int:
        is_doubtful = len(set(self.struck_by)) == 1 and self.bad_exits < BAD_EXITS
        return min(self.next_rest_ms, LONGEST_DOUBTFUL_REST_MS) if is_doubtful else self.next_rest_ms


class Health:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._accused: dict[str, str] = {}
        self._restore_ms: dict[str, int] = {}

    def observe(self, fact: Fact) -> None:
        match event := fact.event:
            case JobExited() if is_success(fact.jobs[0], event.exit_code, event.signal):
                self._succeeded(event.machine, fact.jobs[0])
            case JobExited() | JobVacated(verdict=Verdict()):
                if not event.started:
                    self._pardon(event.job)
                self._failed(event.machine, fact.jobs[0])
            case ClaimRefused():
                self.strike(event.machine, event.job, f"it keeps refusing jobs ({event.reason})")
            case JobVacated(failed=True):
                self.strike(event.machine, event.job, f"it keeps failing to start jobs, such as {event.job}")
            case MachineBackedOff():
                record = self._records[event.machine]
                record.next_rest_ms = min(2 * event.rest_ms, LONGEST_REST_MS)
                record.failures.clear()
            case MachineRestored():
                self._restore_ms.pop(event.machine, None)
            case MachineLeft():
                self._records.pop(event.machine, None)
                self._restore_ms.pop(event.machine, None)

    def strike(self, machine: str, job: str, reason: str) -> None:
        if not self._state.machines[machine].draining:
            record = self._records[machine]
            record.struck_by = [*record.struck_by, job][-STRIKES:]
            if len(record.struck_by) == STRIKES:
                self._accused[machine] = reason

    def _succeeded(self, machine: str, job: Job) -> None:
        if not self._records:
            return
        kind, own = _kind_of(job), self._records.pop(machine, _Record())
        failed_here = own.failures[kind].count if kind in own.failures else 0
        for record in self._records.values():
            if failures := record.failures.get(kind):
                failures.lead += (job.position > failures.position) - failed_here

    def _failed(self, machine: str, job: Job) -> None:
        record = self._records[machine]
        record.failures.setdefault(_kind_of(job), _Failures(job.position)).count += 1
        # Jobs fail for their own reasons too, so this evidence alone never takes out more than half of the pool.
        may_rest = 2 * (len(self._state.backoffs) + len(self._accused) + 1) <= len(self._state.machines)
        if may_rest and record.bad_exits >= BAD_EXITS:
            self._accused[machine] = (
                f"{record.bad_exits} jobs in a row failed on it, while their like succeeded elsewhere"
            )

    def _pardon(self, job: str) -> None:
        """No machine could start this job, so its failures say nothing about those that tried."""
        for machine, record in self._records.items():
            if job in record.struck_by:
                record.struck_by = [other for other in record.struck_by if other != job]
                record.next_rest_ms = FIRST_REST_MS
                self._accused.pop(machine, None)
                if machine in self._state.backoffs:
                    self._restore_ms[machine] = 0

    def step(self, now_ms: int) -> list[Event]:
        state = self._state
        events: list[Event] = [
            MachineBackedOff(machine, reason, self._records[machine].rest_ms)
            for machine, reason in self._accused.items()
            if machine in state.machines and machine not in state.backoffs
        ]
        self._accused.clear()
        for machine, backoff in state.backoffs.items():
            if now_ms >= self._restore_ms.setdefault(machine, now_ms + backoff.rest_ms):
                events.append(MachineRestored(machine))
        return events

    @property
    def wakes_ms(self) -> list[int]:
        return list(self._restore_ms.values())
