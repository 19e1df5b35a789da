"""The index by job gives what a whole fold gives, and reads only what it is asked for."""

import pytest
from msgspec.structs import replace

from matchlog import connect
from matchlog.events import ClockTicked, JobHeld, JobRemoved, JobSubmitted, MemoryLog, open_log
from matchlog.events.index import IndexedReader
from matchlog.events.logs import LogUnavailable
from matchlog.events.logs.records import superseded
from matchlog.events.model import HELD, IDLE, REMOVED
from matchlog.events.reader import current_state
from support.postgres import server


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def log(request, tmp_path):
    location = server().new_log().url if request.param == "postgres" else tmp_path / "pool.db"
    with MemoryLog() if request.param == "memory" else open_log(location, create=True) as opened:
        opened.append([JobSubmitted(owner="ann", key=f"key-{number}") for number in range(5)])
        opened.append([JobSubmitted("s\0#7.0", "bob"), JobRemoved("1.1"), JobHeld("1.2")])
        IndexedReader(opened).update()
        yield opened


def statuses(records):
    return {name: record.job.status for name, record in records.items()}


def test_jobs_are_found_by_id_cluster_and_key_before_and_after_a_save(log):
    log.append([JobRemoved("1.3"), JobSubmitted(owner="ann", key="new")])
    for _ in range(2):
        reader = IndexedReader(log)
        reader.catch_up()
        assert statuses(reader.find(["1.1", "2.0", "7.0", "s\0#7.0"])) == {"1.1": REMOVED, "2.0": IDLE, "s\0#7.0": IDLE}
        assert list(statuses(reader.find([], ["1"])).values()) == [IDLE, REMOVED, HELD, REMOVED, IDLE]
        found = reader.find_keys([("ann", "key-1"), ("ann", "new"), ("bob", "key-0")])
        assert [record.job.id for record in found.values()] == ["1.1", "2.0"]
        assert reader.counts() == {"idle": 4, "held": 1}
        assert dict(reader.state.jobs) == current_state(log).jobs
        reader.save()


def test_a_reader_that_the_index_has_overtaken_still_folds_each_event_rightly(log):
    folding, listing, before = IndexedReader(log), IndexedReader(log), current_state(log).jobs
    log.append([JobHeld("1.0"), JobRemoved("1.0"), JobRemoved("1.0")])
    IndexedReader(log).update()
    assert [bool(fact.refusal) for fact in folding.advance()] == [False, False, True]
    assert dict(listing.state.jobs) == before


def test_an_older_save_does_not_replace_a_newer_one(log):
    slow = IndexedReader(log)
    log.append([JobHeld("1.0")])
    slow.catch_up()
    log.append([JobRemoved("1.0")])
    IndexedReader(log).update()
    slow.save()
    assert statuses(IndexedReader(log).find(["1.0"])) == {"1.0": REMOVED}


def test_a_failed_look_up_skips_no_event(log, monkeypatch):
    def fail(*arguments):
        raise LogUnavailable("it is away")

    reader = IndexedReader(log)
    log.append([JobHeld("1.0")])
    with monkeypatch.context() as patch, pytest.raises(LogUnavailable):
        patch.setattr(log, "job_rows", fail)
        reader.apply(next(log.entries(reader.state.position)))
    assert reader.catch_up().jobs["1.0"].status is HELD


def test_a_damaged_summary_is_ignored_and_replaced(log):
    position = log.index_position()
    log.save_index(position, position, b"junk", [])
    assert dict(IndexedReader(log).catch_up().jobs) == current_state(log).jobs
    log.append([ClockTicked()])
    IndexedReader(log).update()
    assert IndexedReader(log).state.position == position + 1


def test_a_damaged_record_is_read_from_the_log(log):
    [row], position = log.job_rows("name", [b"1.0"]), log.index_position()
    log.save_index(position, position, log.summary(), [replace(row, record=row.record.replace(b"ann", b"bob"))])
    assert IndexedReader(log).state.jobs["1.0"].owner == "ann"


def test_commands_on_one_job_read_one_row_of_a_long_queue(log, monkeypatch):
    with connect(log) as client:
        client.submit(["true"], count=1_500)
    rows, job_rows = [], log.job_rows
    monkeypatch.setattr(log, "job_rows", lambda *query: rows.extend(found := job_rows(*query)) or found)
    with connect(log) as client:
        assert client.status().jobs == {"held": 1, "idle": 1_504}
        assert [job.id for job in client.queue("2.700")] == ["2.700"]
        assert not client.remove("2.700")[0].refusal
        assert client.wait("2.700")[0].status is REMOVED
    assert len(rows) == 1


def test_a_user_cannot_write_the_index():
    with open_log(server().new_log().add_role("user", "ann")) as log:
        assert not log.save_index(0, 0, b"forged", []) and log.summary() == b""


def test_any_position_has_a_snapshot_at_a_distance_that_follows_its_age():
    kept = []
    for position in range(2_000, 2_000_001, 2_000):
        kept = sorted({*kept, position}.difference(superseded([*kept, position])))
    assert len(kept) < 25
    for position in range(2_000, 2_000_000, 7_001):
        assert position - max(each for each in kept if each <= position) <= 2 * (2_000_000 - position) + 2_000
