"""Options that the commands of a live pool share."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.output import printable, say
from matchlog.errors import MatchlogError

if TYPE_CHECKING:
    from matchlog.runtime.live import Client, Outcome

PoolLog = Annotated[
    str | None,
    typer.Option(
        "--log",
        envvar="MATCHLOG_LOG",
        metavar="LOG",
        help="A path or a postgresql:// URL. By default, ~/.local/state/matchlog/pool.db.",
    ),
]
Jobs = Annotated[
    list[str] | None, typer.Argument(metavar="[JOBS]...", help="Ids such as 12.3, cluster numbers or owners.")
]
Constraint = Annotated[
    str | None, typer.Option("--constraint", "-constraint", metavar="EXPR", help="Only jobs for which this is true.")
]
Resources = Annotated[
    list[str] | None, typer.Option("--resource", metavar="NAME=AMOUNT", help="Any other resource. Repeatable.")
]
Attributes = Annotated[
    list[str] | None, typer.Option("--attr", metavar="NAME=EXPR", help="A ClassAd attribute. Repeatable.")
]


def client(log: str | None) -> AbstractContextManager["Client"]:
    from matchlog.runtime.live import connect

    return connect(log)


def pairs(option: str, texts: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not equals:
            raise MatchlogError(f"{option} takes NAME=VALUE, and {name!r} has no =")
        found[name.strip()] = value
    return found


def print_outcomes(outcomes: Iterable["Outcome"]) -> None:
    say(*(f"Job {outcome.job} {outcome.summary}." for outcome in outcomes))


def note(message: str) -> None:
    print("matchlog:", printable(message), file=sys.stderr)
