"""Options that the commands of a live pool share."""

import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.output import printable, say
from matchlog.errors import MatchlogError
from matchlog.expression import Expression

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
    list[str] | None, typer.Option("--attr", metavar="NAME=VALUE", help="Text, a number, true or false. Repeatable.")
]
Expressions = Annotated[
    list[str] | None,
    typer.Option("--expr", metavar="NAME=EXPR", help="An attribute that is an expression. Repeatable."),
]
#: Only a number that reads back as it was written: 007, 1.10 and 1234e56 are names.
_PLAIN = re.compile(r"(?i)true|false|-?(0|[1-9]\d{0,17})(\.(0|\d{0,8}[1-9]))?", re.ASCII)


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


def attributes(attrs: Iterable[str] | None, expressions: Iterable[str] | None) -> dict[str, str | Expression]:
    values = {
        name: Expression(text) if _PLAIN.fullmatch(text) else text for name, text in pairs("--attr", attrs).items()
    }
    return values | {name: Expression(text) for name, text in pairs("--expr", expressions).items()}


def for_json(outcome: "Outcome") -> "Outcome":
    """A result that JSON cannot hold, such as a dictionary with tuples as keys, is shown as Python writes it."""
    import msgspec

    try:
        msgspec.json.encode(outcome.result)
    except (TypeError, ValueError):
        return msgspec.structs.replace(outcome, result=ascii(outcome.result))
    return outcome


def print_outcomes(outcomes: Iterable["Outcome"]) -> None:
    say(*(f"Job {outcome.job} {outcome.summary}." for outcome in outcomes))


def note(message: str) -> None:
    print("matchlog:", printable(message), file=sys.stderr)
