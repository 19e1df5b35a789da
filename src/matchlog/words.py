"""Formats counts, lists and times for messages."""

import time
from collections.abc import Callable, Iterable, Sequence

#: From 2001 to 2286. A trace that counts from its own start never gets that far.
DATES_MS = range(10**12, 10**13)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str], most: int = 5) -> str:
    """ "a, b and c", cut short past `most` items."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def seconds(time_ms: int) -> int | float:
    """Log time as people and JSON see it."""
    return time_ms / 1000 if time_ms % 1000 else time_ms // 1000


def instant(time_ms: int) -> str:
    """A log time in a form that `--at` accepts: as a date, if it looks like one."""
    if time_ms in DATES_MS:
        date = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time_ms // 1000))
        return f"{date}.{time_ms % 1000:03}Z".replace(".000", "")
    return f"t={seconds(time_ms)}"


def suggestion(word: str, known: Iterable[str], case: Callable[[str], str] = str.lower) -> str:
    """A guess at what a misspelt word meant, ready to append to a message."""
    from difflib import get_close_matches

    return "".join(f" (did you mean {match}?)" for match in get_close_matches(case(word), list(known), n=1))
