"""`connect`: use a pool that runs elsewhere, from ordinary blocking code. The commands are built on this."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from msgspec import Struct
from msgspec.structs import replace

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events import types as events
from matchlog.events.batch import Batch, Entry, unpack
from matchlog.events.fold import Fact
from matchlog.events.index import IndexedReader
from matchlog.events.logs import Log, LogSource, LogUnavailable, using
from matchlog.events.model import Command, Job, Status
from matchlog.events.permissions import ADMIN
from matchlog.events.read_private import revealed_jobs
from matchlog.events.state import PoolState
from matchlog.runtime.calls.context import waiting_for_jobs
from matchlog.runtime.calls.functions import Function, Target, name_of
from matchlog.runtime.live import views
from matchlog.runtime.live.log_location import default_log
from matchlog.runtime.live.lookup import Submission, find_whole
from matchlog.runtime.live.outcome import Outcome
from matchlog.runtime.live.remote_job import RemoteJob
from matchlog.runtime.live.selection import (
    cluster_of,
    ids_and_clusters,
    job_id_of,
    names_of,
    satisfying,
    selected,
    slots_to_drain,
)
from matchlog.runtime.live.specs.call import call_request, map_requests
from matchlog.runtime.live.specs.job import (
    After,
    Argv,
    CommandOptions,
    check_requests,
    command_request,
    numbered,
    parents_in,
    user_of,
)
from matchlog.runtime.live.specs.program_or_file import is_dag_file
from matchlog.runtime.live.wait import JobWaiter
from matchlog.runtime.secrets import redacted
from matchlog.textfile import FilePath
from matchlog.units import MAX_AMOUNT, Duration, parse_milliseconds, parse_whole
from matchlog.words import listed

if TYPE_CHECKING:
    from matchlog.policies.accounting import Standing

T = TypeVar("T")

MAX_COUNT = 100_000
_RETRY_SECONDS = 0.2
#: A call that could keep trying for longer than this says that it does.
_QUIET_SECONDS = 30


class Change(Struct, frozen=True):
    job: str
    #: Why the pool refused it; empty if it took effect.
    refusal: str = ""


@contextmanager
def connect(log: LogSource | None = None, *, patience: Duration = 30, wait: Duration | None = 0) -> Iterator["Client"]:
    """Open a pool's log, by default `matchlog up`'s. While it is unavailable, a call keeps trying for `patience`.

    `wait` is how long to keep trying to open it. None is for ever.
    """
    deadline = time.monotonic() + parse_milliseconds("the time to wait", wait, may_be_zero=True) / 1000
    with ExitStack() as stack:
        opened = _retrying(lambda: stack.enter_context(using(log or default_log())), deadline)
        yield Client(opened, parse_milliseconds("patience", patience, may_be_zero=True) / 1000)


def wait_for_pool(log: LogSource | None, timeout: Duration) -> views.PoolView:
    """A pool's status, once it can run jobs or when the time-out passes. Its log need not exist yet."""
    deadline = time.monotonic() + parse_milliseconds("the time to wait", timeout, may_be_zero=True) / 1000
    while True:
        try:
            with connect(log, patience=0) as client:
                while (view := client.status()).missing and (left := deadline - time.monotonic()) > 0:
                    client.log.wait(view.position, left)
                return view
        except MatchlogError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_RETRY_SECONDS)


