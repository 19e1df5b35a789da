"""The timing that every policy meets on an HTCondor trace."""

import csv
from itertools import zip_longest

import pytest

from matchlog.policies import Plan, htcondor
from matchlog.replay import replay


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def starts(tmp_path, jobs, policy="fcfs", machines="1x2", config="", extras=(), **options):
    """Each job is its owner, when it is submitted, how long it runs, and its cores."""
    ads = [
        f'ClusterId = {number}\nProcId = 0\nOwner = "{owner}"\nQDate = {10**9 + at}\nJobStatus = 4\nJobUniverse = 5\n'
        f"RequestCpus = {cpus}\nJobStartDate = {10**9 + at}\nJobCurrentStartDate = {10**9 + at}\n"
        f"CompletionDate = {10**9 + at + run}\nRemoteWallClockTime = {run}\n"
        for number, (owner, at, run, cpus) in enumerate(jobs, 1)
    ]
    (tmp_path / "history").write_text("\n".join(map("".join, zip_longest(ads, extras, fillvalue=""))))
    (tmp_path / "config").write_text(config or "UID_DOMAIN = x\n")
    result = replay("history", policy, machines=machines, config="config", csv="out.csv", startup=0, **options)
    with (tmp_path / "out.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["policy"] != "recorded"]
    return [float(row["start"]) - 10**9 for row in sorted(rows, key=lambda row: row["job"])], result.trace.conditions


A, B = ("alice", 0, 15, 1), ("bob", 0, 15, 1)
CASES = {
    "leftovers, and then the claims are reused": ([A] * 4, "", [20, 20, 35, 35]),
    "another submitter needs a negotiation": ([A, A, B], "", [20, 20, 40]),
    "a machine serves one submitter in each": ([A, B], "", [20, 40]),
    "a larger job cannot take a claim": ([A, A, ("alice", 0, 15, 2)], "", [20, 20, 40]),
    "a claim's life ends": ([A] * 3, "CLAIM_WORKLIFE = 10", [20, 20, 40]),
    "without leftovers": ([A, A], "CLAIM_PARTITIONABLE_LEFTOVERS = false", [20, 40]),
    "the pool's own delay": ([A, B], "NEGOTIATOR_CYCLE_DELAY = 7", [7, 14]),
    "a rested negotiator comes on request": ([("alice", 0, 30, 2), B], "", [20, 51]),
    "but not just after its own interval": ([("alice", 0, 65, 2), B], "", [20, 100]),
    "no timers": ([A, B], "NEGOTIATOR_INTERVAL = 0", [0, 0]),
}


@pytest.mark.parametrize(("jobs", "config", "expected"), CASES.values(), ids=list(CASES))
def test_a_match_waits_as_its_pin_would(tmp_path, jobs, config, expected):
    assert starts(tmp_path, jobs, config=config)[0] == expected


def renamed(history):
    return htcondor(history)


def test_a_policy_that_keeps_the_timer_itself_does_not_wait_twice_whatever_its_name(tmp_path):
    jobs = [("alice", 0, 15, 2), ("bob", 1, 15, 2)]
    assert starts(tmp_path, jobs, "htcondor")[0] == starts(tmp_path, jobs, renamed)[0] == [0, 20]


@pytest.mark.parametrize("policy", ["fcfs", "fairshare", "htcondor", renamed])
def test_the_timing_is_stated_and_an_interval_of_zero_lifts_it(tmp_path, policy):
    jobs = [("alice", 0, 15, 2), ("bob", 1, 15, 2)]
    assert any("every 60 s, or on request 20 s after" in each for each in starts(tmp_path, jobs, policy)[1])
    lifted, conditions = starts(tmp_path, jobs, policy, interval=0)
    assert lifted == [0, 15] and not any("timing" in each for each in conditions)


def test_jobs_that_arrive_within_a_poll_are_seen_together(tmp_path):
    def last_first(history):
        plan = Plan(history)
        for job in reversed(history.idle):
            plan.place(job)
        return plan

    assert starts(tmp_path, [("alice", 0, 15, 2), ("bob", 1, 15, 2)], last_first)[0] == [40, 20]
    assert starts(tmp_path, [("alice", 0, 15, 2), ("bob", 3, 15, 2)], last_first)[0] == [20, 40]


STEERED = {
    "a pin's rank": 'MatchlogPin = "slot1@n1#0"\nPreJobPrio1 = ifThenElse(MatchlogPin != "",{rank},{own})',
    "the gate of 0.1.0": 'MatchlogPin = "slot1@n9#0"\nPreJobPrio1 = {own}\nRequirements = true && MY.MatchlogGate\n'
    'MatchlogGate = time() > MY.MatchlogLease || MY.MatchlogPin == strcat(TARGET.Name, "#", MY.NumJobStarts)',
}


@pytest.mark.parametrize("written", STEERED.values(), ids=list(STEERED))
def test_the_history_of_a_steered_pool_replays_as_its_jobs_were_submitted(tmp_path, written):
    (tmp_path / "slots").write_text('Name = "slot1@n1"\nMachine = "n1"\nCpus = 1\nMemory = 99\nRequirements = true\n')
    extras = [f"MatchlogLease = {10**9 + 999}\n{written.format(own=own, rank=9 - own)}\n" for own in (9, 1, 2)]
    assert starts(tmp_path, [A] * 3, "htcondor", machines="slots", extras=extras)[0] == [0, 30, 15]
