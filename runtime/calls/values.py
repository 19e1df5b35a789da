"""Arguments and results as text: whatever msgspec encodes, as JSON.

JSON has no bytes, no keys but strings, and no way to name a job. Each of those is an object with one tag as its key.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

import msgspec

#: The most that one result, or the arguments of one call, may take as JSON.
MAX_VALUE_BYTES = 2**20

_BYTES, _PAIRS, _JOB = _TAGS = ("$bytes", "$pairs", "$job")
_SCALARS = frozenset({str, int, float, bool, type(None)})
_BINARY = (bytes, bytearray, memoryview)


class JobReference:
    """A handle on a job. Among a call's arguments it stands for that job's result."""

    id: str


class Unstorable(Exception):
    """A value cannot be encoded, or is too large."""


def encode(value: object, *, may_name_jobs: bool = False) -> str:
    try:
        text = json.dumps(_tagged(value, may_name_jobs))
    except Exception as error:  # Reading a user's object can raise anything.
        raise Unstorable(str(error)) from None
    if len(text) > MAX_VALUE_BYTES:
        raise Unstorable(f"it takes {len(text):,} bytes, and the limit is {MAX_VALUE_BYTES:,}")
    return text


def _tagged(value: Any, may_name_jobs: bool) -> object:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list or kind is tuple:
        return [_tagged(item, may_name_jobs) for item in value]
    if kind is set or kind is frozenset:  # Sorted, so that every process gives a keyed call the same arguments.
        return sorted((_tagged(item, may_name_jobs) for item in value), key=json.dumps)
    if kind is dict:
        if all(type(key) is str and key not in _TAGS for key in value):
            return {key: _tagged(item, may_name_jobs) for key, item in value.items()}
        return {_PAIRS: _tagged(list(value.items()), may_name_jobs)}
    if kind in _BINARY:
        return {_BYTES: b64encode(value).decode()}
    if isinstance(value, JobReference) and may_name_jobs:
        return {_JOB: value.id}
    return _tagged(msgspec.to_builtins(value, builtin_types=_BINARY), may_name_jobs)


def decode(text: str, result_of: Callable[[str], object] = str) -> Any:
    """The value as built-in types. `result_of` gives what to put in place of each job that it names."""

    def untagged(found: dict[str, Any]) -> object:
        if len(found) != 1:
            return found
        if _PAIRS in found:
            return {_hashable(key): item for key, item in found[_PAIRS]}
        if _BYTES in found:
            return b64decode(found[_BYTES])
        return result_of(found[_JOB]) if _JOB in found else found

    return json.loads(text, object_hook=untagged) if '{"$' in text else json.loads(text)


def _hashable(key: object) -> object:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def jobs_named(*texts: str) -> list[str]:
    """The ids of the jobs whose results belong in those values."""
    ids: dict[str, None] = {}
    for text in texts:
        if _JOB in text:
            decode(text, ids.setdefault)
    return list(ids)


def convert(value: object, annotation: Any) -> Any:
    """A decoded value as the type that an annotation names. Raises `msgspec.ValidationError` if it is not one."""
    return value if annotation is Any else msgspec.convert(value, annotation, builtin_types=_BINARY)
