"""The index by job: the last record of every job, finished or not, in a table of the store.

Beside it is a summary, which is the pool's state without the jobs that wait. A reader that starts there loads a job
only when an event or its caller asks for it, so its cost follows neither the queue's length nor the log's. Like a
snapshot, the index is a cache of public records: one that lags makes readers slower, and never wrong.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from zlib import crc32

import msgspec
from msgspec import Struct

from matchlog.events.batch import Entry, Head
from matchlog.events.fold import Fact
from matchlog.events.logs import Log, LogDamaged
from matchlog.events.logs.base import ArchiveMissing
from matchlog.events.logs.records import JobColumn, JobRow
from matchlog.events.model import Job
from matchlog.events.read_private import pages
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import Snapshot, sealed, snapshot_of, unsealed
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted, Event, JobSubmitted

#: The fewest events between two saves of the index.
INDEX_EVENTS = 1_000
#: A long log is indexed this many events at a time.
_EVENTS_PER_SAVE = 200_000
#: Names are cut to this length, so whatever is found by one must be compared in full.
_NAME_BYTES = 200


class JobRecord(Struct, frozen=True, gc=False):
    """A job's last record, the position of the event that made it, and when that really happened."""

    job: Job
    position: int
    time_ms: int


class _Summary(Struct):
    #: With only the jobs that are matched or running.
    snapshot: Snapshot
    #: How many jobs have each status.
    counts: dict[str, int] = {}
    #: No job in the index has a higher cluster number.
    last_cluster: int = 0
    #: The end of the batch that holds its position.
    head: Head = Head()


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(JobRecord).decode


def schedd_in(job_id: str) -> str:
    """The `SCHEDD` of `SCHEDD#12.0`, or an empty text."""
    schedd, _, key = job_id.partition("#")
    return schedd if "." in key else ""


def _name(job_id: str) -> bytes:
    """An id without its schedd."""
    short = job_id.partition("#")[2] if "#" in job_id and schedd_in(job_id) else job_id
    return short.encode(errors="replace")[:_NAME_BYTES]


def _cluster_number(job_id: str) -> int:
    cluster = job_id.partition(".")[0]
    return int(cluster) if cluster.isdecimal() and len(cluster) < 19 else 0


def _key(owner: str, key: str) -> bytes:
    return sha256(_encode((owner, key))).digest()[:16]


def _checked(body: bytes) -> bytes:
    return crc32(body).to_bytes(4) + body


def _row(record: JobRecord, has_ended: bool) -> JobRow:
    job = record.job
    name, key = _name(job.id), _key(job.owner, job.key) if job.key else None
    return JobRow(
        job.position, record.position, name, name.partition(b".")[0], key, has_ended, _checked(_encode(record))
    )


def read_record(log: Log, row: JobRow) -> JobRecord:
    for each in [row] if row.record else log.archive_at(row.changed).job_rows("submitted", [row.submitted]):
        if each.record == _checked(body := each.record[4:]):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                return _decode(body)
    raise LogDamaged(log.name, row.submitted, 'the index has a bad record of this job: run "matchlog log repair"')


def _read_summary(log: Log) -> _Summary:
    summary = unsealed(log.summary(), _Summary)
    if summary is None or summary.snapshot.fields.position > log.head().position:
        return _Summary(snapshot_of(PoolState()))
    return summary


