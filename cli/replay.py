"""`matchlog replay`: compare policies on a trace."""

import shlex
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table, progress_bar, say
from matchlog.cli.trace_options import (
    Columns,
    CondorVersion,
    Config,
    DateFormat,
    Estimates,
    Format,
    Machines,
    Metrics,
    Policies,
    Separator,
    Startup,
    Timezone,
    Userprio,
)
from matchlog.words import count

if TYPE_CHECKING:
    from matchlog.replay.results.tables import Comparison

app = typer.Typer()


@app.command()
def replay(
    traces: Annotated[
        list[str],
        typer.Argument(
            metavar="TRACE...",
            help="HTCondor history or event logs, sacct, SWF, Batsim, LAPIS, CSV or a matchlog log. Files are merged.",
        ),
    ],
    policies: Policies,
    machines: Machines = None,
    config: Config = None,
    userprio: Userprio = None,
    condor_version: CondorVersion = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Add the figures of each user, group or size. Repeatable.")
    ] = None,
    metrics: Metrics = None,
    report: Annotated[str | None, typer.Option(metavar="FILE", help="Write a report, as one HTML file.")] = None,
    csv: Annotated[str | None, typer.Option(metavar="FILE", help="Write each job's outcome in each run.")] = None,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Keep the log, in a file that is new.")] = None,
    interval: Annotated[str, typer.Option(metavar="TIME", help="The least time between cycles.")] = "0",
    startup: Startup = None,
    estimates: Estimates = "declared",
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Seeds history.random.")] = 0,
    columns: Columns = None,
    timezone: Timezone = None,
    date_format: DateFormat = None,
    format: Format = None,
    separator: Separator = None,
    json: Json = False,
) -> None:
    """Run a trace under each policy, and compare them.

    For simulated users who think and change their minds, see `matchlog speculate`.

    \b
    Examples:
      matchlog replay trace.swf.gz --policy easy --policy mine.py:shortest_first
      matchlog replay history --machines status.long -p htcondor -p fairshare --by user --report report.html
    """
    with progress_bar() as progress, redirect_stdout(sys.stderr if json else sys.stdout):  # A policy may print.
        result = api.replay(
            traces,
            *policies,
            machines=machines,
            config=config,
            userprio=userprio,
            condor_version=condor_version,
            columns=columns,
            timezone=timezone,
            date_format=date_format,
            format=format,
            separator=separator,
            interval=interval,
            startup=startup,
            estimates=estimates,
            seed=seed,
            by=by or (),
            metrics=metrics or (),
            log=log,
            csv=csv,
            report=report,
            progress=progress,
        )
    if json:
        print_json(result)
        return
    _print_comparison(result)
    for key in result.runs[0].by:
        _print_breakdown(result, key)
    written = [(f"log of {run.policy}", run.log) for run in result.runs] + [("table of jobs", csv), ("report", report)]
    say(*(f"The {what} is in {path}" for what, path in written if path))


def _print_comparison(result: "Comparison") -> None:
    from matchlog.replay.results.tables import table_of, units

    trace = result.trace
    say(str(trace), *(f"Dropped {count(number, 'job')}: {reason}" for reason, number in trace.dropped.items()))
    say(*trace.assumptions, "")
    names, schedules = zip(*result.schedules(), strict=True)
    headings, cells = table_of(schedules, trace.jobs)
    print_table(["policy", *headings], [[name, *row] for name, row in zip(names, cells, strict=True)])
    digests = ", ".join(run.digest[:12] for run in result.runs)
    say("", f"{units(headings)} {'Digest' if len(result.runs) == 1 else 'Digests'}: {digests}")
    say(*result.unstarted_notes(), *_how_to_ask(result), *result.model_errors())


def _how_to_ask(result: "Comparison") -> list[str]:
    for run in result.runs:
        for jobs in run.why_unstarted:
            first = "run" if run.log else "replay that policy with --log run.db, and then run"
            words = ["matchlog", "why", jobs.example, "--log", run.log or "run.db", "--policy", run.policy]
            return [f"For the reason, {first}: {shlex.join(words)}"]
    return []


def _print_breakdown(result: "Comparison", key: str) -> None:
    from matchlog.replay.results.tables import table_of

    parts = [(part, name, each) for part in result.runs[0].by[key] for name, each in result.schedules()]
    rows = [(part or "(none)", name, each.by[key][part]) for part, name, each in parts if part in each.by[key]]
    headings, cells = table_of([figures for _, _, figures in rows])
    say("")
    print_table([key, "policy", *headings], [[*row[:2], *each] for row, each in zip(rows, cells, strict=True)], (0, 1))
