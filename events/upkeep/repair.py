"""Saves what can be read of a damaged log into a new one.

Events name earlier ones by position, and jobs are numbered by the fold. So each lost event is replaced by one that the
fold refuses, or by one that takes a cluster number, and every event that survives keeps its position and its meaning.
"""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import astuple, replace

from matchlog.events.batch import (
    MAX_BATCH_EVENTS,
    Batch,
    Draft,
    Entry,
    Head,
    chain,
    decode_private,
    draft,
    stamp,
    unpack,
)
from matchlog.events.fold import Fact, facts
from matchlog.events.index import JobRecord, read_record
from matchlog.events.logs import Log, LogDamaged, LogError, LogSource, SqliteLog, open_log
from matchlog.events.logs.base import is_address
from matchlog.events.model import HELD, REMOVED, Job
from matchlog.events.permissions import ADMIN
from matchlog.events.read_private import revealed
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import copy_state
from matchlog.events.types import ClusterReserved, Event, JobHeld, JobSubmitted, LogRepaired, Undecodable
from matchlog.events.upkeep.archive import private_in_use
from matchlog.events.upkeep.copying import copy_archive_list, job_pages, new_log_file, private_refs, require_admin
from matchlog.textfile import FilePath

HOLD_REASON = "the log was repaired, and part of this job's history was lost"
#: How many events after a gap are tried, and with how many lost cluster numbers, to learn how many were lost.
_TRIAL_EVENTS, _MOST_CLUSTERS = 5_000, 100
#: Where the search for readable batches ends, if the record of the head is lost too.
_FURTHEST = 2**40
_PAGE_BATCHES = 5_000


class Loss(Struct, frozen=True):
    """The positions of lost events, and the log times between which they were appended."""

    first: int
    #: None if it is not known where the log ended.
    last: int | None
    since: float
    until: float | None


class Repair(Struct):
    path: str
    #: How many events were saved.
    events: int = 0
    lost: list[Loss] = []
    #: The jobs whose submission is known to be among the lost events.
    lost_jobs: list[str] = []
    #: The jobs whose command or reason was lost.
    lost_private: list[str] = []
    #: The jobs that are now on hold, since they may have run, ended or been removed in the lost events.
    held: list[str] = []
    #: The files that hold its older events. They are neither read nor copied.
    archives: list[str] = []


def repair(log: LogSource, path: FilePath) -> Repair:
    """Write every batch that can be trusted to a new file, and report what is missing. The damaged log is only read."""
    with nullcontext(log) if isinstance(log, Log) else _open(log) as source:
        require_admin(source, "repair")
        with new_log_file(path) as target:
            return _Repairer(source, target, Repair(str(path))).run()


def _open(location: FilePath) -> Log:
    return open_log(location) if is_address(location) else SqliteLog.open_damaged(location)


def _readable(log: Log, after: int) -> Iterator[Batch]:
    """Every batch past a position that the store still gives, with longer strides the longer it gives none."""
    stride = 1
    while after + stride < _FURTHEST:
        try:
            for batch in log.batches(after + stride):
                if batch.position > after:
                    yield batch
                    after, stride = batch.position, 1
            return
        except LogDamaged:
            stride += 1 + stride // 50


def _trusted(batches: Iterator[Batch], start: Head) -> Iterator[Batch]:
    """The batches that the chain vouches for: by their own hash or, if only that is damaged, by the next one's."""
    previous, doubted = [start.hash], None
    for batch in batches:
        hashes = [chain(each, *astuple(batch)[:6]) for each in previous]
        if batch.hash in hashes:
            if doubted and batch.hash != hashes[0]:
                yield doubted
            yield batch
            previous, doubted = [batch.hash], None
        else:
            previous, doubted = [batch.hash, hashes[0]], batch


