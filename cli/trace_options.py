"""The options of the commands that read or replay a trace."""

from typing import Annotated

import typer

MACHINES_HELP = (
    "condor_status dumps, or a size such as 64x8 or 4x32:mem=256GB:gpus=4. By default, what the trace shows."
)
POLICY_HELP = "easy, file.py:function or name,key=value, with LABEL= in front to name its run. Repeatable."

Machines = Annotated[str | None, typer.Option(metavar="POOL", help=MACHINES_HELP)]
Config = Annotated[str | None, typer.Option(metavar="FILE", help="The pool's HTCondor configuration.")]
Userprio = Annotated[str | None, typer.Option(metavar="FILE", help="What condor_userprio -allusers printed.")]
CondorVersion = Annotated[
    str | None, typer.Option(metavar="X.Y", help="HTCondor's version, such as 25.14. By default, what the ads state.")
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Start from the pool as it stood then: a date, or 7d into the trace."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Measure only the jobs submitted before then.")]
WarmUp = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Run the jobs of this much time at the start, but do not measure them."),
]
Columns = Annotated[
    str | None, typer.Option(metavar="MAP", help="What a table's columns mean, such as submit=Queued,run=3.")
]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of dates that name none. By default UTC.")]
DateFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="How a table spells dates, such as '%d/%m/%Y %H:%M'.")
]
Format = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as sacct, or file.py:reader. By default, recognised."),
]
Separator = Annotated[
    str | None, typer.Option(metavar="TEXT", help="What separates a table's cells, such as ':', tab or space.")
]
Policies = Annotated[list[str], typer.Option("--policy", "-p", metavar="POLICY", help=POLICY_HELP)]
Checkpoint = Annotated[bool, typer.Option("--checkpoint", help="A job that is evicted keeps its work.")]
RestartCost = Annotated[str, typer.Option(metavar="TIME", help="Added to each run after a job's first.")]
Speed = Annotated[
    str | None,
    typer.Option(metavar="FUNCTION", help="file.py:function of a job and its machines. It divides each run time."),
]
Startup = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The time from a match to its start. By default, what the trace shows."),
]
Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", metavar="FUNCTION", help="Add a column, as [NAME=]file.py:function. Repeatable."),
]
Estimates = Annotated[
    str,
    typer.Option(metavar="RULE", help="Tell policies true run times: filled where a job declares none, exact for all."),
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="How many runs at once. By default, one for each core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster. Its workers must see these files.")
]


def file_options(
    columns: Columns = None,
    timezone: Timezone = None,
    date_format: DateFormat = None,
    format: Format = None,
    separator: Separator = None,
) -> None:
    """How to read a trace's files."""


def pool_options(config: Config = None, userprio: Userprio = None, condor_version: CondorVersion = None) -> None:
    """An HTCondor pool's settings."""


def replay_options(
    since: Since = None,
    until: Until = None,
    warm_up: WarmUp = None,
    startup: Startup = None,
    estimates: Estimates = "declared",
    checkpoint: Checkpoint = False,
    restart_cost: RestartCost = "0",
    speed: Speed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Which jobs to measure, how they run, and where the replays run."""
