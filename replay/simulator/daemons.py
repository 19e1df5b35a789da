"""A simulated pool's schedd and startds. They make the live actors' decisions at once, and hold no leases."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from operator import attrgetter
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import BLOCKED, CLAIMING, COMPLETED, HELD, IDLE, MATCHED, REMOVED, RUNNING, STOPPING, Job
from matchlog.events.types import Event, JobHeld, JobReleased, JobRemoved
from matchlog.replay.results.outcomes import Outcome
from matchlog.replay.simulator.arrivals import Arrivals
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.job_record import JobRecord, past_runs, unsubmitted_outcome
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.timers import (
    AnswerClaim,
    ChangeMachines,
    CheckDrain,
    CheckPeriodic,
    EndHold,
    EndObserved,
    Evict,
    ObserveStart,
    PollDefrag,
    RecordedAction,
    Timer,
    TimerQueue,
)
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.machines.timeline import RetireJobs
from matchlog.replay.traces.trace import HoldCommand
from matchlog.runtime.actors import attempt, schedd, startd
from matchlog.runtime.loader.policy import NamedPolicy

if TYPE_CHECKING:  # They load ClassAds, which SWF never needs.
    from matchlog.replay.simulator.startds.evictions import Startds
    from matchlog.replay.simulator.steering import SteeringTiming

#: A simulation in which one job starts this often will never end.
MAX_ATTEMPTS = 10_000


class Daemons:
    def __init__(
        self,
        writer: SimulatedLogWriter,
        arrivals: Arrivals,
        execution: Execution,
        policy: NamedPolicy,
        steering: "SteeringTiming | None" = None,
        startds: "Startds | None" = None,
        since_ms: int = 0,
    ) -> None:
        self.policy = policy
        self.writer = writer
        self.arrivals = arrivals
        #: Virtual time. Only the event loop moves it.
        self.now_ms = 0
        #: Each running job as it was at its start, by the end of its run.
        self.run_ends: TimerQueue[Job] = TimerQueue()
        self.timers: TimerQueue[Timer] = TimerQueue()
        self.outcomes: list[Outcome] = []
        self._state = writer.state
        self._execution = execution
        self._startds = startds
        self._since_ms = since_ms
        self._has_system_policy = bool(execution.periodic.system)
        self.steering = steering
        self._records: dict[str, JobRecord] = {}
        self._new_record = execution.record_maker()
        #: The next job's number. In a pool that continues a log, numbers start above those of the log's own jobs.
        self._submitted = writer.state.position

    def copy(self, writer: SimulatedLogWriter) -> Self:
        """An independent copy that appends through `writer`, which is a copy of this one's."""
        other: Self = copy(self)
        other.writer, other._state, other.arrivals = writer, writer.state, self.arrivals.copy()
        other.run_ends, other.timers, other.outcomes = self.run_ends.copy(), self.timers.copy(), self.outcomes.copy()
        other._records = {job_id: copy(record) for job_id, record in self._records.items()}
        other.steering = deepcopy(self.steering)
        other._startds = self._startds and self._startds.copy()
        return other

    def append(self, event: Event) -> None:
        """Append an event, and all that the schedd and the startds say in answer."""
        if jobs := self.writer.append(event, self.now_ms):
            self.react(jobs)

    def schedule(self, time_ms: int, timer: Timer) -> None:
        self.timers.add(max(time_ms, self.now_ms), timer)

    def submit(self, arrival: TraceJob) -> None:
        request = arrival.request
        if request.id in self._records:  # Traces reuse numbers, and neither job may be lost.
            request = replace(request, id=f"{request.id}#{self._state.position}")
        for job in self.writer.append(request, self.now_ms):
            number = self._submitted if arrival.number is None else arrival.number
            self._records[job.id] = self._new_record(number, arrival)
            for time_ms, action in arrival.actions:
                self.schedule(time_ms, RecordedAction(replace(action, job=job.id), number))
            if arrival.periodic or self._has_system_policy:
                self._execution.periodic.watch(job, self.now_ms, self.timers)
            if arrival.observed:
                self.schedule(arrival.observed.start_ms, ObserveStart(job.id, number))
            self._submitted += 1
            if self.steering:
                self.steering.submitted(self.writer.runner, self.policy.function)
            if job.status is REMOVED:  # A parent has failed, or its deadline has passed.
                self.react([job])

    def adopt(self, arrivals: Mapping[str, TraceJob]) -> None:
        """Take over the jobs that the state already has. `arrivals` says how each runs, by id."""
        jobs = sorted(self._state.jobs.values(), key=attrgetter("position"))
        for job in jobs:
            arrival, number = arrivals[job.id], self._submitted
            record = self._records[job.id] = self._new_record(number, arrival)
            for run in past_runs(job, arrival):
                record.add_past_run(job, run)
            record.running = job if job.status is STOPPING else None
            record.is_held_waiting = job.status is HELD
            for time_ms, action in arrival.actions:
                self.schedule(time_ms, RecordedAction(replace(action, job=job.id), number))
            self._submitted += 1
        for job in sorted(jobs, key=attrgetter("started_ms")):
            if job.status is CLAIMING:
                self.schedule(job.started_ms + self._execution.grant_ms(job), AnswerClaim(job))
            else:
                self.react([job])

    def replace_future(self, run_ms: Callable[[Job], int], arrivals: Arrivals) -> None:
        """Give each job in the pool one run of that length, and take later jobs from `arrivals`."""
        self.arrivals = arrivals
        self.run_ends = TimerQueue()
        for job_id, record in self._records.items():
            job = self._state.jobs[job_id]
            earlier_runs = record.arrival.earlier_runs[: record.runs_done]
            record.arrival = replace(record.arrival, run_ms=run_ms(job), earlier_runs=earlier_runs, is_removed=False)
            self._submitted = max(self._submitted, record.number + 1)
            if record.running is not None:
                self._start_run(record.running)

    def end_run(self, job: Job) -> None:
        record = self._records.get(job.id)
        if record is None or record.running is not job:  # The run was cut short after its timer was set.
            return
        if self.steering:
            self.steering.ended(job, self.now_ms)
        # React only to the last event, so that a job on several machines ends on all of them together.
        for event in self._execution.end_run(self._state, job, record, self.now_ms, self.timers):
            jobs = self.writer.append(event, self.now_ms)
        # A shortcut for most jobs.
        if len(jobs) == 1 and jobs[0].status is COMPLETED and not self.arrivals.follows_schedule:
            self.outcomes.append(self._records.pop(job.id).outcome(jobs[0], self.now_ms))
        else:
            self.react(jobs)

    def fire(self, timer: Timer) -> None:
        match timer:
            case AnswerClaim(job):
                self._answer_claim(job)
            case RecordedAction(event, number):
                if record := self._record(event.job, number):
                    self._repeat_action(event, record)
            case EndHold(job_id, number):
                if self._record(job_id, number):
                    self.append(JobReleased(job_id))
            case ChangeMachines(changes, index):
                self.fire(changes[index][1])
                if index + 1 < len(changes):
                    self.schedule(changes[index + 1][0], ChangeMachines(changes, index + 1))
            case CheckPeriodic():
                self._check_periodic(timer)
            case HoldCommand():
                self._hold_all(timer)
            case ObserveStart(job_id, number):
                if record := self._record(job_id, number):
                    self._observe_start(self._state.jobs[job_id], record)
            case EndObserved(job_id, number):
                if self._record(job_id, number):
                    self.append(JobRemoved(job_id))
            case Evict() | RetireJobs() | CheckDrain() | PollDefrag():
                assert self._startds is not None
                for due in self._startds.fire(timer, self._state, self.now_ms, self.run_ends, self.timers):
                    self.append(due)
            case TraceJob():
                self.submit(timer)
            case _:
                self.append(timer)

    def close_records(self) -> None:
        """Give an outcome to each job that is still in the pool, or that waits for one that is."""
        self.outcomes += (record.outcome(self._state.jobs[id_], self.now_ms) for id_, record in self._records.items())
        self.outcomes += (unsubmitted_outcome(arrival, self.now_ms) for arrival in self.arrivals.unsubmitted())
        self._records.clear()

    def react(self, jobs: Sequence[Job]) -> None:
        """Answer each change to a job, and each change that the answers make, until there is nothing to answer."""
        state, append, now_ms = self._state, self.writer.append, self.now_ms
        changed = list(jobs)
        for job in changed:  # The list grows during the loop.
            status = job.status
            if state.jobs.get(job.id) is not job:  # It has left, or a later event has changed it again.
                if status is COMPLETED or status is REMOVED:
                    if record := self._records.pop(job.id, None):  # A job that an event submitted has none.
                        self.outcomes.append(record.outcome(job, now_ms))
                    if self.arrivals.follows_schedule:
                        self.arrivals.observe(job, now_ms)
            elif status is MATCHED:
                if claim := schedd.claim_for(state, job):
                    changed += append(claim, now_ms)
            elif status is CLAIMING:
                wait_ms = self.steering.claim(state, job) if self.steering else 0
                if wait_ms or self._execution.startup_ms:
                    self.timers.add(now_ms + wait_ms + self._execution.grant_ms(job), AnswerClaim(job))
                else:
                    for machine in job.awaited:
                        changed += append(startd.answer(state, job, machine), now_ms)
            elif status is RUNNING:
                self._start_run(job)
                if self.arrivals.follows_schedule:
                    self.arrivals.observe(job, now_ms)
            elif status is STOPPING:
                for machine in job.machines:
                    changed += append(startd.vacated(job, machine), now_ms)
                    for claim in schedd.claims_waiting_for(state, machine):
                        changed += append(claim, now_ms)
            else:
                if record := self._records.get(job.id):
                    record.lose_run(job, now_ms)
                    if record.arrival.periodic or self._has_system_policy:
                        self._execution.periodic.watch(job, now_ms, self.timers)
                if self.arrivals.follows_schedule:
                    self.arrivals.observe(job, now_ms)

    def _start_run(self, job: Job) -> None:
        record = self._records[job.id]
        if job.attempt > MAX_ATTEMPTS and record.fruitless_starts(job) > MAX_ATTEMPTS:
            raise MatchlogError(f"policy {self.policy} never settles: it started job {job.id} {MAX_ATTEMPTS:,} times")
        record.running = job
        end_ms = job.started_ms + self._execution.run_ms(self._state, job, record)
        deadline_ms = attempt.deadline_ms(job, job.started_ms)
        overruns = record.overruns = deadline_ms < end_ms
        due_ms = deadline_ms if overruns else end_ms
        self.run_ends.add(due_ms if due_ms > self.now_ms else self.now_ms, job)  # An adopted run may be overdue.
        if self._startds:
            self._startds.watch(self._state, job, end_ms, self.timers)
        if record.arrival.periodic or self._has_system_policy:
            self._execution.periodic.watch(job, self.now_ms, self.timers)

    def _observe_start(self, job: Job, record: JobRecord) -> None:
        """Without room, a job that was still to be running at the warm start joins the queue instead."""
        from matchlog.replay.simulator.warm_start import observed_start  # It loads ClassAds, which SWF never needs.

        run = record.arrival.observed
        assert run is not None
        if started := observed_start(self._state, job, run.machine):
            self.append(started)
        if run.end_ms <= self._since_ms:  # It must be gone by then, even if it found no room or lost its machine.
            self.schedule(run.end_ms, EndObserved(job.id, record.number))

    def _answer_claim(self, claimed: Job) -> None:
        for machine in claimed.awaited:
            job = self._state.jobs.get(claimed.id)
            if job is None or (job.position, job.attempt) != (claimed.position, claimed.attempt):
                return
            if machine in job.awaited:
                self.append(startd.answer(self._state, job, machine))

    def _repeat_action(self, action: JobHeld | JobReleased, record: JobRecord) -> None:
        """Hold a job only if it is waiting, since a hold that cost it no work in the trace must cost none here."""
        if isinstance(action, JobReleased):
            is_due, record.is_held_waiting = record.is_held_waiting, False
        else:
            is_due = record.is_held_waiting = self._state.jobs[action.job].status in (IDLE, BLOCKED, MATCHED, CLAIMING)
        if is_due:
            self.append(action)

    def _hold_all(self, command: HoldCommand) -> None:
        jobs = self._state.jobs
        for job_id, record in list(self._records.items()):
            if command.covers(record.arrival) and jobs[job_id].status is not HELD:
                self.schedule(command.end_ms, EndHold(job_id, record.number))
                self.append(JobHeld(job_id))

    def _check_periodic(self, timer: CheckPeriodic) -> None:
        job, execution = timer.job, self._execution
        if self._state.jobs.get(job.id) is not job:
            return
        record = self._records[job.id]
        fired = execution.periodic.check(timer, record.arrival, self.now_ms, self.timers)
        # The trace may record this very hold or removal, which must not happen twice.
        if fired and not (job.status is RUNNING and execution.ends_in(record, fired.verdict.fate)):
            self.append(fired)

    def _record(self, job_id: str, number: int) -> JobRecord | None:
        """The job's record, unless that job has left the pool."""
        record = self._records.get(job_id)
        return record if record is not None and record.number == number else None
