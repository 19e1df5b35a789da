"""A log written by a release opens, whole, in every later one."""

import json
import shutil
from typing import get_args

import msgspec
import pytest
import trio
from release.samples import FOLDER, POLICY, contents

from matchlog import connect, open_pool
from matchlog.events import ClockTicked, Event, Undecodable, open_log
from matchlog.events.batch import FORMAT_VERSION, Draft
from matchlog.events.logs import LogError
from matchlog.events.private import placeholder
from matchlog.events.read_private import revealed_entries
from matchlog.replay import read_events, verify, why
from support import postgres
from support.live import ME, PATIENCE

SAMPLES = sorted(path.stem for path in FOLDER.glob("*.db"))
RECORDED_POLICY = str(FOLDER / POLICY)


def copy_of(name, folder):
    return shutil.copy(FOLDER / f"{name}.db", folder)


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.mark.parametrize("name", SAMPLES)
def test_it_folds_to_the_same_state(name, tmp_path):
    with open_log(copy_of(name, tmp_path)) as log:
        assert contents(log) == recorded(name)


@pytest.mark.parametrize("name", SAMPLES)
def test_no_stored_field_is_lost_in_decoding(name, tmp_path):
    with open_log(copy_of(name, tmp_path)) as log:
        stored = [fields for batch in log.batches() for fields in msgspec.msgpack.decode(batch.body)[-2]]
        entries = revealed_entries(log) if log.format_version() == 1 else log.entries()
        for fields, entry in zip(stored, entries, strict=True):
            if fields.get("reason") == "private":
                fields["reason"] = placeholder(entry.position)
            if fields["type"] != "no.such.event":
                assert msgspec.msgpack.decode(msgspec.msgpack.encode(entry.event)) == fields


@pytest.mark.parametrize("snapshots", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_it_verifies_under_the_policy_that_made_it(name, snapshots, tmp_path):
    result, expected = verify(copy_of(name, tmp_path), RECORDED_POLICY, snapshots=snapshots), recorded(name)
    assert (result.damage, result.first_divergence) == (None, None)
    assert (result.digest, result.events, result.cycles) == (expected["digest"], expected["events"], expected["cycles"])
    assert result.refused == len(expected["refused"])


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_postgresql_stamps_the_same_batches_alike(name, tmp_path):
    with open_log(copy_of(name, tmp_path)) as source, open_log(postgres.server().new_log().url) as log:
        for batch in source.batches():
            assert log.commit(Draft(batch.id, batch.writer, batch.count, batch.body, batch.time_ms)) == batch
        assert contents(log) == recorded(name)


def test_a_pool_carries_on_from_an_old_log(tmp_path):
    path = copy_of("v1-live", tmp_path)
    with connect(path) as client:
        assert [job.id for job in client.queue()] == recorded("v1-live")["queue"]
        assert client.submit(["true"]) == ["8.0"]
    assert verify(path, RECORDED_POLICY).ok
    assert why("7.0", path, RECORDED_POLICY).status == "idle"


async def test_the_queued_jobs_of_an_old_log_run_with_their_commands(tmp_path):
    path = copy_of("v1-queued", tmp_path)
    with trio.fail_after(PATIENCE):
        async with open_pool(path, policy=RECORDED_POLICY) as pool:
            jobs = [pool.job(name) for name in recorded("v1-queued")["queue"]]
            pool.register("nap", trio.sleep)
            await pool.add_machine("node1", cpus=1, run_as=ME)
            assert [(await job.wait()).ok for job in jobs] == [True, True]
    assert verify(path, RECORDED_POLICY).ok


def test_an_old_file_is_upgraded_by_its_first_append_and_then_takes_no_old_batch(tmp_path):
    with open_log(copy_of("v1-queued", tmp_path)) as log:
        before = list(log.batches())
        assert "an-argument" in repr(list(revealed_entries(log))) and "an-argument" not in repr(list(log.entries()))
        assert log.format_version() == 1
        log.append([ClockTicked()])
        assert log.format_version() == FORMAT_VERSION and list(log.batches())[:-1] == before
        with pytest.raises(LogError, match="needs a newer matchlog"):
            log.commit(Draft("late", "admin", before[0].count, before[0].body))


def test_every_format_has_samples_on_both_stores():
    for version in range(1, FORMAT_VERSION + 1):
        assert f"v{version}-live" in SAMPLES and (FOLDER / f"v{version}-postgres.sql").exists()


def test_the_samples_hold_every_type_of_event(tmp_path):
    found = {type(fact.event): fact for name in SAMPLES for fact in read_events(copy_of(name, tmp_path))}
    assert found.keys() == set(get_args(Event))
    assert found[Undecodable].refusal
