"""Machines from a description, a dump or the trace."""

import pytest

from matchlog.errors import MatchlogError
from support.samples import SAMPLES, read, sample

DUMP = sample("status.long")
SIZES = [(8, {"memory": 32768}), (1, {"memory": 2048})]


def sizes(machines):
    return [(each.cpus, each.resources) for each in read(SAMPLES / "history.raw", machines=machines).machines]


def test_a_size_description_gives_machines():
    assert sizes("2x8, 1X32:mem=1GB:gpus=4") == [(8, {}), (8, {}), (32, {"gpus": 4, "memory": 1024})]


@pytest.mark.parametrize("description", ["0x8", "8x", "2x4:mem=lots", "missing.long", "999999999x1", ""])
def test_a_bad_size_description_is_refused(description):
    with pytest.raises(MatchlogError, match="--machines"):
        sizes(description)


def test_dynamic_slots_fold_into_their_parent(save):
    parent, static = read(SAMPLES / "history.raw", machines=SAMPLES / "status.long").machines
    assert (parent.ad["Cpus"], parent.static, static.static) == (8, False, True)
    assert (static.ad["State"], "remoteuser" in static.attrs) == ("Unclaimed", False)
    assert sizes(SAMPLES / "status.long") == sizes(save(DUMP.replace("TotalSlot", "Other"))) == SIZES


def test_dynamic_slots_without_a_parent_are_added_up(save):
    assert sizes(save(DUMP.split("\n\n", 1)[1])) == [(6, {"memory": 6144}), SIZES[1]]


def test_a_table_of_slots_gives_machines(save):
    table = "Name SlotType Cpus Memory\nslot1@a Partitionable 2 768\nslot1_1@a Dynamic 6 32000\nslot1@b Static 1 2048\n"
    assert sizes(save(table)) == SIZES


def test_a_lapis_pool_file_gives_machines():
    assert sizes(SAMPLES / "lapis-pool.csv") == [*SIZES, SIZES[1]]


def test_a_trace_is_no_pool():
    with pytest.raises(MatchlogError, match="--machines takes a condor_status dump"):
        sizes(SAMPLES / "history.raw")


def test_a_job_that_starts_as_another_ends_needs_no_more_cores(save):
    trace = read(save("submit,wait,run,cpus\n0,0,10,2\n0,10,10,2\n0,15,1,1\n"))
    assert ([machine.cpus for machine in trace.machines], trace.assumes("inferred")) == ([3], True)


def test_a_resource_that_the_description_leaves_out_is_ignored_aloud(save):
    trace = read(save("submit,run,gpus\n0,1,2\n"), machines="1x1")
    assert (trace.jobs[0].request.resources, trace.assumes(":gpus=N")) == ({}, True)
