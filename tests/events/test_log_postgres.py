"""What only a log on a server can meet: open transactions, lost connections, crashes and failovers."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from matchlog.events import JobHeld
from matchlog.events.batch import draft
from matchlog.events.logs import LogDamaged, LogError, LogRewound, LogUnavailable, is_log, open_log
from support.postgres import server, sql

HERE = "datname = current_database() AND application_name = 'matchlog'"
LISTENERS = f"SELECT pid FROM pg_stat_activity WHERE {HERE} AND query LIKE 'LISTEN%' AND state = 'idle'"


@pytest.fixture
def database():
    return server().new_log()


@pytest.fixture
def log(database):
    with open_log(database.url) as log:
        yield log


def jobs(log):
    return [entry.event.job for entry in log.entries()]


def eventually(look):
    deadline = time.monotonic() + 20
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def append_by_hand(connection, job):
    body = draft([JobHeld(job)], job, "admin").body
    connection.execute("SELECT matchlog.append(%s, 'admin', 1, %s, NULL, NULL)", (job, body))


@pytest.mark.parametrize(("ending", "expected"), [("commit", ["slow", "quick"]), ("rollback", ["quick"])])
def test_a_reader_never_skips_a_late_commit(database, log, ending, expected):
    with ThreadPoolExecutor() as pool, open_log(database.url) as quick, psycopg.connect(database.url) as slow:
        append_by_hand(slow, "slow")
        appending = pool.submit(quick.append, [JobHeld("quick")])
        eventually(lambda: database.sql(f"SELECT FROM pg_stat_activity WHERE {HERE} AND wait_event_type = 'Lock'"))
        seen = list(log.entries())
        assert not seen and not quick.wait(0, 0.01)
        getattr(slow, ending)()
        while len(seen) < len(expected) and log.wait(len(seen), 10):
            seen += log.entries(len(seen))
        assert appending.result(10).position == len(expected)
    assert [entry.event.job for entry in seen] == jobs(log) == expected


def test_a_subscriber_that_loses_its_listener_misses_nothing_and_listens_again(database, log):
    assert not log.wait(0, 0)
    [(listener,)] = eventually(lambda: database.sql(LISTENERS))
    event = JobHeld("large", "x" * 20_000)
    with ThreadPoolExecutor() as pool, open_log(database.url) as writer:
        waiter = pool.submit(log.wait, 0, 20)
        database.sql("SELECT pg_terminate_backend(%s)", listener)
        writer.append([event])
        assert waiter.result(10)
    assert [entry.event for entry in log.entries()] == [event]
    eventually(lambda: database.sql(LISTENERS) not in ([], [(listener,)]))


def test_polling_finds_an_append_that_no_notification_announced(database, log, monkeypatch):
    monkeypatch.setattr("matchlog.events.logs.postgres.notify.Listener._run", lambda _: None)
    with ThreadPoolExecutor() as pool, open_log(database.url) as writer:
        waiter = pool.submit(log.wait, 0, 20)
        time.sleep(0.05)
        writer.append([JobHeld("a")])
        assert waiter.result(10)


def test_a_process_holds_two_connections_at_most(database, log):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: (log.append([JobHeld("a")]), log.wait(99, 0.01), jobs(log)), range(8)))
    eventually(lambda: database.sql(LISTENERS))
    assert database.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {HERE}") == [(2,)]


def test_an_append_is_durable_whatever_the_session_says(database):
    with psycopg.connect(database.url, options="-c synchronous_commit=off") as connection:
        append_by_hand(connection, "a")
        assert connection.execute("SHOW synchronous_commit").fetchall() == [("on",)]


def test_a_stricter_default_isolation_fails_no_append(database):
    database.sql(f"ALTER DATABASE {database.name} SET default_transaction_isolation = serializable")
    with open_log(database.url) as one, open_log(database.url) as two, ThreadPoolExecutor() as pool:
        list(pool.map(lambda log: [log.append([JobHeld("a")]) for _ in range(20)], (one, two)))
        assert one.head().position == 40


def test_a_crash_loses_nothing_and_the_log_reconnects(database, log):
    with open_log(f"{database.url}?options=-c%20synchronous_commit%3Doff") as hasty:
        first = hasty.append([JobHeld("a")], batch_id="a")
        server().stop(crash=True)
        try:
            with pytest.raises(LogUnavailable, match="cannot connect"):
                hasty.append([JobHeld("b")], batch_id="b")
        finally:
            server().start()
        assert hasty.append([JobHeld("a")], batch_id="a") == first
        hasty.append([JobHeld("b")], batch_id="b")
    assert jobs(log) == ["a", "b"]  # This one slept through it, and never sees a fault.


def test_a_frozen_server_is_an_error_and_the_retry_lands_once(database, log, monkeypatch):
    backend = log._connection.info.backend_pid
    os.kill(backend, signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch, pytest.raises(LogUnavailable, match="no answer"):
            patch.setattr("matchlog.events.logs.postgres.connection.SILENCE_SECONDS", 0.2)
            log.append([JobHeld("a")], batch_id="a")
    finally:
        os.kill(backend, signal.SIGCONT)
    log.append([JobHeld("a")], batch_id="a")
    eventually(lambda: not database.sql("SELECT FROM pg_stat_activity WHERE pid = %s", backend))
    assert jobs(log) == ["a"]


def test_a_frozen_server_holds_up_neither_a_wait_nor_a_close(database, log, monkeypatch):
    monkeypatch.setattr("matchlog.events.logs.postgres.log._RESPONSE_SECONDS", 0.1)
    monkeypatch.setattr("matchlog.events.logs.postgres.connection.SILENCE_SECONDS", 600)
    backend = log._connection.info.backend_pid
    with ThreadPoolExecutor() as pool:
        os.kill(backend, signal.SIGSTOP)
        try:
            assert not pool.submit(log.wait, 0, 0.1).result(15)
            pool.submit(log.close).result(15)
        finally:
            os.kill(backend, signal.SIGCONT)
    eventually(lambda: not database.sql(f"SELECT FROM pg_stat_activity WHERE {HERE}"))


@pytest.mark.parametrize(
    ("complaint", "may_pass"),
    [("Operation not permitted", True), ("No route to host", True), ('role "ann" is not permitted to log in', False)],
)
def test_a_firewall_is_worth_retrying_and_a_barred_login_is_not(monkeypatch, complaint, may_pass):
    def refuse(*arguments, **options):
        raise psycopg.OperationalError(f"connection failed: {complaint}")

    monkeypatch.setattr("matchlog.events.logs.postgres.connection.Connection.connect", refuse)
    with pytest.raises(LogError, match=complaint) as raised:
        open_log("postgresql://ann@127.0.0.1/pool")
    assert isinstance(raised.value, LogUnavailable) is may_pass


def test_connecting_to_a_silent_port_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(LogUnavailable, match="timeout"):
        open_log(f"postgresql://ann@127.0.0.1:{silent.getsockname()[1]}/pool?connect_timeout=2")


@pytest.mark.skipif(sys.platform != "linux", reason="TCP_USER_TIMEOUT is Linux's")
def test_the_kernel_is_told_to_give_up_on_a_partition(log):
    with socket.socket(fileno=os.dup(log._connection.fileno())) as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 10_000
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 5


@pytest.mark.parametrize("appended_since", [0, 1, 3])
def test_a_reader_that_is_ahead_after_a_failover_is_stopped(database, log, appended_since):
    kept = log.append([JobHeld("kept")])
    log.append([JobHeld("lost")])
    database.sql("DELETE FROM matchlog.batches WHERE position > 1")
    database.sql("UPDATE matchlog.head SET position = 1, time_ms = %s, hash = %s", kept.time_ms, kept.hash)
    database.sql(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {HERE}")
    with open_log(database.url) as fresh:
        for _ in range(appended_since):
            fresh.append([JobHeld("new")])
        for use in (lambda: log.wait(2, 0), lambda: list(log.entries(2)), lambda: log.append([JobHeld("stale")])):
            with pytest.raises(LogRewound, match=r"ahead of postgresql://.* position 2: after a failover"):
                use()
        assert jobs(fresh) == ["kept"] + ["new"] * appended_since


def test_a_server_that_takes_no_writes_is_unavailable(database):
    with open_log(f"{database.url}?options=-c%20default_transaction_read_only%3Don") as log:
        with pytest.raises(LogUnavailable, match="read-only"):
            log.append([JobHeld("a")])
        assert jobs(log) == []


def test_an_edited_row_is_damage(database, log):
    for job in "abc":
        log.append([JobHeld(job)])
    database.sql("UPDATE matchlog.batches SET writer = 'user:ann' WHERE position = 2")
    with pytest.raises(LogDamaged, match="position 2"):
        jobs(log)


def test_a_database_without_a_log_of_this_format_is_refused():
    database = server().new_database()
    assert is_log(database.url)
    with pytest.raises(LogError, match="no log in this database"):
        open_log(database.url)
    sql(database.url, "CREATE SCHEMA matchlog CREATE TABLE scores (goals int)")
    with pytest.raises(LogError, match="not a matchlog log"):
        open_log(database.url, create=True)
    sql(database.url, "CREATE TABLE matchlog.format AS SELECT 3 AS version")
    with pytest.raises(LogError, match="needs a newer matchlog"):
        open_log(database.url, create=True)


def test_without_psycopg_the_message_names_the_extra():
    program = "import sys; sys.modules['psycopg'] = None; from matchlog.cli import main; main()"
    command = [sys.executable, "-c", program, "verify", server().url()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'needs the "postgres" extra' in done.stderr
