"""The trust model of a log on PostgreSQL: roles decide who may append what, and passwords stay secret."""

import traceback

import psycopg
import pytest

from matchlog.events import JobHeld, JobRemoved, JobSubmitted
from matchlog.events.batch import draft, virtual_draft
from matchlog.events.fold import facts
from matchlog.events.logs import LogError, SqliteLog, is_log, open_log
from matchlog.events.logs.base import LogAccessDenied
from support.commands import matchlog
from support.postgres import server, sql

EVENTS = [JobHeld("1.0")]


@pytest.fixture(scope="module")
def database():
    database = server().new_database()
    # A generous default, which the log must not inherit.
    sql(database.url, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
    sql(database.url, "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC")
    open_log(database.url, create=True).close()
    server().create_role("guest")
    for kind, name in (("user", "ann"), ("user", "bob"), ("startd", "n1"), ("schedd", "s1"), ("admin", "boss")):
        database.add_role(kind, name)
    database.add_role("startd", "rack_*", role="rack")
    database.add_role("negotiator", "*", role="central")
    return database


@pytest.fixture(scope="module")
def url(database):
    return lambda role: server().url(role, database.name)


@pytest.mark.parametrize(
    ("role", "claimed", "stamped"),
    [
        ("ann", "user:ann", "user:ann"),
        ("ann", "user:bob", "user:ann"),
        ("ann", "admin", "user:ann"),
        ("ann", "admin:x", "user:ann"),
        ("n1", "startd:n1", "startd:n1"),
        ("rack", "startd:rack_7", "startd:rack_7"),
        ("s1", "schedd:s1", "schedd:s1"),
        ("central", "negotiator:host:42", "negotiator:host:42"),
        ("boss", "admin", "admin"),
    ],
)
def test_the_server_stamps_the_writer(url, role, claimed, stamped):
    with open_log(url(role)) as log:
        kind, _, name = claimed.partition(":")
        batch = log.append(EVENTS, writer=claimed)
        assert log.writer(kind, name) == batch.writer == list(log.entries())[-1].writer == stamped


@pytest.mark.parametrize(
    ("role", "claims"),
    [
        ("ann", "startd:ann schedd:s1 negotiator:x replay replay:x ADMIN :"),
        ("n1", "startd:n2 startd:n10 startd:* startd schedd:n1 user:n1 admin"),
        ("rack", "startd:n1 startd:rackx7"),
    ],
)
def test_a_role_cannot_append_as_what_it_was_not_granted(url, role, claims):
    with open_log(url(role)) as log:
        head = log.head()
        for claimed in claims.split():
            with pytest.raises(LogError, match=f"the role {role} may not append as") as refusal:
                log.append(EVENTS, writer=claimed)
            assert type(refusal.value) is LogAccessDenied  # Retrying would not help.
        assert log.head() == head


def test_a_user_cannot_act_as_another_or_take_anothers_batch_id(url):
    with open_log(url("ann")) as ann, open_log(url("bob")) as bob:
        bob.append([JobSubmitted(id="forged", owner="ann")], writer="user:ann", batch_id="next")
        ann.append([JobSubmitted(id="anns", owner="ann")], batch_id="next")
        bob.append([JobRemoved("anns")])
        assert [bool(fact.refusal) for fact in facts(bob.entries())][-3:] == [True, False, True]


def test_only_an_admin_chooses_a_time(url):
    with open_log(url("ann")) as log, pytest.raises(LogError, match="only an admin may choose the time"):
        new = draft(EVENTS, "timed", "user:ann")
        log.commit(type(new)(new.id, new.writer, new.count, new.body, 2**50))
    with open_log(url("central")) as log, pytest.raises(LogError, match="may not append as replay"):
        log.commit(virtual_draft(EVENTS, [2**50], 1))


def test_only_the_pools_own_services_save_snapshots(url):
    for position, role in enumerate(["boss", "central", "s1", "ann", "n1"]):
        with open_log(url(role)) as log:
            log.save_snapshot(position, role.encode())
            saved = [data for _, data in log.snapshots()]
    assert saved == [b"s1", b"central", b"boss"]


@pytest.mark.parametrize("role", ["ann", "boss"])
def test_nobody_but_the_owner_can_write_the_tables(url, role):
    writes = ["INSERT INTO {} DEFAULT VALUES", "DELETE FROM {}", "TRUNCATE {}", "DROP TABLE {}", "LOCK {}"]
    tables = ["batches", "head", "snapshots", "grants", "format", "private", "originals"]
    statements = [write.format(f"matchlog.{table}") for write in writes for table in tables]
    statements += ["UPDATE matchlog.head SET time_ms = 0", "CREATE TABLE matchlog.mine ()", "SET ROLE pool_owner"]
    with psycopg.connect(url(role), autocommit=True) as connection:
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege), connection.transaction():
                connection.execute(statement)


