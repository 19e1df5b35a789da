"""How long a simulated run lasts and how it ends. This takes the place of a live startd's executor."""

from collections.abc import Callable, Sequence
from signal import SIGTERM

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import HELD, IDLE, REMOVED, Job, Status, Verdict
from matchlog.events.state import PoolState
from matchlog.events.types import Event, JobHeld, JobRemoved, Restarts
from matchlog.replay.simulator.job_record import JobRecord
from matchlog.replay.simulator.noise import Noise
from matchlog.replay.simulator.periodic import PeriodicPolicy
from matchlog.replay.simulator.timers import EndHold, Timer, TimerQueue
from matchlog.replay.traces import TraceJob
from matchlog.runtime.actors import startd
from matchlog.runtime.actors.job_policy import retry_delay_ms
from matchlog.runtime.actors.orders import Cause, Ending

_EXITED = Ending("", Cause.EXITED)
_TERMINATED = Ending("", Cause.STOPPED, signal=int(SIGTERM))
_RETRY = Verdict(IDLE, "it exited, and runs again as it did in the trace")


class Execution(Struct, frozen=True):
    """Each run lasts as long and ends as it did in the trace. A run that is cut short starts again from nothing.

    Copies of a simulation share this object, so whatever changes during a simulation belongs in the `JobRecord`.
    """

    #: How long a startd takes to grant a claim.
    startup_ms: int = 0
    #: With noise, each claim takes one of these instead.
    startups_ms: tuple[int, ...] = ()
    noise: Noise | None = None
    periodic: PeriodicPolicy = PeriodicPolicy()
    #: Only an `ExecutionModel` has others.
    restarts: Restarts = Restarts()

    def record_maker(self) -> Callable[[int, TraceJob], JobRecord]:
        """What makes the record of a job that arrives."""
        return JobRecord

    def grant_ms(self, job: Job) -> int:
        """How long the job's current claim takes to be granted."""
        if self.noise and self.startups_ms:
            return self.noise.choice(self.startups_ms, "startup", job.id, job.attempt)
        return self.startup_ms

    def ends_in(self, record: JobRecord, status: Status) -> bool:
        """Whether the trace has the job's current run end in that status, by a hold or a removal."""
        earlier = record.arrival.earlier_runs
        if record.runs_done < len(earlier):
            return status is HELD and earlier[record.runs_done].held_ms is not None
        return status is REMOVED and record.arrival.is_removed

    def run_ms(self, state: PoolState, job: Job, record: JobRecord) -> int:
        """How long the job's current run lasts if nothing stops it."""
        earlier = record.arrival.earlier_runs
        if earlier and record.runs_done < len(earlier):
            return earlier[record.runs_done].run_ms
        return record.arrival.run_ms

    def end_run(
        self, state: PoolState, job: Job, record: JobRecord, now_ms: int, timers: TimerQueue[Timer]
    ) -> Sequence[Event]:
        """The events for a run that has reached its end or its time limit."""
        arrival = record.arrival
        if record.overruns:
            record.is_timed_out = True
            return [startd.report(state, job, machine, _TERMINATED, is_overtime=True) for machine in job.machines]
        if record.runs_done == len(arrival.earlier_runs):
            if arrival.is_removed:
                return [JobRemoved(job.id)]
            if len(job.shares) == 1:  # The usual case, which this makes quicker.
                return (startd.report(state, job, job.shares[0].machine, _EXITED),)
            return [startd.report(state, job, machine, _EXITED) for machine in job.machines]
        held_ms = arrival.earlier_runs[record.runs_done].held_ms
        record.runs_done += 1
        if held_ms is not None:
            timers.add(now_ms + held_ms, EndHold(job.id, record.number))
            return [JobHeld(job.id)]
        record.retry_run(job, now_ms)
        verdict = replace(_RETRY, delay_ms=retry_delay_ms(job))
        return [replace(startd.report(state, job, machine, _EXITED), verdict=verdict) for machine in job.machines]
