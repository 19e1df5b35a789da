"""How a call's return or exception becomes the end of its run, and how a reader gets either back."""

import builtins
import traceback
from functools import cache
from typing import Any

import msgspec

from matchlog.errors import MatchlogError
from matchlog.events.model import Call, Job, Result
from matchlog.runtime.actors.orders import Cause, Ending, Run
from matchlog.runtime.calls.values import Unstorable, convert, decode, encode
from matchlog.runtime.secrets import redacted

_MAX_REASON_CHARS, _MAX_TRACEBACK_CHARS = 500, 16_000


class JobFailed(MatchlogError):
    """The job did not succeed. If it raised, this is also of the nearest built-in class, such as `ValueError`."""

    job: str
    #: Empty unless it raised.
    traceback: str

    def __str__(self) -> str:
        return str(self.args[0])


class NoResult(MatchlogError):
    """The job succeeded, but what it returned cannot be had here."""


def returned(run: Run, value: object) -> Ending:
    if run.rank:  # A gang's result is its first member's.
        return Ending(run.key, Cause.EXITED)
    try:
        result = Result(encode(value))
    except Unstorable as problem:
        result = Result(problem=redacted(str(problem))[:_MAX_REASON_CHARS])
    return Ending(run.key, Cause.EXITED, result=result)


def raised(run: Run, error: BaseException) -> Ending:
    if isinstance(error, SystemExit):  # It ends the job, not the process that runs it.
        code = error.code or 0
        status, reason = (code, "") if isinstance(code, int) and 0 <= code <= 255 else (1, redacted(str(code)))
        return Ending(run.key, Cause.EXITED, status, reason=reason[:_MAX_REASON_CHARS]) if code else returned(run, None)
    report = traceback.TracebackException.from_exception(error)  # It copes with a `__str__` that raises.
    built_in = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    result = Result(error_class=built_in.__name__, traceback=redacted("".join(report.format()))[-_MAX_TRACEBACK_CHARS:])
    reason = redacted(f"{type(error).__name__}: {report}")[:_MAX_REASON_CHARS]
    return Ending(run.key, Cause.EXITED, 1, reason=reason, result=result)


def stored_json(job: Job) -> str:
    """What a job that succeeded returned, encoded. A command returns None."""
    if not isinstance(job.task, Call):
        return "null"
    if job.result is None:
        raise NoResult(f"job {job.id} ended with no result in the log")
    if job.result.problem:
        raise NoResult(f"the result of job {job.id} could not be stored: {job.result.problem}")
    if not job.result.value_json:
        raise NoResult(f"the result of job {job.id} is private to {job.owner}")
    return job.result.value_json


def stored_value(job: Job, annotation: Any) -> Any:
    try:
        return convert(decode(stored_json(job)), annotation)
    except msgspec.ValidationError as error:
        raise NoResult(f"the result of job {job.id} is not of the type that was annotated: {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise NoResult(f"the result of job {job.id} cannot be decoded: {error}") from None


def failure(job_id: str, summary: str, result: Result) -> JobFailed:
    error = _failure_class(result.error_class)(f"job {job_id} {summary}")
    error.job, error.traceback = job_id, result.traceback
    if result.traceback:
        error.add_note(result.traceback.rstrip())
    return error


@cache
def _failure_class(name: str) -> type[JobFailed]:
    """Only built-in classes are looked up, because a log must never choose code to run."""
    kind = getattr(builtins, name, None)
    # These would end the caller's loop, or need more than a message.
    unfit = (StopIteration, StopAsyncIteration, ExceptionGroup, UnicodeError, SyntaxError)
    if not isinstance(kind, type) or not issubclass(kind, Exception) or kind is Exception or issubclass(kind, unfit):
        return JobFailed
    return type(JobFailed.__name__, (JobFailed, kind), {"__module__": __name__})
