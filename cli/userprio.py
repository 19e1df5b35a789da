"""`matchlog userprio`: show or change users' fair-share priorities."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import PoolLog, client
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def userprio(
    log: PoolLog = None,
    factor: Annotated[
        tuple[str, float] | None, typer.Option("--setfactor", "-setfactor", metavar="USER N", help="Lower gets more.")
    ] = None,
    real: Annotated[
        tuple[str, float] | None, typer.Option("--setprio", "-setprio", metavar="USER N", help="The real priority.")
    ] = None,
    floor: Annotated[
        tuple[str, int] | None, typer.Option("--setfloor", "-setfloor", metavar="USER N", help="Cores promised.")
    ] = None,
    ceiling: Annotated[
        tuple[str, int] | None, typer.Option("--setceil", "-setceil", metavar="USER N", help="Most cores; -1 for any.")
    ] = None,
    json: Json = False,
) -> None:
    """Show users' fair-share priorities, best first, or as an admin change them.

    \b
    Example:
      matchlog userprio --setfactor ann 100
    """
    with client(log) as pool:
        if factor:
            pool.adjust_user(factor[0], factor=factor[1])
        if real:
            pool.adjust_user(real[0], real_priority=real[1])
        if floor:
            pool.adjust_user(floor[0], floor=floor[1])
        if ceiling:
            pool.adjust_user(ceiling[0], ceiling=ceiling[1])
        users = pool.users()
    if json:
        print_json({"users": [user._asdict() for user in users]})
        return
    rows = [
        [
            user.name,
            *(f"{figure:.2f}" for figure in (user.priority, user.real_priority, user.factor)),
            f"{user.usage:g}",
            str(user.running),
            str(user.floor or "-"),
            "-" if user.ceiling is None else str(user.ceiling),
        ]
        for user in users
    ]
    print_table(["USER", "PRIORITY", "REAL", "FACTOR", "IN_USE", "JOBS", "FLOOR", "CEILING"], rows)
