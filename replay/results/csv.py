"""Each job's outcome in each run, as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.results.rows import JOB_HEADINGS, job_row
from matchlog.textfile import FilePath
from matchlog.words import seconds

HEADINGS = ("policy", *JOB_HEADINGS)
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: FilePath, runs: Sequence[tuple[str | None, str, Outcomes]]) -> None:
    """One row for each job of each what-if and policy, with jobs in the trace's order. Times are in seconds."""
    has_what_ifs = any(what_if is not None for what_if, _, _ in runs)
    with Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*HEADINGS, *["what_if"] * has_what_ifs])
        for what_if, name, outcomes in runs:
            policy, last = _escape_formula(name), (_escape_formula(what_if or ""),) * has_what_ifs
            writer.writerows((policy, *job_row(outcome, seconds, _escape_formula), *last) for outcome in outcomes)


def _escape_formula(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
