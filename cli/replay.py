"""`matchlog replay`: compare policies on a trace."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matchlog import replay as api
from matchlog.cli.options import Json, taking
from matchlog.cli.output import print_json, print_table, progress_bar, say
from matchlog.cli.trace_options import MACHINES_HELP, POLICY_HELP, Metrics, file_options, pool_options, replay_options

if TYPE_CHECKING:
    from matchlog.replay.results.metrics import Metrics as Figures
    from matchlog.replay.results.tables import Comparison

app = typer.Typer()


@app.command()
@taking(pool_options, replay_options, file_options)
def replay(
    traces: Annotated[
        list[str],
        typer.Argument(
            metavar="TRACE...",
            help="A gathered folder, HTCondor histories or event logs, sacct, SWF, Batsim, LAPIS, CSV or a log.",
        ),
    ],
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", "-p", metavar="POLICY", help=f"{POLICY_HELP} With a what-if, htcondor by default."),
    ] = None,
    what_if: Annotated[
        str | None, typer.Option(metavar="FILE", help="Named changes, in TOML. Each is run beside the baseline.")
    ] = None,
    knobs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KNOB=VALUE", help="Make a what-if of these knobs. Repeatable.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(metavar="N", help="Runs of each, for ranges. By default 10 with a what-if, else 1."),
    ] = None,
    machines: Annotated[
        list[str] | None, typer.Option(metavar="POOL", help=f"{MACHINES_HELP} Repeat it for a series of dumps.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Add the figures of each user, group or size. Repeatable.")
    ] = None,
    metrics: Metrics = None,
    report: Annotated[str | None, typer.Option(metavar="FILE", help="Write a report, as one HTML file.")] = None,
    csv: Annotated[str | None, typer.Option(metavar="FILE", help="Write each job's outcome in each run.")] = None,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Keep the log, in a file that is new.")] = None,
    interval: Annotated[
        str | None, typer.Option(metavar="TIME", help="The least time between cycles, in place of HTCondor's timing.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Seeds history.random, and the repeats.")
    ] = 0,
    json: Json = False,
    **options: Any,
) -> None:
    """Run a trace under each policy and each what-if, and compare them.

    For simulated users who think and change their minds, see `matchlog speculate`.

    \b
    Examples:
      matchlog replay trace.swf.gz --policy easy --policy mine.py:shortest_first
      matchlog replay history --machines status.long -p htcondor -p fairshare --by user --report report.html
      matchlog replay history --machines status.long --config condor_config --set GROUP_ACCEPT_SURPLUS=false
    """
    with progress_bar() as progress, redirect_stdout(sys.stderr if json else sys.stdout):  # A policy may print.
        result = api.replay(
            traces,
            *policies or (),
            what_if=what_if,
            set=knobs or (),
            repeats=repeats,
            machines=machines[0] if machines and len(machines) == 1 else machines,
            interval=interval,
            seed=seed,
            by=by or (),
            metrics=metrics or (),
            log=log,
            csv=csv,
            report=report,
            outcomes=False,
            progress=progress,
            **options,
        )
    if json:
        print_json(result)
        return
    _print_comparison(result)
    for key in result.runs[0].by:
        _print_breakdown(result, key)
    logs = [(f"log of {result.name_of(run)}", run.log) for run in result.runs]
    written = [*logs, ("table of jobs", csv), ("report", report)]
    say(*(f"The {what} is in {path}" for what, path in written if path))


def _print_comparison(result: "Comparison") -> None:
    from matchlog.replay.results.cells import resource_lines, units

    trace = result.trace
    say(str(trace), *trace.notes(), "")
    headings = _print_figures(result.named(), trace.jobs, resources=False)
    digests = ", ".join(run.digest[:12] for run in result.runs)
    say("", f"{units(headings)} {'Digest' if len(result.runs) == 1 else 'Digests'}: {digests}", *result.repeats_note())
    say(*resource_lines(result.schedules()))
    say(*result.unstarted_notes(), *_how_to_ask(result), *result.model_errors(), *result.trust_notes())
    if findings := result.findings():
        say("", *findings)


def _print_figures(
    rows: Sequence[tuple[dict[str, str], "Figures"]], jobs: int | None = None, *, resources: bool = True
) -> list[str]:
    """Returns the headings of the figures."""
    from matchlog.replay.results.cells import table_of

    headings, cells = table_of([figures for _, figures in rows], jobs, resources=resources)
    named = [[*names.values(), *row] for (names, _), row in zip(rows, cells, strict=True)]
    print_table([*rows[0][0], *headings], named, range(len(rows[0][0])))
    return headings


def _how_to_ask(result: "Comparison") -> list[str]:
    for run in result.runs:
        for jobs in run.why_unstarted:
            first = "run" if run.log else "replay that policy with --log run.db, and then run"
            words = ["matchlog", "why", jobs.example, "--log", run.log or "run.db", "--policy", run.policy]
            return [f"For the reason, {first}: {shlex.join(words)}"]
    return []


def _print_breakdown(result: "Comparison", key: str) -> None:
    say("")
    _print_figures(
        [
            ({key: part or "(none)", **names}, each.by[key][part])
            for part in result.runs[0].by[key]
            for names, each in result.named()
            if part in each.by[key]
        ]
    )
