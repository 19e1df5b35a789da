"""What a replay returns, and how its figures are spelled in a table."""

from collections.abc import Callable, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from matchlog.replay.results.metrics import Breakdowns, Metrics
from matchlog.replay.results.unstarted import Unstarted
from matchlog.words import count, listed

RECORDED = "recorded"


class TraceSummary(Struct, frozen=True):
    format: str
    jobs: int
    dropped: dict[str, int]
    machines: int
    cpus: int
    assumptions: list[str]
    #: How many of the jobs declare no run time.
    unestimated: int
    #: The assumptions that favour some policies over others, which belong beside the figures.
    conditions: list[str]

    def __str__(self) -> str:
        return f"{count(self.jobs, 'job')} on {count(self.machines, 'machine')} with {count(self.cpus, 'core')} in all"


class Schedule(Metrics, frozen=True):
    """The figures of one run, recorded or replayed, with the breakdowns that were asked for."""

    by: Breakdowns

    def only_by(self, keys: Sequence[str]) -> Self:
        return replace(self, by={key: self.by[key] for key in keys})

    def mapped(self, change: Callable[[Metrics], Metrics]) -> Self:
        """With that change made to its own figures and to those of each part."""
        by = {key: {part: change(metrics) for part, metrics in parts.items()} for key, parts in self.by.items()}
        return replace(self, **asdict(change(self)) | {"by": by})


class SameJobs(Struct, frozen=True):
    """The jobs that start both in a run and in the recording, and their mean wait in each."""

    jobs: int
    mean_wait: float | None
    recorded_mean_wait: float | None


class ModelError(Struct, frozen=True):
    """How far a run is from the recording: 0.1 is 10% above it. None where the recorded figure is zero."""

    mean_wait: float | None
    makespan: float | None

    @classmethod
    def between(cls, run: Metrics, recorded: Metrics, same: SameJobs) -> "ModelError":
        return cls(
            _relative_error(same.mean_wait, same.recorded_mean_wait), _relative_error(run.makespan, recorded.makespan)
        )

    def __str__(self) -> str:
        return f"mean wait {_formatted(self.mean_wait, '+.1%')}, makespan {_formatted(self.makespan, '+.1%')}"


class Run(Schedule, frozen=True):
    """One policy's figures, and the last hash of its log."""

    policy: str
    digest: str
    log: str | None
    #: Only for `htcondor`, which models the scheduler that made the recording, and for a run with the same figures.
    model_error: ModelError | None
    why_unstarted: list[Unstarted]
    #: None without a recording.
    same_jobs: SameJobs | None


class Comparison(Struct, frozen=True):
    trace: TraceSummary
    #: The figures of the schedule that the trace records, if it records one.
    recorded: Schedule | None
    runs: list[Run]

    def only_by(self, keys: Sequence[str]) -> "Comparison":
        """The same, with only those breakdowns."""
        return Comparison(
            self.trace, self.recorded and self.recorded.only_by(keys), [run.only_by(keys) for run in self.runs]
        )

    def schedules(self) -> list[tuple[str, Schedule]]:
        """The recording and then each run, with its name."""
        recorded = [(RECORDED, self.recorded)] if self.recorded else []
        return [*recorded, *((run.policy, run) for run in self.runs)]

    def model_errors(self) -> list[str]:
        """A sentence for each run that models the recording."""
        return [
            f"Error of {run.policy} against the recording: "
            f"mean wait {_against(error.mean_wait, same.mean_wait, same.recorded_mean_wait)}, "
            f"makespan {_against(error.makespan, run.makespan, self.recorded.makespan)}."
            for run in self.runs
            if self.recorded and (error := run.model_error) and (same := run.same_jobs)
        ]

    def unstarted_notes(self) -> list[str]:
        """A sentence for each cause that kept jobs from starting, and the runs in which it did."""
        policies: dict[str, list[str]] = {}
        for run in self.runs:
            for jobs in run.why_unstarted:
                policies.setdefault(str(jobs), []).append(run.policy)
        causes = [f"Under {listed(names)}, {words}." for words, names in policies.items()]
        return [*causes, *starved_note(self.runs), *self._against_recording()]

    def _against_recording(self) -> list[str]:
        """A sentence for each run whose waits cover other jobs than the recording's do."""
        return [
            f"The recording's waits cover other jobs. Over the {count(same.jobs, 'job')} that both start, "
            f"the mean wait is {same.mean_wait:.1f} s under {run.policy} and {same.recorded_mean_wait:.1f} s recorded."
            for run in self.runs
            if self.recorded and (same := run.same_jobs) and same.jobs
            if run.started + run.starved != self.recorded.started or run.started != same.jobs
        ]


