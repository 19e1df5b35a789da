"""The moment at which `condor_status` and `condor_q` were dumped, with the past that `condor_history` shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from heapq import nlargest

from msgspec.structs import replace

from matchlog.classad import Ad
from matchlog.events.logs import MemoryLog
from matchlog.events.model import JobRequest
from matchlog.events.state import PoolState
from matchlog.events.types import JobSubmitted, MachineDrained, PoolConfigured, UserAdjusted
from matchlog.policies.accounting import Knobs, submitter_of
from matchlog.policies.accounting.accountant import BEST_PRIORITY, halved
from matchlog.replay.dumps.read import Dumps
from matchlog.replay.forecasting.dumped_queue import add_queue, first_submission_ms, has_ad, name_of
from matchlog.replay.forecasting.moment import Moment
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import ReadOptions, Trace, TraceJob
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.assembly.read import assemble
from matchlog.replay.traces.assembly.settings import add_config
from matchlog.replay.traces.formats.htcondor.submission import factory
from matchlog.replay.traces.machines.files import with_dynamic_slots_merged
from matchlog.replay.traces.machines.series import Sighting
from matchlog.replay.traces.machines.timeline import Period
from matchlog.replay.traces.record import UNFINISHED
from matchlog.textfile import FilePath, read_start
from matchlog.words import count

#: What `condor_history` prints if no job has ended, without white space.
_NO_ADS = ("", "[]")
_MAX_PAST_JOBS = 50_000
_MAX_UNMATERIALIZED = 200_000


def moment_of_dumps(dumps: Dumps, history: Sequence[FilePath], timezone: str | None, stack: ExitStack) -> Moment:
    now_ms, queue = dumps.now_ms, dumps.jobs()
    if not any(map(has_ad, dumps.slots.values())):  # Else the default Requirements would match no machine of 4x8.
        dumps.complete_slots()
    trace = stack.enter_context(_pool_of(dumps))
    ended = _read_history(history, ReadOptions(timezone=timezone, ended_by_ms=now_ms), trace, stack)
    queued = set(map(name_of, queue))
    ended = [job for job in ended if name_of(job.request) not in queued]  # The history is the later dump.
    writer, first_ms = SimulatedLogWriter(MemoryLog()), first_submission_ms(dumps)
    for event in (*trace.settings, *trace.machines):
        writer.append(event, first_ms)
    trace.assumptions += add_queue(writer, dumps, [job.request for job in ended])
    for name in trace.periods:
        writer.append(MachineDrained(name), now_ms)
    for user in dumps.priorities or _priorities(ended, writer.state, now_ms):
        writer.append(user, now_ms)
    if queue and not dumps.priorities:
        trace.assumptions.append("With no --userprio, factors are the default, and usage is what these files show.")
    writer.flush()
    moment = Moment(now_ms, writer, trace, ended)
    moment.unmaterialized += _unmaterialized(queue, ended, now_ms)
    trace.has_dependent_jobs = bool(moment.unmaterialized)
    return moment


def _pool_of(dumps: Dumps) -> Trace:
    """The knobs, and the machines as they would be if empty."""
    ads = {name: Ad(slot.attrs) for name, slot in dumps.slots.items() if has_ad(slot)}
    merged = with_dynamic_slots_merged(ads)
    trace = Trace([*merged.machines, *(slot for name, slot in dumps.slots.items() if name not in ads)])
    trace.is_htcondor = trace.by_cluster = True
    trace.assumptions = [*dumps.notes, *merged.assumptions]
    if dumps.config is not None:
        add_config(dumps.config, trace)
    elif dumps.knobs:
        trace.settings.append(PoolConfigured(dumps.knobs))
    names = (machine.name for machine in trace.machines if machine.name in ads)
    seen = {name: Sighting.of(ads[name], dumps.now_ms) for name in names}
    # The defrag daemon's drains end by themselves.
    drained = [name for name, sighting in seen.items() if sighting.is_draining and not sighting.is_defrag]
    trace.periods = dict.fromkeys(drained, (Period(is_draining=True),))
    return trace


def _read_history(paths: Sequence[FilePath], options: ReadOptions, trace: Trace, stack: ExitStack) -> list[TraceJob]:
    """The latest jobs to have ended, in that order. The trace gets the pool's timing from them."""
    files = [rereadable(path, stack) for path in paths]
    if not (files := [path for path in files if "".join(read_start(path).split()) not in _NO_ADS]):
        return []
    with Trace(trace.machines) as history:
        history.settings, history.interval_ms = [*trace.settings], trace.interval_ms
        assemble(files, options, history)
        trace.interval_ms, trace.startup_ms = history.interval_ms, history.startup_ms
        trace.startups_ms = history.startups_ms
        if later := history.dropped[UNFINISHED]:
            trace.assumptions.append(f"Not used, as they had not ended by then: {count(later, 'job')} of the history.")
        return nlargest(_MAX_PAST_JOBS, history, key=lambda job: (job.end_ms, job.request.id))[::-1]


def _priorities(ended: list[TraceJob], state: PoolState, now_ms: int) -> list[UserAdjusted]:
    """The real priority that each submitter's cores have earned them."""
    knobs = Knobs(state.knobs)
    halflife_ms = max(1000 * knobs.number("PRIORITY_HALFLIFE"), 1)
    runs: list[tuple[JobRequest, int, int]] = [(job.request, job.end_ms - job.run_ms, job.end_ms) for job in ended]
    runs += [(job, job.started_ms, now_ms) for job in state.jobs.values() if job.shares]
    earned = defaultdict[str, float](float)
    for job, *times_ms in runs:
        at_start, at_end = (halved(max(now_ms - time_ms, 0) / halflife_ms) for time_ms in times_ms)
        earned[submitter_of(job, knobs.domain)] += job.cpus * (at_end - at_start)
    return [UserAdjusted(name, real_priority=BEST_PRIORITY + usage) for name, usage in sorted(earned.items())]


def _unmaterialized(queue: list[JobSubmitted], ended: list[TraceJob], now_ms: int) -> Iterator[TraceJob]:
    """The rest of each factory's cluster, as copies of one of its jobs. Their run times are still to be drawn."""
    next_procs = Counter[tuple[str, str]]()
    templates: dict[tuple[str, str], JobSubmitted] = {}
    for job in (*queue, *(each.request for each in ended)):
        owner, key = name_of(job)
        cluster, _, proc = key.partition(".")
        if proc.isdecimal():
            next_procs[owner, cluster] = max(next_procs[owner, cluster], int(proc) + 1)
        if "totalsubmitprocs" in job.attrs and factory(job.attrs):  # A history's requests keep neither.
            templates.setdefault((owner, cluster), job)
    for name, job in templates.items():
        if isinstance(total := job.ad.get("totalsubmitprocs"), int):
            first = next_procs[name]
            for number in range(first, min(total, first + _MAX_UNMATERIALIZED)):
                request = replace(job, id=f"{job.id.rpartition('.')[0]}.{number}", held=False)
                yield TraceJob(now_ms, 0, request, factory=factory(job.attrs))
