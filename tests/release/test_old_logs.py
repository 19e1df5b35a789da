"""A log written by a release opens, whole, in every later one."""

import json
import shutil
from typing import get_args

import msgspec
import pytest
from release.samples import FOLDER, POLICY, contents

from matchlog import connect
from matchlog.events import Event, Undecodable, open_log
from matchlog.events.batch import Draft
from matchlog.events.private import placeholder
from matchlog.events.revealing import revealed_entries
from matchlog.replay import read_events, verify, why
from support import postgres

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


def test_the_samples_hold_every_type_of_event(tmp_path):
    found = {type(fact.event): fact for name in SAMPLES for fact in read_events(copy_of(name, tmp_path))}
    assert found.keys() == set(get_args(Event))
    assert found[Undecodable].refusal
