"""Backups, archives and repairs, on each store that outlives a process."""

import shutil
import sqlite3
import stat
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from matchlog import connect
from matchlog.events import (
    ClaimGranted,
    ClaimRequested,
    Command,
    CycleCompleted,
    JobExited,
    JobSubmitted,
    MachineAdvertised,
    Match,
    PolicyChosen,
    Share,
    open_log,
)
from matchlog.events.index import IndexedReader
from matchlog.events.logs import LogDamaged, LogError
from matchlog.events.logs.base import ArchiveMissing
from matchlog.events.read_private import revealed_entries
from matchlog.events.reader import current_state
from matchlog.events.upkeep import archive, backup, repair
from matchlog.replay import read_events, verify, why
from matchlog.replay.traces import read_trace
from support.live import local_pool
from support.postgres import server

EVER = 10**10


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return server().new_log().url if request.param == "postgres" else str(tmp_path / "pool.db")


@pytest.fixture
def log(location):
    with open_log(location, create=True) as opened:
        opened.append([PolicyChosen("fcfs", built_in=True), MachineAdvertised("m", 1)])
        yield opened


def submit(log, word, **fields):
    return log.append([JobSubmitted(owner="ann", task=Command(("echo", word), "/"), **fields)])


def run(log, job):
    log.append([CycleCompleted(log.head().position, (Match(job, 1, (Share("m", 1),)),))])
    log.append([ClaimRequested(job, 1), ClaimGranted(job, 1, "m")])
    log.append([JobExited(job, 1, "m", exit_code=int(job[0]))])


def run_jobs(log, first, last):
    for cluster in range(first, last + 1):
        submit(log, f"secret-{cluster}")
        run(log, f"{cluster}.0")


def damage(location, statement):
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            db.execute("SET search_path = matchlog")
            db.execute(statement)
    else:
        with closing(sqlite3.connect(location)) as db, db:
            db.execute(statement.replace("'junk'", "x'6a756e6b'"))


def test_a_backup_has_every_event_and_private_part_and_only_its_owner_can_read_it(log):
    run_jobs(log, 1, 3)
    IndexedReader(log).update()
    done = backup(log, "copy.db")
    with open_log("copy.db") as copy:
        assert (done.digest, list(revealed_entries(copy))) == (log.head().digest, list(revealed_entries(log)))
    with connect("copy.db") as client:
        assert [outcome.exit_code for outcome in client.wait("2")] == [2]
    assert stat.S_IMODE(Path("copy.db").stat().st_mode) == 0o600
    with pytest.raises(LogError, match="never overwritten"):
        backup(log, "copy.db")


def test_a_backup_of_a_damaged_log_fails_and_leaves_no_file(log, location):
    run_jobs(log, 1, 2)
    damage(location, "DELETE FROM private WHERE position = 3")
    with pytest.raises(LogDamaged):
        backup(log, "copy.db")
    assert not list(Path().glob("*copy*"))


def test_a_plain_copy_without_the_journal_has_what_was_acknowledged(tmp_path):
    def copied():
        with open_log(shutil.copy(tmp_path / "pool.db", tmp_path / f"{time.time_ns()}.db")) as copy:
            return copy.head()

    with open_log(tmp_path / "pool.db", create=True) as daemon:
        with open_log(tmp_path / "pool.db") as command:
            head = submit(command, "a").head
        assert copied() == head
        head, deadline = submit(daemon, "b").head, time.monotonic() + 30
        while Path(tmp_path, "pool.db").read_bytes().count(head.hash) < 2:  # Its batch, and the head.
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_archived_events_leave_the_store_and_are_still_read(log, location):
    run_jobs(log, 1, 2)
    first = archive(log, "a.db", before=EVER)
    run_jobs(log, 3, 4)
    whole = list(revealed_entries(log))
    second = archive(log, "b.db", before=EVER)
    assert (first.events, second.events, len(list(log.batches()))) == (12, 10, 1)
    assert not log.stored_private([entry.private for entry in whole if entry.private])
    with open_log(location) as again:
        assert [list(revealed_entries(again, after)) for after in range(23)] == [whole[after:] for after in range(23)]
    with connect(location) as client:
        assert [outcome.exit_code for outcome in client.wait("1", "4.0")] == [1, 4]
    assert len(list(read_events("b.db"))) == len(whole)
    assert archive(log, "c.db", before=EVER).path is None and not Path("c.db").exists()


