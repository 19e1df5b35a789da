"""What a replay returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from matchlog.errors import MatchlogError
from matchlog.replay.frames import Frame, Library, make_frame
from matchlog.replay.results.metrics import Breakdowns, Metrics
from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.results.rows import rows_of
from matchlog.replay.results.trust import Accuracy, Trust
from matchlog.replay.results.unstarted import Unstarted
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.words import count, listed

RECORDED, BASELINE = "recorded", "baseline"
NO_RECORDING = "Trust: unknown. The trace records no starts, so there is nothing to check the baseline against."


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

    def notes(self) -> list[str]:
        return [*(f"Dropped {count(jobs, 'job')}: {why}" for why, jobs in self.dropped.items()), *self.assumptions]


class Kept(NamedTuple):
    """What a schedule's figures were measured from."""

    outcomes: Outcomes
    machines: MachineTimeline


class Schedule(Metrics, frozen=True, kw_only=True, dict=True):
    """The figures of one run, recorded or replayed, with the breakdowns that were asked for."""

    by: Breakdowns

    def keep(self, outcomes: Outcomes, machines: MachineTimeline) -> None:
        """They are no field, so JSON and `==` leave them out."""
        vars(self)["_kept"] = Kept(outcomes.in_memory(), machines)

    @property
    def kept(self) -> Kept | None:
        kept: Kept | None = vars(self).get("_kept")
        return kept

    @property
    def outcomes(self) -> Outcomes:
        """What became of each job, in the first repeat."""
        if self.kept is None:
            raise MatchlogError("this run has kept only its figures: for each job's outcome, replay it on its own")
        return self.kept.outcomes

    def to_frame(self, library: Library = "pandas", *, by: str | None = None) -> Frame:
        """Its figures as one row, or a row for each `job`, `user`, `group` or `size`."""
        return make_frame(rows_of(self, by), library)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), vars(self)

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


class Run(Schedule, frozen=True, kw_only=True):
    """The figures of a what-if, or of the baseline, under one policy. The digest and log are the first repeat's."""

    policy: str
    #: What tables call it. By default its policy.
    label: str
    digest: str
    log: str | None
    #: Only for the baseline under `htcondor`, which models the recorded scheduler, or with the same figures as that.
    model_error: ModelError | None
    why_unstarted: list[Unstarted]
    #: None for a what-if, and without a recording.
    same_jobs: SameJobs | None
    #: The what-if's name. None for the baseline.
    what_if: str | None
    #: The label of the baseline that `changes` are measured from, and those changes in words, unless trust is poor.
    against: str | None
    finding: str | None

    def _repr_html_(self) -> str:
        from matchlog.replay.results.notebook import as_html

        notes = [*(f"Under {self.label}, {jobs}." for jobs in self.why_unstarted), *starved_note([self])]
        return as_html(count(self.jobs, "job"), [({"policy": self.label}, self)], notes)


class Comparison(Struct, frozen=True):
    trace: TraceSummary
    #: The figures of the schedule that the trace records, if it records one.
    recorded: Schedule | None
    runs: list[Run]
    repeats: int
    #: Both are None without a recording.
    trust: Trust | None
    accuracy: Accuracy | None
    #: What each what-if changes, in words.
    what_ifs: dict[str, str] = {}

    def only_by(self, keys: Sequence[str]) -> Self:
        """The same, with only those breakdowns."""
        recorded = self.recorded and self.recorded.only_by(keys)
        return replace(self, recorded=recorded, runs=[run.only_by(keys) for run in self.runs])

    def name_of(self, run: Run) -> str:
        """Its what-if, its label or both: whatever tells it from the others."""
        if not self.what_ifs:
            return run.label
        what_if = BASELINE if run.what_if is None else run.what_if
        is_alone = sum(other.what_if == run.what_if for other in self.runs) == 1
        return what_if if is_alone else f"{what_if}, {run.label}"

    def schedules(self) -> list[tuple[str, Schedule]]:
        """The recording and then each run, with its name."""
        recorded = [(RECORDED, self.recorded)] if self.recorded else []
        return [*recorded, *((self.name_of(run), run) for run in self.runs)]

    def named(self) -> list[tuple[dict[str, str], Schedule]]:
        """The recording and then each run, with the cells that name it, by their headings."""
        rows: list[tuple[str, str, Schedule]] = [(RECORDED, "", self.recorded)] if self.recorded else []
        rows += [(BASELINE if run.what_if is None else run.what_if, run.label, run) for run in self.runs]
        if self.what_ifs:
            return [({"what-if": what_if, "policy": label}, each) for what_if, label, each in rows]
        return [({"policy": label or RECORDED}, each) for _, label, each in rows]

    def to_frame(self, library: Library = "pandas", *, by: str | None = None) -> Frame:
        """A row for the recording and for each run, or for each `job`, `user`, `group` or `size` of each."""
        rows = (
            {"label": names["policy"] or RECORDED, "policy": schedule.policy if isinstance(schedule, Run) else None}
            | ({"what_if": names["what-if"]} if self.what_ifs else {})
            | row
            for names, schedule in self.named()
            for row in rows_of(schedule, by)
        )
        return make_frame(rows, library)

    def _repr_html_(self) -> str:
        from matchlog.replay.results.notebook import as_html

        notes = [*self.findings(), *self.repeats_note(), *self.trace.conditions, *self.unstarted_notes()]
        reading = [note for note in self.trace.notes() if note not in self.trace.conditions]
        return as_html(str(self.trace), self.named(), [*notes, *self.model_errors(), *self.trust_notes()], reading)

    def findings(self) -> list[str]:
        return [f"{self.name_of(run)}: {run.finding}" for run in self.runs if run.finding]

    def baseline_of(self, run: Run) -> Run | None:
        return next((other for other in self.runs if other.what_if is None and other.label == run.against), None)

    def trust_notes(self) -> list[str]:
        if self.accuracy is None:
            return [NO_RECORDING] if self.what_ifs else []
        return [str(self.accuracy), *(f"{label}: {cause}" for label, cause in self.accuracy.labelled_causes())]

    def repeats_note(self) -> list[str]:
        if self.repeats > 1:
            reruns = "runs of the model" if self.trust in ("poor", None) else "reruns"
            return [f"Figures are means of {self.repeats} repeats. A range is where 9 in 10 {reruns} would fall."]
        return ["One repeat is one draw, so a small change may be chance: try --repeats 10."] if self.what_ifs else []

    def model_errors(self) -> list[str]:
        """A sentence for each run that models the recording."""
        return [
            f"Error of {run.label} against the recording: "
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
                policies.setdefault(str(jobs), []).append(self.name_of(run))
        causes = [f"Under {listed(names)}, {words}." for words, names in policies.items()]
        return [*causes, *starved_note(self.runs), *self._against_recording()]

    def _against_recording(self) -> list[str]:
        """A sentence for each run whose waits cover other jobs than the recording's do."""
        return [
            f"The recording's waits cover other jobs. Over the {count(same.jobs, 'job')} that both start, "
            f"the mean wait is {same.mean_wait:.1f} s under {run.label} and {same.recorded_mean_wait:.1f} s recorded."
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
