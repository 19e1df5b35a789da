"""Arguments and results as text: whatever msgspec encodes, as JSON.

JSON has no bytes, no keys but strings, and no way to name a job. Each of those is an object with one tag as its key.
"""

import dataclasses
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
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class JobReference:
    """A handle on a job. Among a call's arguments it stands for that job's result."""

    id: str


class Unstorable(Exception):
    """A value cannot be encoded, or is too large."""


def encode(value: object, *, may_name_jobs: bool = False) -> str:
    try:
        # Only a lone surrogate is escaped, and in JSON's own way.
        data = _to_json(_tagged(value, may_name_jobs)).encode(errors="backslashreplace")
    except Exception as error:  # Reading a user's object can raise anything.
        raise Unstorable(str(error)) from None
    if len(data) > MAX_VALUE_BYTES:
        raise Unstorable(f"it takes {len(data):,} bytes, and the limit is {MAX_VALUE_BYTES:,}")
    return data.decode()


def _tagged(value: Any, may_name_jobs: bool) -> object:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [_tagged(item, may_name_jobs) for item in value]
    if isinstance(value, set | frozenset):  # Sorted, so that every process gives a keyed call the same arguments.
        return sorted((_tagged(item, may_name_jobs) for item in value), key=json.dumps)
    if isinstance(value, dict):
        if all(type(key) is str and key not in _TAGS for key in value):
            return {key: _tagged(item, may_name_jobs) for key, item in value.items()}
        return {_PAIRS: _tagged(list(value.items()), may_name_jobs)}
    if kind in _BINARY:
        return {_BYTES: b64encode(value).decode()}
    if isinstance(value, JobReference) and may_name_jobs:
        return {_JOB: value.id}
    return _tagged(_opened(value), may_name_jobs)


def _opened(value: Any) -> object:
    """As `msgspec.to_builtins`, but an object's fields stay as they are, since they may hold sets and handles."""
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        fields: dict[str, object] = {} if config.tag_field is None else {config.tag_field: config.tag}
        fields |= zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        if config.array_like:
            return list(fields.values())
    elif dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name, msgspec.UNSET) for field in dataclasses.fields(value)}
    elif attributes := getattr(type(value), "__attrs_attrs__", None):
        fields = {each.name: getattr(value, each.name) for each in attributes if not each.name.startswith("_")}
    else:
        return msgspec.to_builtins(value, builtin_types=_BINARY)
    return {name: item for name, item in fields.items() if item is not msgspec.UNSET}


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


class _Fields(dict[str, object]):
    """A key that was an object, such as a frozen dataclass."""

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


def _hashable(key: object) -> object:
    if isinstance(key, dict):
        return _Fields(key)
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def canonical(text: str) -> str:
    """An encoded value, with every dictionary in one order."""

    def ordered(found: dict[str, Any]) -> object:
        return {_PAIRS: sorted(found[_PAIRS], key=json.dumps)} if _PAIRS in found else dict(sorted(found.items()))

    return json.dumps(json.loads(text, object_hook=ordered))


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
