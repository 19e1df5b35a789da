"""The client side of the PostgreSQL log. access.sql is the server side, and enforces all permissions."""

import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Self

import psycopg
from msgspec import Struct
from msgspec.structs import astuple, replace

from matchlog.events.batch import FORMAT_VERSION, Batch, Draft, Head
from matchlog.events.identity import check_group_is_known
from matchlog.events.logs.base import Log, LogDamaged, LogError, LogRewound, check_limits
from matchlog.events.logs.notify import Notifier
from matchlog.events.logs.postgres import schema
from matchlog.events.logs.postgres.address import Address
from matchlog.events.logs.postgres.connection import Connection, connect, translate
from matchlog.events.logs.postgres.notify import HeadPoller, Listener
from matchlog.events.logs.records import Archive, Heartbeat, JobColumn, JobRow
from matchlog.events.logs.upgrade import check_version
from matchlog.events.model import PrivateRef
from matchlog.events.permissions import ADMIN, RIGHTS
from matchlog.events.reader import current_state
from matchlog.events.rules import Refused
from matchlog.events.types import GroupGranted

_GROUP = "group"
_PAGE_BATCHES = 1000
_PAGE_BYTES = 2**20
#: How long `wait` and `close` give a server that is silent, or a connection that is busy, before they return anyway.
_RESPONSE_SECONDS = 2.0

_PAGE = f"""
    SELECT position, count, time_ms, coalesce(id, ''), writer, body, hash, id IS NULL FROM (
        SELECT *, sum(length(body)) OVER (ORDER BY position) - length(body) AS bytes_before FROM {{}} AS batches
        WHERE position >= greatest(%s, (SELECT max(position) FROM matchlog.batches WHERE position <= %s))
        ORDER BY position LIMIT {_PAGE_BATCHES}
    ) AS page WHERE bytes_before < {_PAGE_BYTES} ORDER BY position
"""
#: A login that can see the original of a batch gets that, and not its copy.
_WITH_ORIGINALS = """(
    SELECT position, count, time_ms, writer, hash,
        coalesce(original.id, stored.id) AS id, coalesce(original.body, stored.body) AS body
    FROM matchlog.batches AS stored LEFT JOIN LATERAL (
        SELECT id, body FROM matchlog.originals WHERE position = stored.position AND stored.id IS NULL LIMIT 1
    ) AS original ON true
)"""
_PAGES = {1: _PAGE.format("matchlog.batches"), 2: _PAGE.format(_WITH_ORIGINALS)}
#: There is no join, since its plan could reorder the appends. Each append takes its own slice of the private parts.
_APPEND = """
    SELECT batch.* FROM unnest(%s::text[], %s::text[], %s::bigint[], %b::bytea[], %s::bigint[], %s::int[], %s::int[])
        WITH ORDINALITY AS new (id, writer, count, body, time_ms, parts_before, parts_through, place),
        matchlog.append(new.id, new.writer, new.count, new.body, new.time_ms, (ARRAY(
            SELECT part::matchlog.private FROM unnest(%s::bigint[], %s::text[], %b::bytea[]) AS part
        ))[parts_before + 1 : parts_through]) AS batch
    ORDER BY place
"""
#: Whether the log has this head. If only later batches are left, it was archived.
_HAS_HEAD = """SELECT coalesce(
    (SELECT hash FROM matchlog.batches WHERE position <= %s ORDER BY position DESC LIMIT 1) = %b,
    EXISTS (SELECT FROM matchlog.batches)
)"""
_KEEP_INDEX = """
    SELECT matchlog.keep_index(%s, %s, %b, ARRAY(SELECT job::matchlog.jobs FROM unnest(
        %b::bigint[], %b::bigint[], %b::bytea[], %b::bytea[], %b::bytea[], %b::boolean[], %b::bytea[]
    ) AS job))
"""


class Grant(Struct, frozen=True):
    """Members of `role` may append as this `kind` of writer, under this `name`. Or a login may name this group."""

    role: str
    kind: str
    name: str


