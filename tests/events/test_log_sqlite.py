"""What only a log in a file can meet: other files, damage, permissions and killed writers."""

import os
import random
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from matchlog.events import JobHeld
from matchlog.events.logs import (
    LogDamaged,
    LogError,
    LogUnavailable,
    SqliteLog,
    open_log,
    sqlite_connection,
    sqlite_file,
)
from matchlog.events.logs.sqlite_file import has_wal_race


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pool.db"


def fill(path, batches=3):
    """Batches of two events, so they start at positions 1, 3, 5 and so on."""
    with SqliteLog.create(path) as log:
        for number in range(batches):
            log.append([JobHeld(f"job{number}", "why " * 20)] * 2)
        log.save_snapshot(2, b"state")
        return list(log.entries())


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_racing_first_opens_share_one_log(tmp_path):
    together = threading.Barrier(4)

    def open_and_append(path):
        together.wait(30)
        with open_log(path, create=True) as log:
            return log.append([JobHeld("a")]).position

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(10):
            assert sorted(pool.map(open_and_append, [tmp_path / f"{attempt}.db"] * 4)) == [1, 2, 3, 4]


@pytest.mark.parametrize(("kind", "journal"), [("nfs", "delete"), ("nfs4", "delete"), ("ext4", "wal")])
def test_wal_is_never_used_on_a_network_file_system(path, monkeypatch, caplog, kind, journal):
    monkeypatch.setattr(sqlite_file, "_mounts", lambda: [("/", "xfs"), (str(path.parent.resolve()), kind)])
    open_log(path, create=True).close()
    assert sql(path, "PRAGMA journal_mode") == [(journal,)]
    assert (str(path) in caplog.text and "local disk" in caplog.text) == (journal == "delete")


@pytest.mark.parametrize("was_empty_file", [False, True])
def test_the_log_and_its_journal_are_private(path, was_empty_file):
    if was_empty_file:
        path.touch(0o666)
    with open_log(path, create=True) as log:
        log.append([JobHeld("a")])
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def test_a_log_is_never_overwritten(path):
    entries = fill(path)
    with pytest.raises(LogError, match="never overwritten"):
        SqliteLog.create(path)
    with open_log(path, create=True) as log:
        assert list(log.entries()) == entries


def test_a_missing_log_is_not_created_by_reading(path):
    with pytest.raises(LogError, match="no such log"):
        open_log(path)
    assert not path.exists()


NOT_LOGS = {
    "empty": (lambda path: path.touch(), "not a matchlog log"),
    "one byte": (lambda path: path.write_text("\n"), "not a matchlog log"),
    "text": (lambda path: path.write_text("1 0 5 100 4\n" * 99), "not a matchlog log"),
    "binary": (lambda path: path.write_bytes(random.Random(1).randbytes(9000)), "not a matchlog log"),
    "another database": (lambda path: sql(path, "CREATE TABLE batches (x)"), "not a matchlog log"),
    "another database with no tables": (lambda path: sql(path, "PRAGMA user_version = 1"), "not a matchlog log"),
    "truncated": (lambda path: (fill(path), os.truncate(path, 6000)), "truncated"),
    "newer": (lambda path: (fill(path), sql(path, "PRAGMA user_version = 3")), "version 3, which needs a newer"),
}


@pytest.mark.parametrize("case", NOT_LOGS)
def test_a_file_that_is_not_a_log_is_left_untouched(path, case):
    make, cause = NOT_LOGS[case]
    make(path)
    before = (path.read_bytes(), path.stat().st_mode)
    for create in (False, True) if case != "empty" else (False,):
        with pytest.raises(LogError, match=cause) as refusal:
            open_log(path, create=create)
        assert str(path) in str(refusal.value)
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(path.parent.iterdir()) == [path]


READER = """
import os, sys, tempfile
from matchlog.events import JobHeld, LogError, open_log
if os.geteuid() == 0:  # Permissions do not bind root.
    os.setuid(65534)
with tempfile.TemporaryDirectory() as folder:
    with open_log(f"{folder}/pool.db", create=True) as log:
        log.append([JobHeld("a")])
    os.chmod(folder, 0o500)
    with open_log(f"{folder}/pool.db") as log:
        print([entry.event.job for entry in log.entries()])
        try:
            log.append([JobHeld("b")])
        except LogError as error:
            print(type(error).__name__, error)
"""


def test_a_live_pools_log_can_be_read_in_a_read_only_folder():
    done = subprocess.run([sys.executable, "-c", READER], capture_output=True, text=True, timeout=60)
    assert done.stdout.startswith("['a']\nLogError cannot write"), done.stderr


def outcome_of_reading(path, entries, after):
    read = []
    try:
        with open_log(path) as log:
            read.extend(log.entries(after))
            list(log.snapshots())
            log.check_storage()
    except LogDamaged as damage:
        assert read == entries[after : after + len(read)]
        assert 1 <= damage.position <= after + len(read) + 1
        assert "\n" not in str(damage)
        return "damaged"
    except LogError:
        return "refused"
    assert read == entries[after:]
    return "harmless"


