"""How figures are spelled in a table."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from matchlog.replay.results.metrics import Change, Metrics, Range, is_utilization

#: Each heading, the figure under it, and the most decimals that it gets.
_COLUMNS = {
    "jobs": ("jobs", 0),
    "unstarted": ("unstarted", 0),
    "mean wait": ("mean_wait", 3),
    "p50": ("wait_p50", 0),
    "p90": ("wait_p90", 0),
    "p99": ("wait_p99", 0),
    "slowdown": ("mean_bounded_slowdown", 4),
    "completion": ("mean_completion_time", 0),
    "makespan": ("makespan", 0),
    "util.": ("utilization", 1),
    "preempted": ("preemptions", 0),
    "lost": ("lost_work", 0),
}
_USUALLY_ZERO = ("unstarted", "preemptions", "lost_work")
_MAX_RANGE_DECIMALS = 3
#: A lower utilization reads 0.0%.
_LEAST_SHOWN = 0.0005


def table_of(
    rows: Sequence[Metrics | None], jobs: int | None = None, *, resources: bool = True
) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. A count that is zero in every row is left out, as is a number of `jobs` that all share."""
    present = [row for row in rows if row]
    omitted_if = {"jobs": jobs, **dict.fromkeys(_USUALLY_ZERO, 0)}
    columns: list[tuple[str, Callable[[Metrics], str]]] = []
    for heading, (figure, decimals) in _COLUMNS.items():
        if figure not in omitted_if or any(row.figure(figure) not in (None, omitted_if[figure]) for row in present):
            columns.append((heading, partial(cell, figure=figure, decimals=decimals)))
        if figure == "mean_wait":
            columns += _wait_columns(present)
        if figure == "utilization" and resources:
            columns += [(f"{name} util.", partial(resource_cell, name=name)) for name in used_resources(present)]
    custom = dict.fromkeys(name for row in present for name in row.metrics)
    columns += [(name, partial(custom_cell, name=name)) for name in custom]
    return [heading for heading, _ in columns], [[spell(row) if row else "-" for _, spell in columns] for row in rows]


def used_resources(rows: Iterable[Metrics]) -> list[str]:
    """The resources that are worth a column."""
    return sorted(
        {name for row in rows for name, used in row.resource_utilization.items() if (used or 0) >= _LEAST_SHOWN}
    )


def resource_lines(named: Sequence[tuple[str, Metrics]]) -> list[str]:
    """Each resource's utilization in each named row, for a table that has no room for those columns."""
    return [
        f"Utilization of {resource}: {', '.join(f'{name} {resource_cell(row, resource)}' for name, row in named)}."
        for resource in used_resources(row for _, row in named)
    ]


def _wait_columns(rows: Sequence[Metrics]) -> list[tuple[str, Callable[[Metrics], str]]]:
    """The mean wait's range and its change, if any row has them."""
    columns: list[tuple[str, Callable[[Metrics], str]]] = []
    if any("mean_wait" in row.ranges for row in rows):
        columns.append(("90% range", lambda row: range_text(row.ranges.get("mean_wait"))))
    if any("mean_wait" in row.changes for row in rows):
        columns.append(("change", lambda row: _change_text(row.changes.get("mean_wait"))))
        columns.append(("verdict", lambda row: change.verdict if (change := row.changes.get("mean_wait")) else ""))
    return columns


def _change_text(change: Change | None) -> str:
    if change is None:
        return ""
    if change.is_zero:
        return "0"
    mean = rounded(change.mean, change.range, _MAX_RANGE_DECIMALS, "+")
    return f"{mean} ({range_text(change.range, '+')})" if change.range else mean


def rounded(value: float, bounds: Range | None, decimals: int, flags: str = "") -> str:
    """With no more digits than the range supports: the last is worth a third to a thirtieth of its half-width."""
    if bounds and bounds[1] > bounds[0]:
        decimals = min(decimals, -math.floor(math.log10((bounds[1] - bounds[0]) / 6)))
    number = round(value, decimals) + 0  # Adding zero turns -0.0 into 0.0.
    return f"{number:{flags if number else ''}.{max(decimals, 0)}f}"


def range_text(bounds: Range | None, flags: str = "", decimals: int = _MAX_RANGE_DECIMALS) -> str:
    def spelled(bound: float) -> str:
        text = rounded(bound, bounds, decimals, flags)
        # A bound near zero keeps its first digit, since a verdict turns on its sign.
        return text if float(text.replace(",", "")) or not bound else format(float(f"{bound:.1g}"), f"{flags}g")

    return " to ".join(map(spelled, bounds)) if bounds else ""


def scaled(bounds: Range | None, factor: float) -> Range | None:
    return bounds and (bounds[0] * factor, bounds[1] * factor)


def cell(row: Metrics, figure: str, decimals: int = 0, flags: str = "") -> str:
    value, bounds = row.figure(figure), row.ranges.get(figure)
    if value is None:
        return "-"
    if is_utilization(figure):
        return f"{rounded(100 * value, scaled(bounds, 100), decimals)}%"
    return marked(row, figure, rounded(value, bounds, decimals, flags))


def resource_cell(row: Metrics, name: str) -> str:
    return cell(row, f"resource_utilization.{name}", 1)


def custom_cell(row: Metrics, name: str) -> str:
    """A user's metric, whose scale is unknown: in full if it is whole or large, else to four digits at most."""
    value, bounds = row.metrics[name], row.ranges.get(f"metrics.{name}")
    if value is None:
        return "-"
    if bounds and bounds[1] > bounds[0]:
        return rounded(value, bounds, 12)
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def marked(row: Metrics, figure: str, text: str) -> str:
    """A figure's text, with ">" or "never" where starved jobs make it a lower bound."""
    if not row.starved or row.figure(figure) is None:
        return text
    if figure in ("wait_p50", "wait_p90", "wait_p99") and row.figure(figure) == row.max_wait:
        return "never"
    return f">{text}" if figure in ("mean_wait", "mean_bounded_slowdown", "mean_completion_time", "makespan") else text


def units(headings: Sequence[str]) -> str:
    return "Times are in seconds" + (", and lost work in core-seconds." if "lost" in headings else ".")
