"""Builds a trace from files of any format: reads and merges them, and fits the jobs to the machines."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count as counter
from operator import attrgetter
from unicodedata import normalize

from msgspec.structs import replace

from matchlog.errors import InputError, MatchlogError
from matchlog.events.model import UNMETERED
from matchlog.events.types import JobHeld, JobReleased, JobSubmitted
from matchlog.replay.traces.assembly.dependencies import Dependencies
from matchlog.replay.traces.assembly.merge import Merged, RecordMerger
from matchlog.replay.traces.assembly.settings import with_stated
from matchlog.replay.traces.assembly.startups import StartupTally
from matchlog.replay.traces.formats import recognition
from matchlog.replay.traces.formats.htcondor import eventlog
from matchlog.replay.traces.formats.htcondor.parallel import join_procs
from matchlog.replay.traces.gangs import JobDivider
from matchlog.replay.traces.machines.files import without_backfill
from matchlog.replay.traces.machines.from_log import logged_periods, with_retirements
from matchlog.replay.traces.machines.inferred import infer_interval_ms, infer_pool
from matchlog.replay.traces.options import ReadOptions
from matchlog.replay.traces.reader import READ_AS_UTC, ReadContext
from matchlog.replay.traces.record import (
    NO_RUN_TIME,
    NO_SUBMIT_TIME,
    NOTE_TEXTS,
    UNFINISHED,
    JobRecord,
    Note,
    Step,
    StepKind,
)
from matchlog.replay.traces.trace import Trace, TraceJob
from matchlog.textfile import FilePath, read_start
from matchlog.words import count, listed

_ACTIONS: dict[StepKind, type[JobHeld | JobReleased]] = {StepKind.HOLD: JobHeld, StepKind.RELEASE: JobReleased}
_run_ms = attrgetter("run_ms")
_OPTIONS = {
    recognition.STATUS: "--machines",
    recognition.LAPIS_POOL: "--machines",
    recognition.CONFIG: "--config",
    recognition.USERPRIO: "--userprio",
}


def assemble(paths: Sequence[FilePath], options: ReadOptions, trace: Trace) -> None:
    context = ReadContext(options, trace.machines, trace.settings)
    files = [(path, recognition.recognise(path, options)) for path in paths]
    files.sort(key=lambda file: _place(*file))
    trace.format = "+".join(dict.fromkeys(found.name for _, found in files))
    if options.columns and all(found.name in recognition.WITHOUT_COLUMNS for _, found in files):
        raise MatchlogError(f"--columns does not apply to {trace.format}: drop it, or give --format table")
    with closing(RecordMerger()) as merger:
        for path, found in files:
            if found.jobs is None:
                use = f"give it as {_OPTIONS[found.name]}" if found.name in _OPTIONS else "it has no times to replay"
                raise InputError(f"this is not a trace but a file of the kind {found.name}: {use}", path)
            if found.name == recognition.EVENT_LOG and context.around_ms is None:
                context.around_ms = merger.earliest_ms()
            merger.add(found.jobs(context))
            if context.ambiguities:
                raise next(iter(context.ambiguities.values()))
        offset_ms = merger.log_offset_ms() if recognition.EVENT_LOG in trace.format else None
        if offset_ms is not None:
            context.assumptions.pop(READ_AS_UTC, None)
        if offset_ms:
            context.assume(f"The event log's clock is moved by {offset_ms / 3_600_000:+g} h, to agree with the ads.")
        if not trace.machines:
            trace.machines = without_backfill([*context.stated_machines.values()], trace.assumptions)
            trace.periods = logged_periods(context.machine_events, trace.machines)
        trace.by_cluster = any(found.name == recognition.OWN_LOG for _, found in files)
        trace.settings[:] = with_stated(context.stated_settings, trace.settings, options)
        trace.is_htcondor = context.is_htcondor or any(found.name in recognition.OF_HTCONDOR for _, found in files)
        _TraceBuilder(trace, context).take(join_procs(merger.jobs(offset_ms or 0)))
    if trace.periods and trace.is_htcondor:  # So far only a log has given any.
        trace.periods = with_retirements(trace.periods, trace)
    if trace.interval_ms is None:
        trace.interval_ms = infer_interval_ms(context.cycles)
    if len(trace) and not trace.machines:
        infer_pool(trace, is_configured=options.config is not None)


def _place(path: FilePath, found: recognition.Format) -> tuple[bool, bool, str, str, str]:
    """A sort key from the file's content. Event logs come last, since they may need the year from other files."""
    start = "" if found.is_external or found.name == recognition.OWN_LOG else read_start(path)
    return found.name == recognition.EVENT_LOG, eventlog.lacks_year(start), found.name, start, str(path)


def _actions(steps: Iterable[Step], job_id: str, submit_ms: int) -> tuple[tuple[int, JobHeld | JobReleased], ...]:
    return tuple((max(time_ms, submit_ms), _ACTIONS[action](job_id)) for time_ms, action, _ in steps)