def test_the_server_checks_limits_for_itself(url):
    with psycopg.connect(url("ann"), autocommit=True) as connection:
        for batch_id, count, body in (("a", 0, b"x"), ("a", 2, b"x"), ("a", None, b"x"), ("a" * 513, 1, b"x")):
            with pytest.raises(psycopg.errors.InvalidParameterValue):
                connection.execute(
                    "SELECT matchlog.append(%s, 'user:ann', %s, %s, NULL, NULL)", (batch_id, count, body)
                )


def test_setting_up_a_group_from_the_command_line():
    database = server().new_database()
    group = "Lab's users; --"
    server().create_role(group)
    server().create_role("cy")
    server().sql(f'GRANT "{group}" TO cy')
    member = server().url("cy", database.name)

    def run(*arguments, url=database.url):
        return matchlog("postgres", *arguments, "--log", url)

    assert run("init", url=member).is_refusal("permission denied")
    assert run("init").status == run("init").status == run("grant", group, "user").status == 0
    assert run("grants", "--json").json == {"grants": [{"role": group, "kind": "user", "name": ""}]}
    assert run("grant", "cy", "admin", url=member).is_refusal("permission denied")
    assert run("grant", "nobody", "user").is_refusal("nobody", "does not exist")
    assert run("grant", "cy", "replay").is_refusal("not a kind of writer")
    assert run("grant", "cy", "user", "--name", "ann").is_refusal("only an actor")
    assert run("revoke", "cy").is_refusal("no grants of its own")
    with open_log(member) as log:
        assert log.append(EVENTS).writer == "user:cy"
        assert group in run("revoke", group).out
        with pytest.raises(LogError, match="may not append as a user"):
            log.append(EVENTS)


def test_a_logs_name_has_no_password(database, url):
    place = f"127.0.0.1:{server().port}/{database.name}"
    for address in (url("ann"), f" POSTGRES://ann@{place}?password={server().password}\n"):
        with open_log(address) as log:
            assert log.name == f"postgresql://ann@{place}"
            assert server().password not in repr(vars(log))


def assert_refused_in_secret(address, cause):
    assert is_log(address)
    for attempt in (open_log, SqliteLog.create):
        with pytest.raises(LogError, match=cause if attempt is open_log else "must be a file") as refusal:
            attempt(address)
        assert type(refusal.value) is LogError
        assert "sesame" not in "".join(traceback.format_exception(refusal.value)) + repr(refusal.value)
    for command in (["verify"], ["inspect"], ["events", "--log"], ["postgres", "init", "--log"]):
        result = matchlog(*command, address)
        assert result.is_refusal(cause) and "sesame" not in result.out + result.err


@pytest.mark.parametrize(
    "template", ["ann:sesame@{}", "ann:sesame%40%2F@{}", "ann@{}?password=sesame", "ann@{}?pass%77ord=sesame"]
)
def test_a_wrong_password_is_not_repeated(database, template):
    address = "postgresql://" + template.format(f"127.0.0.1:{server().port}/{database.name}")
    assert_refused_in_secret(address, "authentication failed")


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:open@sesame@host/pool",
        "postgresql://ann:12/sesame@host/pool",
        "postgresql://ann:open?sesame@host/pool",
        "postgresql://ann:sesame%zz@host/pool",
        "postgresql://ann:sesame%ff@host/pool",
        "postgresql://ann:sesame\0@host/pool",
        "postgresql://ann:sesame/pool",
        "postgresql://ann:sesame@[::1/pool",
        "postgresql://host:5432?password=open@sesame",
        "postgresql://host/pool?password=open&sesame",
        "postgresql://host/pool?pasword=sesame",
        "postgresql://host/pool&password=sesame",
        "postgresql:/ann:sesame@host/pool",
        "postgresql+psycopg://ann:sesame@host/pool",
        "postgress://ann:sesame@host/pool",
        "'postgresql://ann:sesame@host/pool'",
        "ann:sesame@host/pool",
        "host=host password=sesame",
    ],
)
def test_a_malformed_address_is_neither_tried_nor_repeated(address, monkeypatch):
    monkeypatch.setattr("matchlog.events.logs.postgres.log.connect", lambda _: pytest.fail("it tried to connect"))
    assert_refused_in_secret(address, "malformed")
