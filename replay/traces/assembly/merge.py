"""Merges the records of several files into one record for each job, using a temporary database."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.ads.convert import job_id
from matchlog.replay.traces.formats.htcondor.schedds import Schedds
from matchlog.replay.traces.formats.runs import derive_runs, join_epochs, join_requeued
from matchlog.replay.traces.record import NO_SLOT, UNFINISHED, JobRecord, Note, Step, StepKind

#: Each schedd counts its own clusters, and no pool has this many.
MAX_JOBS_PER_ID = 1000
#: Time zones differ by multiples of this.
_ZONE_STEP_MS = 15 * 60_000
_WIDEST_ZONE_GAP_MS = 26 * 3_600_000
#: A job's QDate and its submit event can be this far apart, and a change to summer time adds an hour.
_SAME_SUBMISSION_MS = 3_600_000 + _ZONE_STEP_MS // 2
_UNNUMBERED = -(2**62)

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(JobRecord).decode


class FileRecord(Struct, gc=False):
    source: int
    record: JobRecord


class Merged(Struct, gc=False):
    record: JobRecord
    #: How many extra ads of the same job one file has, as an epoch file does.
    duplicates: int = 0


class RecordMerger:
    """HTCondor's jobs are grouped by cluster and proc, which also orders them. Others are grouped by submit time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA page_size = 16384")
        self._db.execute("CREATE TABLE records (major, minor, source, queued_ms, is_logged, schedd, record)")
        self._schedds = Schedds()
        self._sources = 0

    def add(self, records: Iterable[JobRecord]) -> None:
        """Keep one file's records."""
        self._sources += 1
        self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", map(self._row, records))

    def _row(self, record: JobRecord) -> tuple[object, ...]:
        self._schedds.see(record, self._sources)
        schedd = record.schedd.lower() or record.schedd_address
        place = record.number or (_UNNUMBERED, record.submit_ms)
        return *place, self._sources, record.queued_ms, record.is_logged, schedd, _encode(record)

    def earliest_ms(self) -> int | None:
        earliest: int | None = self._db.execute("SELECT min(queued_ms) FROM records").fetchone()[0]
        return earliest

    def log_offset_ms(self) -> int | None:
        """How far the event logs' clock is behind the ads', if jobs that are in both show it."""
        self._db.execute("CREATE INDEX IF NOT EXISTS by_job ON records (major, minor)")
        gaps = self._db.execute(
            "SELECT ad.queued_ms - log.queued_ms AS gap FROM records log JOIN records ad USING (major, minor) "
            "WHERE log.is_logged AND NOT ad.is_logged AND abs(gap) <= ? LIMIT 1000",
            [_WIDEST_ZONE_GAP_MS],
        )
        offsets = Counter(_zone_gap_ms(gap) for (gap,) in gaps if abs(gap - _zone_gap_ms(gap)) <= 60_000)
        return offsets.most_common(1)[0][0] if offsets else None

    def jobs(self, log_offset_ms: int) -> Iterator[Merged]:
        """Each job once. One that Slurm requeued waits here for the records of its later runs."""
        requeued: dict[tuple[str, str], list[Merged]] = {}
        for job in self._submissions(log_offset_ms):
            record = job.record
            name = record.request.id, record.request.owner
            if record.requeued_by and record.key and name[0]:
                requeued.setdefault(name, []).append(job)
            else:
                yield _merge_requeued([*requeued.pop(name), job]) if name in requeued else job
        yield from map(_merge_requeued, requeued.values())

    def _submissions(self, log_offset_ms: int) -> Iterator[Merged]:
        self._schedds.settle(self._shared_job_ids())
        # Sorting reads the file in order, where an index would jump about in it.
        select = "SELECT major, minor, source, record FROM records NOT INDEXED ORDER BY major, minor, rowid"
        rows = self._db.execute(select)
        for (major, _), group in groupby(rows, itemgetter(0, 1)):
            found = list(group)
            if len(found) == 1 and not (record := _decode(found[0][3])).is_logged and not record.epoch:
                record.schedd = self._schedds.name_of(record, found[0][2])
                yield self._named(Merged(record))
                continue
            copies = [FileRecord(source, _shifted(_decode(data), log_offset_ms)) for _, _, source, data in found]
            if major == _UNNUMBERED:
                yield from map(_merge_rows, _by_content(copies))
            else:
                for copy in copies:
                    copy.record.schedd = self._schedds.name_of(copy.record, copy.source)
                seen = Counter[str]()
                for job in map(self._named, map(_merge, _by_submission(copies))):
                    seen[name := job.record.request.id] += 1
                    if seen[name] > 1:  # A schedd whose spool was wiped counts from 1 again.
                        job.record.request = replace(job.record.request, id=f"{name}#{seen[name]}")
                    yield job

    def _shared_job_ids(self) -> Iterator[tuple[str, str, int]]:
        pairs = self._db.execute(
            "SELECT log.rowid, log.schedd, other.schedd, other.queued_ms - log.queued_ms AS gap "
            "FROM records log JOIN records other USING (major, minor) "
            "WHERE log.is_logged AND length(log.schedd) AND log.schedd != other.schedd AND abs(gap) <= ? "
            "ORDER BY log.rowid, other.schedd",
            [_WIDEST_ZONE_GAP_MS],
        )
        for (_, address, other), group in groupby(pairs, itemgetter(0, 1, 2)):
            yield address, other, min(abs(gap_ms - _zone_gap_ms(gap_ms)) for *_, gap_ms in group)

    def _named(self, job: Merged) -> Merged:
        """With the id `SCHEDD#12.0` if the trace has several schedds, and else `12.0`."""
        record = job.record
        if record.number:
            name = job_id(record.schedd if self._schedds.are_several else "", "{}.{}".format(*record.number))
            if name != record.request.id:
                record.request = replace(record.request, id=name)
        return job

    def close(self) -> None:
        self._db.close()


