"""Put the figures and the charts into the page."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from matchlog.replay.report import timeline
from matchlog.replay.report.arrays import NONE, RunArrays
from matchlog.replay.report.charts import OTHERS_COLOR, USER_COLORS, Charts, run_colors
from matchlog.replay.report.effects import MAX_EFFECTS, effects_of, reach
from matchlog.replay.report.gains import MAX_PARTS, Gains
from matchlog.replay.report.labels import duration, duration_range, shown
from matchlog.replay.results.cells import cell, custom_cell, marked, resource_cell, used_resources
from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.results.tables import NO_RECORDING, Comparison
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.textfile import FilePath
from matchlog.version import __version__
from matchlog.words import count

#: A table of users, groups or sizes shows this many, those with the most jobs.
MAX_TABLE_PARTS = 100
#: Traces count either from 1970 or from their own beginning. Times in these years are taken to be dates.
_DATES_MS = range(3 * 10**11, 5 * 10**12)


def write_report(
    path: FilePath,
    title: str,
    comparison: Comparison,
    outcomes: Sequence[Outcomes],
    machines: Sequence[MachineTimeline],
) -> None:
    """`outcomes` and `machines` are in the order of `comparison.schedules()`, each of which has every breakdown."""
    names, schedules = zip(*comparison.schedules(), strict=True)
    by_user = comparison.runs[0].by["user"]
    users = sorted(by_user, key=lambda user: -(by_user[user].utilization or 0))[: len(USER_COLORS)]
    runs = [
        RunArrays.of(name, each, users, timeline, schedule.starved)
        for name, schedule, each, timeline in zip(names, schedules, outcomes, machines, strict=True)
    ]
    colors = run_colors(len(runs), comparison.recorded is not None)
    user_colors = list(zip(users, USER_COLORS, strict=False))
    if len(by_user) > len(users):
        user_colors.append((count(len(by_user) - len(users), "other"), OTHERS_COLOR))
    elif any((run.holdings["user"] == len(users)).any() for run in runs):
        user_colors.append(("users with no job in the window", OTHERS_COLOR))
    effects = {
        comparison.name_of(run): {key: effects_of(comparison, run, key) for key in run.by}
        for run in comparison.runs
        if run.against
    }
    page = _environment().get_template("page.html")
    text = page.render(
        title=title,
        began=_date(int(runs[-1].jobs["submit_ms"].min())),
        comparison=comparison,
        rows=list(zip(names, colors, schedules, strict=True)),
        runs=runs,
        resources=used_resources(schedules),
        placed=[(run, bool((run.holdings["machine"] != NONE).any())) for run in runs],
        user_colors=user_colors,
        charts=Charts(runs, colors, len(users)),
        effects=effects,
        user_reach=reach(effect for by in effects.values() for effect in by["user"]),
        gains=[(names[a], names[b], Gains.of(outcomes[a], outcomes[b])) for a, b in _pairs(comparison)],
    )
    Path(path).write_text(text, encoding="utf-8", errors="replace")


def _pairs(comparison: Comparison) -> list[tuple[int, int]]:
    """Each run to judge and its baseline, as indexes of schedules.

    A what-if is judged against its baseline, if it has the same jobs. Policies are judged against the model of the
    recording, so that the model's own error cancels, or else against the recording, or else against the first policy.
    """
    first = 0 if comparison.recorded is None else 1
    runs = range(first, first + len(comparison.runs))
    if any(run.against for run in comparison.runs):
        baselines = (
            (index, run, comparison.baseline_of(run)) for index, run in zip(runs, comparison.runs, strict=True)
        )
        return [
            (index, first + comparison.runs.index(base))
            for index, run, base in baselines
            if base and base.jobs == run.jobs
        ]
    models = [index for index, run in zip(runs, comparison.runs, strict=True) if run.model_error]
    baseline = models[0] if models and len(runs) > 1 else 0
    return [(index, baseline) for index in runs if index != baseline]


def _date(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%Y-%m-%d %H:%M} UTC" if time_ms in _DATES_MS else ""


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=duration,
        duration_range=duration_range,
        code=_with_code,
        shown=shown,
        count=count,
        spelled=_formatted,
        custom=custom_cell,
        resource=resource_cell,
    )
    environment.globals.update(
        marked=marked,
        cell=cell,
        reach=reach,
        NO_RECORDING=NO_RECORDING,
        MAX_EFFECTS=MAX_EFFECTS,
        version=__version__,
        MAX_PARTS=MAX_PARTS,
        MAX_TABLE_PARTS=MAX_TABLE_PARTS,
        MAX_ROWS=timeline.MAX_ROWS,
    )
    return environment


def _formatted(figure: float | None, spec: str = ",.0f") -> str:
    return "-" if figure is None else format(figure, spec)


def _with_code(sentence: str) -> Markup:
    """The sentence, with what is between backticks set as code."""
    parts = sentence.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )
