"""Checks a request's policy attributes as it is submitted, and turns `IsNoopJob` and `UserLog` into their fields."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import Command, Exit, Job
from matchlog.events.private import COMMAND_ATTRIBUTES
from matchlog.events.types import JobSubmitted
from matchlog.runtime.actors.job_policy import ON_EXIT, PERIODIC, has_policy

_HOLD_DETAILS = [f"{hold}{detail}" for hold in ("periodichold", "onexithold") for detail in ("reason", "subcode")]
_EXPRESSIONS = (*PERIODIC, *ON_EXIT, *_HOLD_DETAILS, "isnoopjob", "noopjobexitcode", "noopjobexitsignal")
#: `condor_submit` gives these a first value, which HTCondor goes on to measure and a matchlog pool does not.
_UNMEASURED = frozenset({"imagesize", "diskusage"})
_MATCHING = ("requirements", "rank")
_LAST_EXIT_CODE, _LAST_SIGNAL = 255, 127


class AttributeRefused(MatchlogError):
    def __init__(self, attribute: str, cause: str) -> None:
        super().__init__(attribute, cause)
        #: In lower case.
        self.attribute = attribute
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.attribute} {self.cause}"


def with_job_policy(request: JobSubmitted) -> JobSubmitted:
    """The request with its job policy applied. Raises AttributeRefused for what a live pool cannot do."""
    if request.attrs.keys().isdisjoint((*_EXPRESSIONS, "userlog")):
        return request
    from matchlog.runtime.actors.job_ad import status_ad, status_attributes

    job = Job(request.id, request.owner, request.cpus, resources=request.resources, group=request.group)
    ad = status_ad(replace(job, attrs=request.attrs), 0)
    for expression in _EXPRESSIONS:
        for name in _names_read(expression, ad, stop_at_requests=True):
            if name in _UNMEASURED or name not in ad:
                raise AttributeRefused(expression, f"reads {name}, which a matchlog pool never sets or measures")
            if name in COMMAND_ATTRIBUTES and expression.startswith((*PERIODIC, *ON_EXIT)):
                raise AttributeRefused(expression, f"reads {name}, which is private, but its result would be public")
    if has_policy(request):
        changing = status_attributes(job, 0)
        for expression in [name for name in request.attrs if name.startswith("request") or name in _MATCHING]:
            for name in changing.keys() & _names_read(expression, request.attrs, stop_at_requests=False):
                raise AttributeRefused(expression, f"reads {name}, but a job is matched as it was at its submission")
    return replace(request, noop=_noop(ad), user_log=_user_log(request, ad))


def _names_read(root: str, ad: dict[str, str], *, stop_at_requests: bool) -> Iterator[str]:
    """The attributes that one of `ad` may read, directly or through others."""
    from matchlog.classad.analysis import references

    pending = [root] if root in ad else []
    seen = {*pending, "currenttime"}
    while pending:
        for name in sorted(references(ad[pending.pop()]).names - seen):
            seen.add(name)
            yield name
            if name in ad and not (stop_at_requests and name.startswith("request")):
                pending.append(name)


def _noop(ad: dict[str, str]) -> Exit | None:
    from matchlog.classad import Ad
    from matchlog.classad.values import is_true

    values = Ad(ad)
    if not isinstance(is_noop := values.get("isnoopjob", False), int | float):
        raise AttributeRefused("isnoopjob", f"must be true or false, not {ad['isnoopjob']}")
    if not is_true(is_noop):
        return None
    kind, last = ("code", _LAST_EXIT_CODE) if "noopjobexitcode" in ad else ("signal", _LAST_SIGNAL)
    if not isinstance(number := values.get(f"noopjobexit{kind}", 0), int) or not 0 <= number <= last:
        raise AttributeRefused(f"noopjobexit{kind}", f"must be a whole number from 0 to {last}")
    return Exit(**{kind: int(number)})


def _user_log(request: JobSubmitted, ad: dict[str, str]) -> str:
    from matchlog.classad import Ad

    path = Ad(ad).get("userlog", os.devnull)
    if not isinstance(path, str) or not path.isprintable() or "$$(" in path:
        raise AttributeRefused("userlog", f"must be a path that is known at submission, not {ad['userlog']}")
    folder = request.task.cwd if isinstance(request.task, Command) else Path.cwd()
    return "" if path in ("", os.devnull) else str(Path(folder, path))
