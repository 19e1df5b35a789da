"""Checks that a job's public attributes neither hold a secret nor refer to a private attribute."""

import re
from collections.abc import Iterable, Mapping, Set
from itertools import chain

from matchlog.errors import MatchlogError
from matchlog.events.private import COMMAND_ATTRIBUTES
from matchlog.runtime.secrets import has_password

_PRIVATE_NAME = re.compile(rf"\b({'|'.join(sorted(COMMAND_ATTRIBUTES))})\b", re.I)


def check_public(attrs: Iterable[Mapping[str, str]]) -> None:
    """Refuse jobs whose public attributes hold a password, or read a private one, which the negotiator cannot see."""
    for name, text in dict.fromkeys(chain.from_iterable(each.items() for each in attrs)):
        if name in COMMAND_ATTRIBUTES:
            continue
        if has_password(text):
            advice = "other users can read them, so pass it in the job's arguments or environment"
            raise MatchlogError(f"a job's attributes may not hold a password, as {name} does: {advice}")
        check_reads_public(name, text)


def check_reads_public(name: str, expression: str, own_names: Set[str] = frozenset()) -> None:
    """Refuse an expression that reads a private attribute of a job. `own_names` are a machine's, which come first."""
    if _PRIVATE_NAME.search(expression):
        from matchlog.policies.matching.layout import safe_references

        if private := sorted(COMMAND_ATTRIBUTES & safe_references(expression).names - own_names):
            advice = "copy what it needs into an attribute of the job's own"
            raise MatchlogError(f"{name} reads the job's {private[0]}, which is private, and so undefined: {advice}")
