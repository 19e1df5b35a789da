"""Each job's outcome in each run, as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matchlog.replay.results.outcomes import Outcome, Outcomes
from matchlog.textfile import FilePath
from matchlog.words import seconds

HEADINGS = (
    "policy", "job", "user", "group", "cpus", "submit", "start", "end", "wait", "run",
    "bounded_slowdown", "preemptions", "lost_work", "fate", "machines",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: FilePath, runs: Sequence[tuple[str | None, str, Outcomes]]) -> None:
    """One row for each job of each what-if and policy, with jobs in the trace's order. Times are in seconds."""
    has_what_ifs = any(what_if is not None for what_if, _, _ in runs)
    with Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*HEADINGS, *["what_if"] * has_what_ifs])
        for what_if, name, outcomes in runs:
            policy, last = _escape_formula(name), (_escape_formula(what_if or ""),) * has_what_ifs
            writer.writerows(_row(policy, outcome) + last for outcome in outcomes)


def _row(policy: str, outcome: Outcome) -> tuple[object, ...]:
    start_ms, slowdown = outcome.start_ms, outcome.bounded_slowdown
    return (
        policy,
        _escape_formula(outcome.job),
        _escape_formula(outcome.owner),
        _escape_formula(outcome.group),
        outcome.cpus,
        seconds(outcome.submit_ms),
        None if start_ms is None else seconds(start_ms),
        None if start_ms is None else seconds(outcome.end_ms),
        None if start_ms is None else seconds(start_ms - outcome.submit_ms),
        seconds(outcome.run_ms),
        None if slowdown is None else round(slowdown, 4),
        outcome.preemptions,
        seconds(outcome.lost_ms * outcome.cpus),
        outcome.fate,
        _escape_formula(" ".join([share.machine for share in outcome.shares])),
    )


def _escape_formula(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