class Client:
    """A connection to a pool. In its methods, `jobs` are ids such as `12.3`, cluster numbers and owners' names.

    A `constraint` is a ClassAd expression that filters those jobs, or this login's own if none are named.
    """

    def __init__(self, log: Log, patience: float) -> None:
        self.log = log
        self._patience = patience
        self._reader: IndexedReader | None = None

    def submit(
        self,
        command: Argv,
        *,
        count: int = 1,
        warn: Callable[[str], object] | None = None,
        **options: Unpack[CommandOptions],
    ) -> list[str]:
        """Queue a command, or a cluster of `count` of them, and return the ids. `warn` is told of likely mistakes."""
        if parse_whole("count", count, 1) > MAX_COUNT:
            raise MatchlogError(f"one submission has at most {MAX_COUNT:,} jobs, not {count:,}")
        request = command_request(command, self._user()[1], **options)
        ids = self._submit([request] if count == 1 else numbered([request] * count))
        by, machines = options.get("by"), self._state().machines.values()
        if warn and by and machines and not any(by.lower() in ("name", "machine", *each.attrs) for each in machines):
            warn(f"no machine has the attribute {by}, so each counts as a group of its own")
        return ids

    def call(self, function: str | Target, /, *arguments: object, **options: Any) -> RemoteJob:
        """As `Pool.call`. The job waits for a machine whose program has registered that name."""
        called = _described(function)
        return self._handles([call_request(called, arguments, options, self._user()[1])], called)[0]

    def map(self, function: str | Target, /, *iterables: Iterable[object], **options: Any) -> list[RemoteJob]:
        """As `Pool.map`."""
        called = _described(function)
        return self._handles(map_requests(called, iterables, options, self._user()[1]), called)

    def _handles(self, requests: Sequence[events.JobSubmitted], called: Function | str) -> list[RemoteJob]:
        result_type = Any if isinstance(called, str) else called.result_type
        return [RemoteJob(self, job_id, result_type) for job_id in self._submit(requests)]

    def job(self, job_id: str) -> RemoteJob:
        """A handle on any job in the log, even one that has ended."""
        return RemoteJob(self, self.record(job_id).id)

    def record(self, job_id: str) -> Job:
        """The log's newest record of a job, with the private parts that this login may read."""
        self._current()
        return self._retrying(partial(find_whole, self._restored(), [job_id_of(job_id)]))[0].job

    def submit_file(
        self, path: FilePath, *, after: After = None, warn: Callable[[str], object] | None = None
    ) -> list[str]:
        """Queue the jobs of an HTCondor submit file or DAGMan file, all or none. `warn` is told of unused macros."""
        from matchlog.classad.config.versions import VERSION_KNOB
        from matchlog.runtime.live.specs.dag_file import read_dag_requests
        from matchlog.runtime.live.specs.submit_file import read_requests

        owner, expected = self._user()[1], self._current().cluster[1] + 1
        reader, parents = read_dag_requests if is_dag_file(path) else read_requests, parents_in(after)
        read = partial(reader, path, owner, version=self._state().knobs.get(VERSION_KNOB, ""))
        requests = read(expected, warn)
        clusters = {request.id.partition(".")[0] for request in requests}
        reserved = [self._state().cluster[1] for _ in self._append([events.ClusterReserved()] * len(clusters))]
        # The file may use $(Cluster), so it is read again if someone else has taken the number meanwhile.
        requests = requests if reserved[0] == expected else read(reserved[0])
        return self._submit([replace(job, after=job.after or parents) for job in requests] if parents else requests)

    def queue(self, *jobs: str, constraint: str | None = None, own: bool = False) -> list[views.JobView]:
        """The named jobs, or all jobs, in order of arrival. With `own`, only those that this login may change."""
        found = self._named(jobs) if jobs else self._all()
        found = self._revealed(self._owned(found) if own else found)
        return views.queue(self._state(), satisfying(found, constraint), self._retrying(self.log.heartbeats))

    def status(self) -> views.PoolView:
        return views.pool(self._current(), self._retrying(self.log.heartbeats), self._restored().counts())

    def policy_fault(self) -> str:
        """What is wrong with the pool's policy, as in `status`. Empty if nothing is."""
        state = self._current()
        return state.policy_faults.describe(state.policy)

    def users(self) -> "list[Standing]":
        """Each submitter's fair-share standing, best first."""
        from matchlog.runtime.live.userprio import standings

        return self._retrying(partial(standings, self.log))

    def wait(self, *jobs: str, timeout: Duration | None = None) -> list[Outcome]:
        """Wait for those jobs, or all of your own that are in the pool. Raises `StillRunning` at the time-out.

        Jobs go on while the log is unavailable, and so does this.
        """
        seconds = parse_milliseconds("timeout", timeout, may_be_zero=True) / 1000
        deadline = time.monotonic() + seconds
        retrying = partial(_retrying, deadline=deadline)
        retrying(self._current)
        ids = [word for word in jobs if cluster_of(word) is not None]
        if owners := set(jobs).difference(ids):
            ids += [job.id for job in self._select(sorted(owners))]
        elif not jobs:
            ids += [job.id for job in self._own()]
        with self._lending_cores(ids):
            return JobWaiter(self._restored(), ids, retrying).wait(max(0, deadline - time.monotonic()))

    def remove(self, *jobs: str, constraint: str | None = None, reason: str | None = None) -> list[Change]:
        why = self._reason(reason)
        return self._control(jobs, constraint, lambda job: events.JobRemoved(job.id, why), _is_not_removed)

    def hold(self, *jobs: str, constraint: str | None = None, reason: str | None = None) -> list[Change]:
        why = self._reason(reason)
        return self._control(jobs, constraint, lambda job: events.JobHeld(job.id, why), _can_be_held)

    def release(self, *jobs: str, constraint: str | None = None) -> list[Change]:
        return self._control(jobs, constraint, lambda job: events.JobReleased(job.id), _is_held)

    def set_priority(
        self, *jobs: str, constraint: str | None = None, priority: int, relative: bool = False
    ) -> list[Change]:
        parse_whole("priority", priority, -MAX_AMOUNT)

        def event_for(job: Job) -> events.Event:
            return events.JobReprioritised(job.id, priority + job.priority * relative)

        return self._control(jobs, constraint, event_for, _is_not_removed)

    def need(self, *jobs: str) -> list[Change]:
        """Say that speculative jobs are now wanted. Policies learn from that even if one has already finished."""
        state = self._current()
        ended = [word for word in jobs if "." in word and word not in state.jobs and cluster_of(word) is not None]
        if ended:
            self.wait(*ended)  # This returns at once, or raises for an id that the log has never had.
            self._require(*map(events.JobNeeded, ended))
        rest = [word for word in jobs if word not in ended]
        changes = self._control(rest, None, lambda job: events.JobNeeded(job.id), lambda job: job.speculative)
        return [*map(Change, ended), *changes]

    def drain(self, machine: str, *, cancel: bool = False) -> None:
        """Let a machine's jobs finish, and give it no more. `cancel` undoes that, and ends any back-off."""
        state = self._current()
        slots = slots_to_drain(state, machine, cancel=cancel)
        self._require(*(events.MachineDrained(slot, not cancel) for slot in slots))
        if cancel and (backed_off := [slot for slot in slots if slot in state.backoffs]):
            list(self._append(list(map(events.MachineRestored, backed_off))))

    def declare_gone(self, machine: str) -> list[str]:
        """Take a machine out of the pool without waiting for its lease, and return the jobs that it had.

        They are requeued at once. If the machine is only cut off, they may still be running there.
        """
        from matchlog.runtime.actors.leases import end_lease

        state, reason, batch = self._current(), "an admin declared it gone", list[events.Event]()
        for slot in slots_to_drain(state, machine, cancel=False):
            lease = state.leases.get(actor := f"startd:{slot}")
            batch += end_lease(actor, lease, reason) if lease else [events.MachineLeft(slot, reason)]
        return list(dict.fromkeys(job.id for fact in self._require(*batch) for job in fact.jobs))

    def adjust_user(
        self,
        user: str,
        *,
        factor: float | None = None,
        real_priority: float | None = None,
        floor: int | None = None,
        ceiling: int | None = None,
    ) -> None:
        """Set a user's priority factor, real priority, floor or ceiling. Only an admin may."""
        self._require(events.UserAdjusted(user, factor, real_priority, floor, ceiling))

    def _submit(self, requests: Sequence[events.JobSubmitted]) -> list[str]:
        check_requests(self._current(), self._user()[0], requests)
        submission = Submission(requests)
        while submission.pending:
            if submission.needs_lookup:
                self._retrying(partial(submission.look_up, self._restored()))
            if submission.pending:
                submission.note(list(self._append(list(submission.pending.values()))))
        self._save_index()
        return submission.ids

    @contextmanager
    def _lending_cores(self, awaited: Sequence[str]) -> Iterator[None]:
        """If this process is a job of the pool, let the jobs that it waits for use its cores."""
        job_id, attempt, machine = (os.environ.get(f"MATCHLOG_{name}", "") for name in ("JOB", "ATTEMPT", "MACHINE"))
        job = self._current().jobs.get(job_id) if job_id else None
        is_own = job and (str(job.attempt), job.machines) == (attempt, (machine,)) and names_of(job).isdisjoint(awaited)
        ids = self._unfinished(awaited)
        if not (job and is_own and isinstance(job.task, Command) and self._user()[0] == ADMIN):
            with waiting_for_jobs(ids):  # A function's startd lends its cores for it.
                yield
            return
        list(self._append([events.CoresLent(job.id, job.attempt, machine, awaited=tuple(ids))]))
        try:
            yield
        finally:
            list(self._append([events.CoresLent(job.id, job.attempt, machine, lent=False)]))

    def _unfinished(self, selectors: Sequence[str]) -> Iterator[str]:
        yield from (job.id for job in self._named(selectors))

    def _save_index(self) -> None:
        """After a large change, spare later commands the same fold, even if no schedd runs."""
        if self._restored().is_save_due and self._user()[0] == ADMIN:
            with suppress(LogUnavailable):
                self._restored().save()

    def _control(
        self,
        selectors: Sequence[str],
        constraint: str | None,
        event_for: Callable[[Job], events.Event],
        applies: Callable[[Job], bool],
    ) -> list[Change]:
        """Append an event for each selected job, and report the results.

        A job that is named by its id always gets a result. Any other is skipped if the change does not apply to it,
        or if it left the pool before the change arrived.
        """
        named = set(selectors)
        chosen = self._select(selectors) if selectors else self._own() if constraint is not None else []
        if constraint not in (None, "true"):
            chosen = self._revealed(chosen)
        jobs = [job for job in satisfying(chosen, constraint) if job.id in named or applies(job)]
        changes = [
            Change(job.id, fact.refusal)
            for fact, job in zip(self._append(list(map(event_for, jobs))) if jobs else (), jobs, strict=True)
            if not fact.refusal or job.id in named or job.id in self._state().jobs
        ]
        self._save_index()
        return changes

    def _select(self, selectors: Sequence[str]) -> list[Job]:
        jobs = self._named(selectors)
        if unknown := set(selectors).difference(*map(names_of, jobs)):
            raise MatchlogError(f"no job in the pool matches {listed(sorted(unknown))}")
        return jobs

    def _named(self, selectors: Sequence[str]) -> list[Job]:
        if any(cluster_of(word) is None for word in selectors):
            return selected(self._all(), selectors)
        self._current()
        return selected(self._retrying(partial(self._restored().in_pool, *ids_and_clusters(selectors))), selectors)

    def _all(self) -> list[Job]:
        return self._retrying(partial(list, self._current().jobs.values()))

    def _own(self) -> list[Job]:
        return self._owned(self._all())

    def _owned(self, jobs: list[Job]) -> list[Job]:
        """The jobs that this login may change: its own, or for an admin, all."""
        writer, user = self._user()
        return [job for job in jobs if writer == ADMIN or job.owner == user]

    def _revealed(self, jobs: Iterable[Job]) -> list[Job]:
        return self._retrying(partial(revealed_jobs, self.log, list(jobs)))

    def _reason(self, given: str | None) -> str:
        return redacted(given or f"at the request of {self._user()[1]}")

    def _require(self, *batch: events.Event) -> list[Fact]:
        """Append a batch, and raise if the fold refuses any of it."""
        facts = list(self._append(batch))
        if refusal := next((fact.refusal for fact in facts if fact.refusal), None):
            raise MatchlogError(refusal)
        return facts

    def _append(self, batch: Sequence[events.Event]) -> Iterator[Fact]:
        """Append a batch, and yield each of its facts as the state reaches it."""
        state = self._current()
        append = partial(self.log.append, batch, writer=self._user()[0], batch_id=self.log.new_batch_id())
        try:
            committed = self._retrying(append)
            entries = self._retrying(partial(_entries_through, self.log, state.position, committed))
        except LogUnavailable as error:
            raise LogUnavailable(f"{error}; the request may have landed, so look at the queue first") from None
        return (fact for fact in self._restored().apply_all(entries) if fact.position >= committed.position)

    def _user(self) -> tuple[str, str]:
        return self._retrying(partial(user_of, self.log))

    def _restored(self) -> IndexedReader:
        if self._reader is None:
            self._reader = self._retrying(partial(IndexedReader, self.log))
        return self._reader

    def _state(self) -> PoolState:
        """The state as it was last read."""
        return self._restored().state

    def _current(self) -> PoolState:
        return self._retrying(self._restored().catch_up)

    def _retrying(self, call: Callable[[], T]) -> T:
        return _retrying(call, time.monotonic() + self._patience)


def _retrying(call: Callable[[], T], deadline: float) -> T:
    is_told = False
    while True:
        try:
            return call()
        except LogUnavailable as error:
            if time.monotonic() >= deadline:
                raise
            if not is_told and deadline - time.monotonic() > _QUIET_SECONDS:
                is_told = True
                logger().warning("the log is unavailable; trying again until it is back", cause=str(error))
            time.sleep(_RETRY_SECONDS)


def _described(function: str | Target) -> Function | str:
    return function if isinstance(function, str) else Function(name_of(function), function)


def _entries_through(log: Log, after: int, committed: Batch) -> list[Entry]:
    if committed.position == after + 1:  # A long submission is too large to read back for nothing.
        return list(unpack(committed))
    return list(islice(log.entries(after), committed.head.position - after))


def _is_held(job: Job) -> bool:
    return Status.HELD in (job.status, job.fate)


def _is_not_removed(job: Job) -> bool:
    return job.fate is not Status.REMOVED


def _can_be_held(job: Job) -> bool:
    return _is_not_removed(job) and not _is_held(job)