class _Jobs(MutableMapping[str, Job]):
    """The jobs of a state that began at a summary. One that no event has touched since is as the index has it."""

    def __init__(self, log: Log, state: PoolState, summary: _Summary) -> None:
        self.loaded = dict(state.jobs)
        #: How many jobs of each status are only in the index.
        self.unloaded = Counter(summary.counts) - _count(self.loaded.values())
        self._log = log
        self._state = state
        self._position = state.position
        self._last_cluster = summary.last_cluster
        #: The ids that are loaded, or known not to be in the pool.
        self._known = set(self.loaded)

    def _is_unknown(self, job_id: str) -> bool:
        return bool(self.unloaded) and job_id not in self._known and _cluster_number(job_id) <= self._last_cluster

    def load_ids(self, ids: Iterable[str]) -> None:
        if unknown := set(filter(self._is_unknown, ids)):
            self.load("name", list(map(_name, unknown)))
            self._known |= unknown

    def load(self, column: JobColumn, values: list[object]) -> None:
        try:
            rows = self._log.job_rows(column, values) if self.unloaded else []
            rows = [row for row in rows if row.submitted <= self._position]
            later = [read_record(self._log, row).job for row in rows if row.changed > self._position]
            if all(job.id in self._known for job in later):
                return self._admit([read_record(self._log, row).job for row in rows if not row.has_ended])
        except (LogDamaged, ArchiveMissing):
            pass
        self._load_from_log()

    def load_all(self) -> dict[str, Job]:
        self.load("has_ended", [False])
        if self.unloaded:  # The index has been saved again, and some have ended.
            self._load_from_log()
        return self.loaded

    def _load_from_log(self) -> None:
        """The slow way, for when the index has moved past the records that are wanted, or is damaged."""
        self._admit(StateReader.at(self._log, self._position).state.jobs.values())
        self.unloaded.clear()

    def _admit(self, jobs: Iterable[Job]) -> None:
        new = [job for job in jobs if job.id not in self._known]
        self._known.update(job.id for job in new)
        self.unloaded -= _count(new)
        for job in new:
            self._state.admit(job)

    def __getitem__(self, job_id: str) -> Job:
        if job_id not in self.loaded:
            self.load_ids([job_id])
        return self.loaded[job_id]

    def __contains__(self, job_id: object) -> bool:
        if isinstance(job_id, str) and self._is_unknown(job_id):
            self.load_ids([job_id])
        return job_id in self.loaded

    def __setitem__(self, job_id: str, job: Job) -> None:
        self._known.add(job_id)
        self.loaded[job_id] = job

    def __delitem__(self, job_id: str) -> None:
        del self.loaded[self[job_id].id]

    def __iter__(self) -> Iterator[str]:
        return (job.id for job in sorted(self.load_all().values(), key=lambda job: job.position))

    def __len__(self) -> int:
        return len(self.loaded) + self.unloaded.total()


def _count(jobs: Iterable[Job]) -> Counter[str]:
    return Counter({status.value: number for status, number in Counter(job.status for job in jobs).items()})


def _ids_in(event: Event) -> Iterable[str]:
    if type(event) is CycleCompleted:
        return [*(match.job for match in event.matches), *(reservation.job for reservation in event.reserved)]
    if type(event) is JobSubmitted:
        return filter(None, (event.id, *event.after))
    return [job_id] if (job_id := getattr(event, "job", "")) else ()


