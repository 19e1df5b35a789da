"""Passwords stay out of what other users read: messages, and the attributes of jobs."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from itertools import chain

from matchlog.errors import MatchlogError
from matchlog.events.private import COMMAND_ATTRIBUTES

_PRIVATE_NAME = re.compile(rf"\b({'|'.join(sorted(COMMAND_ATTRIBUTES))})\b", re.I)
_PASSWORD = re.compile(r"(?<=://)([^/\s:@]{0,256}:)[^/\s]{1,1024}(?=@)|(\b(?:pg|ssl)?password=)[^\s&$\"'][^\s&]*", re.I)


def redacted(text: str) -> str:
    """A message that is safe to log: without the passwords of URLs and connection strings, or broken characters."""
    text = _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)
    if password := os.environ.get("PGPASSWORD"):
        text = text.replace(password, "***")
    return text.encode(errors="replace").decode()


def shareable(env: Mapping[str, str]) -> dict[str, str]:
    """What `getenv` copies wholesale: all but the log's own password, and what is not text."""
    return {name: value for name, value in env.items() if not _opens_log(name, value) and _is_text(name + value)}


def _opens_log(name: str, value: str) -> bool:
    return name == "PGPASSWORD" or (name == "MATCHLOG_LOG" and bool(_PASSWORD.search(value)))


def check_public(attrs: Iterable[Mapping[str, str]]) -> None:
    """Refuse jobs whose public attributes hold a password, or read a private one, which no negotiator would find."""
    for name, text in dict.fromkeys(chain.from_iterable(each.items() for each in attrs)):
        if name in COMMAND_ATTRIBUTES:
            continue
        if _PASSWORD.search(text):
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


def _is_text(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
