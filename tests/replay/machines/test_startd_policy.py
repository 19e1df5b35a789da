"""A replayed startd evicts for PREEMPT and for drains, and the defrag daemon drains, as HTCondor's do."""

from contextlib import closing
from pathlib import Path

import pytest

from matchlog.errors import InputError
from matchlog.events.logs import MemoryLog
from matchlog.replay import replay
from matchlog.replay.simulator.conditions import Conditions
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.runner import build_pool
from matchlog.replay.traces import ReadOptions, read_trace
from matchlog.runtime.loader.policy import load_policy
from support.small_pools import job, outcomes, slot, write

FIRST_RUN = "NumJobStarts == 1"
DEFRAG = "DEFRAG_INTERVAL = 600\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 6\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evicted_at(knobs, run=10_000, machines=None, **attrs):
    """When a job that starts at 0, and again as soon as it is evicted, was evicted. 0 if it never was."""
    status = write("status", machines or [slot("n")])
    return outcomes([job(1, 0, 0, run, **attrs)], knobs=knobs, machines=status)["1.0"][1] - run


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        (f"PREEMPT = {FIRST_RUN} && time() - JobStart > 1000", 1005),
        (f"PREEMPT = {FIRST_RUN} && TotalJobRunTime >= 1000\nPOLLING_INTERVAL = 300", 1200),
        (f"PREEMPT = {FIRST_RUN}\nMAXJOBRETIREMENTTIME = 3600", 3000),
        (f"PREEMPT = {FIRST_RUN}\nMAXJOBRETIREMENTTIME = 3600\nMachineMaxVacateTime = 10", 3590),
        (f"PREEMPT = {FIRST_RUN}\nMAXJOBRETIREMENTTIME = 20000", 0),
        (f"STARTD.PREEMPT = {FIRST_RUN} && TotalJobRunTime > 99", 100),
        (f"SLOT_TYPE_2_PREEMPT = {FIRST_RUN} && TotalJobRunTime > 99", 0),
        (f'PREEMPT = {FIRST_RUN} && TotalJobRunTime > 99 && Owner == "bo"', 0),
        (f"PREEMPT = {FIRST_RUN} && TotalJobRunTime > 99\nWANT_SUSPEND = true", 0),
        (f"PREEMPT = {FIRST_RUN} && TotalJobRunTime > 99\nWANT_HOLD = $(PREEMPT)", 0),
    ],
)
def test_preempt_evicts_at_the_first_poll_after_retirement(knobs, expected):
    assert evicted_at(knobs) == expected


def test_a_job_may_ask_for_less_retirement_than_its_slot_offers():
    machines = [slot("n", MaxJobRetirementTime=5000, MachineMaxVacateTime=0)]
    assert evicted_at(f"PREEMPT = {FIRST_RUN}", machines=machines, MaxJobRetirementTime=200) == 200


def test_a_job_that_would_be_evicted_for_ever_is_left_to_finish():
    assert evicted_at("PREEMPT = TotalJobRunTime > 9") == 100 * 10


def test_a_primary_job_evicts_only_the_backfill_jobs_in_its_way():
    primary = slot("n", cpus=2, SlotTypeID=1, Start=b'Owner == "ann"')
    backfill = slot("n", cpus=2, Name="slot2@n", SlotTypeID=2, BackfillSlot=True, Start=b'Owner == "bo"')
    jobs = [job(1, 0, 0, 500, owner="bo"), job(2, 0, 0, 500, owner="bo"), job(3, 100, 100, 50)]
    options = {"machines": write("status", [primary, backfill])}
    assert outcomes(jobs, **options)["3.0"] == (500, 550)
    found = outcomes(jobs, knobs='SLOT_TYPE_2_PREEMPT = size(ResourceConflict ?: "") > 0', **options)
    assert found == {"1.0": (0, 650), "2.0": (0, 500), "3.0": (100, 150)}
    assert replay("history", "fcfs", config="condor_config", **options).trace.cpus == 2


