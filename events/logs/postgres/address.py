"""Parses a postgresql:// URL, and keeps its password out of messages."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import psycopg
from psycopg.conninfo import conninfo_to_dict

from matchlog.events.logs.base import LogError

# A bare @, / or ? in a password makes libpq read the rest of it as a host or a database, which messages show.
_URL = re.compile(r"postgres(?:ql)?://((?:[^@/?]*@)?[^@]*)", re.IGNORECASE)
_SHOWN = ("user", "host", "port", "dbname")


@dataclass(frozen=True)
class Address:
    #: The URL without its password, for messages.
    name: str
    parameters: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        parameters = _parameters(url.strip())
        if parameters is None:
            raise LogError(
                "the log's address is malformed (and not shown, as it may hold a password): write it as "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with punctuation in each part percent-encoded"
            )
        user, host, port, database = (parameters.get(key, "") for key in _SHOWN)
        host = f"[{host}]" if ":" in host else host.replace("/", "%2F")
        return cls(f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{database}", parameters)


def _parameters(url: str) -> dict[str, str] | None:
    if url.isprintable() and (match := _URL.fullmatch(url)):
        with suppress(psycopg.Error, UnicodeError):  # libpq's complaint would quote the URL.
            found = {key: str(value) for key, value in conninfo_to_dict(f"postgresql://{match[1]}").items()}
            has_misplaced_parameter = any("=" in found.get(key, "") for key in _SHOWN)
            if re.fullmatch(r"[0-9,]*", found.get("port", "")) and not has_misplaced_parameter:
                return found
    return None
