"""The runs of a sweep: the arguments of each, and what came of them."""

from collections.abc import Iterator

from msgspec import Struct

from matchlog.replay.frames import Frame, Library, make_frame
from matchlog.replay.results.rows import figures_row
from matchlog.replay.results.tables import Run, starved_note
from matchlog.replay.results.trust import Accuracy, Trust
from matchlog.words import count


class Trial(Struct, frozen=True, kw_only=True):
    """The arguments of one replay, as text and numbers, and either its figures or why there are none."""

    #: A file, several that are one trace, or the name of a workload.
    trace: str | tuple[str, ...]
    policy: str
    label: str
    #: The value of each option that `vary` gave it.
    options: dict[str, bool | int | float | str | None]
    machines: str | None
    interval: float | None
    seed: int
    config: str | None = None
    userprio: str | None = None
    condor_version: str | None = None
    since: str | None = None
    until: str | None = None
    warm_up: str | None = None
    columns: str | None = None
    timezone: str | None = None
    date_format: str | None = None
    format: str | None = None
    separator: str | None = None
    startup: float | None
    estimates: str
    checkpoint: bool
    restart_cost: float
    speed: str | None
    metrics: dict[str, str]

    run: Run | None = None
    trust: Trust | None = None
    accuracy: Accuracy | None = None
    dropped: dict[str, int] = {}
    assumptions: list[str] = []
    error: str | None = None

    def trace_name(self) -> str:
        trace = self.trace
        return trace if isinstance(trace, str) else f"{trace[0]}+{len(trace) - 1}".removesuffix("+0")


class Sweep(Struct, frozen=True):
    #: In the order of the combinations, whatever the order in which they finished.
    trials: list[Trial]
    failed: int

    def to_frame(self, library: Library = "pandas") -> Frame:
        """A row for each trial: what was varied, and its figures or its `error`."""
        options = {option: None for trial in self.trials for option in trial.options}
        rows = (
            {"trace": trial.trace_name(), "label": trial.label, "policy": trial.policy}
            | {key: getattr(trial, key) for key in ("machines", "interval", "seed")}
            | {f"options.{option}": trial.options.get(option) for option in options}
            | (figures_row(trial.run) | {"digest": trial.run.digest} if trial.run else {})
            | {"error": trial.error}
            for trial in self.trials
        )
        return make_frame(rows, library)

    def named(self) -> list[tuple[dict[str, str], Trial]]:
        """Each trial, with the cells that name it, by their headings."""
        keys = [
            key for key in ("machines", "interval", "seed") if len({getattr(each, key) for each in self.trials}) > 1
        ]
        return [
            (
                {"trace": trial.trace_name(), **{key: str(getattr(trial, key)) for key in keys}, "policy": trial.label},
                trial,
            )
            for trial in self.trials
        ]

    def reading_notes(self) -> list[str]:
        """What was dropped or assumed in each trace."""
        notes = (
            f"{names['trace']}{f' on {trial.machines}' * ('machines' in names)}: {note}"
            for names, trial in self.named()
            for note in [
                *(f"dropped {count(jobs, 'job')}: {why}" for why, jobs in trial.dropped.items()),
                *trial.assumptions,
            ]
        )
        return list(dict.fromkeys(notes))

    def figure_notes(self) -> Iterator[str]:
        """Which jobs never started, and how near each trace's runs come to its recording."""
        traces: dict[str, list[tuple[str, Trial]]] = {}
        for names, trial in self.named():
            name = " ".join(names.values())
            traces.setdefault(names["trace"], []).append((name, trial))
            yield from (f"In {name}, {jobs}." for jobs in (trial.run.why_unstarted if trial.run else ()))
        for trace, own in traces.items():
            yield from (f"{trace}: {note}" for note in starved_note([trial.run for _, trial in own if trial.run]))
            # The other runs differ from the recording on purpose, so their distance from it is no error.
            if judged := [(trial.accuracy.closeness, name, trial) for name, trial in own if trial.accuracy]:
                _, name, nearest = min(judged, key=lambda each: each[0])
                yield f"Nearest to the recording is {name}. {nearest.accuracy}"

    def failures(self) -> list[str]:
        causes = [f"{' '.join(names.values())}: {trial.error}" for names, trial in self.named() if trial.run is None]
        heading = f"{self.failed:,} of {count(len(self.trials), 'run')} failed:"
        return "\n".join([heading, *causes]).splitlines() if causes else []

    def _repr_html_(self) -> str:
        from matchlog.replay.results.notebook import as_html

        rows, title = [(names, trial.run) for names, trial in self.named()], count(len(self.trials), "run")
        if len({trial.trace for trial in self.trials}) == 1:
            title += f" of {self.trials[0].trace_name()}"
            for names, _ in rows:
                del names["trace"]
        return as_html(title, rows, [*self.failures(), *self.figure_notes()], self.reading_notes())
