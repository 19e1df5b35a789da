"""A log in a PostgreSQL database, for pools across hosts. docs/reference/security.md states the trust model."""

from matchlog.errors import MissingExtra

try:
    import psycopg  # noqa: F401 (only to learn that it is there, with a libpq that loads)
except ImportError:
    raise MissingExtra("a log on PostgreSQL", "postgres") from None

from matchlog.events.logs.postgres.log import Grant, PostgresLog

__all__ = ["Grant", "PostgresLog"]
