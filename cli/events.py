"""`matchlog events`: print a log."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import Json, LogLocation
from matchlog.cli.output import say
from matchlog.runtime.live import default_log

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def events(
    log: LogLocation = None,
    job: Annotated[str | None, typer.Option(metavar="ID", help="Only events about this job.")] = None,
    machine: Annotated[str | None, typer.Option(metavar="NAME", help="Only events about this machine.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TAG", help="Only job.exited, say, or all of job. Repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From this log time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Up to this log time.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    json: Json = False,
) -> None:
    """Print a log, one event a line.

    \b
    Example:
      matchlog events --log run.db --job 42
    """
    from msgspec.json import encode

    from matchlog.replay.audit.events import as_data

    log = log or default_log()
    found = api.read_events(log, job=job, machine=machine, types=types or (), since=since, until=until, follow=follow)
    for data in map(as_data, found):
        if json:
            print(encode(data).decode())
        else:
            start = f"{data.pop('position'):>7}  t={data.pop('time'):<9}  {data.pop('type'):<18}"
            say(" ".join([start, *(f"{key}={encode(value).decode()}" for key, value in data.items())]).rstrip())
        if follow:
            sys.stdout.flush()
