"""`matchlog inspect`: show how a file was read."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, say
from matchlog.cli.trace_options import Columns, DateFormat, Format, Machines, Separator, Timezone

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A trace, a log, a gathered folder, or one of HTCondor's dumps or files."),
    ],
    machines: Machines = None,
    columns: Columns = None,
    timezone: Timezone = None,
    date_format: DateFormat = None,
    format: Format = None,
    separator: Separator = None,
    json: Json = False,
) -> None:
    """Say what was understood from a file.

    \b
    Examples:
      matchlog inspect history.gz
      matchlog inspect jobs.csv --columns submit=Queued,run=Seconds
    """
    with redirect_stdout(sys.stderr if json else sys.stdout):  # A reader may print.
        result = api.inspect(
            file,
            machines=machines,
            columns=columns,
            timezone=timezone,
            date_format=date_format,
            format=format,
            separator=separator,
        )
    if json:
        print_json(result)
        return
    for key, value in result.items():
        label = key.replace("_", " ")
        if isinstance(value, dict | list):
            items = [f"{name}: {item}" for name, item in value.items()] if isinstance(value, dict) else value
            say(f"{label}:" if items else f"{label}: none", *(f"  {item}" for item in items))
        else:
            say(f"{label}: {'unknown' if value is None else value}")