def test_a_damaged_file_is_not_archived_and_a_stray_archive_stops_no_later_run(tmp_path):
    with open_log(path := tmp_path / "pool.db", create=True) as log:
        submit(log, "a"), submit(log, "b")
    with closing(sqlite3.connect(path)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'heartbeats'")
    whole = path.read_bytes()
    path.write_bytes(whole[: (page - 1) * 4096] + bytes(4096) + whole[page * 4096 :])
    with pytest.raises(LogDamaged):
        archive(path, before=EVER)
    assert list(tmp_path.iterdir()) == [path] and repair(path, tmp_path / "pool-archive-1.db").events == 2
    path.write_bytes(whole)
    assert archive(path, before=EVER).path == str(tmp_path / "pool-archive-2.db")


def test_only_events_before_the_time_are_archived(log):
    run_jobs(log, 1, 1)
    time.sleep(0.01)
    later = submit(log, "b")
    assert archive(log, "a.db", before=later.time_ms / 1000).position == later.position - 1


@pytest.mark.parametrize("age", ["1h", "2:00:00", timedelta(hours=3)])
def test_a_duration_is_an_age(log, age, monkeypatch):
    run_jobs(log, 1, 1)
    assert archive(log, "a.db", before=age).path is None
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 4 * 3600 * 10**9)
    assert archive(log, "a.db", before=age).events == log.head().position


def test_a_pool_runs_on_without_its_archive_and_history_says_where_it_is(log, location, monkeypatch):
    run_jobs(log, 1, 1)
    submit(log, "waiting")
    archive(log, "a.db", before=EVER)
    assert backup(log, "copy.db").archives == repair(log, "new.db").archives == [str(Path("a.db").absolute())]
    Path("elsewhere").mkdir()
    Path("a.db").rename("elsewhere/a.db")
    for each in (location, "copy.db"):
        with connect(each) as client:
            assert [job.command for job in client.queue()] == ["echo waiting"]
            assert client.submit(["true"]) == ["3.0"]
            assert list(current_state(client.log).jobs) == ["2.0", "3.0"]
    with pytest.raises(ArchiveMissing, match=r"a\.db"):
        list(read_events(location))
    monkeypatch.setenv("MATCHLOG_ARCHIVES", "elsewhere")
    assert len(list(read_events(location))) == log.head().position


def test_a_submission_that_is_retried_after_it_was_archived_lands_once(log):
    events = [JobSubmitted(owner="ann")]
    first = log.append(events, batch_id="once")
    head = submit(log, "b").head
    archive(log, "a.db", before=EVER)
    assert (log.append(events, batch_id="once"), log.head()) == (first, head)


def test_a_changed_archive_breaks_the_chain(log, location):
    run_jobs(log, 1, 2)
    archive(log, "a.db", before=EVER)
    damage("a.db", "UPDATE batches SET time_ms = 1 WHERE position = 4")
    with pytest.raises(LogDamaged, match="position 4"):
        list(read_events(location))


async def test_why_verify_and_replay_read_an_archive_made_while_the_pool_ran(location):
    async with local_pool(location) as pool:
        await (await pool.submit(["true"])).wait()
        archive(location, "a.db", before=EVER)
        assert (await (await pool.submit(["true"])).wait()).ok
    for each, jobs in ((location, 2), ("a.db", 1)):
        assert verify(each).ok and why("1.0", each).cycles[-1].placed
        assert len(read_trace(each)) == jobs


