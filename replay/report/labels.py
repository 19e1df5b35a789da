"""Durations and names, as the report shows them."""

from matchlog.replay.results.cells import range_text, rounded, scaled
from matchlog.replay.results.metrics import Range

#: Each unit's name, its length in seconds, and how many of it there must be.
_UNITS = (("days", 86_400, 3), ("h", 3600, 2), ("min", 60, 10))
_MAX_LABEL_CHARS = 28


def unit_for(seconds: float) -> tuple[str, int]:
    """The unit that suits that duration, and its length in seconds."""
    return next(((name, length) for name, length, least in _UNITS if abs(seconds) >= least * length), ("s", 1))


def duration(seconds: float | None, sign: str = "", bounds: Range | None = None) -> str:
    """Format a duration, with no more digits than its range, `bounds`, supports."""
    if seconds is None:
        return "-"
    name, length = unit_for(seconds)
    decimals = 1 if abs(seconds) < 100 * length else 0
    return rounded(seconds / length, scaled(bounds, 1 / length), decimals, f"{sign},").removesuffix(".0") + f" {name}"


def duration_range(bounds: Range | None, sign: str = "") -> str:
    if bounds is None:
        return ""
    name, length = unit_for(max(map(abs, bounds)))
    return f"{range_text(scaled(bounds, 1 / length), f'{sign},', 1)} {name}"


def shown(name: str) -> str:
    """A user's text, with unprintable characters made visible."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name) or "(none)"


def label(name: str) -> str:
    """A user's text as `shown` gives it, shortened for an axis."""
    text = shown(name)
    return text if len(text) <= _MAX_LABEL_CHARS else f"{text[: _MAX_LABEL_CHARS - 1]}\N{HORIZONTAL ELLIPSIS}"
