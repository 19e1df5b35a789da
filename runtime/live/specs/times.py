"""The times that a user gives for a job to start after and to end by."""

import time
from contextlib import suppress
from datetime import datetime

from matchlog.units import Time, parse_time

#: As a duration this is over 31 years, so a number from here up is a Unix time.
_FIRST_UNIX_TIME = 10**9


def log_time_ms(what: str, value: Time, now_ms: int | None) -> int:
    """A date or a Unix time as it is, and a duration from now. A date with no zone is local."""
    if isinstance(value, str) and "-" in value:  # Else "20260131" would be a date.
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return round(value.timestamp() * 1000)
    time_ms = round(parse_time(what, value) * 1000)
    if time_ms >= _FIRST_UNIX_TIME * 1000:
        return time_ms
    return time_ms + (time.time_ns() // 1_000_000 if now_ms is None else now_ms)
