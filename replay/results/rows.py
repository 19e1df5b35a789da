"""Results as rows: one for each job, or one for the figures of each run or part of it. Times are in seconds."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from matchlog.errors import MatchlogError
from matchlog.replay.results.metrics import BREAKDOWNS, Metrics
from matchlog.replay.results.outcomes import Outcome

if TYPE_CHECKING:
    from matchlog.replay.results.tables import Schedule

JOB_HEADINGS = (
    "job", "user", "group", "cpus", "submit", "start", "end", "wait", "run",
    "bounded_slowdown", "preemptions", "lost_work", "fate", "machines",
)  # fmt: skip


def job_row(
    outcome: Outcome, seconds: Callable[[int], float] = lambda ms: ms / 1000, text: Callable[[str], str] = str
) -> tuple[object, ...]:
    """Its cells under `JOB_HEADINGS`. `seconds` spells each time, and `text` each name."""
    start_ms, slowdown = outcome.start_ms, outcome.bounded_slowdown
    return (
        text(outcome.job),
        text(outcome.owner),
        text(outcome.group),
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
        text(" ".join([share.machine for share in outcome.shares])),
    )


def figures_row(metrics: Metrics) -> dict[str, object]:
    """Each figure, and the mean wait's range and change. A figure has the same type in every run."""
    row: dict[str, object] = {
        name: value if value is None else float(value) for name, value in metrics.figures().items()
    }
    row["jobs"] = round(metrics.jobs)
    if bounds := metrics.ranges.get("mean_wait"):
        row |= {"mean_wait.low": float(bounds[0]), "mean_wait.high": float(bounds[1])}
    if change := metrics.changes.get("mean_wait"):
        row |= {"mean_wait.change": float(change.mean), "mean_wait.verdict": change.verdict}
    return row


def rows_of(schedule: "Schedule", by: str | None) -> Iterator[dict[str, object]]:
    """One row, or one for each `job`, `user`, `group` or `size`."""
    if by is None:
        yield figures_row(schedule)
    elif by == "job":
        for outcome in schedule.outcomes:
            requests = {f"resources.{name}": amount for name, amount in outcome.resources.items()}
            yield dict(zip(JOB_HEADINGS, job_row(outcome), strict=True)) | requests
    elif by in schedule.by:
        yield from ({by: part} | figures_row(metrics) for part, metrics in schedule.by[by].items())
    elif by in BREAKDOWNS:
        raise MatchlogError(f"this run has no figures by {by}: replay it with by={by!r}")
    else:
        raise MatchlogError(f"by takes job, user, group or size, not {by!r}")
