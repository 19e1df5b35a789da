"""Waits for jobs from outside the pool, as `condor_wait` does.

A job that has ended is no longer in the state, so the waiter starts from a snapshot from before any of its jobs ended.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.logs import Log
from matchlog.events.model import Job
from matchlog.events.read_private import revealed_jobs
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import Snapshot
from matchlog.runtime.live.outcome import Outcome, has_ended
from matchlog.runtime.live.selection import cluster_of, names_of, selected
from matchlog.words import listed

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
    """Collects the outcomes of jobs, given by id or cluster number. `retrying` wraps each call to the log."""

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
                raise StillRunning([job.id for job in waiting if job.position not in self._ended], self._outcomes())
            else:
                self._read_next(left)
                # While many jobs remain, pause between reads: reading after every batch slows the pool.
                time.sleep(min(len(waiting) - 1, 50) / 1000)
        deadline = min(deadline, time.monotonic() + _USER_LOG_SECONDS)
        while self._is_user_log_due() and (left := deadline - time.monotonic()) > 0:
            self._read_next(left)
        return self._outcomes()

    def _is_user_log_due(self) -> bool:
        """Whether a startd has yet to write a job's end to its user log, which the caller may read next."""
        ids = {job.id for job, _ in self._ended.values()}
        files = (entries for files in self._state.user_logs.unwritten.values() for entries in files.values())
        return bool(self._state.machines) and any(entry.job in ids for entries in files for entry in entries)

    def _read_next(self, seconds: float) -> None:
        if self._retrying(lambda: self._log.wait(self._state.position, min(seconds, _WAIT_SECONDS))):
            self._retrying(self._read)

    def _read(self) -> None:
        for fact in self._reader.advance():
            for job in filter(has_ended, fact.jobs):
                if names := names_of(job) & self._selectors:
                    self._found |= names
                    self._ended[job.position] = job, fact.time_ms

    def _outcomes(self) -> list[Outcome]:
        # An outcome needs a job's private reason, but not its private command.
        jobs = [replace(job, private_request=None) for _, (job, _) in sorted(self._ended.items())]
        whole = self._retrying(partial(revealed_jobs, self._log, jobs))
        return [Outcome.of(job, self._ended[job.position][1]) for job in whole]