def _zone_gap_ms(gap_ms: int) -> int:
    return round(gap_ms / _ZONE_STEP_MS) * _ZONE_STEP_MS


def _shifted(record: JobRecord, offset_ms: int) -> JobRecord:
    if offset_ms and record.is_logged:
        record.submit_ms = None if record.submit_ms is None else record.submit_ms + offset_ms
        record.steps = tuple((time_ms + offset_ms, action, machine) for time_ms, action, machine in record.steps)
    return record


def _by_content(copies: list[FileRecord]) -> Iterable[list[FileRecord]]:
    """Group records by job. Equal rows are one job if they are in different files or share a key."""
    seen = Counter[object]()
    keyed: dict[object, list[FileRecord]] = {}
    jobs = defaultdict[object, list[FileRecord]](list)
    for copy in sorted(copies, key=lambda copy: (copy.source, copy.record.position)):
        record, request = copy.record, copy.record.request
        is_named = request.id and (request.owner or record.key)
        content = (request.id, request.owner) if is_named else _encode(replace(record, position=0))
        key = copy.source, content, record.key
        if not record.key or key not in keyed:
            seen[copy.source, content] += 1
            keyed[key] = jobs[content, seen[copy.source, content]]
        keyed[key].append(copy)
    return jobs.values()


def _merge_rows(copies: list[FileRecord]) -> Merged:
    """Merge one job's rows. PBS and Grid Engine write one for each interrupted run, and one for the last."""
    if len(copies) == 1:
        return Merged(copies[0].record)
    merged = _merge(copies)
    job, last_start_ms = merged.record, merged.record.start_ms or 0
    unfinished = (copy.record for copy in copies if copy.record.drop_reason == UNFINISHED and copy.record.end_ms)
    lost = {run.start_ms: run for run in unfinished if run.start_ms and run.start_ms < last_start_ms}
    if lost and not job.drop_reason:
        first = lost[min(lost)]
        job.start_ms, job.steps, job.evictions = first.start_ms, first.steps, len(lost)
        job.lost_ms = sum(run.run_ms for run in lost.values())
        job.wall_ms += job.lost_ms
        job.notes = (*first.notes, *{*job.notes} & {Note.REPEATED}, Note.RESTARTED)
    return merged


def _merge_requeued(runs: list[Merged]) -> Merged:
    return Merged(join_requeued([run.record for run in runs]), sum(1 + run.duplicates for run in runs) - 1)


def _by_submission(copies: list[FileRecord]) -> list[list[FileRecord]]:
    """Tell apart the jobs that share a cluster and proc."""
    jobs: list[list[FileRecord]] = []
    for copy in sorted(copies, key=lambda copy: _place(copy.record)):
        record = copy.record
        same = [job for job in jobs if _is_same(job[0].record, record)]
        if same:
            min(same, key=lambda job: abs(_place(job[0].record)[2] - _place(record)[2])).append(copy)
        elif len(jobs) < MAX_JOBS_PER_ID:
            jobs.append([copy])
        else:
            raise MatchlogError(f"over {MAX_JOBS_PER_ID:,} different jobs have the id {record.request.id}")
    return jobs


def _place(record: JobRecord) -> tuple[bool, bool, int, str]:
    time_ms = record.submit_ms if record.submit_ms is not None else record.steps[0][0] if record.steps else 0
    return record.submit_ms is None, record.is_logged, time_ms, record.schedd


def _is_same(first: JobRecord, other: JobRecord) -> bool:
    if first.schedd and other.schedd and first.schedd != other.schedd:
        return False
    if first.submit_ms is None or other.submit_ms is None:
        return True
    gap_ms = first.submit_ms - other.submit_ms
    if first.is_logged == other.is_logged:
        return abs(gap_ms) <= 1000
    return abs(gap_ms + first.late_ms - other.late_ms) <= _SAME_SUBMISSION_MS


