"""What every store promises, checked on each of them."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import msgspec
import pytest

from matchlog.errors import MatchlogError
from matchlog.events import ClockTicked, JobHeld, JobRemoved
from matchlog.events.batch import MAX_BATCH_EVENTS, Draft, Head, chain, draft, virtual_draft
from matchlog.events.logs import LogError, LogRewound, MemoryLog, open_log
from matchlog.events.logs.base import MAX_LABEL_BYTES
from matchlog.events.read_private import revealed_entries
from matchlog.events.types import Undecodable
from support.postgres import server

SHARED_STORES = ["sqlite", "postgres"]
between_processes = pytest.mark.parametrize("location", SHARED_STORES, indirect=True)


@pytest.fixture(params=["memory", *SHARED_STORES])
def location(request, tmp_path):
    if request.param == "postgres":
        return server().new_database().url
    return str(tmp_path / "pool.db") if request.param == "sqlite" else None


@pytest.fixture
def connect(location):
    """Opens one more connection to the test's log."""
    memory = MemoryLog()
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_log(location, create=True) if location else memory)


@pytest.fixture
def log(connect):
    return connect()


def held(*jobs):
    return [JobHeld(str(job)) for job in jobs]


def jobs(log, after=0):
    return [entry.event.job for entry in log.entries(after)]


def test_a_new_log_is_empty(log):
    assert (log.head(), list(log.entries()), list(log.batches()), list(log.snapshots())) == (Head(), [], [], [])


def test_heartbeats_are_overwritten_and_add_no_event(connect):
    log = connect()
    head = log.append(held("a", "b")).head
    assert log.beat("one", ["negotiator", "startd:m"]) == 2
    before = connect().heartbeats()
    log.beat("two", ["startd:m"])
    after = connect().heartbeats()
    assert {actor: beat.holder for actor, beat in after.items()} == {"negotiator": "one", "startd:m": "two"}
    assert after["startd:m"].time_ms > before["startd:m"].time_ms
    assert after["negotiator"].time_ms == before["negotiator"].time_ms
    assert -5 <= after["negotiator"].age_ms < 60_000
    assert log.head() == head


def test_events_come_back_with_their_stamps(log):
    events = [JobHeld("a", "nul \0, quote ', é, 😀"), JobRemoved("b")]
    first = log.append(events, writer="startd:nœud", batch_id="it's 100%")
    second = log.append(held("c"))
    assert list(log.batches()) == [first, second]
    assert log.head() == second.head
    assert [(e.position, e.batch_position, e.writer, e.time_ms, e.event) for e in revealed_entries(log)] == [
        (1, 1, "startd:nœud", first.time_ms, events[0]),
        (2, 1, "startd:nœud", first.time_ms, events[1]),
        (3, 3, "admin", second.time_ms, JobHeld("c")),
    ]


def test_drafts_that_are_committed_together_land_in_order_and_once(log):
    drafts = [draft(held(*range(size)), f'"{{{size}, \\', f"startd:{size}") for size in (2, 1, 3)]
    first = log.commit(drafts[1])
    batches = log.commit_all(drafts)
    assert [batch.position for batch in batches] == [2, 1, 4] and batches[1] == first
    assert log.commit_all(drafts) == batches and log.commit_all(drafts[:1]) == batches[:1]
    assert (log.head(), jobs(log)) == (batches[2].head, list("001012"))


def test_the_owner_may_be_any_actor_and_as_a_user_is_the_admin(log):
    asked = [("startd", "a"), ("schedd", "b"), ("negotiator", "c"), ("user", "ann"), ("admin", "")]
    writers = [log.writer(kind, name) for kind, name in asked]
    assert writers == ["startd:a", "schedd:b", "negotiator:c", "admin", "admin"]
    assert [log.append(held(1), writer=writer).writer for writer in writers] == writers


def assert_whole_and_in_order(log, writers, batches):
    entries = list(log.entries())
    assert [entry.position for entry in entries] == list(range(1, writers * batches * 2 + 1))
    assert [entry.time_ms for entry in entries] == sorted(entry.time_ms for entry in entries)
    assert [entry.event for entry in entries[::2]] == [entry.event for entry in entries[1::2]]
    for writer in range(writers):
        own = [entry.event.job for entry in entries[::2] if entry.writer == f"startd:{writer}"]
        assert own == [f"{writer}.{number}" for number in range(batches)]
    return entries


