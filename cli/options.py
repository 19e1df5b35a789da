"""Options that several commands share."""

from collections import Counter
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


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise MatchlogError(f"{option.opts[0]} takes one value, but is given {times} times")
        return super().parse_args(ctx, args)