@pytest.mark.slow
def test_a_flipped_byte_is_harmless_or_reported_with_a_position(path):
    entries = fill(path)
    whole = path.read_bytes()
    in_use = [offset for offset in range(len(whole)) if any(whole[max(0, offset - 2) : offset + 3])]
    chance = random.Random(1)
    outcomes = {}
    for offset in {*chance.sample(in_use, 500), *range(100), *range(0, len(whole), 211), whole.index(b"job1")}:
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1 << chance.randrange(8)]) + whole[offset + 1 :])
        outcomes[offset] = outcome_of_reading(path, entries, after=chance.choice([0, 3]))
    # The header says what the file is. Once that is wrong, there is no log in which to give a position.
    assert {outcome for offset, outcome in outcomes.items() if offset >= 100} == {"harmless", "damaged"}
    assert outcomes[whole.index(b"job1")] == "damaged"


@pytest.mark.parametrize("position", [1, 3, 5])
def test_a_missing_batch_is_named(path, position):
    fill(path)
    sql(path, f"DELETE FROM batches WHERE position = {position}")
    with open_log(path) as log:
        for after in range(position + 1):
            with pytest.raises(LogDamaged, match=f"to {position + 1} are missing") as damage:
                list(log.entries(after))
            assert damage.value.position == position


@pytest.mark.parametrize("count", [-126, 1, 3, 2**40])
@pytest.mark.parametrize("after", [3, 4])
def test_damage_where_a_reader_resumes_is_placed_at_its_batch(path, count, after):
    fill(path)
    sql(path, f"UPDATE batches SET count = {count} WHERE position = 3")
    with open_log(path) as log, pytest.raises(LogDamaged, match=r"damaged at position [34]:"):
        next(log.entries(after))


def test_a_page_that_leads_back_to_earlier_batches_repeats_no_event(path, monkeypatch):
    entries = fill(path)
    with open_log(path) as log:
        first, second, _ = log.batches()
        monkeypatch.setattr(log, "batches", lambda after: iter([first, second, first, second]))
        read = []
        with pytest.raises(LogDamaged):
            read.extend(log.entries(2))
    assert read == entries[2:4]


@pytest.mark.parametrize("position", [0, 2, 3, 9, -1])
def test_a_wrong_head_is_damage(path, position):
    fill(path)
    sql(path, f"UPDATE head SET position = {position}")
    for after in (0, 5):
        with open_log(path) as log, pytest.raises(LogDamaged):
            list(log.entries(after))


@pytest.mark.parametrize(
    ("version", "has_race"),
    [("3.40.1", 1), ("3.44.6", 0), ("3.45.0", 1), ("3.50.6", 1), ("3.50.7", 0), ("3.51.2", 1), ("3.51.3", 0)],
)
def test_a_damage_report_mentions_the_wal_race_of_old_versions(path, monkeypatch, version, has_race):
    fill(path)
    os.truncate(path, 6000)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    with pytest.raises(LogDamaged) as damage:
        open_log(path)
    assert ("rare race" in str(damage.value)) == has_wal_race(sqlite3.sqlite_version_info) == has_race


def test_a_busy_or_full_log_is_unavailable_and_the_retry_lands_once(path, monkeypatch):
    monkeypatch.setattr(sqlite_connection, "_BUSY_SECONDS", 0.01)
    events = [JobHeld("a", "x" * 50_000)]
    with open_log(path, create=True) as log, closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(LogUnavailable, match="locked"):
            log.append(events, batch_id="one")
        other.execute("ROLLBACK")
        log._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(LogUnavailable, match="full"):
            log.append(events, batch_id="one")
        log._db.execute("PRAGMA max_page_count = 1000")
        log.append(events, batch_id="one")
        assert [entry.event for entry in log.entries()] == events


def test_commits_are_synced_which_no_kill_can_show(path):
    with open_log(path, create=True) as log:
        assert log._value("PRAGMA synchronous") == 2


ENDLESS_WRITER = """
import os, sys
from matchlog.events import JobHeld, open_log
log = open_log(sys.argv[1], create=True)
while True:
    batch = log.append([JobHeld("a", "x" * 3000)] * 3)
    os.write(1, b"%d %s\\n" % (batch.position, batch.hash.hex().encode()))
"""


def test_kill_9_loses_nothing_that_was_acknowledged(path):
    acknowledged = set()
    for appends in (1, 7, 40, 150):
        with subprocess.Popen(
            [sys.executable, "-c", ENDLESS_WRITER, path], stdout=subprocess.PIPE, text=True
        ) as writer:
            acknowledged.update(writer.stdout.readline() for _ in range(appends))
            writer.kill()
            acknowledged.update(writer.stdout)
        with open_log(path) as log:
            assert acknowledged <= {f"{batch.position} {batch.hash.hex()}\n" for batch in log.batches()}
            assert len(list(log.entries())) == log.head().position == 3 * len(list(log.batches()))
            log.check_storage()
