"""Durations and names, as the report shows them."""

#: Each unit's name, its length in seconds, and how many of it there must be.
_UNITS = (("days", 86_400, 3), ("h", 3600, 2), ("min", 60, 10))
_MAX_LABEL_CHARS = 28


def unit_for(seconds: float) -> tuple[str, int]:
    """The unit that suits that duration, and its length in seconds."""
    return next(((name, length) for name, length, least in _UNITS if abs(seconds) >= least * length), ("s", 1))


def duration(seconds: float | None, sign: str = "") -> str:
    if seconds is None:
        return "-"
    name, length = unit_for(seconds)
    decimals = 1 if abs(seconds) < 100 * length else 0
    return f"{seconds / length:{sign},.{decimals}f}".removesuffix(".0") + f" {name}"


def shown(name: str) -> str:
    """A user's text, with unprintable characters made visible."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name) or "(none)"


def label(name: str) -> str:
    """The same, short enough for an axis."""
    text = shown(name)
    return text if len(text) <= _MAX_LABEL_CHARS else f"{text[: _MAX_LABEL_CHARS - 1]}\N{HORIZONTAL ELLIPSIS}"
