"""Options that several commands share."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from matchlog.errors import MatchlogError

CHECK_FAILED = 1

Json = Annotated[bool, typer.Option("--json", help="Print JSON, with times in seconds.")]
LOG_HELP = "The log: a path or a postgresql:// URL. By default, that of `matchlog up`."
LogLocation = Annotated[str | None, typer.Option("--log", envvar="MATCHLOG_LOG", metavar="LOG", help=LOG_HELP)]
RerunPolicies = Annotated[
    list[str] | None,
    typer.Option("--policy", "-p", metavar="POLICY", help="The policy that made the log, unless it is built in."),
]


def taking(*groups: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the parameters of each of those functions as options. It gets their values in its `**options`."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [each for group in groups for each in inspect.signature(group).parameters.values()]
        vars(command)["__signature__"] = inspect.Signature([*own, *shared])
        return command

    return extend


def those_of(group: Callable[..., object], options: dict[str, Any]) -> dict[str, Any]:
    """The values of one of the groups that a command is `taking`."""
    return {name: options[name] for name in inspect.signature(group).parameters}


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise MatchlogError(f"{option.opts[0]} takes one value, but is given {times} times")
        return super().parse_args(ctx, args)
