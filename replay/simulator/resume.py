"""Takes up a log's pool at a past moment: its state and folds then, and any future that replaces the log's."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.batch import Entry, Head, unpack
from matchlog.events.logs import Log
from matchlog.events.model import FOREVER, REQUEST_FIELDS, Job
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import read_snapshots
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted, JobSubmitted, MachineAdvertised, PoolConfigured
from matchlog.policies.runner import PolicyRunner
from matchlog.policies.running_job import as_of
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


def run_ms_in(future: Future, now_ms: int, job: Job) -> int:
    seconds: object = future.run_time(as_of(job, now_ms))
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


def last_cycle_ms(log: Log, state: PoolState) -> int | None:
    """When the last cycle that led to that state ran, if one has under its policy."""
    entry = next(log.entries(max(state.last_cycle_position - 1, 0)), None)
    return entry.time_ms if entry and type(entry.event) is CycleCompleted else None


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