class PostgresLog(Log):
    """Holds one connection, and a second to listen on from the first `wait`."""

    def __init__(self, address: Address) -> None:
        self.name = address.name
        self._address = address
        self._lock = threading.RLock()
        self._notifier = Notifier()
        self._connection: Connection | None = None
        self._watch_lock = threading.Lock()
        self._watchers: tuple[HeadPoller, Listener] | None = None
        self._is_closed = False
        self._version = 0
        #: The latest head that this process has seen. A server that no longer has it is refused.
        self._seen = Head()

    @classmethod
    def open(cls, url: str, *, create: bool = False) -> Self:
        """Open a log. With `create`, start one if the database has none, or upgrade one that this login owns."""
        log = cls(Address.parse(url))
        try:
            if create and not log._query("open", schema.TABLES):
                log._set_up("start a log in")
            log._check_format()
            if create and log.format_version() < FORMAT_VERSION and log._query("open", schema.OWNER)[0][1]:
                log._set_up("upgrade")
        except BaseException:
            log.close()
            raise
        return log

    def _set_up(self, action: str) -> None:
        try:
            schema.set_up(self._connected())
        except psycopg.Error as error:
            raise translate(error, action, self._address) from None

    def _check_format(self) -> None:
        tables = {name for (name,) in self._query("open", schema.TABLES)}
        if not tables:
            raise LogError(f'{self.name}: there is no log in this database; "matchlog postgres init" starts one')
        if "format" not in tables:
            raise LogError(f"{self.name}: this is not a matchlog log")
        check_version(self.name, self.format_version())

    def format_version(self) -> int:
        if self._version != FORMAT_VERSION:  # Its owner may upgrade it at any time.
            self._version = self._query("open", schema.VERSION)[0][0] or 0
        return self._version

    def check_upgraded(self) -> None:
        """Raise `LogError` if the log has an older format, which can be read but not written."""
        if (version := self.format_version()) < FORMAT_VERSION:
            advice = 'its owner must upgrade it with "matchlog postgres init"'
            raise LogError(f"{self.name} has format version {version}, and can only be read: {advice}")

    def commit(self, new: Draft) -> Batch:
        return self.commit_all([new])[0]

    def commit_all(self, drafts: Sequence[Draft]) -> list[Batch]:
        for new in drafts:
            check_limits(new)
        self.check_upgraded()
        columns = [[getattr(new, name) for new in drafts] for name in ("id", "writer", "count", "body", "time_ms")]
        ends = list(accumulate((len(new.private) for new in drafts), initial=0))
        parts = [[getattr(row, name) for new in drafts for row in new.private] for name in ("index", "owner", "data")]
        with self._lock:
            batches = [Batch(*row) for row in self._query("write", _APPEND, *columns, ends[:-1], ends[1:], *parts)]
            for batch in batches:
                self._note_head(batch.head)
        self._notifier.notify()
        # The server does not echo a new body.
        return [replace(batch, body=batch.body or new.body) for batch, new in zip(batches, drafts, strict=True)]

    def writer(self, kind: str, name: str) -> str:
        [(writer,)] = self._query("write", "SELECT matchlog.writer(%s, %s)", kind, name)
        return str(writer)

    def head(self) -> Head:
        with self._lock:
            rows = self._query("read", "SELECT position, time_ms, hash FROM matchlog.head")
            if len(rows) != 1:
                raise LogDamaged(self.name, 1, "the record of its head is missing or repeated")
            self._note_head(head := Head(*rows[0]))
        return head

    def batches(self, after: int = 0) -> Iterator[Batch]:
        position = 1
        while True:
            with self._lock:
                page = [Batch(*row) for row in self._query("read", _PAGES[self.format_version()], position, after)]
                if page:
                    self._note_head(page[-1].head)
            yield from page
            if len(page) < _PAGE_BATCHES and sum(len(batch.body) for batch in page) < _PAGE_BYTES:
                return
            position = page[-1].position + 1

    def _is_past(self, position: int) -> bool:
        if self._seen.position <= position and not self._start_watching().poll(_RESPONSE_SECONDS):
            self._notifier.notify()  # The head was not read, so make `wait` try again at once.
        return self._seen.position > position

    def _start_watching(self) -> HeadPoller:
        with self._watch_lock:
            self._check_open()
            if self._watchers is None:
                self._watchers = HeadPoller(self.head), Listener(self._address, self._notifier)
            return self._watchers[0]

    def sees_all_private(self) -> bool:
        if self.format_version() == 1:
            return True
        return bool(self._query("read", "SELECT matchlog.caller_is('admin', 'startd')")[0][0])

    def _stored_private(self, refs: Sequence[PrivateRef]) -> dict[int, bytes]:
        select = "SELECT position, data FROM matchlog.private WHERE position = ANY (%s::bigint[])"
        return dict(self._select(select, [ref.position for ref in refs]))

    def snapshot_positions(self) -> list[int]:
        return [position for (position,) in self._select("SELECT position FROM matchlog.snapshots")]

    def _stored_snapshot(self, position: int) -> bytes | None:
        rows = self._select("SELECT data FROM matchlog.snapshots WHERE position = %s", position)
        return rows[0][0] if rows else None

    def _store_snapshot(self, position: int, data: bytes, dropped: list[int]) -> None:
        if self.format_version() == FORMAT_VERSION:
            self._query("write", "SELECT matchlog.keep_snapshot(%s, %b, %s::bigint[])", position, data, dropped)

    def index_position(self) -> int:
        return next((position for (position,) in self._select("SELECT position FROM matchlog.summary")), 0)

    def summary(self) -> bytes:
        return next((data for (data,) in self._select("SELECT data FROM matchlog.summary")), b"")

    def save_index(self, since: int, position: int, summary: bytes, rows: Sequence[JobRow]) -> bool:
        columns = [[getattr(row, name) for row in rows] for name in JobRow.__struct_fields__]
        is_current = self.format_version() == FORMAT_VERSION
        return is_current and bool(self._query("write", _KEEP_INDEX, since, position, summary, *columns)[0][0])

    def _job_rows(self, column: JobColumn, values: Sequence[object]) -> list[JobRow]:
        select = f"SELECT * FROM matchlog.jobs WHERE {column} = ANY (%b)"
        return [JobRow(*row) for row in self._select(select, list(values))]

    def job_rows_after(self, submitted: int, limit: int) -> list[JobRow]:
        select = "SELECT * FROM matchlog.jobs WHERE submitted > %s ORDER BY submitted LIMIT %s"
        return [JobRow(*row) for row in self._select(select, submitted, limit)]

    def archives(self) -> list[Archive]:
        rows = self._select("SELECT path, position, time_ms, hash FROM matchlog.archives ORDER BY position")
        return [Archive(path, Head(*head)) for path, *head in rows]

    def archived_state(self, archive: Archive) -> bytes:
        return bytes(
            self._select("SELECT state FROM matchlog.archives WHERE position = %s", archive.head.position)[0][0]
        )

    def add_archive(self, archive: Archive, state: bytes) -> None:
        add = "SELECT matchlog.add_archive(ROW(%s::text, %s, %s, %b, %b)::matchlog.archives)"
        self._query("archive", add, archive.path, *astuple(archive.head), state)

    def drop_archived(self, after: int, through: int, kept_private: Sequence[int]) -> None:
        self._query(
            "archive", "SELECT matchlog.drop_archived(%s, %s, %s::bigint[])", after, through, list(kept_private)
        )

    def beat(self, holder: str, actors: Sequence[str]) -> int:
        self.check_upgraded()
        return int(self._query("write", "SELECT matchlog.beat(%s, %s::text[])", holder, list(actors))[0][0])

    def heartbeats(self) -> dict[str, Heartbeat]:
        select = "SELECT *, (extract(epoch FROM clock_timestamp()) * 1000)::bigint - time_ms FROM matchlog.heartbeats"
        return {actor: Heartbeat(*beat) for actor, *beat in self._select(select)}

    def grant(self, role: str, kind: str, name: str | None = None) -> Grant:
        """Let a role's members append as a kind of writer. An actor's `name` defaults to the role's own."""
        if kind == _GROUP:
            return self._grant_group(role, name)
        if kind not in (*RIGHTS, ADMIN):
            raise LogError(f"{kind!r} is not a kind of writer: choose from {', '.join(RIGHTS)}, {ADMIN} and {_GROUP}")
        if kind in ("user", ADMIN) and name:
            raise LogError("only an actor's grant takes a name: people go by their logins")
        name = "" if kind in ("user", ADMIN) else name or role
        insert = "INSERT INTO matchlog.grants VALUES (quote_ident(%s)::regrole, %s, %s) ON CONFLICT DO NOTHING"
        self._query("change the grants of", insert, role, kind, name)
        return Grant(role, kind, name)

    def _grant_group(self, user: str, group: str | None) -> Grant:
        """The fold checks a job's group, so these grants are events."""
        if not group:
            raise LogError("a group's grant needs the group's name: give it with --name")
        if not self._query("read", "SELECT 1 FROM pg_roles WHERE rolname = %s AND rolcanlogin", user):
            raise LogError(f"there is no login {user}: an accounting group is granted to each login by name")
        try:
            check_group_is_known(current_state(self), group)
        except Refused as refusal:
            raise LogError(str(refusal)) from None
        self._append_as_admin([GroupGranted(user, group)])
        return Grant(user, _GROUP, group)

    def revoke(self, role: str, group: str | None = None) -> list[Grant]:
        """Take away all of a role's grants, or one accounting group, from its next call on. Returns what it had."""
        groups = [each for each in self._group_grants() if each.role == role and group in (None, each.name)]
        delete = "DELETE FROM matchlog.grants WHERE pg_get_userbyid(role) = %s RETURNING kind, name"
        rows = [] if group else self._query("change the grants of", delete, role)
        if groups:
            self._append_as_admin([GroupGranted(role, each.name, granted=False) for each in groups])
        return [*(Grant(role, *row) for row in rows), *groups]

    def grants(self) -> list[Grant]:
        select = "SELECT rolname, kind, name FROM matchlog.grants JOIN pg_roles ON oid = role ORDER BY 1, 2, 3"
        return [*(Grant(*row) for row in self._query("read", select)), *self._group_grants()]

    def _group_grants(self) -> list[Grant]:
        groups = current_state(self).groups
        return [Grant(user, _GROUP, group) for user in sorted(groups) for group in groups[user]]

    def _append_as_admin(self, events: Sequence[GroupGranted]) -> None:
        if self.writer(ADMIN, "") != ADMIN:
            raise LogError(f"cannot change the grants of {self.name}: only an admin may")
        self.append(events)

    def close(self) -> None:
        super().close()
        with self._watch_lock:
            self._is_closed = True
            watchers, self._watchers = self._watchers, None
        self._notifier.notify()
        for watcher in watchers or ():
            watcher.stop()
        # A query to a dead server may hold the connection for long. It disconnects when it finds the log closed.
        if self._lock.acquire(timeout=_RESPONSE_SECONDS):
            self._disconnect()
            self._lock.release()

    def _note_head(self, head: Head) -> None:
        if head.position > self._seen.position:
            self._seen = head

    def _select(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Read a table that format 1 lacks."""
        return [] if self.format_version() == 1 else self._query("read", query, *parameters)

    def _query(self, action: str, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Every query is safe to repeat, so one that finds its connection dead gets a second try on a new one."""
        with self._lock:
            was_connected = self._connection is not None
            try:
                cursor = self._connected().execute(query, parameters, binary=True)
                return cursor.fetchall() if cursor.description else []
            except psycopg.Error as error:
                is_lost = self._connection is not None and self._connection.broken
                fault = translate(error, action, self._address)
                self._disconnect()  # With several hosts in the URL, the next connection may find a better one.
            finally:
                if self._is_closed:
                    self._disconnect()
            if was_connected and is_lost:
                return self._query(action, query, *parameters)
            raise fault

    def _check_open(self) -> None:
        if self._is_closed:
            raise LogError(f"{self.name} has been closed")

    def _connected(self) -> Connection:
        self._check_open()
        if self._connection is None:
            self._connection = connect(self._address)
            # Compare hashes, not positions: after a failover, other events may have taken the lost positions.
            if (seen := self._seen).position:
                [(found,)] = self._connection.execute(_HAS_HEAD, [seen.position, seen.hash])
                if not found:
                    self._disconnect()
                    raise LogRewound(self.name, seen.position)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
