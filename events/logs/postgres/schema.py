"""Creates a log's tables in a PostgreSQL database, and upgrades them."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from psycopg import sql

from matchlog.events.batch import (
    FORMAT_VERSION,
    MAX_BATCH_BYTES,
    MAX_BATCH_EVENTS,
    Batch,
    Head,
    inline_private,
    public_copy,
    unpack,
)
from matchlog.events.fold import apply
from matchlog.events.logs.base import MAX_LABEL_BYTES
from matchlog.events.logs.postgres.connection import Connection
from matchlog.events.logs.records import RECEIPT_MS
from matchlog.events.logs.upgrade import upgrade
from matchlog.events.private import owner_of
from matchlog.events.state import PoolState

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'matchlog'"
VERSION = "SELECT max(version) FROM matchlog.format"
OWNER = (
    "SELECT tableowner, pg_has_role(tableowner, 'MEMBER') FROM pg_tables"
    " WHERE schemaname = 'matchlog' AND tablename = 'format'"
)
_SETUP_LOCK = int.from_bytes(b"matchlog")


def set_up(connection: Connection) -> None:
    """Create the log, or upgrade it to the current format, in one transaction."""
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_SETUP_LOCK])  # First opens can race.
        version = 0
        if connection.execute(TABLES).fetchall():
            [(version,)] = connection.execute(VERSION)
            if version >= FORMAT_VERSION:
                return
            # What a superuser adds must belong to the log's owner too.
            [(owner, _)] = connection.execute(OWNER)
            connection.execute(sql.SQL("SET LOCAL ROLE {}").format(sql.Identifier(owner)))
            connection.execute("LOCK matchlog.head")  # Block appends during the upgrade.
        upgrade(version, {1: partial(_run, connection, "format_1.sql"), 2: partial(_to_format_2, connection)})
        _run(connection, "access.sql")


def _run(connection: Connection, script: str) -> None:
    statements = sql.SQL(files(__package__).joinpath(script).read_text()).format(
        first_hash=Head().hash,
        max_events=MAX_BATCH_EVENTS,
        max_bytes=MAX_BATCH_BYTES,
        max_label=MAX_LABEL_BYTES,
        receipt_ms=RECEIPT_MS,
    )
    connection.execute(statements)


def _to_format_2(connection: Connection) -> None:
    """Move private fields into tables that other users cannot read. Folding the log gives each field's owner."""
    _run(connection, "format_2.sql")
    state = PoolState()
    for batch in _stored_batches(connection):
        parts, rows = inline_private(batch), []
        state.position = batch.position - 1  # A gap is for `verify` to report.
        for entry in unpack(batch):
            if entry.position in parts:
                rows.append((entry.position, owner_of(entry.event, entry.writer, state.jobs), parts[entry.position]))
            apply(state, entry)
        if rows:
            keep = "INSERT INTO matchlog.originals VALUES (%s, %s, %b)"
            connection.execute(keep, (batch.position, batch.id, batch.body))
            hide = "UPDATE matchlog.batches SET id = NULL, body = %b WHERE position = %s"
            connection.execute(hide, (public_copy(batch).body, batch.position))
            connection.cursor().executemany("INSERT INTO matchlog.private VALUES (%s, %s, %b)", rows)


def _stored_batches(connection: Connection) -> Iterator[Batch]:
    with connection.cursor("upgrade", binary=True) as cursor:
        for row in cursor.execute("SELECT * FROM matchlog.batches ORDER BY position"):
            yield Batch(*row)