def test_racing_threads_leave_one_order_which_a_reader_sees_in_whole_batches(log, connect):
    def write(writer, connection):
        for number in range(20):
            connection.append(held(f"{writer}.{number}") * 2, writer=f"startd:{writer}")

    followed = []
    with ThreadPoolExecutor() as pool:
        writing = pool.map(write, range(4), [log, log, connect(), connect()])
        while len(followed) < 160 and log.wait(len(followed), 10):
            followed += log.entries(len(followed))
            assert len(followed) % 2 == 0
        list(writing)
    assert followed == assert_whole_and_in_order(log, 4, 20)


WRITER = """
import sys
from matchlog.events import JobHeld, open_log
location, writer = sys.argv[1:]
print(flush=True)
input()
with open_log(location, create=True) as log:
    for number in range(30):
        log.append([JobHeld(f"{writer}.{number}")] * 2, writer=f"startd:{writer}")
"""


def run_writers(location, count):
    """Lets go of them together, once each has loaded."""
    commands = [[sys.executable, "-c", WRITER, location, str(writer)] for writer in range(count)]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
        assert [process.wait(60) for process in processes] == [0] * count


@between_processes
def test_racing_processes_start_one_log_and_leave_one_order(location, connect):
    run_writers(location, 3)
    assert_whole_and_in_order(connect(), 3, 30)


def test_a_batch_with_one_bad_event_adds_nothing(log):
    for bad in (JobHeld(7), JobHeld("\ud800")):
        with pytest.raises(MatchlogError, match="cannot append"):
            log.append([JobHeld("good"), bad])
    assert log.append(held(1)).position == 1


def test_a_repeated_id_lands_once_even_in_a_race(log, connect):
    connections = [log, log, connect(), connect()]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda each: [each.append(held(n), batch_id=f"b{n}") for n in range(10)], connections))
    assert results == [list(log.batches())] * 4
    assert log.append(held("other", "events"), batch_id="b3") == results[0][3]
    assert jobs(log) == list("0123456789")


def test_each_writer_has_its_own_ids(log):
    for name in "ab":
        log.append(held(name), writer=f"startd:{name}", batch_id="same")
    assert jobs(log) == ["a", "b"]


def test_time_is_the_clocks_and_never_goes_back(log):
    before_ms = time.time() * 1000
    assert before_ms - 1 <= log.append(held(1)).time_ms <= time.time() * 1000
    future_ms = 2**60 + 1
    log.commit(virtual_draft(held(2), [future_ms], 2))
    assert log.append(held(3)).time_ms == log.commit(virtual_draft(held(4), [5], 4)).time_ms == future_ms


def test_each_hash_covers_the_one_before(log):
    previous = Head().hash
    for number in range(1, 4):
        batch = log.append(held(*range(number)), writer="schedd:é", batch_id=f"ü{number}")
        previous = chain(previous, batch.position, batch.count, batch.time_ms, batch.id, batch.writer, batch.body)
        assert batch.hash == previous
    assert log.head().digest == previous.hex()


def test_equal_virtual_batches_have_one_digest_in_every_store(log):
    reference, altered = MemoryLog(), MemoryLog()
    for each, first_ms in ((log, 10), (reference, 10), (altered, 11)):
        each.commit(virtual_draft(held("a", "b"), [first_ms, 20], 1))
        each.commit(virtual_draft(held("c"), [30], 3))
    assert log.head().digest == reference.head().digest != altered.head().digest
    assert [entry.time_ms for entry in log.entries()] == [10, 20, 30]


def test_reading_starts_at_any_position(log):
    for batch in ("abc", "d", "ef", "ghi"):
        log.append(held(*batch))
    assert ["".join(jobs(log, after)) for after in range(10)] == ["abcdefghi"[after:] for after in range(10)]
    assert [next(log.batches(after)).position for after in range(10)] == [1, 1, 1, 1, 4, 5, 5, 7, 7, 7]
    with pytest.raises(LogRewound, match="position 10"):
        jobs(log, 10)