def wide_start(knobs):
    """When a wide job starts, on a machine whose two cores a stream of staggered small jobs never leaves together."""
    jobs = [job(1, 0, 0, 250), job(2, 0, 0, 500), job(3, 1, 1, 10, cpus=2)]
    jobs += [job(4 + number, 2, 2, 500) for number in range(10)]
    Path("policy.py").write_text(
        "from matchlog.policies import Plan\n\n\ndef first_fit(history):\n    plan = Plan(history)\n"
        "    for job in history.idle:\n        plan.place(job)\n    return plan\n"
    )
    return outcomes(jobs, "policy.py:first_fit", knobs, machines=write("status", [slot("n", cpus=2)]))["3.0"][0]


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ("", 3000),
        (DEFRAG + "MAXJOBRETIREMENTTIME = 9000", 1000),
        (DEFRAG, 605),
        (DEFRAG + "MAXJOBRETIREMENTTIME = 9000\nDEFRAG_DRAINING_SCHEDULE = quick", 605),
        (DEFRAG + "DEFRAG_MAX_CONCURRENT_DRAINING = 0", 3000),
        (DEFRAG + 'DEFRAG_REQUIREMENTS = Machine == "other"', 3000),
        (DEFRAG + "DEFRAG_WHOLE_MACHINE_EXPR = true", 3000),
        (DEFRAG + "DEFRAG_DRAINING_MACHINES_PER_HOUR = 1", 3000),
    ],
)
def test_defrag_makes_room_for_a_wide_job(knobs, expected):
    assert wide_start(knobs) == expected


def test_defrag_drains_the_machine_that_loses_least():
    jobs = [job(1, 0, 0, 700), job(2, 400, 400, 700)]
    found = outcomes(jobs, knobs=DEFRAG, machines=write("status", [slot("a"), slot("b")]))
    assert found["1.0"] == (0, 700)
    assert found["2.0"][1] > 1100


def test_a_copy_made_during_a_drain_ends_as_the_original_does():
    Path("condor_config").write_text(DEFRAG + "MAXJOBRETIREMENTTIME = 1500")
    write(
        "status", [slot("n", cpus=2), slot("g", 2000, started=1500), slot("n", 2000, cpus=2), slot("n", 3000, cpus=2)]
    )
    write("history", [job(1 + number, 100 * number, 3000, 1000) for number in range(4)])
    options = ReadOptions(machines="status", config="condor_config")
    with read_trace("history", options) as trace, closing(MemoryLog()) as log:
        pool = build_pool(SimulatedLogWriter(log), trace, trace, load_policy("fcfs"), Conditions(interval_ms=0))
        while pool.next_cycle() and not pool.writer.state.drained:
            pool.negotiate()
        other = pool.copy()
        pool.run()
        other.run()
    assert other.outcomes == pool.outcomes
    assert any(outcome.preemptions for outcome in pool.outcomes)


def test_the_knobs_that_take_effect_are_not_listed_and_can_be_set():
    Path("condor_config").write_text(
        f'{DEFRAG}PREEMPT = Owner == "bo"\nDEFRAG_DRAINING_START_EXPR = true\nSUSPEND = true'
    )
    options = {"machines": "1x1", "config": "condor_config", "set": f"PREEMPT={FIRST_RUN}", "repeats": 1}
    result = replay(write("history", [job(1, 0, 0, 100)]), "fcfs", **options)
    assert [note.rpartition(": ")[2] for note in result.trace.assumptions if "not modelled" in note] == [
        "DEFRAG_DRAINING_START_EXPR and SUSPEND."
    ]
    assert [run.preemptions for run in result.runs] == [0, 1]


@pytest.mark.parametrize("knob", ["PREEMPT = 1 +", "DEFRAG_DRAINING_SCHEDULE = soon", "DEFRAG_INTERVAL = -5"])
def test_a_bad_knob_is_refused_with_its_line(knob):
    with pytest.raises(InputError, match=rf"condor_config.*3.*{knob.split()[0]}"):
        evicted_at(DEFRAG + knob)
