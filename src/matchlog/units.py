"""Parses the sizes, durations and times that users give to any command or function.

Each `parse_` function takes the argument's name first, for its error message. Trace readers build on `read_duration`
and `split_size`.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Final

from matchlog.errors import MatchlogError

#: Text with a unit, as in "16GB", or a number: of MiB for memory, and KiB for disk, as in HTCondor.
Size = int | float | str
#: Seconds, or text such as "90s", "1h30m", "01:30:00" or "1-12:00:00".
Duration = int | float | str | timedelta
#: A date, or the time since the log's zero as a `Duration`.
Time = Duration | datetime

#: In milliseconds, the duration of a job with no estimate. Any time or duration at or past it means "never".
FOREVER: Final = 2**60
KIB, MIB = 2**10, 2**20
MAX_AMOUNT = 2**50

_NUMBER = r"(\d{1,18}(?:\.\d*)?|\.\d+)"
_SIZE_UNIT = re.compile(r"(?i)(?:([kmgtp])(?:i?b)?|b)$")
_TERM = rf"(?i){_NUMBER} ?(ms|w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_CLOCK = re.compile(r"(?:(\d{1,6})(?:[-+]| days?,? ))?(?:(\d{1,9}):)?(\d{1,9}):(\d\d?(?:[.,]\d+)?)")


def parse_whole(what: str, value: object, least: int = 0) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d{1,18}\s*", value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= MAX_AMOUNT:
        bound = f" from {least} up" if least >= 0 else ""
        raise MatchlogError(f"{what} must be a whole number{bound}, not {value!r}")
    return value


def parse_size(what: str, value: Size, unit_bytes: int) -> int:
    """The size in units of `unit_bytes`, rounded up. A bare number is in those units already."""
    number, scale = split_size(str(value).strip(), unit_bytes)
    if re.fullmatch(_NUMBER, number) and (amount := float(number) * scale / unit_bytes) <= MAX_AMOUNT:
        return math.ceil(amount)
    raise MatchlogError(f"{what} must be a size such as 512MB or 16GB, not {value!r}")


@lru_cache(maxsize=1024)  # A trace repeats a few sizes in every row.
def split_size(text: str, bare_bytes: int) -> tuple[str, int]:
    """A size's number, and the bytes in its unit. As in HTCondor and Slurm, a GB is 1,024 MB."""
    if not text[-1:].isalpha() or not (unit := _SIZE_UNIT.search(text)):
        return text, bare_bytes
    return text[: unit.start()].rstrip(), KIB ** ("kmgtp".index(unit[1].lower()) + 1) if unit[1] else 1


def parse_seconds(what: str, value: Duration, least: float = 0, most: float = math.inf) -> float:
    seconds = _seconds(value)
    if not least <= seconds <= most:
        bounds = f"from {least:,} " + ("seconds up" if most == math.inf else f"to {most:,.0f} seconds")
        raise MatchlogError(f"{what} must be a time {bounds}, such as 90, 15m or 1h30m, not {value!r}")
    return seconds


def parse_milliseconds(what: str, value: Duration | None, *, may_be_zero: bool = False) -> int:
    """None and infinity give `FOREVER`."""
    seconds = math.inf if value is None else parse_seconds(what, value, 0 if may_be_zero else 0.001)
    return round(min(seconds * 1000, FOREVER))


def parse_time(what: str, value: Time, zone: Callable[[], tzinfo] = lambda: UTC) -> float:
    """A log time in seconds. Text is a duration, `t=SECONDS` as commands print it, or an ISO date.

    `zone` is called for a date that names none.
    """
    time = math.nan if isinstance(value, datetime) else _seconds(_without_prefix(value))
    if math.isnan(time):
        try:
            date = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
            time = (date if date.tzinfo else date.replace(tzinfo=zone())).timestamp()
        except ValueError:
            pass
    if not abs(time) * 1000 < FOREVER:
        raise MatchlogError(f"{what} must be a time such as 90, 1h30m or 2026-01-31T12:00:00, not {value!r}")
    return time


def read_duration(text: str) -> float | None:
    """The seconds in `1h 30m` or in `[days-][hours:]minutes:seconds`. None for other text, even a bare number."""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) if part else 0 for part in clock.groups())
        if clock[1] and not clock[2]:  # Slurm's days-hours:minutes.
            hours, minutes, seconds = minutes, seconds, 0
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if not text or re.sub(_TERM, "", text):
        return None
    terms = re.findall(_TERM, text.lower())
    return sum(float(number) * (0.001 if unit == "ms" else _UNIT_SECONDS[unit[0]]) for number, unit in terms)


def _seconds(value: Duration) -> float:
    """NaN if the value is no duration."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = str(value).strip()
    try:
        return float(text)
    except ValueError:
        return math.nan if (seconds := read_duration(text)) is None else seconds


def _without_prefix(value: Duration) -> Duration:
    return value.removeprefix("t=") if isinstance(value, str) else value
