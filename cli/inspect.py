"""`matchlog inspect`: show how a file was read."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from matchlog import replay as api
from matchlog.cli.options import Json, taking
from matchlog.cli.output import print_json, say
from matchlog.cli.trace_options import Machines, file_options

app = typer.Typer()


@app.command()
@taking(file_options)
def inspect(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A trace, a log, a gathered folder, or one of HTCondor's dumps or files."),
    ],
    machines: Machines = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Say what was understood from a file.

    \b
    Examples:
      matchlog inspect history.gz
      matchlog inspect jobs.csv --columns submit=Queued,run=Seconds
    """
    with redirect_stdout(sys.stderr if json else sys.stdout):  # A reader may print.
        result = api.inspect(file, machines=machines, **options)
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
