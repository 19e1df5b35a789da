"""Creates a log's tables in a SQLite file, and upgrades them."""

import sqlite3
from functools import partial

from matchlog.events.batch import FORMAT_VERSION, Head
from matchlog.events.logs.upgrade import upgrade

APPLICATION_ID = int.from_bytes(b"mlog")

_FORMAT_1 = (
    """CREATE TABLE batches (
        position INTEGER PRIMARY KEY, count INTEGER NOT NULL, time_ms INTEGER NOT NULL,
        id TEXT NOT NULL, writer TEXT NOT NULL, body BLOB NOT NULL, hash BLOB NOT NULL, UNIQUE (writer, id))""",
    # The head is stored apart from the batches, so that the loss of the last one shows.
    "CREATE TABLE head (position INTEGER NOT NULL, time_ms INTEGER NOT NULL, hash BLOB NOT NULL)",
    f"INSERT INTO head VALUES (0, 0, x'{Head().digest}')",
    "CREATE TABLE snapshots (position INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
_FORMAT_2 = (
    "CREATE TABLE private (position INTEGER PRIMARY KEY, owner TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE heartbeats (actor TEXT PRIMARY KEY, holder TEXT NOT NULL, time_ms INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE jobs (
        submitted INTEGER PRIMARY KEY, changed INTEGER NOT NULL, name BLOB NOT NULL, cluster BLOB NOT NULL, key BLOB,
        has_ended INTEGER NOT NULL, record BLOB NOT NULL)""",
    "CREATE INDEX jobs_by_name ON jobs (name)",
    "CREATE INDEX jobs_by_cluster ON jobs (cluster)",
    "CREATE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL",
    "CREATE INDEX jobs_by_end ON jobs (has_ended, changed)",
    "CREATE TABLE summary (position INTEGER NOT NULL, data BLOB NOT NULL)",
    "INSERT INTO summary VALUES (0, x'')",
    """CREATE TABLE archives (
        path TEXT NOT NULL, position INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, hash BLOB NOT NULL,
        state BLOB NOT NULL)""",
    """CREATE TABLE receipts (
        position INTEGER NOT NULL, count INTEGER NOT NULL, time_ms INTEGER NOT NULL, id TEXT, writer TEXT,
        body BLOB NOT NULL, hash BLOB NOT NULL, PRIMARY KEY (writer, id)) WITHOUT ROWID""",
    "DELETE FROM snapshots",
    # A daemon that has had the log open since format 1 cannot decode the later batches, so it must not act on them.
    """CREATE TRIGGER no_older_format BEFORE INSERT ON batches WHEN substr(NEW.body, 1, 1) = x'92'
        AND (SELECT substr(body, 1, 1) FROM batches ORDER BY position DESC LIMIT 1) = x'93'
        BEGIN SELECT RAISE(ABORT, 'it has been upgraded to format version 2, which needs a newer matchlog'); END""",
)


def set_up(db: sqlite3.Connection) -> None:
    """Create the log, or upgrade it to the current format. Call it inside a transaction."""
    [(version,)] = db.execute("PRAGMA user_version")
    if version < FORMAT_VERSION:
        upgrade(version, {1: partial(_run, db, _FORMAT_1), 2: partial(_run, db, _FORMAT_2)})
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _run(db: sqlite3.Connection, statements: tuple[str, ...]) -> None:
    for statement in statements:
        db.execute(statement)
