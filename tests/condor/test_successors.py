"""Claim reuse, lost machines and evictions, against a pool in memory whose schedds reuse claims as HTCondor's do."""

from functools import partial
from itertools import count

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.events import ClaimWithdrawn, JobEdited, MemoryLog, Status, SuccessorsChosen
from matchlog.events.fold import facts
from matchlog.policies import htcondor
from matchlog.replay import verify, why
from matchlog.runtime.condor.steering.startd_probe import StartdProber
from support import ROOT
from support.condor import chosen_slots
from support.fake_condor import LEASE, PIN_TIMEOUT, FakePool, Run

MINE = f"{ROOT}/examples/mine.py:shortest_first"
N1, N2 = "slot1@n1", "slot1@n2"


def by_priority(history):
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: -job.priority):
        plan.place(job, where=lambda machine, job=job: job.ad.get("Only", machine.name) == machine.name)
    return plan


def evicting(history):
    plan = Plan(history)
    for job in history.idle:
        victims = (each for each in history.running if each.priority < job.priority and each.status is Status.RUNNING)
        taken = {victim for match in plan.matches.values() for victim in match.victims}
        if not plan.place(job) and (victim := next((each for each in victims if each.id not in taken), None)):
            plan.place(job, evict=[victim])
    return plan


def started(pool, policy, **options):
    run = Run(pool, policy, steer=True, **options)
    run.go(3)
    return run


def test_with_no_negotiation_successors_take_the_claims_in_the_policys_order():
    pool = FakePool()
    jobs = [pool.submit(EstimatedRuntime=100 - n, seconds=4 + n % 3)[0] for n in range(12)]
    run = started(pool, MINE)
    run.go(20, negotiate=False)
    assert pool.reused == jobs[7::-1] and not run.state.jobs
    assert (run.summary.as_planned, run.summary.successors, run.summary.differences) == (12, 8, [])
    slots = chosen_slots(facts(run.log.entries()))
    assert all(pool.slot_of(job) in slots[job] for job in jobs)
    assert not run.events(JobEdited), "ranks and pins are not the owner's edits"
    assert verify(run.log, MINE).ok
    account = why(jobs[0], run.log, MINE).cycles[-1]
    assert account.placed and account.reasons[0].kind == "successor" and len(account.reasons) > 1
    assert pool.slot_of(jobs[0]) in account.reasons[0].text


def test_verify_notices_successors_that_the_policy_did_not_choose():
    pool = FakePool()
    pool.submit(count=7)
    run, forged = started(pool, MINE), MemoryLog(lambda: pool.now * 1000)
    for entry in run.log.entries():
        event, pool.now = entry.event, entry.time_ms // 1000
        if type(event) is SuccessorsChosen:
            event = replace(event, successions=tuple(replace(each, jobs=each.jobs[::-1]) for each in event.successions))
        forged.append([event])
    divergence = verify(forged, MINE).first_divergence
    assert ("a#1.6 follow" in divergence.recorded, "a#1.4 follow" in divergence.replayed) == (True, True)


def test_users_who_submit_back_to_back_are_ordered_by_the_policy_wherever_a_poll_falls():
    pool = FakePool()
    run = Run(pool, by_priority, steer=True)
    pool.submit(count=4)
    run.go(1, negotiate=False)
    preferred = pool.submit(count=4, owner="bob", JobPrio=1)
    run.go(4)
    assert pool.jobs(2) == preferred


def test_a_successor_is_pinned_only_where_the_policy_would_put_it():
    pool = FakePool()
    pool.submit(count=4, seconds=100)
    run = started(pool, by_priority)
    [job] = pool.submit(Only=N2)
    run.go(2)
    assert pool.value(job, "MatchlogPin") == "slot1_1@n2#0,slot1_2@n2#0"


@pytest.mark.parametrize("unlike", [{"owner": "bob"}, {"schedd": "b"}, {"RequestCpus": 1}, {"ConcurrencyLimits": "x"}])
def test_a_job_that_is_unlike_the_last_waits_for_a_negotiation(unlike):
    pool = FakePool(machines=1)
    pool.submit(RequestCpus=2, seconds=5)
    run = started(pool, by_priority)
    [job] = pool.submit(**{"RequestCpus": 2} | unlike)
    run.go(8, negotiate=False)
    assert (pool.reused, pool.value(job, "MatchlogPin")) == ([], f"{N1}#0")


def test_fair_share_gives_up_only_the_claims_that_another_user_is_owed():
    pool = FakePool(machines=1, cpus=4)
    pool.submit(count=12, seconds=10)
    run = started(pool, "fairshare")
    pool.submit(count=12, owner="bob", seconds=10)
    run.go(12)
    assert len(pool.reused) == 2
    assert sorted(pool.value(job, "Owner") for job in pool.jobs(2)) == ["alice", "alice", "bob", "bob"]
    run.go(30, negotiate=False)
    assert len(pool.jobs(2)) == 4 and verify(run.log).ok


