"""`matchlog forecast`: say when waiting jobs will start, and when clusters will finish."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import LOG_HELP, Json
from matchlog.cli.output import print_json, print_table, progress_bar, say
from matchlog.cli.trace_options import CondorVersion, Config, Startup, Timezone, Userprio
from matchlog.runtime.live import default_log
from matchlog.words import count, instant

if TYPE_CHECKING:
    from matchlog.replay.forecasting.results import ClusterForecast, Forecast, JobForecast

app = typer.Typer()

_OBSTACLES = {
    "held": "on hold",
    "unmatchable": "no machine would take it",
    "parent": "waits for a job that cannot start",
    None: "",
}
#: Each unit's length in seconds, and the number from which the next unit takes over.
_UNITS = (("s", 1, 120), ("m", 60, 120), ("h", 3600, 48), ("d", 86_400, float("inf")))


@app.command()
def forecast(
    log: Annotated[str | None, typer.Argument(metavar="LOG", help=LOG_HELP)] = None,
    log_option: Annotated[str | None, typer.Option("--log", metavar="LOG", help="The same as LOG.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="The moment. By default now, or the time of the dumps.")
    ] = None,
    machines: Annotated[
        str | None, typer.Option(metavar="FILE", help="What condor_status -long prints, or a size such as 4x8.")
    ] = None,
    jobs: Annotated[str | None, typer.Option(metavar="FILE", help="What condor_q -allusers -long prints.")] = None,
    history: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="What condor_history -long prints. Repeatable.")
    ] = None,
    config: Config = None,
    userprio: Userprio = None,
    condor_version: CondorVersion = None,
    policy: Annotated[
        str | None,
        typer.Option("--policy", "-p", metavar="POLICY", help="By default the log's, or htcondor for dumps."),
    ] = None,
    job: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this job or cluster. Repeatable.")] = None,
    user: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this user's jobs. Repeatable.")] = None,
    what_if: Annotated[
        str | None, typer.Option(metavar="FILE", help="Named changes, in TOML. Each takes effect at the moment.")
    ] = None,
    knobs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KNOB=VALUE", help="Make a what-if of these knobs. Repeatable.")
    ] = None,
    horizon: Annotated[str | None, typer.Option(metavar="TIME", help="How far to look. By default 30d.")] = None,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="How many futures. By default 100, or fewer if each is large.")
    ] = None,
    interval: Annotated[
        str | None, typer.Option(metavar="TIME", help="The least time between cycles, in place of HTCondor's timing.")
    ] = None,
    startup: Startup = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Seeds the draws.")] = 0,
    timezone: Timezone = None,
    json: Json = False,
) -> None:
    """Say when each waiting job will start, and when each cluster will finish.

    \b
    Examples:
      matchlog forecast --user alice
      matchlog forecast run.db --at 30d --what-if boost.toml
      matchlog forecast --machines status.long --jobs queue.long --history history.long --config condor_config
    """
    log = log or log_option or (None if machines or jobs or history else default_log())
    with progress_bar() as progress, redirect_stdout(sys.stderr):  # A policy may print.
        result = api.forecast(
            log, at=at, machines=machines, jobs=jobs, history=history or (), config=config, userprio=userprio,
            condor_version=condor_version, policy=policy, job=job or (), user=user or (), what_if=what_if,
            set=knobs or (), horizon=horizon, draws=draws, interval=interval, startup=startup, seed=seed,
            timezone=timezone, progress=progress,
        )  # fmt: skip
    print_json(result) if json else _show(result)


def _show(result: "Forecast") -> None:
    now = instant(round(result.now * 1000))
    if not result.clusters:
        say(f"As of {now}, no job is waiting or running.", *result.notes)
        return
    futures = f"{count(result.draws, 'future')} drawn from {count(result.past_jobs, 'ended job')}"
    say(f"As of {now}, under {result.policy}, in {futures}. Times are from then.")
    names = [what_if.name for what_if in result.what_ifs]
    if result.jobs:
        rows = _job_rows(result, list(zip(result.jobs, *(each.jobs for each in result.what_ifs), strict=True)))
        _table(["job", "owner", "starts in", "p10 to p90", *names, ""], rows)
    else:
        say("No job is waiting.")
    clusters = zip(result.clusters, *(each.clusters for each in result.what_ifs), strict=True)
    _table(
        ["cluster", "owner", "jobs", "finishes in", "p10 to p90", *names, ""],
        [_cluster_row(result, each) for each in clusters],
    )
    say("", *(f"{each.name}: {each.changes}." for each in result.what_ifs), *result.notes)


def _table(headings: list[str], rows: list[list[str]]) -> None:
    say("")
    print_table(headings, rows, text_columns=(0, 1, len(headings) - 1))


def _job_rows(result: "Forecast", jobs: Sequence[Sequence["JobForecast"]]) -> list[list[str]]:
    """Each item is one job, in the baseline and in each what-if. A cluster's jobs that read the same share a row."""

    def cells(job: Sequence["JobForecast"]) -> tuple[str, list[str]]:
        first = job[0]
        starts = [_cells(result, each.obstacle, each.start_p10, each.start_p50, each.start_p90) for each in job]
        return first.job.rpartition(".")[0] or first.job, [first.owner, *_columns(starts), _OBSTACLES[first.obstacle]]

    rows = []
    for (_, shared), alike in groupby(jobs, cells):
        first, *rest = (job[0].job for job in alike)
        rows.append([f"{first} to {rest[-1]}" if rest else first, *shared])
    return rows


def _cluster_row(result: "Forecast", cluster: Sequence["ClusterForecast"]) -> list[str]:
    finishes = [_cells(result, each.obstacle, each.finish_p10, each.finish_p50, each.finish_p90) for each in cluster]
    first, note = cluster[0], _OBSTACLES[cluster[0].obstacle]
    return [first.cluster, first.owner, f"{first.jobs:,}", *_columns(finishes), note and f"a job: {note}"]


def _cells(result: "Forecast", obstacle: str | None, *percentiles: float | None) -> tuple[str, str]:
    """The median and the range."""
    if obstacle:
        return "-", "-"
    low, median, high = ("later" if time is None else _duration(time - result.now) for time in percentiles)
    return median, "-" if percentiles[0] is None else f"{low} to {high}"


def _columns(cells: Sequence[tuple[str, str]]) -> list[str]:
    """The baseline has two columns, and each what-if one."""
    return [*cells[0], *(median if span == "-" else f"{median} ({span})" for median, span in cells[1:])]


def _duration(seconds: float) -> str:
    name, length = next((name, length) for name, length, most in _UNITS if seconds < length * most)
    number = seconds / length
    return f"{number:.1f}{name}" if number < 10 and length > 1 else f"{number:.0f}{name}"
