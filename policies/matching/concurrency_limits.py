"""Concurrency limits: named counts across the whole pool, kept in thousandths."""

import math
from collections.abc import Mapping

from matchlog.classad import ParseError, evaluate

_DEFAULT = 2_308_032


def parse_limits(text: str) -> dict[str, int]:
    """Parse a list such as `matlab, db:0.5`. As in HTCondor, case is ignored, and an amount of 0 or less means 1."""
    limits: dict[str, int] = {}
    for item in text.lower().replace(",", " ").split():
        name, _, amount = item.partition(":")
        thousandths = _thousandths(amount)
        limits[name] = limits.get(name, 0) + (thousandths if thousandths and thousandths > 0 else 1000)
    return limits


def limit_of(name: str, knobs: Mapping[str, str]) -> int:
    """`db.big` is bounded by `DB.BIG_LIMIT`, else `CONCURRENCY_LIMIT_DEFAULT_DB`, else `CONCURRENCY_LIMIT_DEFAULT`."""
    name = name.upper()
    for knob in (f"{name}_LIMIT", f"CONCURRENCY_LIMIT_DEFAULT_{name.rpartition('.')[0]}", "CONCURRENCY_LIMIT_DEFAULT"):
        if (bound := _thousandths(knobs.get(knob, ""))) is not None and bound >= 0:
            return bound
    return _DEFAULT * 1000


def exceeded(wanted: Mapping[str, int], used: Mapping[str, int], knobs: Mapping[str, str]) -> list[str]:
    """The names of the limits that `wanted` would exceed."""
    return [name for name, amount in wanted.items() if used.get(name, 0) + amount > limit_of(name, knobs)]


def _thousandths(text: str) -> int | None:
    try:
        number = float(text)
    except ValueError:
        number = _evaluated(text) if text else math.nan
    return round(min(number, 1e12) * 1000) if number > -1e12 else None


def _evaluated(text: str) -> float:
    try:
        value = evaluate(text)
    except ParseError:
        return math.nan
    return float(value) if isinstance(value, int | float) else math.nan
