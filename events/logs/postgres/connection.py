"""Connections with timeouts, and the translation of psycopg's errors into `LogError`."""

import re
import time
from collections.abc import Generator
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from matchlog.events.logs.base import LogAccessDenied, LogError, LogUnavailable
from matchlog.events.logs.postgres.address import Address

#: A request fails once the server has been silent for this long. An append waits at most half of it for the lock.
SILENCE_SECONDS = 20.0

#: The URL can override these. With them the kernel gives up on a peer that has been unreachable for 10 seconds.
_DEFAULTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "keepalives_count": "5",
    "fallback_application_name": "matchlog",
}

# The server, too, must notice a client that has gone, or each partition would leak connections.
_SESSION = """
    SET default_transaction_isolation = 'read committed'; SET search_path = pg_catalog;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 6;
    SET tcp_user_timeout = '60s'
"""

# libpq gives no SQLSTATE for a failure to connect, so only its message tells a permanent failure from a transient one.
_PERMANENT_FAILURE = re.compile(
    r"authentication failed|no password supplied|pg_hba|does not exist|permission denied|permitted to log in|invalid "
)


class Connection(psycopg.Connection[tuple[Any, ...]]):
    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        """Time out on a frozen server or proxy, which TCP's timeouts miss because its kernel still answers."""
        return super().wait(self._with_timeout(gen), *arguments, **options)

    def _with_timeout(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    ready_at = time.monotonic()
                elif time.monotonic() - ready_at > SILENCE_SECONDS:
                    self.close()
                    raise psycopg.errors.ConnectionTimeout(f"no answer for {SILENCE_SECONDS:g} seconds")
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value


def connect(address: Address) -> Connection:
    try:
        parameters = _DEFAULTS | address.parameters | {"client_encoding": "UTF8"}
        connection = Connection.connect(make_conninfo(**parameters), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        is_transient = isinstance(error, psycopg.OperationalError) and not _PERMANENT_FAILURE.search(str(error))
        kind = LogUnavailable if is_transient else LogError
        raise kind(f"cannot connect to {address.name}: {_cause(error)}") from None
    try:
        connection.execute(_SESSION)
    except psycopg.Error as error:
        connection.close()
        raise translate(error, "connect to", address) from None
    return connection


def translate(error: psycopg.Error, action: str, address: Address) -> LogError:
    message = f"cannot {action} {address.name}: {_cause(error)}"
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return LogAccessDenied(message)
    # A server that takes no writes is a standby, which a failover may yet promote.
    is_transient = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
    return (LogUnavailable if is_transient else LogError)(message)


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].removeprefix("connection failed:").split())