def _merge(copies: list[FileRecord]) -> Merged:
    """Merge one job's records. The ads come first, and the events add its holds and any run that the ads lack."""
    ads = [copy for copy in copies if not copy.record.is_logged]
    logged = [copy.record for copy in copies if copy.record.is_logged]
    job = _from_ads([copy.record for copy in ads]) if ads else _from_events(logged)
    if ads and logged:
        job = _with_events(job, logged)
    job.schedd = max(copy.record.schedd for copy in copies)
    if len({copy.source for copy in copies if copy.record.submit_ms is not None}) > 1:
        job.notes += (Note.REPEATED,)
    return Merged(job, max(Counter(copy.source for copy in ads).values(), default=1) - 1)


def _from_ads(ads: list[JobRecord]) -> JobRecord:
    """The fullest ad, with the runs that the job's epochs give."""
    whole = [ad for ad in ads if not ad.epoch]
    if len(whole) == len(ads):
        return max(ads, key=_completeness)
    epochs = join_epochs([ad for ad in ads if ad.epoch])
    job = max(whole, key=_completeness, default=epochs)
    if job is epochs or job.submit_ms is None or job.drop_reason == UNFINISHED:
        return epochs
    return _with_runs(job, epochs) if len(epochs.earlier_runs) >= len(job.earlier_runs) else job


def _with_runs(ad: JobRecord, from_steps: JobRecord) -> JobRecord:
    """The ad with its earlier runs taken from the steps, since an ad gives only their sum."""
    earlier = from_steps.earlier_runs
    # CommittedTime can include earlier runs, which must not count twice.
    run_ms = min(ad.run_ms, max(ad.wall_ms - sum(run.run_ms for run in earlier), from_steps.run_ms))
    done_ms = run_ms + sum(run.run_ms for run in earlier if run.held_ms is None)
    lost_ms = min(max(ad.wall_ms - done_ms, 0), from_steps.lost_ms) if earlier else ad.wall_ms - done_ms
    notes = tuple(note for note in ad.notes if note is not Note.EVEN_RUNS)
    ad = replace(ad, recorded_earlier=from_steps.recorded_earlier)
    return replace(ad, run_ms=run_ms, earlier_runs=earlier, wall_ms=done_ms + lost_ms, lost_ms=lost_ms, notes=notes)


def _completeness(record: JobRecord) -> tuple[object, ...]:
    is_usable = record.submit_ms is not None, not record.drop_reason and record.run_ms > 0
    return *is_usable, record.end_ms or 0, len(record.request.attrs), _encode(record)


def _from_events(parts: list[JobRecord]) -> JobRecord:
    parts = sorted(parts, key=lambda part: (not part.steps, part.steps[:1], -len(part.steps)))
    # Each file's order is kept, since nothing else orders the events of one second.
    steps: list[Step] = []
    for part in parts:
        seen = Counter(map(_in_seconds, steps))
        for step in part.steps:
            seen[key := _in_seconds(step)] -= 1
            if seen[key] < 0:
                steps.append(step)
    fullest = max(parts, key=lambda part: (Note.ONE_CORE not in part.notes, len(part.request.attrs)))
    submit_ms = min((part.submit_ms for part in parts if part.submit_ms is not None), default=None)
    node = next((part.node for part in parts if part.node), None)
    derive_runs(job := replace(fullest, submit_ms=submit_ms, steps=tuple(steps), node=node))
    return replace(job, drop_reason=NO_SLOT) if any(part.drop_reason == NO_SLOT for part in parts) else job


def _in_seconds(step: Step) -> tuple[int, StepKind]:
    """A key that is equal for one step in two logs, even if only one has milliseconds or the slot's name."""
    return step[0] // 1000, step[1]


def _with_events(ad: JobRecord, parts: list[JobRecord]) -> JobRecord:
    if ad.drop_reason == NO_SLOT:
        return ad
    submits_ms = [part.submit_ms for part in parts if part.submit_ms is not None]
    gap_ms = _zone_gap_ms(ad.queued_ms - submits_ms[0]) if ad.queued_ms is not None and submits_ms else 0
    events = _from_events([_shifted(part, gap_ms) for part in parts])
    lacks_run = ad.drop_reason == UNFINISHED or ((ad.drop_reason or ad.run_ms <= 0) and not ad.end_ms)
    if ad.submit_ms is None or (lacks_run and not events.drop_reason):
        submit_ms = events.submit_ms if ad.submit_ms is None else ad.submit_ms
        notes = {*ad.notes, *events.notes} - {Note.ONE_CORE} | {Note.ONE_CORE} & {*ad.notes}
        events = replace(events, nodes=ad.nodes, node=ad.node or events.node, factory=ad.factory, periodic=ad.periodic)
        return replace(events, request=ad.request, submit_ms=submit_ms, notes=tuple(notes))
    if not events.drop_reason and events.submit_ms is not None:
        ad = replace(_with_runs(ad, events), evictions=events.evictions)
    notes_left = tuple(note for note in ad.notes if note is not Note.UNDATED_HOLD)
    return replace(ad, steps=events.steps, user_holds=events.user_holds, node=ad.node or events.node, notes=notes_left)
