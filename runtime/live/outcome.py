"""How a job of a live pool ended."""

from contextlib import suppress
from typing import Any, Self

from msgspec import Struct

from matchlog.events.model import COMPLETED, REMOVED, Job, Result, Status
from matchlog.runtime.calls.results import NoResult, failure, stored_value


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
    #: What its function returned, if that can be had here. For a gang, its first member's.
    result: object = None
    #: What it raised, if it ran as a coroutine in this process.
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
    def of(cls, job: Job, time_ms: int, result_type: Any = Any) -> Self:
        is_completed = job.status is COMPLETED
        ok, result = not job.failure, None
        if ok and job.result is not None:
            with suppress(NoResult):
                result = stored_value(job, result_type)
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
            result,
        )


def result_of(job: Job, result_type: Any, failed_ancestor: Job | None) -> Any:
    """The stored result of a job that has ended. If it failed, or never ran because another did, raises `JobFailed`."""
    if not job.failure:
        return stored_value(job, result_type)
    summary = Outcome.of(job, 0).summary
    if failed_ancestor is not None:
        summary += f": it {Outcome.of(failed_ancestor, 0).summary}"
    raise failure(job.id, summary, (failed_ancestor or job).result or Result())