class IndexedReader(StateReader):
    """A reader that starts from the index. Its `state.idle` has only the jobs that are loaded, so no policy may use it.

    `catch_up` skips ahead to the index when it can, and then `state` is a new object.
    """

    def __init__(self, log: Log, entries_after: Callable[[int], Iterator[Entry]] | None = None) -> None:
        """`entries_after` stands in for `log.entries`, in a process that has the newest entries at hand."""
        super().__init__(log)
        self._entries_after = entries_after or log.entries
        self._restore()

    def _restore(self) -> None:
        self._index_position = self.log.index_position()
        summary = _read_summary(self.log)
        self.state, self.log.known_head = summary.snapshot.restore(), summary.head
        self._jobs = _Jobs(self.log, self.state, summary)
        self.state.jobs = self._jobs if self._jobs.unloaded else self._jobs.loaded
        self._last_cluster = summary.last_cluster
        self._saved_position = self.state.position
        #: The records that are newer than the index's, by position of submission.
        self._changed: dict[int, JobRecord] = {}
        self._submissions: dict[str, int] = {}
        self._keys: dict[tuple[str, str], int] = {}
        self._is_whole = True

    def apply(self, entry: Entry) -> Fact:
        self._is_whole = False  # A rule stops halfway if the store fails to give it a job.
        fact = super().apply(entry)
        self._is_whole = True
        for job in fact.jobs:
            if job.position not in self._changed:
                self._submissions[job.id] = job.position
                if job.key:
                    self._keys[job.owner, job.key] = job.position
            self._changed[job.position] = JobRecord(job, fact.position, fact.ended_ms)
        return fact

    def apply_all(self, entries: Iterable[Entry]) -> Iterator[Fact]:
        """Fold those entries. The jobs that they name are loaded many at a time."""
        for page in pages(iter(entries)):
            if self._jobs.unloaded:
                self._jobs.load_ids(job_id for entry in page for job_id in _ids_in(entry.event))
            yield from map(self.apply, page)

    def advance(self, to: int | None = None) -> Iterator[Fact]:
        position = self.state.position
        return self.apply_all(islice(self._entries_after(position), None if to is None else max(0, to - position)))

    def catch_up(self, to: int | None = None) -> PoolState:
        if to is None or not self._is_whole:
            self._skip_to_index()
        return super().catch_up(to)

    def _skip_to_index(self) -> None:
        if not self._is_whole or self.log.index_position() > self._index_position:
            self._restore()

    def counts(self) -> Counter[str]:
        """How many jobs in the pool have each status."""
        return self._jobs.unloaded + _count(self._jobs.loaded.values())

    def in_pool(self, ids: Collection[str], clusters: Collection[str] = ()) -> list[Job]:
        """The jobs in the pool that have one of those ids, or are in one of those clusters."""
        self._jobs.load_ids(ids)
        if clusters:
            self._jobs.load("cluster", list(map(_name, clusters)))
        return [job for job in self._jobs.loaded.values() if job.id in ids or job.id.partition(".")[0] in clusters]

    def find(self, ids: Collection[str], clusters: Collection[str] = ()) -> dict[str, JobRecord]:
        """The last record of each job with one of those ids or in one of those clusters, even if it has ended."""
        ids, clusters = set(ids), set(clusters)
        if clusters:
            recent = [job_id for job_id in self._submissions if job_id.partition(".")[0] in clusters]
            ids.update(recent)
        rows = self.log.job_rows("name", [_name(job_id) for job_id in ids - self._submissions.keys()])
        rows += self.log.job_rows("cluster", list(map(_name, clusters)))
        records = self._newest(rows, (self._submissions[job_id] for job_id in ids & self._submissions.keys()))
        return {
            each.job.id: each for each in records if each.job.id in ids or each.job.id.partition(".")[0] in clusters
        }

    def find_keys(self, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], JobRecord]:
        """Like `find`, by owner and key."""
        rows = self.log.job_rows("key", [_key(*pair) for pair in keys if pair not in self._keys])
        records = self._newest(rows, (self._keys[pair] for pair in keys if pair in self._keys))
        return {(record.job.owner, record.job.key): record for record in records}

    def _newest(self, rows: list[JobRow], changed: Iterable[int]) -> list[JobRecord]:
        """In order of submission, so that the later of two jobs with one id wins."""
        records = {position: self._changed[position] for position in changed}
        for row in rows:
            if row.submitted <= self.state.position:
                records[row.submitted] = self._changed.get(row.submitted) or read_record(self.log, row)
        return [records[position] for position in sorted(records)]

    @property
    def is_save_due(self) -> bool:
        return self.state.position - self._saved_position >= save_interval(self.state)

    def save(self) -> None:
        """Bring the index up to this position. Only admins, schedds and negotiators can: for others it does nothing."""
        state, loaded = self.state, self._jobs.loaded
        rows = [
            _row(record, (job := loaded.get(record.job.id)) is None or job.position != position)
            for position, record in self._changed.items()
        ]
        self._last_cluster = max([self._last_cluster, *map(_cluster_number, self._submissions)])
        snapshot = snapshot_of(state, jobs=[job for job in loaded.values() if job.match or job.shares])
        if (head := self.log.head()).position != state.position:
            head = next((batch.head for batch in self.log.batches(state.position)), Head())
        summary = sealed(_Summary(snapshot, dict(self.counts()), self._last_cluster, head))
        if self.log.save_index(self._saved_position, state.position, summary, rows):
            self._saved_position = state.position
            self._changed, self._submissions, self._keys = {}, {}, {}
            if state.jobs is loaded:  # Otherwise `catch_up` starts afresh, which frees the jobs that were loaded.
                self._index_position = state.position

    def update(self) -> None:
        """Bring the index up to the head of the log."""
        end = self.log.head().position
        self._skip_to_index()
        while self.state.position < end:
            self.catch_up(min(end, self.state.position + _EVENTS_PER_SAVE))
            self.save()
            if self.state.position < end:
                self._skip_to_index()


def span_of(log: Log, ids: Collection[str]) -> tuple[int, int] | None:
    """The positions of the first and last events of the jobs with those ids, which may lack their schedds.

    None if there is no such job, or no index.
    """
    if not log.index_position():
        return None
    names = set(map(_name, ids))
    facts = IndexedReader(log).advance()
    spans = [(job.position, fact.position) for fact in facts for job in fact.jobs if _name(job.id) in names]
    spans += [(row.submitted, row.changed) for row in log.job_rows("name", list(names))]
    return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


def save_interval(state: PoolState) -> int:
    """How many events pass between saves. A large pool or graph has a large summary, and so waits for longer."""
    return max(INDEX_EVENTS, len(state.machines), len(state.graph.children))
