"""`matchlog drain`: stop giving jobs to a machine."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import PoolLog, client
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, say

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def drain(
    machine: Annotated[str, typer.Argument(metavar="MACHINE", help="Its name, as `status` shows it.")],
    log: PoolLog = None,
    cancel: Annotated[bool, typer.Option("--cancel", "-cancel", help="Take jobs again, even if backed off.")] = False,
    json: Json = False,
) -> None:
    """Let a machine's jobs finish, and give it no more.

    \b
    Example:
      matchlog drain node01
    """
    with client(log) as pool:
        pool.drain(machine, cancel=cancel)
    if json:
        print_json({"machine": machine, "draining": not cancel})
    else:
        say(f"{machine} takes jobs again." if cancel else f"{machine} is draining.")
