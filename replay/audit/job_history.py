"""What happened to one job, as a sentence for each step."""

from typing import Literal

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.index import schedd_in
from matchlog.events.model import BLOCKED, COMPLETED, FOREVER, HELD, IDLE, MATCHED, REMOVED, RUNNING, Job
from matchlog.events.permissions import REPLAY
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimReused, CycleCompleted, JobExited, JobObserved, SuccessorsChosen
from matchlog.replay.audit.describe import describe_shares
from matchlog.replay.audit.events import is_named
from matchlog.runtime.condor.log_writer import is_bridged
from matchlog.words import count, instant, listed, seconds

#: What made a log: a live pool, a replay or a check, `negotiate`, or one of the `condor` commands.
Origin = Literal["live", "simulation", "dumps", "htcondor"]


def origin_of(state: PoolState, writer: str) -> Origin:
    """What made the log, from the state at a job's submission. Only `negotiate` adds jobs before it names a policy."""
    if writer == REPLAY:
        return "dumps" if state.policy is None else "simulation"
    return "htcondor" if is_bridged(state) else "live"


class JobHistory:
    """Collects the steps of one job from a log's facts."""

    def __init__(self, job_id: str) -> None:
        self._id = job_id
        self.job: Job | None = None
        self.origin: Origin = "live"
        self.lines: list[str] = []
        #: The last cycle that left it waiting, and the one that then placed it.
        self.cycles: list[Fact] = []
        #: Where it last started.
        self.machine = ""
        #: By machine, the latest choice of the job as a successor there, since it last ran.
        self._successions: dict[str, Fact] = {}
        #: The parents that it still waits for.
        self.waits_for: dict[str, None] = {}

    @property
    def is_observed(self) -> bool:
        """Whether the job is a real HTCondor pool's, so that log times say when it was seen, not when it changed."""
        return self.origin in ("dumps", "htcondor")

    def observe(self, fact: Fact, state: PoolState, writer: str) -> None:
        event, before = fact.event, self.job
        if type(event) is CycleCompleted and not fact.refusal and before and before.status is IDLE:
            is_placed = any(match.job == before.id for match in event.matches)
            if event.read >= before.position:
                self.cycles = [*self.cycles[-1:], fact] if is_placed else [fact]
        if type(event) is SuccessorsChosen and not fact.refusal and before:
            self._successions |= {each.machine: fact for each in event.successions if before.id in each.jobs}
        for job in fact.jobs:
            if job.id not in state.jobs:
                self.waits_for.pop(job.id, None)
            if self._is_about(job):
                self.job = job
                if before is None or before.position != job.position:
                    self.origin, self.cycles = origin_of(state, writer), []
                    self.waits_for = dict.fromkeys(state.graph.awaited_by(job))
                    self._add_arrival(job, fact.time_ms)
                    if job.status is BLOCKED or job.status is REMOVED:
                        self._add_step(replace(job, status=IDLE), job, fact)
                else:
                    self._add_step(before, job, fact)

    def awaited(self, now_ms: int) -> str:
        """What keeps the job from the queue at that time, besides any hold. Empty if nothing does."""
        if self.job is None or self.job.status not in (BLOCKED, HELD):
            return ""
        parents = f"job{'s' * (len(self.waits_for) > 1)} {listed(list(self.waits_for))} to succeed" * bool(
            self.waits_for
        )
        time = f"the time {instant(self.job.not_before_ms)}" * (self.job.not_before_ms > now_ms)
        return ", and for ".join(filter(None, [parents, time]))

    def _is_about(self, job: Job) -> bool:
        if job.id == self._id:
            return True
        if not is_named(job, self._id):
            return False
        if self.job is None or self.job.id == job.id:
            return True
        if schedd_in(self.job.id) != schedd_in(job.id):
            raise MatchlogError(f"{self._id} could mean job {self.job.id} or job {job.id}: give the whole id")
        return False

    def _add(self, time_ms: int, words: str) -> None:
        self.lines.append(f"{instant(time_ms)}: {words}")

    def _add_arrival(self, job: Job, now_ms: int) -> None:
        owner = f" by user {job.owner}" if job.owner else ""
        estimate = "no estimate" if job.estimate_ms >= FOREVER else f"an estimate of {seconds(job.estimate_ms):,} s"
        request = f"{owner}, for {count(job.cpus, 'core')}, with {estimate}"
        held = ", on hold" if job.status is HELD else ""
        if (submitted_ms := self._submitted_ms(job)) is None:
            self._add(now_ms, f"first seen{held}, submitted earlier{request}")
        elif submitted_ms == now_ms:
            self._add(now_ms, f"submitted{request}{held}")
        else:
            self._add(submitted_ms, f"submitted{request} (first seen at {instant(now_ms)}{held})")

    def _add_step(self, before: Job, job: Job, fact: Fact) -> None:
        because = f": {job.reason}" if job.reason else ""
        if job.status is before.status:
            if job.reason and job.reason != before.reason:
                self._add(fact.time_ms, job.reason)
            if job.status is RUNNING and job.has_lent_cores != before.has_lent_cores:
                self._add(
                    fact.time_ms,
                    "lent its cores, to wait for other jobs" if job.has_lent_cores else "took its cores back",
                )
        elif job.status is BLOCKED:
            self._add(fact.time_ms, f"blocked, waiting for {self.awaited(fact.time_ms)}{because}")
        elif job.status is IDLE and before.status is BLOCKED:
            self._add(fact.time_ms, "unblocked, and in the queue")
        elif job.status is RUNNING:
            self._add_start(before, job, fact)
        elif job.status is COMPLETED:
            self._add_end(job, fact)
        elif type(fact.event) is ClaimReused:
            self._add(fact.time_ms, "matched by the schedd to what waiting jobs hold, since it fitted nowhere else")
        elif job.status is MATCHED and job.match and job.match.victims:
            self._add(fact.time_ms, f"matched, evicting job {', '.join(job.match.victims)}")
        elif not job.shares:
            self._add(fact.time_ms, f"{'back in the queue' if job.status is IDLE else job.status.value}{because}")

    def _add_start(self, before: Job, job: Job, fact: Fact) -> None:
        where, started_ms = describe_shares(job.shares), job.started_ms
        self.machine = job.machines[0]
        chosen, self._successions = self._successions.get(self.machine), {}
        if chosen and job.machines != before.machines:  # It started as a successor, and not on a cycle's match.
            self.cycles = [*(cycle for cycle in self.cycles if cycle.position < chosen.position), chosen][-2:]
        if type(fact.event) is JobObserved and self.is_observed:
            stated_ms = _stated_ms(job, "jobcurrentstartdate") if self.origin == "dumps" else None
            if not (stated_ms or fact.event.started_ms):
                self._add(fact.time_ms, f"seen already running on {where}")
                return
            started_ms = stated_ms or started_ms
        submitted_ms, waited = self._submitted_ms(job), ""
        if before.first_started_ms is None and submitted_ms is not None:
            waited = f", after {seconds(max(started_ms - submitted_ms, 0)):,} s"
        self._add(started_ms, f"started on {where}{waited}")

    def _add_end(self, job: Job, fact: Fact) -> None:
        stated_ms = fact.event.ended_ms if type(fact.event) is JobExited else None
        if self.is_observed and stated_ms is None and job.reason:
            self._add(fact.time_ms, f"seen to have ended: {job.reason}")
            return
        ended_ms = fact.time_ms if stated_ms is None else min(max(stated_ms, job.started_ms), fact.time_ms)
        how = f"was killed by signal {job.signal}" if job.signal else f"exited with code {job.exit_code}"
        because = f": {job.reason}" if job.reason and (job.signal or job.exit_code) else ""
        self._add(ended_ms, f"{how}, after {seconds(ended_ms - job.started_ms):,} s{because}")

    def _submitted_ms(self, job: Job) -> int | None:
        return _stated_ms(job, "qdate") if self.is_observed else job.submitted_ms


def _stated_ms(job: Job, attribute: str) -> int | None:
    """A time in the job's ad."""
    stated = job.ad.get(attribute)
    return stated * 1000 if isinstance(stated, int) and 0 < stated < 10**10 else None