def _without(resources: dict[str, int], names: set[str]) -> dict[str, int]:
    return {name: amount for name, amount in resources.items() if name not in names}


class _TraceBuilder:
    """Keeps each merged job that can be replayed, and counts the rest."""

    def __init__(self, trace: Trace, context: ReadContext) -> None:
        self._trace = trace
        self._context = context
        self._notes = Counter[Note]()
        self._numbers = counter(1)
        self._unowned = 0
        self._startups = StartupTally()
        self._dependencies = Dependencies()
        machines = trace.machines
        self._divider = JobDivider(machines)
        self._cpus = sum(machine.cpus for machine in machines)
        #: A size such as `64x8` leaves other resources unknown, whereas a slot's ad lists all that it has.
        self._is_described = bool(context.machines) and not any(machine.attrs for machine in machines)
        self._stated = UNMETERED.union(*(machine.resources for machine in machines))
        self._wildcards = tuple(name[:-1] for name in self._stated if name.endswith("*"))
        self._unstated: set[str] = set()

    def take(self, jobs: Iterable[Merged]) -> None:
        trace = self._trace
        for job in jobs:
            record, duplicates = job.record, job.duplicates
            trace.records += 1 + duplicates
            if duplicates:
                trace.dropped[f"another {'ad' if record.number else 'record'} of the same job"] += duplicates
            if reason := self._keep(record):
                trace.drop(reason, record.request.owner)
        trace.dropped = Counter(dict(sorted(trace.dropped.items())))
        trace.remedies = {reason: text for reason, text in self._context.remedies.items() if reason in trace.dropped}
        self._startups.add_to(trace)
        trace.assumptions += self._sentences()
        self._dependencies.link(trace)

    def _keep(self, record: JobRecord) -> str | None:
        """Add the job to the trace, or say why not."""
        submit_ms = record.submit_ms
        if submit_ms is None:
            return record.drop_reason if record.drop_reason and not record.is_logged else NO_SUBMIT_TIME
        if record.drop_reason or record.run_ms + sum(map(_run_ms, record.earlier_runs)) <= 0:
            return record.drop_reason or NO_RUN_TIME
        if record.left_ms > self._context.options.ended_by_ms:
            return UNFINISHED
        request = self._fitted(record)
        if request.spread and request.cpus > self._cpus > 0:
            return "wider than the machine"
        wait_ms = None if record.start_ms is None else record.start_ms - submit_ms
        if wait_ms is not None and wait_ms < 0:
            wait_ms = 0
            record.notes += (Note.EARLY_START,)
        actions = _actions(record.steps, request.id, submit_ms) if record.steps else ()
        recorded = record.wall_ms, record.machine, actions, record.end_ms, record.evictions, record.lost_ms
        runs = record.earlier_runs, record.is_removed, record.recorded_earlier
        job = TraceJob(
            submit_ms, record.run_ms, request, wait_ms, *recorded, *runs,
            setup_ms=record.setup_ms or 0, factory=record.factory, periodic=record.periodic,
        )  # fmt: skip
        self._trace.jobs.add(job)
        self._dependencies.see(record, job)
        if record.is_removed:
            record.notes += (Note.REMOVED_WHILE_RUNNING,)
        if earlier := record.earlier_runs:
            record.notes += tuple({Note.RETRIED if run.held_ms is None else Note.HELD_WHILE_RUNNING for run in earlier})
        for note in record.notes:
            self._notes[note] += 1
        self._unowned += not request.owner
        self._trace.by_cluster |= record.number is not None
        self._startups.see(record)
        return None

    def _fitted(self, record: JobRecord) -> JobSubmitted:
        request = record.request
        if not request.id:
            request = replace(request, id=str(next(self._numbers)))
        if not (request.owner + request.group).isascii():  # macOS stores an accent as a character of its own.
            request = replace(request, owner=normalize("NFC", request.owner), group=normalize("NFC", request.group))
        if self._is_described and (unlisted := request.resources.keys() - self._stated):
            unstated = {name for name in unlisted if not name.startswith(self._wildcards)}
            self._unstated |= unstated
            members = tuple(replace(each, resources=_without(each.resources, unstated)) for each in request.members)
            request = replace(request, resources=_without(request.resources, unstated), members=members)
        if record.is_divisible and (divided := self._divider.divided(request, record.nodes)) is not request:
            record.notes += () if request.spread else (Note.SPREAD,)
            request = divided
        return request

    def _sentences(self) -> Iterable[str]:
        yield from self._context.assumptions
        yield from (NOTE_TEXTS[note].format(jobs=count(number, "job")) for note, number in sorted(self._notes.items()))
        if self._unowned:
            yield f"No owner for {count(self._unowned, 'job')}: they count as one user."
        if names := sorted(self._unstated):
            yield f"Requests for {listed(names)} are ignored, as --machines states none: :{names[0]}=N adds some."
        for reason, remedy in self._trace.remedies.items():
            yield f'To keep the jobs dropped as "{reason}": {remedy}.'
