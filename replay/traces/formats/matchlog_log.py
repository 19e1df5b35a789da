"""A matchlog log as a trace: what a live pool or an earlier replay ran, to be run again under another policy."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import asdict, replace

from matchlog.events.ads.convert import PARALLEL_UNIVERSE
from matchlog.events.fold import Fact, facts
from matchlog.events.logs import open_log
from matchlog.events.model import BLOCKED, COMPLETED, HELD, IDLE, MATCHED, REMOVED, RUNNING, Job, JobRequest
from matchlog.events.private import COMMAND_ATTRIBUTES
from matchlog.events.types import (
    JobSubmitted,
    MachineAdvertised,
    PolicyChosen,
    PoolConfigured,
    Restarts,
    UserAdjusted,
)
from matchlog.replay.traces.formats.runs import count_work, derive_runs
from matchlog.replay.traces.machines.timeline import MachineEvent
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord, Step, StepKind
from matchlog.runtime.condor.settings import SET_ASIDE
from matchlog.textfile import FilePath

_RECORDED_ID = re.compile(r"(.+)#(\d{1,10})\.(\d{1,10})")
_NO_RESTARTS = Restarts()


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    with open_log(path) as log:
        yield from records(facts(log.entries()), context)


def records(past: Iterable[Fact], context: ReadContext, restarts: Restarts = _NO_RESTARTS) -> Iterator[JobRecord]:
    """Each job's record as it leaves the pool, and then those of the jobs that are left.

    `restarts` are those in force before the first fact.
    """
    open_jobs: dict[int, JobRecord] = {}
    changes: list[tuple[int, MachineEvent]] = []
    has_begun = False
    for fact in past:
        if not fact.refusal:
            _note_pool(fact, context, bool(open_jobs))
            if isinstance(fact.event, PolicyChosen):
                restarts = fact.event.restarts
            elif isinstance(fact.event, MachineEvent):
                # A recorded job may be older than the log, so the first machines are there from the beginning.
                changes.append((fact.time_ms if has_begun else 0, fact.event))
        has_begun = has_begun or bool(fact.jobs)
        for job in fact.jobs:
            if job.position not in open_jobs:
                open_jobs[job.position] = _record(job)
                context.is_htcondor |= bool(open_jobs[job.position].schedd)
            record = open_jobs[job.position]
            record.steps += tuple(_steps(fact, job, record.steps))
            if job.status in (COMPLETED, REMOVED):
                yield _finished(open_jobs.pop(job.position), restarts)
                # Changes after the last job's end are left out, or a shutdown would strand a slower policy's jobs.
                context.machine_events += changes
                changes.clear()
    yield from (_finished(record, restarts) for record in open_jobs.values())


def _note_pool(fact: Fact, context: ReadContext, has_jobs: bool) -> None:
    event = fact.event
    if isinstance(event, MachineAdvertised):
        context.state_machines([event])
    elif isinstance(event, PoolConfigured | UserAdjusted):
        context.stated_settings.append(event)
        if has_jobs:
            context.assume("Knobs or user settings changed during the log. The replay uses the last values.")


def _record(job: Job) -> JobRecord:
    """A recorded HTCondor job keeps its cluster and proc, so that it merges with the pool's own files."""
    record = JobRecord(request_of(job), submitted_ms(job), position=job.position)
    if parts := _RECORDED_ID.fullmatch(job.id):
        record.schedd, record.number = parts[1], (int(parts[2]), int(parts[3]))
        record.nodes = int(job.attrs.get("jobuniverse") == PARALLEL_UNIVERSE)
    return record


def request_of(job: Job) -> JobSubmitted:
    fields = {name: value for name, value in asdict(job).items() if name in JobRequest.__struct_fields__}
    # The logs that `negotiate` wrote in format 1 have arguments among their attributes.
    attrs = {name: text for name, text in job.attrs.items() if name not in COMMAND_ATTRIBUTES}
    return replace(JobSubmitted(**fields), task=None, schedd="", key="", attrs=attrs)


def submitted_ms(job: Job) -> int:
    """A real pool's job may have been in its queue long before the recording saw it."""
    queued = job.attrs.get("qdate", "") if job.schedd else ""
    return min(int(queued) * 1000, job.submitted_ms) if queued.isdecimal() and len(queued) < 12 else job.submitted_ms


def _steps(fact: Fact, job: Job, before: tuple[Step, ...]) -> Iterator[Step]:
    holding = (StepKind.HOLD, StepKind.RELEASE)
    last = next((action for _, action, _ in reversed(before) if action not in holding), None)
    if last is StepKind.REMOVE:
        return
    was_held = next((action for _, action, _ in reversed(before) if action in holding), None) is StepKind.HOLD
    # A hold that only keeps a job from the steering policy is not replayed.
    is_held = HELD in (job.status, job.fate) and not job.reason.startswith(SET_ASIDE)
    if REMOVED in (job.status, job.fate):
        yield fact.time_ms, StepKind.REMOVE, ""
        return
    if is_held != was_held:
        yield fact.time_ms, StepKind.HOLD if is_held else StepKind.RELEASE, ""
    if job.status is MATCHED and not _RECORDED_ID.fullmatch(job.id):  # A pin's wait is not a start-up delay.
        yield fact.time_ms, StepKind.TRANSFER, ""
    elif job.status is RUNNING and last is not StepKind.EXECUTE:
        yield job.started_ms, StepKind.EXECUTE, job.machines[0] if len(job.shares) == 1 else ""
    elif job.status in (IDLE, BLOCKED, HELD) and last is StepKind.EXECUTE:
        yield fact.ended_ms, StepKind.RETRY if job.has_exited else StepKind.EVICT, ""
    elif job.status is COMPLETED:
        yield fact.ended_ms, StepKind.TERMINATE, ""


def _finished(record: JobRecord, restarts: Restarts) -> JobRecord:
    derive_runs(record)
    if restarts != _NO_RESTARTS:
        count_work(record, restarts)
    return record
