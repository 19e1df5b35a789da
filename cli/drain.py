"""`matchlog drain` and `gone`: take a machine out of service."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import PoolLog, client, note
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, say
from matchlog.words import count, listed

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


@app.command()
def gone(
    machine: Annotated[str, typer.Argument(metavar="MACHINE", help="Its name, as `status` shows it.")],
    log: PoolLog = None,
    json: Json = False,
) -> None:
    """Declare a lost machine gone, and requeue its jobs without waiting for its lease.

    \b
    Example:
      matchlog gone node01
    """
    with client(log) as pool:
        jobs = pool.declare_gone(machine)
    if jobs:
        note(f"if {machine} is only cut off, its jobs may still run there until its lease ends: {listed(jobs)}")
    if json:
        print_json({"machine": machine, "jobs": jobs})
    else:
        say(f"{machine} has left the pool, and given back {count(len(jobs), 'job')}.")