def test_only_an_admin_may_copy_or_archive(tmp_path):
    database = server().new_log()
    for kind in ("user", "schedd"):
        url = database.add_role(kind, f"a_{kind}")
        for call in (backup, repair, lambda *arguments: archive(*arguments, before=EVER)):
            with pytest.raises(LogError):
                call(url, tmp_path / "copy.db")
        with open_log(url) as log, pytest.raises(LogError, match="only an admin"):
            log.drop_archived(0, 1, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("statement", ["SELECT 1", "UPDATE batches SET hash = 'junk' WHERE position = 8"])
def test_a_repair_that_loses_nothing_gives_the_same_log(log, location, statement):
    run_jobs(log, 1, 3)
    head = log.head()
    damage(location, statement)
    done = repair(location, "new.db")
    with open_log("new.db") as new:
        assert (done.lost, done.held, new.head()) == ([], [], head)


def test_jobs_keep_their_ids_after_a_lost_submission(log, location):
    run_jobs(log, 1, 3)
    IndexedReader(log).update()
    submit(log, "waiting")
    damage(location, "UPDATE batches SET body = 'junk' WHERE position = 8")
    done = repair(location, "new.db")
    assert ([(loss.first, loss.last) for loss in done.lost], done.lost_jobs, done.held) == ([(8, 8)], ["2.0"], [])
    with connect("new.db") as client:
        assert [outcome.exit_code for outcome in client.wait("1", "3")] == [1, 3]
        assert [(job.id, job.command) for job in client.queue()] == [("4.0", "echo waiting")]


def test_verify_excuses_only_the_cycles_between_a_gap_and_its_repair(log, location):
    run_jobs(log, 1, 1)
    submit(log, "first", cpus=2)  # It holds up the queue, so the next cycle places nothing.
    log.append([CycleCompleted(submit(log, "second").position, ())])
    assert verify(location).ok
    damage(location, "UPDATE batches SET body = 'junk' WHERE position = 8")
    repair(location, "new.db")
    found = verify("new.db")
    assert (found.ok, found.repairs, found.cycles, found.unchecked_cycles) == (True, 1, 2, 1)
    with open_log("new.db") as new:
        wrong = new.append([CycleCompleted(submit(new, "third").position, ())])
    found = verify("new.db")
    assert (found.ok, found.diverged, found.first_divergence.position) == (False, 1, wrong.position)


def test_a_job_whose_exit_was_lost_is_held_and_not_run_again(log, location):
    run_jobs(log, 1, 1)
    submit(log, "waiting")
    submit(log, "waiting")
    damage(location, "UPDATE batches SET body = 'junk' WHERE position = 7")
    assert repair(location, "new.db").held == ["1.0"]


def test_a_job_whose_command_was_lost_is_named(log, location):
    submit(log, "a")
    submit(log, "b")
    damage(location, "UPDATE private SET data = 'junk' WHERE position = 3")
    done = repair(location, "new.db")
    assert done.lost_private == done.held == ["1.0"]
    assert verify("new.db").damage is None


@pytest.mark.parametrize("harm", ["truncated", "zeroed"])
def test_a_repair_reads_past_pages_that_are_gone(tmp_path, harm):
    path = tmp_path / "pool.db"
    with open_log(path, create=True) as log:
        for _ in range(300):
            log.append([JobSubmitted(owner="ann", attrs={"note": f'"{"x" * 900}"'})])
    data = path.read_bytes()
    cut = len(data) // 8192 * 4096
    path.write_bytes(data[:cut] if harm == "truncated" else data[:cut] + bytes(8192) + data[cut + 8192 :])
    done = repair(path, tmp_path / "new.db")
    assert done.lost and done.events > (50 if harm == "truncated" else 270)
    assert done.events + sum(loss.last - loss.first + 1 for loss in done.lost) == 300
    assert verify(tmp_path / "new.db").damage is None
