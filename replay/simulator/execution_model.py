"""Runs that differ from the trace's, by checkpoints, a cost for each restart, or a speed that depends on the machines.

These are subclasses so that a replay with none of those pays nothing for them.
"""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER, IDLE, Job
from matchlog.events.state import PoolState
from matchlog.events.types import Restarts
from matchlog.replay.audit.describe import describe_restarts
from matchlog.replay.results.outcomes import Outcome, RunSpan
from matchlog.replay.simulator.conditions import Conditions, Speed
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.job_record import JobRecord
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import RecordedRun
from matchlog.runtime.loader.errors import PolicyFailed


class ModelledRecord(JobRecord):
    """Work is measured in the trace's milliseconds. The time that a restart takes counts as lost."""

    restarts: Restarts = Restarts()
    #: Which of the trace's runs it is working on, and how much of that is in its last checkpoint.
    run_index: int = 0
    saved_ms: float = 0
    checkpoints: int = 0
    #: Of its current run.
    speed: float = 1
    restart_ms: int = 0

    def lose_run(self, job: Job, now_ms: int) -> None:
        # A hold that the trace records ends one of the trace's runs, and the next has a length of its own.
        if self.running is None or not self.restarts.checkpoint or self.run_index != self.runs_done:
            super().lose_run(job, now_ms)
            return
        working = self._after_restart(self.running, now_ms)
        if now_ms > working.started_ms:
            self.saved_ms += (now_ms - working.started_ms) * self.speed
            self.checkpoints += 1
            super().retry_run(working, now_ms)
        self.preemptions += job.status is IDLE
        self.running = None

    def retry_run(self, job: Job, now_ms: int) -> None:
        super().retry_run(self._after_restart(job, now_ms), now_ms)

    def add_past_run(self, job: Job, run: RecordedRun) -> None:
        self.restart_ms = self.restarts.cost_ms if self.lost_spans or self.retried_spans else 0
        super().add_past_run(job, run)
        if not run.is_evicted:
            self.saved_ms = 0

    def outcome(self, job: Job, now_ms: int) -> Outcome:
        if self.running is not None:
            self.running = self._after_restart(self.running, now_ms)
        return super().outcome(job, now_ms)

    def fruitless_starts(self, job: Job) -> int:
        return super().fruitless_starts(job) - self.checkpoints

    def _after_restart(self, running: Job, now_ms: int) -> Job:
        """Count the run's restart as lost, and return the job as if it had started after that."""
        if not self.restart_ms:
            return running
        working_ms = min(running.started_ms + self.restart_ms, now_ms)
        self.lost_spans += (RunSpan(running.started_ms, working_ms, running.shares),)
        return replace(running, started_ms=working_ms)


class ExecutionModel(Execution, frozen=True):
    speed: Speed | None = None

    def record_maker(self) -> Callable[[int, TraceJob], JobRecord]:
        return partial(ModelledRecord, restarts=self.restarts)

    def run_ms(self, state: PoolState, job: Job, record: JobRecord) -> int:
        assert isinstance(record, ModelledRecord)
        if record.run_index != record.runs_done:
            record.run_index, record.saved_ms = record.runs_done, 0
        is_first = not job.counters.runs
        record.restart_ms = 0 if is_first else self.restarts.cost_ms
        # A run from before `--since` is as it was recorded.
        record.speed = 1 if is_first and record.arrival.observed else self._speed(state, job)
        left_ms = (super().run_ms(state, job, record) - record.saved_ms) / record.speed
        if left_ms >= FOREVER // 2:
            raise MatchlogError(f"at a speed of {record.speed:g}, job {job.id} would never end")
        return record.restart_ms + max(round(left_ms), 1)

    def _speed(self, state: PoolState, job: Job) -> float:
        if self.speed is None:
            return 1
        try:
            speed: object = self.speed(job, [state.machines[share.machine] for share in job.shares])
        except (Exception, SystemExit) as error:
            raise PolicyFailed.of(error, f"for job {job.id}, the speed function") from error
        if not (isinstance(speed, Real) and 0 < float(speed) < math.inf):
            raise MatchlogError(f"the speed of job {job.id} must be a number above 0, not {speed!r:.60}")
        return float(speed)


def describe_execution(conditions: Conditions) -> list[str]:
    """A sentence for each way in which runs differ from the trace's."""
    notes = describe_restarts(Restarts(conditions.checkpoint, conditions.restart_cost_ms))
    if (speed := conditions.speed) is not None:
        name = speed if isinstance(speed, str) else getattr(speed, "__name__", "the given function")
        notes.append(f"Each run time is divided by the speed that {name} gives.")
    return notes
