"""`matchlog postgres`: create a log in a database, and grant roles access to it."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table, say
from matchlog.errors import MatchlogError

if TYPE_CHECKING:
    from matchlog.events.logs.postgres import Grant, PostgresLog

app = typer.Typer()
commands = typer.Typer(
    help="""Set up a log on PostgreSQL, for a pool across hosts.

    \b
    Example:
      matchlog postgres init --log postgresql://HOST/pool
    """
)
app.add_typer(commands, name="postgres")

Url = Annotated[str, typer.Option("--log", envvar="MATCHLOG_LOG", metavar="URL", help="A postgresql:// URL.")]
Role = Annotated[str, typer.Argument(metavar="ROLE", help="A PostgreSQL role: a login, or a group of them.")]


@commands.command()
def init(url: Url, json: Json = False) -> None:
    """Start a log in a database, with this login as its owner, or upgrade the one that it has.

    \b
    Example:
      matchlog postgres init --log postgresql://HOST/pool
    """
    with _open(url, create=True) as log:
        log.check_upgraded()
        print_json({"log": log.name}) if json else say(f"The log at {log.name} is ready.")


@commands.command()
def grant(
    role: Role,
    kind: Annotated[str, typer.Argument(metavar="KIND", help="user, startd, schedd, negotiator, admin or group.")],
    url: Url,
    name: Annotated[
        str | None,
        typer.Option(help="The group, or an actor's name if not the role's. That may end in * for any such name."),
    ] = None,
    json: Json = False,
) -> None:
    """Let a role read the log and append as one kind of writer, or let a user name an accounting group.

    \b
    Examples:
      matchlog postgres grant node01 startd --log postgresql://HOST/pool
      matchlog postgres grant ann group --name physics --log postgresql://HOST/pool
    """
    with _open(url) as log:
        _print([log.grant(role, kind, name)], json)


@commands.command()
def revoke(
    role: Role,
    url: Url,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Only this accounting group.")] = None,
    json: Json = False,
) -> None:
    """Take away all of a role's grants, and list them.

    \b
    Example:
      matchlog postgres revoke node01 --log postgresql://HOST/pool
    """
    with _open(url) as log:
        if not (revoked := log.revoke(role, group)):
            what = f"grant of the group {group}" if group else "grants of its own"
            raise MatchlogError(f"the role {role} has no {what} in {log.name}")
        _print(revoked, json)


@commands.command()
def grants(url: Url, json: Json = False) -> None:
    """List the roles' grants.

    \b
    Example:
      matchlog postgres grants --log postgresql://HOST/pool
    """
    with _open(url) as log:
        _print(log.grants(), json)


def _open(url: str, create: bool = False) -> "PostgresLog":
    from matchlog.events.logs.postgres import PostgresLog

    return PostgresLog.open(url, create=create)


def _print(found: "list[Grant]", json: bool) -> None:
    if json:
        print_json({"grants": found})
    else:
        print_table(["ROLE", "KIND", "NAME"], [[each.role, each.kind, each.name] for each in found], (0, 1, 2))
