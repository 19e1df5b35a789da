"""Waiting for jobs from outside the pool. A job that has ended is no longer in the state, but the log has its end.

How a job ended.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.logs import Log
from matchlog.events.model import COMPLETED, REMOVED, Job, Status
from matchlog.events.read_private import revealed_jobs
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import Snapshot
from matchlog.runtime.actors.job_policy import is_success
from matchlog.runtime.live.selection import cluster_of, names_of, selected
from matchlog.words import listed


def has_ended(job: Job) -> bool:
    return job.status is COMPLETED or job.status is REMOVED


class Outcome(Struct, frozen=True):
    """Times are log times, in seconds."""

    job: str
    #: COMPLETED or REMOVED.
    status: Status
    #: Whether it ran to its end and exited with 0, or with its `success_exit_code`.
    ok: bool
    #: None if it was removed, or ended by a signal.
    exit_code: int | None
    signal: int | None
    #: Why it failed or was removed, where there is more to say than the exit code.
    reason: str
    machines: tuple[str, ...]
    attempts: int
    submitted: float
    #: When its last attempt began. None if it never ran.
    started: float | None
    ended: float
    #: What a coroutine returned or raised, if it ran in this process. For a gang, its first member's.
    result: object = None
    error: Exception | None = None

    @property
    def summary(self) -> str:
        """Such as "exited with 0"."""
        if self.status is REMOVED:
            how = "was removed"
        else:
            how = f"was ended by signal {self.signal}" if self.signal else f"exited with {self.exit_code}"
        return f"{how}: {self.reason}" if self.reason else how

    @classmethod
    def of(cls, job: Job, time_ms: int) -> Self:
        is_completed = job.status is COMPLETED
        ok = is_completed and is_success(job, job.exit_code, job.signal)
        return cls(
            job.id,
            job.status,
            ok,
            job.exit_code if is_completed and not job.signal else None,
            job.signal or None,
            "" if ok else job.reason,
            tuple(share.machine for share in job.match.shares) if job.match else (),
            job.attempt,
            job.submitted,
            None if job.first_started_ms is None else job.started,
            time_ms / 1000,
        )


_WAIT_SECONDS, _USER_LOG_SECONDS = 1.0, 5.0


class StillRunning(MatchlogError):
    """The time allowed for waiting passed."""

    def __init__(self, unfinished: list[str], outcomes: list[Outcome]) -> None:
        super().__init__(unfinished, outcomes)
        self.unfinished = unfinished
        self.outcomes = outcomes

    def __str__(self) -> str:
        return f"gave up waiting for job{'s' * (len(self.unfinished) > 1)} {listed(self.unfinished)}"


class JobWaiter:
    """Collects the outcomes of the jobs that some ids or cluster numbers name."""

    def __init__(self, log: Log, selectors: Sequence[str], retrying: Callable[[Callable[[], Any]], Any]) -> None:
        self._log = log
        self._selectors = set(selectors)
        self._retrying = retrying
        self._reader = StateReader.restore(log, self._is_before_any_ended)
        self._state = self._reader.state
        #: By position: the last record of each job that has ended, and when.
        self._ended: dict[int, tuple[Job, int]] = {}
        self._found: set[str] = set()

    def _is_before_any_ended(self, snapshot: Snapshot) -> bool:
        ids = {job.id for job in snapshot.jobs}
        return all(word in ids or (cluster_of(word) or 0) > snapshot.fields.cluster[1] for word in self._selectors)

    def wait(self, timeout: float) -> list[Outcome]:
        deadline = time.monotonic() + timeout
        self._retrying(self._read)
        waiting = selected(self._state.jobs.values(), self._selectors)
        if unknown := self._selectors.difference(self._found, *map(names_of, waiting)):
            raise MatchlogError(f"the log has no job {listed(sorted(unknown))}")
        while waiting:
            if waiting[-1].position in self._ended:
                waiting.pop()
            elif (left := deadline - time.monotonic()) <= 0:
                raise StillRunning([job.id for job in waiting if job.position not in self._ended], self._sorted())
            else:
                self._read_next(left)
                time.sleep(
                    min(len(waiting) - 1, 50) / 1000
                )  # With many to go, reading every batch only slows the pool.
        deadline = min(deadline, time.monotonic() + _USER_LOG_SECONDS)
        while self._is_user_log_due() and (left := deadline - time.monotonic()) > 0:
            self._read_next(left)
        return self._sorted()

    def _is_user_log_due(self) -> bool:
        """Whether a startd is about to write the end of one of the jobs, which the caller may go on to read."""
        ids = {job.id for job, _ in self._ended.values()}
        files = (entries for files in self._state.user_logs.unwritten.values() for entries in files.values())
        return bool(self._state.machines) and any(entry.job in ids for entries in files for entry in entries)

    def _read_next(self, seconds: float) -> None:
        self._retrying(lambda: self._log.wait(self._state.position, min(seconds, _WAIT_SECONDS)) and self._read())

    def _read(self) -> bool:
        self._note(self._reader.advance())
        return True

    def _note(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            for job in filter(has_ended, fact.jobs):
                if names := names_of(job) & self._selectors:
                    self._found |= names
                    self._ended[job.position] = job, fact.time_ms

    def _sorted(self) -> list[Outcome]:
        jobs = [replace(job, private_request=None) for _, (job, _) in sorted(self._ended.items())]  # Only reasons.
        whole = self._retrying(partial(revealed_jobs, self._log, jobs))
        return [Outcome.of(job, self._ended[job.position][1]) for job in whole]