def starved_note(runs: Sequence[Metrics]) -> list[str]:
    wait = next((run.max_wait for run in runs if run.starved), None)
    if wait is None:
        return []
    return [f"A job that could have started and never did counts as a wait of {wait:,.0f} s, the longest makespan."]


def _relative_error(modelled: float | None, recorded: float | None) -> float | None:
    return modelled / recorded - 1 if recorded and modelled is not None else None


def _against(error: float | None, modelled: float | None, recorded: float | None) -> str:
    figures = f"{_formatted(modelled, '.1f')} s against {_formatted(recorded, '.1f')} s"
    return figures if error is None else f"{error:+.1%} ({figures})"


def _formatted(figure: float | None, spec: str) -> str:
    return "-" if figure is None else format(figure, spec)


#: Each heading, the figure under it, and how that is spelled.
_COLUMNS = {
    "jobs": ("jobs", "d"),
    "unstarted": ("unstarted", "d"),
    "mean wait": ("mean_wait", ".3f"),
    "p50": ("wait_p50", ".0f"),
    "p90": ("wait_p90", ".0f"),
    "p99": ("wait_p99", ".0f"),
    "slowdown": ("mean_bounded_slowdown", ".4f"),
    "makespan": ("makespan", ".0f"),
    "util.": ("utilization", ".1%"),
    "preempted": ("preemptions", "d"),
    "lost": ("lost_work", ".0f"),
}
_USUALLY_ZERO = ("unstarted", "preemptions", "lost_work")


def table_of(rows: Sequence[Metrics | None], jobs: int | None = None) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. A count that is zero in every row is left out, as is a number of `jobs` that all share."""
    omitted_if = {"jobs": jobs, **dict.fromkeys(_USUALLY_ZERO, 0)}
    columns = {
        heading: (field, spec)
        for heading, (field, spec) in _COLUMNS.items()
        if field not in omitted_if or any(getattr(row, field) not in (None, omitted_if[field]) for row in rows if row)
    }
    custom = list(dict.fromkeys(name for row in rows if row for name in row.metrics))
    cells = [
        [marked(row, field, _formatted(getattr(row, field, None), spec)) for field, spec in columns.values()]
        + [format_custom(row.metrics[name] if row else None) for name in custom]
        for row in rows
    ]
    return [*columns, *custom], cells


def format_custom(value: float | None) -> str:
    """The value of a user's metric, whose scale is unknown: in full if it is whole or large, else to four digits."""
    if value is None:
        return "-"
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def marked(row: Metrics | None, field: str, text: str) -> str:
    """A figure's text, with ">" or "never" where starved jobs make it a lower bound."""
    if row is None or not row.starved or getattr(row, field) is None:
        return text
    if field in ("wait_p50", "wait_p90", "wait_p99") and getattr(row, field) == row.max_wait:
        return "never"
    return f">{text}" if field in ("mean_wait", "mean_bounded_slowdown", "makespan") else text


def units(headings: Sequence[str]) -> str:
    return "Times are in seconds" + (", and lost work in core-seconds." if "lost" in headings else ".")
