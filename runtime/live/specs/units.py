"""Sizes, durations and attributes as people write them, in the log's own units."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER

#: Text with a unit, as in "16GB", or a number: of MiB for memory, and KiB for disk, as in HTCondor.
Size = int | float | str
#: Seconds, or text such as "90s", "1h30m" or "01:30:00".
Duration = int | float | str | timedelta

KIB, MIB = 2**10, 2**20
MAX_AMOUNT = 2**50
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])(?:i?b)?|(b))?", re.IGNORECASE)
_SPAN = re.compile(rf"{_NUMBER}\s*(ms|[smhd])\s*", re.IGNORECASE)
_SPAN_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NAME = re.compile(r"[a-z_][a-z0-9_]*", re.IGNORECASE)
_WORD = re.compile(r"\w[\w.-]*")
_LITERAL = re.compile(rf"true|false|undefined|error|{_NUMBER}(e-?\d+)?")
_CONDITIONS = ("requirements", "rank", "start")
_WILDCARD_NAME = re.compile(r"[a-z_][a-z0-9_]*\*?", re.IGNORECASE)


def whole(what: str, value: object, least: int = 0) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d{1,18}\s*", value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= MAX_AMOUNT:
        bound = f" from {least} up" if least >= 0 else ""
        raise MatchlogError(f"{what} must be a whole number{bound}, not {value!r}")
    return value


def size(what: str, value: Size, unit_bytes: int) -> int:
    """Rounded up to whole units. As in HTCondor, a GB is 1,024 MB."""
    found = _SIZE.fullmatch(str(value).strip())
    if found:
        number, prefix, is_bytes = found.groups()
        scale = 1 if is_bytes else 1024 ** ("kmgtp".index(prefix.lower()) + 1) if prefix else unit_bytes
        if (amount := float(number) * scale / unit_bytes) <= MAX_AMOUNT:
            return math.ceil(amount)
    raise MatchlogError(f"{what} must be a size such as 512MB or 16GB, not {value!r}")


def milliseconds(what: str, value: Duration | None, *, may_be_zero: bool = False) -> int:
    """None, like infinity, is for ever."""
    seconds = math.inf if value is None else _seconds(value)
    if not (seconds > 0 or (may_be_zero and seconds == 0)):
        raise MatchlogError(f"{what} must be a time above zero, such as 90, 15m or 1h30m, not {value!r}")
    return math.ceil(min(seconds * 1000, FOREVER))


def _seconds(value: Duration) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = str(value).strip()
    if re.fullmatch(r"\d{1,9}(:\d\d?){1,2}", text):
        return float(sum(int(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))
    if text and not _SPAN.sub("", text):
        return sum(float(number) * _SPAN_SECONDS[unit.lower()] for number, unit in _SPAN.findall(text))
    try:
        return float(text)
    except ValueError:
        return math.nan


def amounts(resources: Mapping[str, Size | None], *, wildcards: bool = False) -> dict[str, int]:
    """Named resources under lower-case names, without those that are None."""
    found = {}
    for name, value in resources.items():
        if not (_WILDCARD_NAME if wildcards else _NAME).fullmatch(name) or name.lower() == "cpus":
            raise MatchlogError(f"{name!r} cannot name a resource: use letters, digits and _, and cpus= for cores")
        if value is not None:
            unit_bytes = {"memory": MIB, "disk": KIB}.get(name.lower())
            found[name.lower()] = size(name, value, unit_bytes) if unit_bytes else whole(name, value)
    return dict(sorted(found.items()))


def attributes(attrs: Mapping[str, object], built_in: Iterable[str]) -> dict[str, str]:
    """As `expressions`, except that one bare word, such as `r1`, is a string unless it names another attribute."""
    own = {name.lower() for name in built_in} | {"my", "target"}
    names = own | {name.lower() for name in attrs}

    def is_string(name: str, word: str) -> bool:
        if name in _CONDITIONS or not _WORD.fullmatch(word) or _LITERAL.fullmatch(word):
            return False
        return re.split("[.-]", word)[0] not in own and (word == name or word not in names)

    return expressions(
        {
            name: f'"{value}"' if isinstance(value, str) and is_string(name.lower(), value.lower()) else value
            for name, value in attrs.items()
        }
    )


def expressions(attrs: Mapping[str, object]) -> dict[str, str]:
    """ClassAd attributes as the log holds them. Text is an expression; a number or a bool is itself."""
    given = {name: value for name, value in attrs.items() if value is not None}
    if not given:
        return {}
    from matchlog.classad import ParseError  # Work without expressions never loads the language.
    from matchlog.classad.syntax import parse_expression

    texts = {}
    for name, value in given.items():
        if not _NAME.fullmatch(name) or not isinstance(value, str | int | float):
            raise MatchlogError(f"attribute {name!r} needs a plain name, and an expression, a number or a bool")
        text = texts[name.lower()] = str(value).lower() if isinstance(value, bool) else str(value)
        try:
            parse_expression(text)
        except ParseError as error:
            raise MatchlogError(f"attribute {name} is not a ClassAd expression: {error}") from None
    return texts