def test_an_urgent_job_does_not_wait_for_the_claim_of_a_job_that_turns_out_long():
    pool = FakePool(machines=1)
    pool.submit(seconds=10_000)
    pool.submit(count=9, seconds=25)
    run = started(pool, by_priority)
    [urgent] = pool.submit(owner="bob", JobPrio=1)
    run.go(22, seconds=5)
    assert pool.value(urgent, "NumJobStarts") == 1


def test_the_owners_own_rank_is_what_the_policy_sees_and_holds_again_without_a_pin():
    pool = FakePool(machines=1, cpus=1)
    pool.submit(seconds=100)
    run = started(pool, by_priority)
    [job] = pool.submit(PreJobPrio1=7)
    run.go(9)
    assert pool.value(job, "PreJobPrio1") > 10**9 and run.state.jobs[job].ad["PreJobPrio1"] == 7
    pool.submit(count=4, JobPrio=1)
    run.go(2)
    assert (pool.value(job, "MatchlogPin"), pool.value(job, "PreJobPrio1")) == ("", 7)


def test_a_quiet_pool_costs_one_edit_for_each_renewal_however_many_jobs_wait():
    pool = FakePool(machines=1)
    pool.submit(count=30, seconds=1000)
    run = started(pool, MINE)
    run.go(2)
    pool.calls.clear()
    run.go(10, seconds=LEASE // 10)
    assert (pool.calls["edit"], pool.calls["act"]) == (0, 0) and pool.calls["edit_clusters"] <= 3


@pytest.mark.parametrize("loss", ["drains", "is unlisted", "stops answering"])
def test_pins_are_withdrawn_as_soon_as_their_machine_is_lost(loss):
    pool = FakePool(machines=1)
    running = pool.submit(seconds=1000)
    run = started(pool, MINE)
    matched, successor = pool.submit(count=2)
    run.go(3, negotiate=False)
    assert [pool.value(job, "MatchlogPin") for job in (matched, successor)] == [f"{N1}#0", "slot1_1@n1#0"]
    if loss == "drains":
        pool.update_slot(N1, State="Drained")
    elif loss == "is unlisted":
        del pool.slots[N1]
    else:
        run.bridge.machines.silent = frozenset({N1})
    run.go(2, negotiate=False)
    assert [pool.value(job, "MatchlogPin") for job in (matched, successor)] == ["", ""]
    assert [event.job for event in run.events(ClaimWithdrawn)] == [matched] and pool.jobs(2) == running


def test_only_a_startd_that_once_answered_can_be_found_dead():
    pool = FakePool(machines=3)
    prober = StartdProber(pool)
    pool.frozen.add(N2)
    assert prober.poll(pool.slots, set()) == set()
    pool.frozen.add(N1)
    assert [prober.poll(pool.slots, {N1, N2}) for _ in range(2)] == [set(), {N1}]
    pool.frozen.clear()
    assert prober.poll(pool.slots, set()) == set()


def test_a_match_whose_room_htcondor_has_used_is_withdrawn():
    pool = FakePool(machines=1, cpus=1)
    [ours], [other] = pool.submit(), pool.submit(gated=False, seconds=1000)
    run = Run(pool, MINE, steer=True)
    run.poll()
    pool.start(other, N1)
    run.go(2)
    assert [(event.job, "given its room" in event.reason) for event in run.events(ClaimWithdrawn)] == [(ours, True)]


def test_matches_that_start_in_turn_do_not_time_out():
    pool = FakePool(machines=1, cpus=4)
    jobs = [pool.submit(owner=owner, seconds=1000)[0] for owner in "wxyz"]
    run = Run(pool, MINE, steer=True)
    for job in jobs:
        run.go(2, seconds=PIN_TIMEOUT // 4, negotiate=False)
        assert pool.value(job, "MatchlogPin") == f"{N1}#0"
        pool.start(job, N1)
    assert not run.events(ClaimWithdrawn)


def test_a_job_that_is_not_steered_gets_a_negotiation_although_gated_ones_wait():
    pool = FakePool()
    pool.submit(requirements="false")
    run = started(pool, MINE)
    pool.submit(owner="bob", gated=False)
    run.go(30, negotiate=False)
    assert pool.calls["Release"] == 1


def test_evictions_keep_to_their_cap_and_are_counted():
    pool = FakePool()
    pool.submit(count=4, seconds=1000)
    run = started(pool, evicting, evictions=3)
    urgent = pool.submit("b", count=4, JobPrio=1, seconds=1000)
    run.go(10, seconds=5)
    assert (pool.calls["Vacate"], run.summary.evictions, run.summary.delayed_evictions) == (3, 3, 1)
    run.go(7, seconds=5)
    assert (pool.jobs(2), run.summary.evictions) == (urgent, 4)


@pytest.mark.parametrize(("own", "withdrawals"), [({}, 0), ({"MaxJobRetirementTime": 0}, 1)])
def test_with_evictions_off_nothing_is_evicted(own, withdrawals):
    pool = FakePool(machines=1, cpus=1)
    running = pool.submit(seconds=1000, **own)
    run = started(pool, evicting, evictions=0)
    pool.submit("b", JobPrio=1)
    run.go(5)
    assert (pool.jobs(2), pool.calls["Vacate"], len(run.events(ClaimWithdrawn))) == (running, 0, withdrawals)
    assert verify(run.log, evicting).ok


def test_shadowing_with_htcondor_takes_a_tie_either_way_and_sees_only_the_jobs_that_htcondor_had():
    pool = FakePool(cpus=1)
    run = Run(pool, "htcondor")
    first = pool.submit(count=2, gated=False)
    pool.start(first[0], N2)
    pool.start(first[1], N1)
    pool.now += 1
    pool.submit(owner="bob", gated=False)
    run.poll()
    pool.add_slot("slot1@n3", 1)
    pool.add_slot("slot1@n4", 1)
    run.poll()
    pool.start("a#2.0", "slot1@n4")
    run.poll()
    assert (run.summary.as_planned, run.summary.differences) == (3, [])


def test_in_a_shadow_a_release_advertises_the_users_who_submitted_in_the_same_poll():
    pool = FakePool(machines=1, cpus=1)
    pool.version, pool.knobs = "25.14.1", {"NEGOTIATOR_CYCLE_DELAY": "20"}
    [held] = pool.submit("b", owner="batch", requirements="false", gated=False, JobStatus=5)
    run = Run(pool, "htcondor")
    run.go(20, negotiate=False)
    [first] = pool.submit(gated=False)
    pool.start(first, N1)
    pool.now += 1
    [second] = pool.submit("b", owner="bob", gated=False)
    pool.set_status(held, 1)
    run.go(80, negotiate=False)
    pool.start(second, N1)
    run.poll()
    assert (run.summary.as_planned, run.summary.differences) == (2, [])


def test_a_job_that_is_submitted_on_hold_is_never_idle_in_the_log():
    pool = FakePool()
    run = Run(pool, log=MemoryLog(count(pool.now * 1000).__next__))
    pool.submit(gated=False, JobStatus=5)
    run.poll()
    submitted, held = (fact.time_ms for fact in facts(run.log.entries()) if fact.jobs)
    assert submitted == held


def only_n1(job, machine):
    return machine.name == N1


def htcondor_on_n1(history):
    return htcondor(history, machine_filter=only_n1)


@pytest.mark.parametrize(
    ("policy", "cpus", "expected"),
    [
        ("htcondor", 2, (1, 1, 0)),
        ("htcondor", 4, (0, 0, 1)),
        (partial(htcondor, machine_filter=only_n1), 2, (0, 0, 1)),
        (htcondor_on_n1, 2, (0, 0, 1)),
    ],
    ids=["a tie", "no tie", "a hook", "a wrapper"],
)
def test_a_shadow_takes_another_machine_as_equivalent_only_if_the_policy_had_no_preference(policy, cpus, expected):
    pool = FakePool(machines=1)
    pool.add_slot(N2, cpus)
    run = Run(pool, policy)
    [job] = pool.submit(gated=False)
    run.poll()
    [other] = {N1, N2} - {run.summary.would_start[job]}
    pool.start(job, other)
    run.poll()
    assert (run.summary.as_planned, run.summary.equivalent, run.summary.elsewhere) == expected


@pytest.mark.parametrize(("owner", "expected"), [("alice", (2, 2, 0)), ("bob", (0, 0, 2))])
def test_in_a_shadow_only_identical_jobs_may_change_places(owner, expected):
    pool = FakePool(cpus=1)
    run = Run(pool, "fcfs")
    jobs = pool.submit(gated=False) + pool.submit(owner=owner, gated=False)
    run.poll()
    for job, slot in zip(jobs, reversed([run.summary.would_start[job] for job in jobs]), strict=True):
        pool.start(job, slot)
    run.poll()
    assert (run.summary.as_planned, run.summary.equivalent, run.summary.elsewhere) == expected


def test_in_a_shadow_a_claim_that_no_job_took_is_free_for_the_next_submitter():
    pool = FakePool(machines=1)
    run = Run(pool, "htcondor")
    first, second = pool.submit(count=2, gated=False, seconds=3), pool.submit(count=2, owner="bob", gated=False)
    for jobs in (first, second):
        for job in jobs:
            pool.start(job, N1)
        run.go(4, negotiate=False)
    assert (run.summary.as_planned, run.summary.differences) == (4, [])


def test_shadowing_with_htcondor_follows_leftovers_and_reused_claims():
    pool = FakePool()
    run = Run(pool, "htcondor")
    alice, bob = pool.submit(count=6, gated=False), pool.submit(count=2, owner="bob", gated=False)
    run.poll()
    first = run.summary.would_start
    [other] = {N1, N2} - {first[alice[0]]}
    for jobs, slot in ((alice[:2], first[alice[0]]), (bob, other)):
        for job in jobs:
            pool.start(job, slot)
    run.go(35, negotiate=False)
    assert pool.reused == alice[2:]
    assert (run.summary.as_planned, run.summary.differences) == (8, []) and verify(run.log).ok
