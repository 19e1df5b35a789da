"""Builds the event that submits a call of a function."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import Call
from matchlog.events.types import JobSubmitted
from matchlog.runtime.calls.functions import Function, check_name, resource_for
from matchlog.runtime.calls.values import Unstorable, encode, jobs_named
from matchlog.runtime.live.specs.job import JobOptions, job_request, numbered, reusable
from matchlog.words import suggestion


def call_request(
    function: Function | str,
    arguments: Sequence[object],
    given: Mapping[str, Any],
    user: str,
    now_ms: int | None = None,
) -> JobSubmitted:
    """`given` has the job's options. Its other keys, and those of its `kwargs`, are the function's keywords."""
    name = function if isinstance(function, str) else function.name
    check_name(name)
    options = {key: value for key, value in given.items() if key in JobOptions.__annotations__}
    keywords = {key: value for key, value in given.items() if key not in options and key != "kwargs"}
    if keywords and isinstance(function, Function):
        _check_keywords(function, keywords, options)
    if not isinstance(extra := given.get("kwargs") or {}, Mapping):
        raise MatchlogError(f"kwargs must be a dictionary, not {extra!r:.60}")
    keywords |= extra
    call = Call(name, _encoded(name, list(arguments)), _encoded(name, keywords) if keywords else "{}")
    if isinstance(function, Function):
        _check_arguments(function, call, options)
    request = _request(call, user, now_ms, options) if options else replace(_plain_request(name, user), task=call)
    inputs = jobs_named(call.arguments_json, call.keywords_json)
    return replace(request, after=tuple(dict.fromkeys([*inputs, *request.after]))) if inputs else request


def _request(call: Call, user: str, now_ms: int | None, options: Mapping[str, object]) -> JobSubmitted:
    return job_request(call, user, now_ms, cast(JobOptions, options), {resource_for(call.name): 1})


@lru_cache(maxsize=256)
def _plain_request(name: str, user: str) -> JobSubmitted:
    """Most calls have no options, and so differ only in their arguments."""
    return _request(Call(name), user, None, {})


def map_requests(
    function: Function | str,
    iterables: Sequence[Iterable[object]],
    given: Mapping[str, Any],
    user: str,
    now_ms: int | None = None,
) -> list[JobSubmitted]:
    if not iterables or not all(isinstance(each, Iterable) for each in iterables):
        raise MatchlogError("map needs an iterable for each of the function's arguments")
    columns, given = list(map(list, iterables)), reusable(given)
    if len(set(map(len, columns))) > 1:
        raise MatchlogError(f"map's iterables differ in length: {', '.join(str(len(each)) for each in columns)}")
    return numbered([call_request(function, row, given, user, now_ms) for row in zip(*columns, strict=True)])


def _check_keywords(function: Function, keywords: Mapping[str, object], options: Mapping[str, object]) -> None:
    parameters = function.signature.parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for key in sorted(keywords.keys() - parameters.keys()):
            hint = suggestion(key, [*parameters, *JobOptions.__annotations__])
            raise TypeError(f"a job has no option {key!r}, and {function.name} has no such parameter{hint}")


def _check_arguments(function: Function, call: Call, options: Mapping[str, object]) -> None:
    try:
        function.check(call)
    except MatchlogError as error:
        for key in sorted(options.keys() & function.signature.parameters.keys()):
            advice = f"{key}= is the job's option, so pass the function's as kwargs={{{key!r}: ...}}"
            raise MatchlogError(f"{error}. {advice}") from None
        raise


def _encoded(name: str, values: list[object] | dict[str, object]) -> str:
    try:
        return encode(values, may_name_jobs=True)
    except Unstorable as problem:
        for label, value in values.items() if isinstance(values, dict) else enumerate(values, 1):
            try:
                encode(value, may_name_jobs=True)
            except Unstorable as own:
                raise MatchlogError(f"argument {label} of {name} cannot be stored in the log: {own}") from None
        raise MatchlogError(f"the arguments of {name} cannot be stored in the log: {problem}") from None
