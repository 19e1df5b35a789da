"""The bridge's logic: turns the pool's reports into events and commands for schedds. Its only I/O is the log."""

from collections.abc import Container, Iterable, Sequence

from msgspec.structs import asdict, replace

from matchlog.events.fold import Fact
from matchlog.events.logs import Log
from matchlog.events.model import CLAIMING, FOREVER, HELD, IDLE, MATCHED, Job
from matchlog.events.types import (
    ClaimWithdrawn,
    ClockTicked,
    CycleCompleted,
    Event,
    JobObserved,
    JobSubmitted,
    PoolConfigured,
    UserAdjusted,
)
from matchlog.runtime.actors.negotiator import Negotiator
from matchlog.runtime.condor import agreement, reconcile
from matchlog.runtime.condor.collector_poll import CollectorReport
from matchlog.runtime.condor.gate import GANG
from matchlog.runtime.condor.job_status import JobStatusReport, Phase
from matchlog.runtime.condor.log_writer import LogWriter
from matchlog.runtime.condor.machines import MachineTracker
from matchlog.runtime.condor.privacy import scrubbed
from matchlog.runtime.condor.schedd_poll import ScheddCommands, ScheddReport
from matchlog.runtime.condor.settings import Steering
from matchlog.runtime.condor.steering.evictions import EvictionBudget
from matchlog.runtime.condor.steering.pins import PinTracker
from matchlog.runtime.condor.steering.successors import SuccessorTracker
from matchlog.runtime.condor.summary import Summary, SummaryBuilder, Tell
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy

#: How long a new claim may take to show in the collector.
_CLAIM_DELAY_SECONDS = 30
#: More steps than any job needs. The limit stops a job that never converges from filling the log.
_MAX_STEPS = 12
#: The most cycles that a shadow policy gets in which to account for one poll's starts.
_MAX_SHADOW_CYCLES = 8


