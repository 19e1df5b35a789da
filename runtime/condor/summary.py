"""What happened during one run, and how the starts compared with the policy's plans."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.fold import Fact
from matchlog.events.model import CLAIMING, COMPLETED, MATCHED, REMOVED
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimWithdrawn, CycleCompleted, JobObserved, JobSubmitted, SuccessorsChosen

Tell = Callable[[str], None]

#: A run can last for months, so a summary keeps only the latest differences and delays.
_KEPT = 1000
#: HTCondor needs a cycle of its own to start a job, so it has not disagreed until it has had time for two.
_GRACE_SECONDS = 120


class Difference(Struct, frozen=True):
    """One job on which the policy and HTCondor disagreed. A slot of None means that it was left waiting."""

    time: float
    job: str
    policy: str | None
    htcondor: str | None

    @property
    def kind(self) -> Literal["elsewhere", "unplanned", "passed_over"]:
        return "unplanned" if self.policy is None else "passed_over" if self.htcondor is None else "elsewhere"

    def __str__(self) -> str:
        did = "left it waiting" if self.htcondor is None else f"started it on {self.htcondor}"
        chose = "to leave it waiting" if self.policy is None else self.policy
        return f"job {self.job}: HTCondor {did}; the policy chose {chose}"


class Summary(Struct):
    """Counts for this run alone, whatever the log held before it."""

    submitted: int = 0
    started: int = 0
    finished: int = 0
    cycles: int = 0
    failed_cycles: int = 0
    #: Starts on the slot that the policy chose, on another, and of jobs that it left waiting.
    as_planned: int = 0
    elsewhere: int = 0
    unplanned: int = 0
    #: When shadowing, those of `as_planned` on the slot chosen for an identical job, or on one that ties with it.
    equivalent: int = 0
    #: Jobs that the policy would have started while HTCondor started others, or none for two minutes.
    passed_over: int = 0
    withdrawn: int = 0
    #: When steering: starts on the claim of a job that had just ended, evictions, and those that the cap held up.
    successors: int = 0
    evictions: int = 0
    delayed_evictions: int = 0
    #: When steering, the seconds from a match until its job was seen running.
    median_delay: float | None = None
    p95_delay: float | None = None
    differences: list[Difference] = []
    #: When shadowing, the slot on which the policy would start each job that still waits.
    would_start: dict[str, str] = {}


class SummaryBuilder:
    def __init__(self, state: PoolState, tell: Tell) -> None:
        self._tell = tell
        self._summary = Summary()
        self._differences: deque[Difference] = deque(maxlen=_KEPT)
        self._delays_ms: deque[int] = deque(maxlen=_KEPT)
        #: The slot and log time of each match that has not yet started.
        self._matched = {
            job.id: (job.machines[0], job.started_ms)
            for job in state.jobs.values()
            if job.status in (MATCHED, CLAIMING)
        }
        #: The slots on which each waiting job has been chosen as a successor. It can start under an older pin.
        self._successions: dict[str, set[str]] = {}
        #: The slot that the last shadow cycle chose for each job, and when the job was first chosen.
        self.planned: dict[str, str] = {}
        self._planned_since: dict[str, float] = {}
        #: The jobs whose planned slot has been replaced by an equivalent one since that cycle.
        self._rearranged: set[str] = set()
        self._passed_over: set[str] = set()
        self._was_overtaken = False

    def observe(self, fact: Fact, is_compared: Callable[[str], bool]) -> None:
        """Count one event. `is_compared` says whether a job's start is compared with the policy's plan."""
        event, summary = fact.event, self._summary
        if type(event) is JobSubmitted:
            summary.submitted += 1
        elif type(event) is JobObserved:
            summary.started += 1
            machine = event.shares[0].machine
            if machine in self._successions.pop(event.job, ()) and self._matched.get(event.job, ("",))[0] != machine:
                summary.as_planned += 1
                summary.successors += 1
            elif is_compared(event.job) or event.job in self._matched:
                self._compare(event.job, machine, fact)
        elif type(event) is SuccessorsChosen:
            for succession in event.successions:
                for job_id in succession.jobs:
                    self._successions.setdefault(job_id, set()).add(succession.machine)
        elif type(event) is ClaimWithdrawn:
            summary.withdrawn += 1
            self._tell(f"job {event.job}: its match is withdrawn, as {event.reason}")
        elif type(event) is CycleCompleted:
            summary.cycles += 1
            summary.failed_cycles += bool(event.error)
            self.planned = {match.job: match.machine for match in event.matches} if event.shadow else {}
            self._rearranged.clear()
        for job in fact.jobs:
            self.planned.pop(job.id, None)
            if job.status in (MATCHED, CLAIMING):
                self._matched[job.id] = (job.machines[0], job.started_ms)
            else:
                self._matched.pop(job.id, None)
            if job.status in (COMPLETED, REMOVED):
                summary.finished += 1
                self._passed_over.discard(job.id)
                self._successions.pop(job.id, None)

    def rearrange(self, planned: dict[str, str]) -> None:
        """Replace the plan by one that is the same decision."""
        self._rearranged.update(job for job, slot in planned.items() if slot != self.planned[job])
        self.planned = planned

    def close_round(self, log_time_ms: int, now: float) -> None:
        """After a round's starts are logged, count the planned jobs that HTCondor passed over."""
        self._planned_since = {job: self._planned_since.get(job, now) for job in self.planned}
        for job, slot in self.planned.items():
            is_late = now >= self._planned_since[job] + _GRACE_SECONDS
            if job not in self._passed_over and (self._was_overtaken or is_late):
                self._passed_over.add(job)
                self._add_difference(Difference(log_time_ms / 1000, job, slot, None))
        self._was_overtaken = False

    def summary(self) -> Summary:
        delays = sorted(self._delays_ms)
        median, p95 = (delays[math.ceil(len(delays) * share) - 1] / 1000 if delays else None for share in (0.5, 0.95))
        latest = replace(self._summary, differences=list(self._differences), would_start=dict(self.planned))
        return replace(latest, median_delay=median, p95_delay=p95)

    def _compare(self, job: str, machine: str, fact: Fact) -> None:
        slot, since_ms = self._matched.get(job) or (self.planned.get(job), 0)
        if slot != machine:
            self._was_overtaken |= slot is None
            self._add_difference(Difference(fact.time, job, slot, machine))
            return
        self._summary.as_planned += 1
        self._summary.equivalent += job in self._rearranged
        if job in self._matched:
            self._delays_ms.append(fact.time_ms - since_ms)

    def _add_difference(self, difference: Difference) -> None:
        setattr(self._summary, difference.kind, getattr(self._summary, difference.kind) + 1)
        self._differences.append(difference)
        self._tell(str(difference))