class _Repairer:
    def __init__(self, source: Log, target: SqliteLog, report: Repair) -> None:
        self._source, self._target, self._report = source, target, report
        with suppress(LogDamaged):
            if archived := copy_archive_list(source, target):
                target.copy_in([next(source.batches(archived))], source.stored_private(private_in_use(source)))
        self._head = target.head()
        self._reader = StateReader.restore(target)
        self._batches: list[Batch] = []
        self._private: dict[int, bytes] = {}
        #: By position of submission: the index's records, which outlive the events behind them.
        self._indexed: dict[int, JobRecord] = {}
        self._doubted: set[str] = set()

    def run(self) -> Repair:
        end = None
        with suppress(LogDamaged):
            end = self._source.head()
        self._read_index()
        for batch in self._surviving(self._head):
            if batch.position > self._head.position + 1:
                self._fill_gap(batch)
            if batch.position == self._head.position + 1:
                self._keep(batch)
        if end is None or end.position > self._head.position:
            until = None if end is None else end.time_ms / 1000
            self._note_loss(None if end is None else end.position, until)
            self._doubted.update(self._reader.state.jobs)
        if self._report.lost:
            self._append([LogRepaired(self._report.lost[0].first)])
        self._hold_doubted()
        self._flush()
        self._report.archives = [archive.path for archive in self._target.archives()]
        return self._report

    def _read_index(self) -> None:
        with suppress(LogError):
            for rows in job_pages(self._source):
                archived = [row for row in rows if row.has_ended and row.changed <= self._head.position]
                self._target.save_index(0, 0, b"", archived)
                later = (row for row in rows if row.changed > self._head.position)
                self._indexed |= {row.submitted: read_record(self._source, row) for row in later}

    def _surviving(self, after: Head) -> Iterator[Batch]:
        return _trusted(_readable(self._source, after.position), after)

    def _keep(self, batch: Batch) -> None:
        refs, stored = private_refs(batch), {}
        with suppress(LogDamaged):
            stored = self._source.stored_private(refs)
        lost = {ref.position for ref in refs if not ref.matches(stored.get(ref.position))}
        new = Draft(batch.id, batch.writer, batch.count, batch.body, batch.time_ms)
        if lost:  # Its body has the hashes of those parts, so it is written anew, with what is public of them.
            parts = {position: decode_private(data) for position, data in stored.items() if position not in lost}
            events = [revealed(entry, parts.get(entry.position)).event for entry in unpack(batch)]
            new = draft(events, batch.id, batch.writer)
            stored = {batch.position + row.index: row.data for row in new.private}
        self._private |= stored
        self._report.events += batch.count
        for fact in self._add(new, batch.time_ms):
            if fact.position in lost:
                self._report.lost_private += [job.id for job in fact.jobs]
                self._doubted.update(job.id for job in fact.jobs)
            if fact.refusal and self._report.lost:
                self._doubted.add(getattr(fact.event, "job", ""))

    def _fill_gap(self, following: Batch) -> None:
        self._note_loss(following.position - 1, following.time_ms / 1000)
        # An attempt's end, or a user's command, may be among the lost events.
        self._doubted.update(self._reader.state.jobs)
        count = following.position - 1 - self._head.position
        later = (entry for batch in self._surviving(following.head) for entry in unpack(batch))
        tried = enumerate(islice(itertools.chain(unpack(following), later), _TRIAL_EVENTS), following.position)
        trial = [entry for position, entry in tried if entry.position == position]  # Up to the next gap.
        clusters = min(range(min(count, _MOST_CLUSTERS) + 1), key=lambda lost: self._misfits(trial, lost))
        events: list[Event] = [ClusterReserved()] * clusters + [Undecodable("it was lost")] * (count - clusters)
        for start in range(0, count, MAX_BATCH_EVENTS):
            self._append(events[start : start + MAX_BATCH_EVENTS])

    def _misfits(self, entries: list[Entry], lost_clusters: int) -> int:
        """How many of the entries after a gap make no sense, if that many cluster numbers were taken in it."""
        state = copy_state(self._reader.state)
        state.position, state.cluster = entries[0].position - 1, (0, state.cluster[1] + lost_clusters, 0)
        return sum(bool(fact.refusal) or self._is_misnumbered(fact) for fact in facts(entries, state))

    def _is_misnumbered(self, fact: Fact) -> bool:
        record = self._indexed.get(fact.position) if type(fact.event) is JobSubmitted else None
        return record is not None and record.job.id != fact.jobs[0].id

    def _note_loss(self, last: int | None, until: float | None) -> None:
        first = self._head.position + 1
        self._report.lost.append(Loss(first, last, self._head.time_ms / 1000, until))
        inside = (record for position, record in self._indexed.items() if first <= position <= (last or _FURTHEST))
        self._report.lost_jobs += [record.job.id for record in inside]

    def _hold_doubted(self) -> None:
        jobs = [job for job in self._reader.state.jobs.values() if job.id in self._doubted and _can_be_held(job)]
        self._report.held = [job.id for job in jobs]
        for start in range(0, len(jobs), MAX_BATCH_EVENTS):
            self._append([JobHeld(job.id, HOLD_REASON) for job in jobs[start : start + MAX_BATCH_EVENTS]])

    def _append(self, events: list[Event]) -> None:
        self._add(draft(events, self._target.new_batch_id(), ADMIN), self._head.time_ms)

    def _add(self, new: Draft, time_ms: int) -> list[Fact]:
        batch = stamp(self._head, replace(new, time_ms=time_ms), time_ms)
        self._head = batch.head
        self._batches.append(batch)
        if len(self._batches) >= _PAGE_BATCHES:
            self._flush()
        return list(map(self._reader.apply, unpack(batch)))

    def _flush(self) -> None:
        self._target.copy_in(self._batches, self._private)
        self._batches, self._private = [], {}


def _can_be_held(job: Job) -> bool:
    return HELD not in (job.status, job.fate) and job.fate is not REMOVED