class Bridge:
    """With no policy it records, with one it shadows, and with `steering` as well it steers."""

    def __init__(self, log: Log, policy: NamedPolicy | None, steering: Steering | None, seed: int, tell: Tell) -> None:
        self._writer = writer = LogWriter(log)
        self._state = state = writer.reader.state
        self._tell = tell
        self.since = writer.since
        self._summary = SummaryBuilder(state, tell)
        self.machines = MachineTracker(may_evict=steering is None or steering.max_evictions > 0)
        self._negotiator = Negotiator(writer.runner, writer.holder, policy, seed) if policy else None
        self._statuses: dict[str, JobStatusReport] = {}
        self._successors = SuccessorTracker(writer.runner, self._statuses)
        self._evictions = EvictionBudget(steering.max_evictions if steering else 0)
        self._pins: PinTracker | None = None
        if steering is not None:
            self._pins = PinTracker(
                state,
                self._statuses,
                self._successors,
                self._evictions,
                steering.pin_timeout,
                self._why_unsteerable,
                self._why_rejected,
            )
        self._collected: CollectorReport | None = None
        #: What else the machines in the log were last computed from.
        self._machine_inputs: object = None
        #: The schedds whose jobs are in the log, and the current problem, if any, of each schedd that was polled.
        self._covered = {job.schedd for job in state.jobs.values()}
        self._problems: dict[str, str] = {}
        #: The schedds that do not answer, and since when.
        self._silent: dict[str, float] = {}
        #: The names that jobs' expressions read.
        self._reads: set[str] = set()
        #: The jobs that may need an event, and those that were in their queue before this run first saw it.
        self._unreconciled: set[str] = set()
        self._preexisting: set[str] = set()
        #: When HTCondor says that each running job began, which tells a new run from the last on the same slot.
        self._runs: dict[str, int] = {}
        self._announced: set[str] = set()
        self._is_policy_failing = False

    @property
    def schedds(self) -> set[str]:
        return self._covered

    @property
    def awaited_slots(self) -> set[str]:
        """The slots that matches are waiting for."""
        jobs = map(self._state.jobs.get, self._unreconciled)
        return {job.machines[0] for job in jobs if job and job.status in (MATCHED, CLAIMING)}

    def summary(self) -> Summary:
        evictions = self._evictions
        return replace(self._summary.summary(), evictions=evictions.allowed, delayed_evictions=evictions.delayed)

    def advance(
        self, collected: CollectorReport | None, reports: Sequence[ScheddReport], now: float, *, may_decide: bool = True
    ) -> None:
        """Apply the reports, and run a cycle if one is due. `now` is on a monotonic clock."""
        self._observe(self._writer.catch_up())
        for report in reports:
            self._apply_report(report, now)
        if collected is not None:
            self._append(self._negotiator_events(collected))
            self._collected = collected
        inputs = len(self._covered), len(self._reads), self.machines.silent
        if self._collected and (collected or self._machine_inputs != inputs):
            self._machine_inputs = inputs
            self._append(self.machines.events(self._state, self._collected, self._covered, self._reads, now))
            self._unreconciled.update(job for job, seen in self._statuses.items() if seen.run or self._is_silent(seen))
            self._unreconciled |= self._successors.jobs
        if self._negotiator is not None and self._pins is None and may_decide:
            self._shadow(self._negotiator, now)
        first_arrivals = self._first_arrivals()
        self._reconcile(now, self._pending())
        # Waiting one poll lets the policy see together the jobs that were submitted together, whenever the poll fell.
        # It costs little: a job that joins an empty queue brings a negotiation, and its pin must wait for the next.
        is_gathering = any(job in self._state.jobs and self._state.jobs[job].status is IDLE for job in first_arrivals)
        if self._negotiator is not None and self._pins is not None and may_decide and not is_gathering:
            self._steer(self._negotiator, now)
        pins = self._pins
        self._unreconciled = {job for job in self._unreconciled if pins and pins.needs_attention(job, now)}
        self._summary.close_round(self._state.now_ms, now)
        self._preexisting.clear()

    def commands(self, schedd: str, now: float) -> ScheddCommands:
        if self._pins is None:
            return ScheddCommands()
        jobs = sorted(job for job in self._unreconciled if job.rpartition("#")[0] == schedd)
        return replace(self._pins.commands(jobs, now), renew=not self._is_policy_failing)

    def _apply_report(self, report: ScheddReport, now: float) -> None:
        name, state = report.schedd, self._state
        if report.problem != self._problems.get(name, ""):
            self._tell(f"schedd {name}: {report.problem or 'all is well again'}")
            for job in self._jobs_of(name) if self._pins else ():
                self._statuses.setdefault(job.id, _as_logged(job))  # After a restart, this is all that is known.
                self._unreconciled.add(job.id)
        self._problems[name] = report.problem
        if not report.answered:
            self._silent.setdefault(name, now)
            return
        self._silent.pop(name, None)
        self._covered.add(name)
        self._reads |= report.reads
        reported = {seen.request.id: seen for seen in report.statuses}
        gone = (
            [job.id for job in self._jobs_of(name) if job.id not in reported] if report.is_complete else report.vanished
        )
        for job_id in gone:
            if job_id in state.jobs:
                reported[job_id] = replace(_as_logged(state.jobs[job_id]), phase=Phase.VANISHED)
        for job_id, seen in reported.items():
            if job_id in state.jobs or not seen.phase.is_over or seen.submitted > self.since:
                self._statuses[job_id] = seen
                self._unreconciled.add(job_id)
                self._announce(seen)
        if report.is_complete:
            self._preexisting.update(reported)

    def _announce(self, seen: JobStatusReport) -> None:
        """Report that a job is left to HTCondor: for every gang, and otherwise once for each reason."""
        if seen.exclusion and seen.phase is Phase.IDLE and seen.request.id not in self._state.jobs:
            if seen.is_gang:
                self._tell(f"job {seen.request.id} is left to HTCondor: {GANG}")
            elif seen.exclusion not in self._announced:
                self._announced.add(seen.exclusion)
                self._tell(f"job {seen.request.id}, and any like it, is left to HTCondor: {seen.exclusion}")

    def _negotiator_events(self, collected: CollectorReport) -> list[Event]:
        """Events for changed knobs and users. Usage is copied only once, to seed the policy's accountant."""
        state = self._state
        knobs = collected.pool_knobs(state.knobs)
        events: list[Event] = [PoolConfigured(knobs)] if knobs != state.knobs else []
        for user in collected.users:
            logged = state.users.get(user.user, UserAdjusted(user.user))
            user = replace(user, real_priority=None) if state.machines else user
            if any(term not in (None, getattr(logged, name)) for name, term in asdict(user).items()):
                events.append(user)
        return events

    def _shadow(self, negotiator: Negotiator, now: float) -> None:
        """Let the policy decide before it sees each of HTCondor's starts, and from the jobs that HTCondor then had.

        One start leads to others, on the leftovers or on its claim, so they enter the log in steps.
        """
        summary = self._summary
        for _ in range(_MAX_SHADOW_CYCLES):
            unlogged = self._unlogged_starts()
            first_ms = min(unlogged.values(), default=FOREVER)
            earliest = {job for job, started_ms in unlogged.items() if started_ms == first_ms}
            jobs = self._submitted_before(first_ms, earliest)
            self._reconcile(now, jobs, self._preexisting)
            events = (event for job in jobs if job in unlogged for event in self._next_events(job, now, may_start=True))
            started = {event.job: event.shares[0].machine for event in events if type(event) is JobObserved}
            if started and self._state.changed_position <= self._state.read_position:
                self._append([ClockTicked()])  # Nothing has changed but the time, and the negotiator has run.
                negotiator.timer.wants_cycle = True
            self._negotiate(negotiator, now)
            if not unlogged:
                return
            summary.rearrange(agreement.rearranged(summary.planned, started, self._writer.runner, negotiator.policy))
            agreed = {job for job, machine in started.items() if summary.planned.get(job) == machine}
            self._reconcile(now, jobs, agreed or earliest)
            summary.close_round(self._state.now_ms, now)
            if not started:
                return

    def _unlogged_starts(self) -> dict[str, int]:
        """When each job started that HTCondor has run, and that the log does not yet show running."""
        logged = self._state.jobs
        return {
            job: run.started_ms
            for job in self._unreconciled - self._preexisting
            if job in self._statuses and (run := self._statuses[job].run)
            if not (job in logged and reconcile.is_running(logged[job])) and reconcile.shares_of(self._state, run)
        }

    def _submitted_before(self, time_ms: int, started: set[str]) -> list[str]:
        """The pending jobs, but for new or released ones that HTCondor may not have had when it started those."""
        clusters = {job.rpartition(".")[0] for job in started}

        def was_queued(job_id: str) -> bool:
            job, seen = self._state.jobs.get(job_id), self._statuses[job_id]
            if not started or job_id in self._preexisting or job_id.rpartition(".")[0] in clusters:
                return True
            if job is None:
                return 1000 * seen.submitted < time_ms
            return not (job.status is HELD and seen.phase is Phase.IDLE)

        return list(filter(was_queued, self._pending()))

    def _first_arrivals(self) -> set[str]:
        """The jobs submitted since the last poll, if no job was waiting then and there is free room to give out."""
        state = self._state
        if state.idle or self.awaited_slots:
            return set()
        new = {job for job in self._unreconciled - self._preexisting if job not in state.jobs}
        return new if new and any(machine.free_cpus > 0 for machine in state.machines.values()) else set()

    def _steer(self, negotiator: Negotiator, now: float) -> None:
        self._negotiate(negotiator, now)
        self._reconcile(now, self._pending())
        if (successors := self._successors).is_due(now):
            if successors.is_outdated(now):
                self._append([ClockTicked()])
            self._unreconciled |= successors.jobs
            self._append(successors.search(None if self._is_policy_failing else negotiator.policy.function, now))
            self._unreconciled |= successors.jobs

    def _pending(self) -> list[str]:
        """The jobs that may need an event, in order of arrival."""
        return [job for job in self._statuses if job in self._unreconciled] if self._unreconciled else []

    def _reconcile(self, now: float, jobs: list[str], starting: Container[str] | None = None) -> None:
        """Append events until the log agrees with those jobs' reported statuses. `starting` limits the starts."""
        pending = [job for job in jobs if job in self._statuses]
        for _ in range(_MAX_STEPS):
            found = ((job, self._next_events(job, now, starting is None or job in starting)) for job in pending)
            steps = {job: step for job, step in found if step}
            events = [event for step in steps.values() for event in step]
            facts = self._append(sorted(events, key=lambda event: type(event) is JobObserved))  # Exits make room first.
            for fact in facts:
                if fact.refusal:  # It would only be refused again. Retry at the job's next report.
                    steps.pop(getattr(fact.event, "job", None) or getattr(fact.event, "id", ""), None)
            pending = [job for job in steps if job in self._statuses]

    def _next_events(self, job_id: str, now: float, may_start: bool) -> list[Event]:
        seen, job, pins = self._statuses[job_id], self._state.jobs.get(job_id), self._pins
        if job is not None and pins is None and job.status in (MATCHED, CLAIMING) and seen.phase is Phase.IDLE:
            return [ClaimWithdrawn(job_id, job.attempt, "steering has stopped")]
        if pins is not None and self._is_silent(seen) and not (job and self._has_claim(job, now)):
            seen = replace(seen, phase=Phase.IDLE, run=None)
        began_ms = seen.run.started_ms if seen.run else None
        events = reconcile.next_events(
            self._state,
            seen if pins is None else pins.with_failed_slots(seen, now),
            is_same_run=began_ms is None or self._runs.get(job_id, began_ms) == began_ms,
            hold_reason="" if pins is None else self._why_unsteerable(job_id) or pins.why_blocked(job, seen),
            may_start=may_start,
        )
        if job is None or not reconcile.is_running(job):
            self._runs.pop(job_id, None)
        elif began_ms is not None:
            self._runs.setdefault(job_id, began_ms)
        return events or (pins.next_events(job, seen, now) if pins and job else [])

    def _negotiate(self, negotiator: Negotiator, now: float) -> None:
        for _ in range(3):  # The choice of policy, a tick, and then the cycle.
            events = negotiator.step(round(now * 1000)).events
            if negotiator.error is not None:
                self._tell(str(PolicyFailed.of(negotiator.error, "the policy")))
            if events and type(cycle := events[0]) is CycleCompleted:
                self._is_policy_failing = bool(cycle.error)
                facts = self._append([replace(cycle, shadow=self._pins is None)])
                self._unreconciled.update(job.id for fact in facts for job in fact.jobs)
                return
            self._append(events)

    def _append(self, events: Sequence[Event]) -> list[Fact]:
        return self._observe(self._writer.append(events))

    def _observe(self, facts: list[Fact]) -> list[Fact]:
        for fact in facts:
            if fact.refusal:
                self._tell(f"the log refused an event at position {fact.position}: {fact.refusal}")
                continue
            self._summary.observe(fact, self._is_compared)
            for job in fact.jobs:
                seen = self._statuses.get(job.id)
                if seen and job.id not in self._state.jobs and seen.phase.is_over and seen.is_of(job):
                    del self._statuses[job.id]
                    self._runs.pop(job.id, None)
        return facts

    def _why_unsteerable(self, job_id: str) -> str:
        if exclusion := job_id in self._statuses and self._statuses[job_id].exclusion:
            return f"left to HTCondor: {exclusion}"
        problem = self._problems.get(schedd := job_id.rpartition("#")[0])
        return f"schedd {schedd}: {problem}" if problem else ""

    def _why_rejected(self, slot: str, job: Job) -> str:
        return scrubbed(self.machines.why_rejected(slot, job, self._state.now_ms / 1000))

    def _is_compared(self, job_id: str) -> bool:
        """Whether a start is compared with the plan. One under a pin that was being cleared followed an older plan."""
        seen = self._statuses.get(job_id)
        is_ours = seen is not None and not seen.exclusion and not (self._pins and seen.pin.slots)
        return self._negotiator is not None and is_ours and job_id not in self._preexisting

    def _is_silent(self, seen: JobStatusReport) -> bool:
        return seen.request.schedd in self._silent

    def _has_claim(self, job: Job, now: float) -> bool:
        """A silent schedd's job keeps its resources while the collector shows that schedd's claim on the machine."""
        if not reconcile.is_running(job):
            return False
        is_fresh = now < self._silent[job.schedd] + _CLAIM_DELAY_SECONDS
        return is_fresh or any(self.machines.has_claim(job.schedd, machine) for machine in job.machines)

    def _jobs_of(self, schedd: str) -> Iterable[Job]:
        return [job for job in self._state.jobs.values() if job.schedd == schedd]


def _as_logged(job: Job) -> JobStatusReport:
    phase = Phase.RUNNING if reconcile.is_running(job) else Phase.IDLE
    return JobStatusReport(phase, JobSubmitted(**asdict(reconcile.request_of(job))))
