"""Finds what a request needs of other jobs, which may have left the pool: its key's job, its parents, their results.

The functions here block. Each takes a reader that has caught up with the log.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.index import IndexedReader, JobRecord
from matchlog.events.model import Call, Command, Job, JobRequest
from matchlog.events.read_private import revealed_jobs
from matchlog.events.types import JobSubmitted
from matchlog.runtime.calls.results import stored_json
from matchlog.runtime.calls.values import canonical, jobs_named
from matchlog.runtime.live.outcome import has_ended
from matchlog.runtime.live.selection import ids_and_clusters
from matchlog.words import listed


def find_whole(reader: IndexedReader, ids: Sequence[str]) -> list[JobRecord]:
    """The last records of those jobs, with the private parts that this login may read."""
    found = reader.find(ids)
    _check_found(set(ids) - found.keys())
    records = [found[job_id] for job_id in ids]
    jobs = revealed_jobs(reader.log, (record.job for record in records))
    return [replace(record, job=job) for record, job in zip(records, jobs, strict=True)]


def results_for(reader: IndexedReader, job: Job, ids: list[str]) -> dict[str, str]:
    """The encoded results of a job's parents. A startd may read any result, so this checks that the job's owner may."""
    found = reader.find(ids)
    _check_found(set(ids) - found.keys())
    parents = [replace(found[job_id].job, private_request=None) for job_id in ids]
    for parent in parents:
        _check_readable(parent, job)
        if parent.failure:
            raise MatchlogError(f"job {parent.id} has no result to give, because it has not succeeded")
    return {parent.id: stored_json(parent) for parent in revealed_jobs(reader.log, parents)}


def _check_found(missing: set[str]) -> None:
    if missing:
        raise MatchlogError(f"the log has no job {listed(sorted(missing))}")


def _check_readable(parent: Job, child: JobRequest) -> None:
    if parent.owner != child.owner:
        raise MatchlogError(f"the result of job {parent.id} is {parent.owner}'s, so {child.owner}'s job cannot take it")


class Submission:
    """Requests on their way into the log. Append what `look_up` gives, and `note` the facts, until none is pending."""

    def __init__(self, requests: Sequence[JobSubmitted]) -> None:
        #: The id of each request's job, once it has one.
        self.ids = [""] * len(requests)
        self.pending = dict(enumerate(requests))
        self._refusals: dict[int, str] = {}
        own = {request.id for request in requests}
        self._parents = {parent for request in requests for parent in request.after} - own
        #: If not, the pending requests can be appended as they are.
        self.needs_lookup = bool(self._parents) or any(request.key for request in requests)

    def look_up(self, reader: IndexedReader) -> None:
        """Settle the requests whose keys have jobs already, and check the parents of the others."""
        ids, clusters = ids_and_clusters(self._parents)
        parents = {job_id: record.job for job_id, record in reader.find(ids, clusters).items()} if self._parents else {}
        members: dict[str, list[str]] = {}
        for job_id in parents if clusters else ():
            members.setdefault(job_id.partition(".")[0], []).append(job_id)
        _check_found(self._parents - parents.keys() - members.keys())
        keys = {(request.owner, request.key) for request in self.pending.values() if request.key}
        keyed = revealed_jobs(reader.log, (record.job for record in reader.find_keys(keys).values())) if keys else []
        existing = {(job.owner, job.key): job for job in keyed}
        for index, request in list(self.pending.items()):
            after = (job_id for word in request.after for job_id in members.get(word, [word]))
            request = replace(request, after=tuple(dict.fromkeys(after)))
            if job := existing.get((request.owner, request.key)):
                _check_same(job, request)
                self.ids[index] = job.id
                del self.pending[index]
            elif index in self._refusals and (request.checked_position or 0) >= reader.state.recent.forgotten_position:
                raise MatchlogError(self._refusals[index])  # Neither a rival's key nor a stale look explains it.
            else:
                self.pending[index] = _checked(request, parents, reader.state.position)

    def note(self, facts: Sequence[Fact]) -> None:
        for index, fact in zip(list(self.pending), facts, strict=True):
            if not fact.refusal:
                self.ids[index] = fact.jobs[0].id
                del self.pending[index]
            elif self.needs_lookup:
                self._refusals[index] = fact.refusal
            else:
                raise MatchlogError(fact.refusal)


def _checked(request: JobSubmitted, known: dict[str, Job], position: int) -> JobSubmitted:
    if isinstance(call := request.task, Call):
        for job_id in jobs_named(call.arguments_json, call.keywords_json):
            _check_readable(known[job_id], request)
    failures = (job.failure for job in map(known.get, request.after) if job and has_ended(job))
    return replace(request, checked_position=position, failed_ancestor=next(filter(None, failures), ""))


def _check_same(job: Job, request: JobRequest) -> None:
    if _canonical(job.task) != _canonical(request.task) or set(job.after) != set(request.after):
        cause = "which has another function, command, arguments or parents"
        raise MatchlogError(f"the key {request.key!r} belongs to job {job.id}, {cause}")


def _canonical(task: Command | Call | None) -> object:
    if not isinstance(task, Call):
        return task
    return task.name, canonical(task.arguments_json), canonical(task.keywords_json)
