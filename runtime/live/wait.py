"""Waits for jobs from outside the pool, as `condor_wait` does."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.index import IndexedReader, JobRecord
from matchlog.events.read_private import revealed_jobs
from matchlog.runtime.live.outcome import Outcome, has_ended
from matchlog.runtime.live.selection import ids_and_clusters, names_of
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

    def __init__(
        self, reader: IndexedReader, selectors: Sequence[str], retrying: Callable[[Callable[[], Any]], Any]
    ) -> None:
        self._reader = reader
        self._selectors = set(selectors)
        self._retrying = retrying

    def wait(self, timeout: float) -> list[Outcome]:
        deadline = time.monotonic() + timeout
        self._retrying(self._reader.catch_up)
        jobs = [record.job for record in self._records()]
        if unknown := self._selectors.difference(*map(names_of, jobs)):
            raise MatchlogError(f"the log has no job {listed(sorted(unknown))}")
        waiting = [job.id for job in jobs if not has_ended(job)]
        while waiting:
            if not self._retrying(lambda: waiting[-1] in self._reader.state.jobs):
                waiting.pop()
            elif (left := deadline - time.monotonic()) <= 0:
                records = self._records()
                raise StillRunning(
                    [each.job.id for each in records if not has_ended(each.job)], self._outcomes(records)
                )
            else:
                self._read_next(left)
                # While many jobs remain, pause between reads: reading after every batch slows the pool.
                time.sleep(min(len(waiting) - 1, 50) / 1000)
        deadline, ids = min(deadline, time.monotonic() + _USER_LOG_SECONDS), {job.id for job in jobs}
        while self._is_user_log_due(ids) and (left := deadline - time.monotonic()) > 0:
            self._read_next(left)
        return self._outcomes(self._records())

    def _is_user_log_due(self, ids: set[str]) -> bool:
        """Whether a startd has yet to write a job's end to its user log, which the caller may read next."""
        state = self._reader.state
        files = (entries for files in state.user_logs.unwritten.values() for entries in files.values())
        return bool(state.machines) and any(entry.job in ids for entries in files for entry in entries)

    def _read_next(self, seconds: float) -> None:
        reader = self._reader
        if self._retrying(lambda: reader.log.wait(reader.state.position, min(seconds, _WAIT_SECONDS))):
            self._retrying(reader.catch_up)

    def _records(self) -> list[JobRecord]:
        return list(self._retrying(partial(self._reader.find, *ids_and_clusters(self._selectors))).values())

    def _outcomes(self, records: list[JobRecord]) -> list[Outcome]:
        ended = [record for record in records if has_ended(record.job)]
        # An outcome needs a job's private reason, but not its private command.
        jobs = [replace(record.job, private_request=None) for record in ended]
        whole = self._retrying(partial(revealed_jobs, self._reader.log, jobs))
        return [Outcome.of(job, record.time_ms) for job, record in zip(whole, ended, strict=True)]
