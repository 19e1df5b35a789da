"""Stream the members of a JSON object that may be larger than memory."""

import json
import re
from collections.abc import Container, Iterator
from typing import Any, TypeVar

import msgspec

from matchlog.classad import ParseError
from matchlog.classad.adfiles.buffer import BadText, Source, Unfinished
from matchlog.errors import InputError
from matchlog.textfile import FilePath, open_text, read_start

#: JSON has no comments, but a file that starts with some is still recognised, so that the error can say so.
LEADING_COMMENTS = r"(?:\s*+(?:#|//|/\*).*+)*+\s*+"

_OPENING, _CLOSING, _COLON = (re.compile(rf"\s*+{mark}\s*+") for mark in (r"[{\[]", r",?\s*+[}\]]", ":"))
_NEXT_OBJECT = re.compile(r"\s*+(?=\{)")
_COMMA = re.compile(r"\s*,?\s*")
_COMMENT = re.compile(r"\s*+(?:#|//|/\*)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()

Kind = TypeVar("Kind")


def converted(kind: type[Kind], value: object, what: str, path: FilePath, line: int) -> Kind:
    """The value as a `kind`, whose fields are in lower case."""
    if isinstance(value, dict):
        value = {name.lower(): item for name, item in value.items()}
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{what}: {error}", path, line) from None


def members(path: FilePath, lists: Container[str], objects: Container[str] = ()) -> Iterator[tuple[str, str, Any, int]]:
    """Each member's key, an inner key, the value and its line. Members in `lists` and `objects` come item by item."""
    with open_text(path) as file:
        source = Source(file, path)
        try:
            while True:  # Files may have been joined end to end.
                for part in map(str.lower, _keys(source, are_named=True)):
                    for name in _keys(source, part in objects) if part in lists or part in objects else [""]:
                        line = source.line
                        yield part, name, source.take(_value), line
                if not source.skip(_NEXT_OBJECT):
                    return
        except ParseError as error:
            lines = enumerate(read_start(path).split("\n"), 1)
            if comment := next((number for number, text in lines if _COMMENT.match(text)), 0):
                raise InputError("JSON cannot hold comments: delete this one", path, comment) from None
            raise InputError("the JSON is malformed or cut off here", path, error.line) from None


def _keys(source: Source, are_named: bool) -> Iterator[str]:
    """Step through an object or a list, and leave each value for the caller to take."""
    if not source.skip(_OPENING):
        raise source.error("expected a bracket", source.at)
    while not source.skip(_CLOSING):
        source.skip(_COMMA)
        key = str(source.take(_value)) if are_named else ""
        if are_named and not source.skip(_COLON):
            raise source.error("expected a colon", source.at)
        yield key


def _value(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()  # Raises on half of a surrogate pair.
        return value, end
    except json.JSONDecodeError:
        raise Unfinished from None
    except (ValueError, RecursionError):
        raise BadText("too long, too deep or not Unicode", start) from None
