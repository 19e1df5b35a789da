"""`matchlog sweep`: replay many combinations in parallel."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, print_table, progress_bar, say
from matchlog.cli.trace_options import (
    Columns,
    CondorVersion,
    Config,
    DateFormat,
    Estimates,
    Format,
    Metrics,
    Policies,
    Scheduler,
    Separator,
    Since,
    Startup,
    Timezone,
    Until,
    Userprio,
    Workers,
)
from matchlog.errors import MatchlogError
from matchlog.words import count

if TYPE_CHECKING:
    from matchlog.replay.experiments.sweep import Sweep

app = typer.Typer()


@app.command()
def sweep(
    traces: Annotated[list[str], typer.Argument(metavar="TRACE...", help="Each is replayed on its own.")],
    policies: Policies,
    merge: Annotated[bool, typer.Option("--merge", help="Take all the files as one trace, as replay does.")] = False,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION=A,B", help="Values to try, in each policy that has the option. Repeatable."),
    ] = None,
    machines: Annotated[
        list[str] | None, typer.Option(metavar="POOL", help="A condor_status dump, or a size such as 64x8. Repeatable.")
    ] = None,
    interval: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="The least time between cycles. Repeatable.")
    ] = None,
    seed: Annotated[
        list[int] | None, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Seeds history.random. Repeatable.")
    ] = None,
    metrics: Metrics = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help="Give up a run after this long.")] = None,
    config: Config = None,
    userprio: Userprio = None,
    condor_version: CondorVersion = None,
    since: Since = None,
    until: Until = None,
    startup: Startup = None,
    estimates: Estimates = "declared",
    columns: Columns = None,
    timezone: Timezone = None,
    date_format: DateFormat = None,
    format: Format = None,
    separator: Separator = None,
    json: Json = False,
) -> None:
    """Replay every combination of traces, policies and options, in parallel.

    \b
    Example:
      matchlog sweep may.swf june.swf -p easy -p mine.py:aged --vary weight=0.5,1,2 --machines 8x8 --machines 12x8
    """
    with progress_bar() as progress:
        result = api.sweep(
            [traces] if merge else traces,
            *policies,
            vary=_values(vary or []),
            machines=machines or None,
            interval=interval or None,
            seed=seed or 0,
            config=config,
            userprio=userprio,
            condor_version=condor_version,
            since=since,
            until=until,
            columns=columns,
            timezone=timezone,
            date_format=date_format,
            format=format,
            separator=separator,
            startup=startup,
            estimates=estimates,
            metrics=metrics or (),
            workers=workers,
            scheduler=scheduler,
            timeout=timeout,
            progress=progress,
        )
    if result.failed == len(result.trials):
        raise MatchlogError(f"no run succeeded. The first said: {result.trials[0].error}")
    print_json(result) if json else _print_sweep(result)
    if result.failed:
        raise typer.Exit(CHECK_FAILED)


def _values(given: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for text in given:
        option, _, listing = text.partition("=")
        if not option.strip().isidentifier() or not all(words := [word.strip() for word in listing.split(",")]):
            raise MatchlogError(f"write --vary as option=value,value, not {text!r}")
        values.setdefault(option.strip(), []).extend(words)
    return values


def _trace_name(trace: str | tuple[str, ...]) -> str:
    return trace if isinstance(trace, str) else f"{trace[0]}+{len(trace) - 1}".removesuffix("+0")


def _print_sweep(result: "Sweep") -> None:
    from msgspec.structs import replace

    from matchlog.replay.results.cells import table_of, units
    from matchlog.replay.results.tables import starved_note

    trials = [replace(trial, trace=_trace_name(trial.trace)) for trial in result.trials]
    varied = [key for key in ("machines", "interval", "seed") if len({getattr(trial, key) for trial in trials}) > 1]
    keys = ["trace", *varied, "policy"]
    rows, failures = [], []
    headings, cells = table_of([trial.run for trial in trials])
    for trial, figures in zip(trials, cells, strict=True):
        point = [str(getattr(trial, key)) for key in keys]
        rows.append([*point, *figures, trial.run.digest[:12] if trial.run else "failed"])
        if trial.run is None:
            failures += f"{' '.join(point)}: {trial.error}".splitlines()
    notes = [
        f"{trial.trace}{f' on {trial.machines}' * ('machines' in varied)}: {note}"
        for trial in trials
        for note in [
            *(f"dropped {count(jobs, 'job')}: {why}" for why, jobs in trial.dropped.items()),
            *trial.assumptions,
        ]
    ]
    if notes:
        say(*dict.fromkeys(notes), "")
    print_table([*keys, *headings, "digest"], rows, text_columns=range(len(keys)))
    say("", units(headings))
    names = [" ".join(str(getattr(trial, key)) for key in keys) for trial in trials]
    for name, trial in zip(names, trials, strict=True):
        say(*(f"In {name}, {jobs}." for jobs in (trial.run.why_unstarted if trial.run else ())))
    for trace in dict.fromkeys(trial.trace for trial in trials):
        own = [(name, trial) for name, trial in zip(names, trials, strict=True) if trial.trace == trace]
        say(*(f"{trace}: {note}" for note in starved_note([trial.run for _, trial in own if trial.run])))
        # The other runs differ from the recording on purpose, so their distance from it is no error.
        if judged := [(trial.accuracy.closeness, name, trial) for name, trial in own if trial.accuracy]:
            _, name, nearest = min(judged, key=lambda each: each[0])
            say(f"Nearest to the recording is {name}. {nearest.accuracy}")
    if failures:
        say("", f"{result.failed:,} of {count(len(trials), 'run')} failed:", *failures)
