"""Functions of strings, which count and compare bytes."""

import operator
import re
from collections.abc import Callable, Sequence

from matchlog.classad.functions.conversions import to_string
from matchlog.classad.functions.registry import Run, builtin, check_length
from matchlog.classad.operators import wrap32
from matchlog.classad.scope import Datum, LazyList
from matchlog.classad.values import ERROR, UNDEFINED, Special, from_bytes, to_bytes

WHITESPACE = " \t\n\r\f\v"

_DIGITS = b"0123456789"
_NUMBER = re.compile(rb"(0*)(\d*)")


def _joined(separator: str, parts: Sequence[str]) -> str:
    check_length(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    text = separator.join(parts)
    return text if text.isascii() else from_bytes(to_bytes(text))  # joining may have completed a UTF-8 character


@builtin("strcat")
def _concatenate(run: Run, *values: Datum) -> Datum:
    parts = []
    for value in values:
        if isinstance(part := to_string(run, value), Special):
            return part
        parts.append(part)
    return _joined("", parts)


@builtin("join")
def _join(run: Run, *values: Datum) -> Datum:
    if 1 <= len(values) <= 2 and isinstance(last := values[-1], (list, LazyList)):
        values = (values[0] if len(values) == 2 else "", *run.items(last))
    texts = [to_string(run, value) for value in values]
    if ERROR in texts:
        return ERROR
    parts = [text for text in texts[1:] if isinstance(text, str)]
    if not parts:
        return UNDEFINED if UNDEFINED in texts else ""
    first = next((index for index, part in enumerate(parts) if part), 0)  # leading empty items get no separator
    return _joined(texts[0] if isinstance(texts[0], str) else "", parts[first:]) if parts[first] else ""


def _case_change(change: Callable[[bytes], bytes]) -> Callable[[Run, Datum], Datum]:
    def function(run: Run, value: Datum) -> Datum:
        text = to_string(run, value)
        return from_bytes(change(to_bytes(text))) if isinstance(text, str) else text

    return function


builtin("toUpper")(_case_change(bytes.upper))
builtin("toLower")(_case_change(bytes.lower))


@builtin("substr")
def _substring(text: Datum, offset: Datum, length: Datum = (1 << 31) - 1) -> Datum:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if not isinstance(text, str) or type(offset) is not int or type(length) is not int:
        return ERROR
    return from_bytes(to_bytes(text)[wrap32(offset) :][: wrap32(length)])


def _byte_order(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(left: bytes, right: bytes) -> int:
    """Like strverscmp: runs of digits compare as numbers, and more leading zeros come first."""
    left, right = left + b"\0", right + b"\0"
    at = next((index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    if at is None:
        return 0
    difference = int.from_bytes(left[at : at + 1], signed=True) - int.from_bytes(right[at : at + 1], signed=True)
    start = len(left[:at].rstrip(_DIGITS))
    if start == at and not (left[at] in _DIGITS and right[at] in _DIGITS):
        return difference
    (left_zeros, left_digits), (right_zeros, right_digits) = _digit_run(left, start), _digit_run(right, start)
    if left_zeros or right_zeros:
        return right_zeros - left_zeros or difference
    return left_digits - right_digits or difference


def _digit_run(text: bytes, start: int) -> tuple[int, int]:
    """How many leading zeros a number has, where a last digit never counts as one, and how many digits in all."""
    match = _NUMBER.match(text, start)
    assert match
    return len(match[1]) if match[2] else max(len(match[1]) - 1, 0), len(match[0])


def _comparison(order: Callable[[bytes, bytes], int]) -> Callable[[Run, Datum, Datum], Datum]:
    def function(run: Run, left: Datum, right: Datum) -> Datum:
        if left is UNDEFINED or right is UNDEFINED:
            return UNDEFINED
        left, right = to_string(run, left), to_string(run, right)
        return order(to_bytes(left), to_bytes(right)) if isinstance(left, str) and isinstance(right, str) else ERROR

    return function


def _version_test(test: Callable[[int, int], bool]) -> Callable[[Run, Datum, Datum], Datum]:
    return _comparison(lambda left, right: test(_version_order(left, right), 0))


builtin("strcmp")(_comparison(_byte_order))
builtin("stricmp")(_comparison(lambda left, right: _byte_order(left.lower(), right.lower())))
builtin("versioncmp")(_comparison(_version_order))
builtin("versionLT")(_version_test(operator.lt))
builtin("versionGT")(_version_test(operator.gt))
builtin("versionGE")(_version_test(operator.ge))
builtin("versionEQ")(_version_test(operator.eq))
_not_later = builtin("versionLE")(_version_test(operator.le))


@builtin("version_in_range")
def _version_in_range(run: Run, version: Datum, least: Datum, most: Datum) -> Datum:
    if least is UNDEFINED or most is UNDEFINED:
        return UNDEFINED
    above, below = _not_later(run, least, version), _not_later(run, version, most)
    return above and below if isinstance(above, bool) and isinstance(below, bool) else ERROR


@builtin("split")
def _split(text: Datum, separators: Datum = ", \t") -> Datum:
    if not isinstance(text, str) or not isinstance(separators, str):
        return ERROR
    data, cuts, blanks = to_bytes(text), set(to_bytes(separators)), WHITESPACE.encode()
    parts: list[Datum] = []
    start, last_cut = 0, None
    for index, byte in enumerate(data):
        if byte in cuts:
            # The same separator twice running, unless it is a blank, encloses an empty item.
            if index > start or byte == last_cut:
                parts.append(from_bytes(data[start:index]))
            start, last_cut = index + 1, last_cut if byte in blanks else byte
    return [*parts, from_bytes(data[start:])] if start < len(data) else parts


@builtin("splitUserName")
def _split_user_name(name: Datum) -> Datum:
    return [*name.partition("@")[::2]] if isinstance(name, str) else ERROR


@builtin("splitSlotName")
def _split_slot_name(name: Datum) -> Datum:
    return ["", name] if isinstance(name, str) and "@" not in name else _split_user_name(name)
