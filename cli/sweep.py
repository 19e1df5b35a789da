"""`matchlog sweep`: replay many combinations in parallel."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from matchlog import replay as api
from matchlog.cli.options import CHECK_FAILED, Json, taking
from matchlog.cli.output import print_json, print_table, progress_bar, say
from matchlog.cli.trace_options import Metrics, Policies, file_options, pool_options, replay_options
from matchlog.errors import MatchlogError

if TYPE_CHECKING:
    from matchlog.replay.experiments.trial import Sweep

app = typer.Typer()


@app.command()
@taking(pool_options, replay_options, file_options)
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
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help="Give up a run after this long.")] = None,
    json: Json = False,
    **options: Any,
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
            metrics=metrics or (),
            timeout=timeout,
            progress=progress,
            **options,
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


def _print_sweep(result: "Sweep") -> None:
    from matchlog.replay.results.cells import table_of, units

    if notes := result.reading_notes():
        say(*notes, "")
    named = result.named()
    headings, cells = table_of([trial.run for trial in result.trials])
    rows = [
        [*names.values(), *figures, trial.run.digest[:12] if trial.run else "failed"]
        for (names, trial), figures in zip(named, cells, strict=True)
    ]
    keys = list(named[0][0])
    print_table([*keys, *headings, "digest"], rows, text_columns=range(len(keys)))
    say("", units(headings), *result.figure_notes())
    if result.failed:
        say("", *result.failures())
