"""Numbers, durations and sizes as tables spell them. A bad one raises `ValueError`, whose text says what is wrong."""

import math
import re

from matchlog.units import MIB, read_duration, split_size

#: Far above any real time or size, and low enough that sums of milliseconds stay within the log's integers.
LARGEST = 10**12
MISSING = frozenset({"", "none", "null", "nan", "n/a", "na", "#n/a", "unknown", "undefined", "-"})

_NO_LIMIT = frozenset({"unlimited", "partition_limit", "invalid", "infinite"})
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:([,. '\u00a0\u202f\u2019])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_NUMBER = re.compile(r"[-+\u2212]?[\d.,'\u2019 \u00a0\u202f]+(?:[eE][-+]?\d+)?")


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def is_number(text: str) -> bool:
    """Whether the cell is a bare number, in any country's spelling. A date such as 17.03.2026 is none."""
    if text.isdecimal():
        return True
    return _NUMBER.fullmatch(text) is not None and (text.count(".") < 2 or _GROUPED.fullmatch(text) is not None)


def number(text: str, largest: float = LARGEST) -> float:
    try:
        value = float(text)
    except ValueError:
        value = _local_number(text)
    return bounded(value, largest)


def bounded(value: float, largest: float = LARGEST) -> float:
    if not abs(value) < largest:
        raise ValueError(f"is past the limit of {largest:.0e}" if abs(value) >= largest else "is not a number")
    return value


def _local_number(text: str) -> float:
    text = text.replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def whole(text: str) -> int:
    if (value := number(text)) % 1:
        raise ValueError("is not a whole number")
    return int(value)


def quantity(text: str) -> int:
    """A count of cores or nodes, which Slurm may shorten to 2K."""
    return round(bounded(number(text[:-1]) * 1024)) if text[-1] in "kK" else whole(text)


def scaled(text: str, scale: float) -> str:
    """A cell of a column that has a unit, in seconds or MiB. A cell that has a unit of its own keeps it."""
    if scale == 3600 and text.count(":") == 1 and "-" not in text:
        return f"{text}:00"
    if not is_number(text):
        return text
    return f"{number(text, LARGEST / scale) * scale:.6f}"


def duration_ms(text: str, unit_seconds: int = 1) -> int | None:
    """Seconds, `1h 30m`, or a clock's `[days-][hours:]minutes:seconds`. None for a limit that is not set."""
    if (":" in text or text[-1:].isalpha()) and (seconds := read_duration(text)) is not None:
        return round(bounded(seconds) * 1000)
    if ":" in text:
        raise ValueError("is neither seconds nor a duration such as 1-12:00:00")
    return None if text.lower() in _NO_LIMIT else round(number(text) * unit_seconds * 1000)


def mebibytes(text: str) -> float:
    amount, unit_bytes = split_size(text, MIB)
    return bounded(number(amount, math.inf) * (unit_bytes / MIB))
