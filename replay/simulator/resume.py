"""Takes up a log's pool at a past moment: its state and folds then, and what the log says came after."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from statistics import median_low

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.batch import Entry, Head, unpack
from matchlog.events.logs import Log
from matchlog.events.model import FOREVER, HELD, REQUEST_FIELDS, Job
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import read_snapshots
from matchlog.events.state import PoolState
from matchlog.events.types import JobReleased, JobSubmitted, MachineAdvertised, PoolConfigured
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.simulator.forked_log import ForkedLog
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.record import JobRecord
from matchlog.words import instant


class Future(Struct, frozen=True):
    """What happens from now on, in place of what the trace or the log says."""

    #: How many seconds each job in the pool runs in all. One that has already run for longer ends at once.
    run_time: Callable[[Job], float]
    #: The jobs still to come, in order of `submit_ms`. Each needs a `request` and a `run_ms`.
    arrivals: Iterable[JobRecord] = ()


def run_ms_in(future: Future, job: Job) -> int:
    seconds: object = future.run_time(job)
    if not (isinstance(seconds, Real) and 0 <= float(seconds) * 1000 < FOREVER):
        raise MatchlogError(f"run_time must give a number of seconds, but for job {job.id} it gave {seconds!r:.60}")
    return max(round(float(seconds) * 1000), 1)


def arrivals_in(future: Future, now_ms: int) -> Iterator[TraceJob]:
    for job in future.arrivals:
        if job.submit_ms is None or job.submit_ms < now_ms:
            raise MatchlogError(f"arrivals must be in order, and job {job.request.id} is before {instant(now_ms)}")
        now_ms = int(job.submit_ms)
        yield TraceJob(now_ms, max(int(job.run_ms), 1), replace(job.request, task=None))


def writer_at(log: Log, time_ms: int) -> SimulatedLogWriter:
    """A writer that continues the log after its last event at that time. It reads from the newest snapshot by then."""
    reader = StateReader(log, next((each for each in read_snapshots(log) if each.fields.now_ms <= time_ms), None))
    runner, state, head = PolicyRunner(reader), reader.state, Head()
    taken: list[Entry] = []
    # A simulation's batch spans many times. The part of it that has happened becomes the writer's open batch.
    for batch in log.checked_batches(max(min(state.batch_position, state.position) - 2, 0)):
        for entry in unpack(batch):
            if entry.time_ms > time_ms:
                break
            taken.append(entry)
            if entry.position > state.position:
                reader.apply(entry)
        if len(taken) < batch.count:
            break
        head, taken = batch.head, []
    if not state.position:
        first = next(log.entries(), None)
        begins = "is empty" if first is None else f"begins at {instant(first.time_ms)}, after {instant(time_ms)}"
        raise MatchlogError(f"{log.name} {begins}")
    events, times_ms = [entry.event for entry in taken], [entry.time_ms for entry in taken]
    return SimulatedLogWriter.continuing(runner, ForkedLog(log, head), events, times_ms)


def set_pool(trace: Trace, state: PoolState, now_ms: int) -> None:
    """Make a trace describe the pool from that moment on. It keeps its machines if it has any."""
    trace.settings = [PoolConfigured(state.knobs)] if state.knobs else []
    trace.hold_commands = [command for command in trace.hold_commands if command.start_ms > now_ms]
    trace.machines = trace.machines or [
        MachineAdvertised(each.name, each.cpus, each.resources, each.static, each.attrs)
        for each in state.machines.values()
    ]


def is_recorded(job: Job) -> bool:
    """Whether it is a real HTCondor pool's, with an id such as `SCHEDD#12.0`."""
    return bool(job.schedd) and job.id.startswith(f"{job.schedd}#")


def as_arrival(job: Job, run_ms: int) -> TraceJob:
    """A job in the pool, with the run time that the simulator is to give it."""
    request = JobSubmitted(*(getattr(job, name) for name in JobSubmitted.__struct_fields__[:REQUEST_FIELDS]))
    return TraceJob(job.submitted_ms, run_ms, request)


class LoggedJobs:
    """A log's jobs, read as a trace, and divided at a moment into those that had left, were there, or were to come."""

    def __init__(self, trace: Trace, jobs: Mapping[str, Job], now_ms: int) -> None:
        self.trace, self._jobs, self._now_ms = trace, jobs, now_ms
        #: A trace of one HTCondor schedd leaves its name out of the ids, which the pool's jobs still have.
        self._prefix = next((f"{job.schedd}#" for job in jobs.values() if is_recorded(job)), "")

    def left(self) -> Iterator[TraceJob]:
        return (job for job in self.trace if self._has_left(job))

    def to_come(self) -> Iterator[TraceJob]:
        """A recording may see a job only some time after its submission. It then arrives now."""
        for job in self.trace:
            if not (self._has_left(job) or self._id_in_pool(job)):
                request = replace(job.request, id=self._logged_id(job))
                yield replace(job, submit_ms=max(job.submit_ms, self._now_ms), request=request)

    def in_pool(self) -> dict[str, TraceJob]:
        """What remains of each, by id. One that the log never sees end runs for its estimate, or else the median."""
        known = {id_: self._remaining(job, self._jobs[id_]) for job in self.trace if (id_ := self._id_in_pool(job))}
        unknown = [job for job in self._jobs.values() if job.id not in known]
        usual_ms = 0
        if unestimated := next((job for job in unknown if job.estimate_ms >= FOREVER), None):
            if not len(self.trace):
                cause = f"job {unestimated.id} has no estimate, and the log has no finished job to take one from"
                raise MatchlogError(f"{cause}: give future=Future(run_time=...)")
            usual_ms = median_low(job.run_ms for job in self.trace)
        return known | {
            job.id: as_arrival(job, job.estimate_ms if job.estimate_ms < FOREVER else usual_ms) for job in unknown
        }

    def _logged_id(self, job: TraceJob) -> str:
        return job.request.id if "#" in job.request.id else self._prefix + job.request.id

    def _id_in_pool(self, job: TraceJob) -> str | None:
        job_id = self._logged_id(job)
        return job_id if job_id in self._jobs and job.submit_ms <= self._now_ms and not self._has_left(job) else None

    def _has_left(self, job: TraceJob) -> bool:
        return bool(runs := job.recorded_runs()) and runs[-1].end_ms <= self._now_ms

    def _remaining(self, job: TraceJob, present: Job) -> TraceJob:
        now_ms = self._now_ms
        done = [run for run in job.recorded_earlier if not run.is_evicted and run.end_ms <= now_ms]
        actions = tuple(action for action in job.actions if action[0] > now_ms)
        if present.status is HELD and 0 < len(done) <= len(job.earlier_runs):
            held_ms = job.earlier_runs[len(done) - 1].held_ms
            if held_ms is not None and done[-1].end_ms + held_ms > now_ms:
                actions = ((done[-1].end_ms + held_ms, JobReleased(present.id)), *actions)
        return replace(job, earlier_runs=job.earlier_runs[len(done) :], actions=actions)