def test_reading_crosses_pages_while_the_log_grows(log, monkeypatch):
    monkeypatch.setattr("matchlog.events.logs.postgres.log._PAGE_BATCHES", 4)
    sizes = [400_000, 400_000, 400_000, 2_000_000, *[1] * 8]
    for number, size in enumerate(sizes):
        log.append([JobHeld(str(number), "x" * size)])
    reading = log.entries()
    first = next(reading)
    log.append(held("late"))
    assert [len(entry.event.reason) for entry in [first, *reading]][: len(sizes)] == sizes
    assert jobs(log, 2) == [*map(str, range(2, 12)), "late"]


def test_undecodable_events_keep_their_positions(log):
    mixed = msgspec.msgpack.encode(([JobHeld("a"), {"type": "from.the.future"}, JobHeld("b")], []))
    log.commit(Draft("mixed", "admin", 3, mixed))
    log.commit(Draft("noise", "admin", 2, b"\xc1\x00\xff"))
    log.commit(Draft("miscounted", "admin", 1, mixed))
    log.append(held("c"))
    readable = {e.position: e.event.job for e in log.entries() if not isinstance(e.event, Undecodable)}
    assert readable == {1: "a", 3: "b", 7: "c"}
    assert [entry.position for entry in log.entries()] == list(range(1, 8))


def test_snapshots_come_newest_first_and_older_ones_are_thinned(log, connect):
    head = log.append(held(*range(9))).head
    for position in (2, 9, 4, 8, 3, 1):
        log.save_snapshot(position, b"\0at %d" % position)
    log.save_snapshot(8, b"again")
    assert list(connect().snapshots()) == [
        (9, b"\0at 9"),
        (8, b"again"),
        (4, b"\0at 4"),
        (2, b"\0at 2"),
        (1, b"\0at 1"),
    ]
    assert log.head() == head


def test_wait_says_whether_the_head_has_passed(log):
    log.append(held(1, 2))
    started = time.monotonic()
    assert [log.wait(1, 0), log.wait(2, 0), log.wait(2, -1), log.wait(2, 0.05)] == [True, False, False, False]
    assert time.monotonic() - started >= 0.05


def test_an_append_wakes_every_waiter_without_polling(log, connect, monkeypatch):
    monkeypatch.setattr(type(log), "_poll_seconds", lambda _: 60)
    other = connect()
    with ThreadPoolExecutor() as pool:
        waiters = [pool.submit(each.wait, 1, 20) for each in (log, log, other)]
        log.append(held(1))
        time.sleep(0.05)
        assert not any(waiter.done() for waiter in waiters)
        log.append(held(2))
        assert [waiter.result(10) for waiter in waiters] == [True] * 3


@between_processes
def test_wait_sees_another_process(location, log):
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(log.wait, 59, 60)
        run_writers(location, 1)
        assert waiter.result(10)


@between_processes
def test_closing_ends_waiters_and_threads(log):
    threads = set(threading.enumerate())
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(log.wait, 0, 20)
        time.sleep(0.05)
        log.close()
        assert type(waiter.exception(10)) is LogError
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)  # Closing waits only briefly for one that is still connecting.
    assert set(threading.enumerate()) <= threads
    with pytest.raises(LogError, match="closed"):
        log.append(held(1))


def test_limits(log, monkeypatch):
    longest = "é" * (MAX_LABEL_BYTES // 2)
    for label in (longest + "x", "a\0b", "\ud800"):
        with pytest.raises(LogError, match="id must be printable"):
            log.append(held(1), batch_id=label)
        with pytest.raises(LogError, match="writer must be printable"):
            log.append(held(1), writer=label)
    for events in ([], [ClockTicked()] * (MAX_BATCH_EVENTS + 1)):
        with pytest.raises(MatchlogError, match="1 to 1,000,000 events"):
            log.append(events)
    monkeypatch.setattr("matchlog.events.logs.base.MAX_BATCH_BYTES", 100)
    for count, size in ((0, 9), (-1, 9), (10, 9), (1, 101)):
        with pytest.raises(LogError, match="cannot hold"):
            log.commit(Draft("id", "admin", count, bytes(size)))
    assert log.append(held(1), writer=longest, batch_id=longest).position == 1
