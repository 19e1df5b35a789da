"""Keeps passwords out of messages, and the log's password out of jobs' environments."""

import os
import re
from collections.abc import Mapping

_PASSWORD = re.compile(r"(?<=://)([^/\s:@]{0,256}:)[^/\s]{1,1024}(?=@)|(\b(?:pg|ssl)?password=)[^\s&$\"'][^\s&]*", re.I)


def redacted(text: str) -> str:
    """A message that is safe to log: without the passwords of URLs and connection strings, or broken characters."""
    text = _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)
    if password := os.environ.get("PGPASSWORD"):
        text = text.replace(password, "***")
    return text.encode(errors="replace").decode()


def has_password(text: str) -> bool:
    return bool(_PASSWORD.search(text))


def shareable(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that `getenv` may copy: all but the log's password and those that are not valid UTF-8."""
    return {name: value for name, value in env.items() if not _has_log_password(name, value) and _is_text(name + value)}


def _has_log_password(name: str, value: str) -> bool:
    return name == "PGPASSWORD" or (name == "MATCHLOG_LOG" and has_password(value))


def _is_text(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
