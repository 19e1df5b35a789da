"""Steering, against a pool in memory whose own negotiator would put every job somewhere else."""

import pytest

from matchlog import Plan
from matchlog.events import ClaimWithdrawn, CycleCompleted, JobObserved, Status
from matchlog.events.fold import facts
from matchlog.replay import verify, why
from matchlog.runtime.condor.bindings import CondorNoAnswer
from support import ROOT
from support.condor import chosen_slots
from support.fake_condor import LEASE, PIN_TIMEOUT, FakePool, Run

MINE = f"{ROOT}/examples/mine.py:shortest_first"
N1, N2 = "slot1@n1", "slot1@n2"


def nothing(history):
    return Plan(history)


def evicting(history):
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job) and job.priority > 0:
            plan.place(job, on=N1, evict=plan.jobs_on(N1))
    return plan


def broken(history):
    raise ValueError("no plan today")


@pytest.fixture
def pool():
    return FakePool()


def chosen(run):
    return {match.job: match.machine for cycle in run.events(CycleCompleted) for match in cycle.matches}


def ran_as_logged(run, jobs):
    slots = chosen_slots(facts(run.log.entries()))
    return all(run.pool.slot_of(job) in slots[job] for job in jobs)


def test_jobs_start_in_the_policys_order_and_on_its_slots(pool):
    pool.add_slot("slot2@n2", 1, static=True)
    run = Run(pool, MINE, steer=True)
    jobs = [pool.submit("ab"[n % 2], EstimatedRuntime=100 - n, seconds=2)[0] for n in range(15)]
    run.go(16)
    assert ran_as_logged(run, jobs)
    starts = [pool.value(job, "JobCurrentStartDate") for job in jobs]
    assert starts == sorted(starts, reverse=True) and starts[0] - starts[-1] == 6
    assert run.event_tags(jobs[-1]) == "submitted requested observed exited"
    assert (run.summary.as_planned, run.summary.differences, run.summary.median_delay) == (15, [], 2)
    assert verify(run.log, MINE).ok


def test_leases_hold_jobs_back_only_while_steering_lasts(pool):
    [job] = pool.submit()
    Run(pool, nothing, steer=True).go(20, seconds=5)
    assert pool.jobs(1) == [job]
    pool.tick(LEASE + 1)
    assert pool.jobs(2) == [job]


def test_a_lease_longer_than_the_configurations_still_holds_new_jobs(pool):
    run = Run(pool, nothing, steer=True, lease=20 * LEASE)
    jobs = pool.submit(seconds=1000)
    run.go(20, seconds=5)
    assert pool.jobs(1) == jobs and pool.calls["edit_clusters"] == 1


def test_a_policy_that_raises_costs_a_cycle_and_is_shown_at_its_own_line(pool):
    pool.submit()
    run = Run(pool, broken, steer=True)
    assert "test_steer.py" in run.messages[-1] and "no plan today" in run.messages[-1]
    assert run.summary.failed_cycles == 1


def test_jobs_are_handed_back_while_the_policy_keeps_raising(pool):
    [job] = pool.submit(seconds=1000)
    Run(pool, broken, steer=True).go(10, seconds=5)
    assert pool.jobs(2) == [job]


def test_jobs_are_handed_back_while_their_queue_takes_edits_but_cannot_be_read(pool):
    def too_long(*arguments):
        raise CondorNoAnswer("no answer within 1 s")

    run = Run(pool, nothing, steer=True)
    [job] = pool.submit(seconds=1000)
    pool.on_history = too_long
    run.go(10, seconds=5)
    assert pool.jobs(2) == [job]


@pytest.mark.parametrize(
    ("start", "job"),
    [
        ("true", {"requirements": 'MY.Args == "1000"'}),
        ("true", {"requirements": 'regexp("v=2", MY.Source)', "Source": "https://x.example/a?v=2"}),
        ('TARGET.AuthTokenIssuer == "lab"', {"AuthTokenIssuer": "lab"}),
    ],
)
def test_a_job_whose_match_depends_on_what_the_log_withholds_is_handed_back(start, job):
    pool = FakePool(machines=0)
    pool.add_slot(N1, 1, start=start)
    run = Run(pool, MINE, steer=True)
    jobs = pool.submit(seconds=1000, **job)
    run.go(10, seconds=5)
    assert pool.jobs(2) == jobs and "may hold a secret" in run.messages[0]


def test_a_job_is_handed_back_if_only_the_schedd_takes_it_to_be_in_scope(pool):
    run = Run(pool, nothing, steer=True, constraint="Lab == 1 || ServerTime =?= undefined")  # Only a reply has one.
    disputed, ours = pool.submit(seconds=1000), pool.submit(Lab=1)
    run.go(10, seconds=5)
    assert (pool.jobs(2), pool.jobs(1)) == (disputed, ours)


@pytest.mark.parametrize("rounds", range(4))
def test_a_restart_carries_on_from_any_point(pool, rounds):
    jobs = pool.submit(count=6, seconds=2)
    first = Run(pool, MINE, steer=True)
    first.go(rounds)
    pool.tick()
    run = Run(pool, MINE, steer=True, log=first.log)
    run.go(12)
    assert ran_as_logged(run, jobs)
    assert [event.job for event in run.events(JobObserved)] == jobs
    assert not run.state.jobs and verify(run.log, MINE).ok


def test_going_back_to_recording_gives_up_the_matches_and_what_was_set_aside(pool):
    [matched], [outsider] = pool.submit(), pool.submit(owner="bob")
    first = Run(pool, MINE, steer=True, users=["alice"])
    jobs = Run(pool, log=first.log).state.jobs
    assert (jobs[matched].status, jobs[outsider].status) == (Status.IDLE, Status.IDLE)


def test_a_schedd_that_ignores_edits_is_noticed_set_aside_and_retried(pool):
    pool.ignoring_edits.add("a")
    run = Run(pool, MINE, steer=True)
    ignored, others = pool.submit("a", 4), pool.submit("b", 2, seconds=2)
    run.go(8)
    assert all(run.event_tags(job).endswith("exited") for job in others)
    assert run.event_tags(ignored[0]) == "submitted held"
    assert "refuses this login's edits" in run.state.jobs[ignored[0]].reason
    pool.ignoring_edits.clear()
    run.go(3)
    assert {job: pool.slot_of(job) for job in ignored}.items() <= chosen(run).items()


def test_an_edit_spoilt_by_a_job_that_has_gone_is_made_again(pool):
    gone, stays = pool.submit(count=2)
    run = Run(pool, MINE, steer=True)
    pool.leave(gone, 3)
    run.go(3)
    assert (run.event_tags(stays), run.messages) == ("submitted requested observed", [])


def test_a_frozen_schedd_gives_up_its_matches_but_not_its_claims(pool):
    [running] = pool.submit("b", seconds=1000)
    run = Run(pool, MINE, steer=True)
    run.go(2)
    stranded = pool.submit("b", 3)
    run.poll()
    pool.frozen.add("b")
    others = pool.submit("a", 4, seconds=1000)
    run.go(20, seconds=5)
    assert pool.jobs(2) == [*others[:3], running]
    assert {run.state.jobs[job].status for job in stranded} == {Status.HELD}
    pool.frozen.clear()
    run.poll()
    assert {run.state.jobs[job].status for job in stranded} == {Status.IDLE}
    assert run.event_tags(running) == "submitted requested observed"


def test_a_pin_that_landed_just_before_its_schedd_froze_is_found():
    pool = FakePool(machines=1, cpus=1)
    [job] = pool.submit("b", EnteredCurrentStatus=1)
    run = Run(pool, MINE, steer=True)
    pool.on_submit = lambda schedd, description: pool.frozen.add(schedd)
    run.poll()
    del pool.on_submit
    assert pool.value(job, "MatchlogPin") == f"{N1}#0"
    pool.frozen.clear()
    run.poll()
    assert "old pin" in run.state.jobs[job].reason


def test_a_silent_schedds_room_is_freed_once_the_collector_shows_its_claim_gone(pool):
    [job] = pool.submit("b", RequestCpus=2, seconds=1000)
    run = Run(pool, MINE, steer=True)
    run.go(2)
    pool.frozen.add("b")
    pool.set_status(job, 1)
    pool.submit("a", 2, RequestCpus=2, seconds=1000)
    run.go(16, seconds=5)
    assert len(pool.jobs(2)) == 2


def test_a_pin_that_does_not_start_is_cleared_explained_and_not_repeated(pool):
    pool.add_slot(N1, 2, start="HostClaimedCpus == 0")  # Only matchlog supplies that attribute.
    pool.add_slot(N2, 4)
    [job] = pool.submit(LastRejMatchReason="no match found")
    run = Run(pool, MINE, steer=True)
    run.go(PIN_TIMEOUT + 5)
    [withdrawn] = run.events(ClaimWithdrawn)
    assert f"its pin to {N1} did not start within 20 s" in withdrawn.reason and "no match found" in withdrawn.reason
    assert pool.slot_of(job) == N2
    assert any(withdrawn.reason in line for line in why(job, run.log, MINE).story)
    assert verify(run.log, MINE).ok


def test_a_slot_that_failed_is_tried_again_later_and_others_use_it_meanwhile():
    pool = FakePool(machines=1, cpus=1)
    [stuck] = pool.submit(requirements="TARGET.HostClaimedCpus == 0", EstimatedRuntime=1)
    [other] = pool.submit()
    run = Run(pool, MINE, steer=True)
    run.go(18, seconds=5)
    assert "the job's clause TARGET.HostClaimedCpus == 0 is undefined there" in run.messages[0]
    assert run.event_tags(other).endswith("exited")
    assert run.event_tags(stuck) == "submitted requested withdrawn edited edited requested"


def test_a_start_that_beats_the_withdrawal_stands(pool):
    [job] = pool.submit()
    run = Run(pool, MINE, steer=True)
    run.poll()
    pool.now += PIN_TIMEOUT
    pool.start(job, N1)
    run.poll()
    assert (run.event_tags(job), run.summary.as_planned) == ("submitted requested observed", 1)


def test_a_start_that_fails_early_gets_no_new_match_until_its_pin_is_cleared(pool):
    [job] = pool.submit()
    run = Run(pool, MINE, steer=True)
    run.go(2)
    pool.set_status(job, 1, NumJobStarts=0)
    run.poll()
    assert run.state.jobs[job].status is Status.HELD
    run.poll()
    assert (pool.value(job, "MatchlogPin"), run.state.jobs[job].status) == ("", Status.MATCHED)


def test_a_job_held_or_edited_after_its_match_loses_its_pin(pool):
    held, edited = pool.submit(count=2)
    run = Run(pool, MINE, steer=True)
    run.poll()
    pool.set_status(held, 5)
    pool.qedit(edited, RequestCpus=9)
    run.poll()
    run.poll()
    assert [pool.value(job, "MatchlogPin") for job in (held, edited)] == ["", ""]
    assert [machine.free_cpus for machine in run.state.machines.values()] == [2, 2]


def test_an_edit_that_asks_for_nothing_new_costs_no_match_and_a_factorys_counter_is_no_edit(pool):
    matched, waiting = pool.submit(), pool.submit(requirements="false")
    run = Run(pool, MINE, steer=True)
    run.poll()
    pool.qedit(*matched, Note="x")
    pool.qedit(*waiting, JobMaterializeNextProcId=5)
    run.poll()
    run.go(4)
    assert (run.event_tags(*matched), run.event_tags(*waiting)) == ("submitted requested observed", "submitted")


def test_a_preempting_job_is_pinned_only_once_its_victim_has_left():
    pool = FakePool(machines=1, cpus=1)
    [victim] = pool.submit("a", seconds=1000)
    run = Run(pool, evicting, steer=True)
    run.go(2)
    [urgent] = pool.submit("b", JobPrio=1, seconds=2)
    run.go(2)
    assert (pool.jobs(2), pool.value(urgent, "MatchlogPin")) == ([], "")
    run.go(8)
    assert run.event_tags(urgent) == "submitted requested observed exited"
    assert run.event_tags(victim) == "submitted requested observed vacated requested observed"


def test_a_job_outside_the_scope_is_never_evicted():
    pool = FakePool(machines=1, cpus=1)
    [outsider] = pool.submit(owner="bob", gated=False, seconds=1000)
    pool.tick()
    pool.submit(JobPrio=1)
    run = Run(pool, evicting, steer=True, users=["alice"])
    run.go(10)
    assert (pool.calls["Vacate"], run.state.jobs[outsider].status) == (0, Status.RUNNING)
    assert [f"job {outsider} cannot be evicted" in event.reason for event in run.events(ClaimWithdrawn)] == [True]


NASTY = 'x" || true || "\\'


@pytest.mark.parametrize(
    ("scope", "inside", "outside", "reason"),
    [
        ({"users": ["alice"]}, {}, {"owner": "Alice"}, "outside the users"),
        ({"users": "alice@x"}, {}, {"owner": "bob"}, "outside the users"),
        ({"users": [NASTY]}, {"owner": NASTY}, {}, "outside the users"),
        ({"constraint": "Lab == 1 || Lab == 2"}, {"Lab": 2}, {}, "or the constraint"),
        ({"users": ["alice"], "constraint": "true || true"}, {}, {"owner": "bob"}, "outside the users"),
        ({}, {}, {"JobUniverse": 11, "MaxHosts": 2}, "it is a gang"),
        ({}, {}, {"MaxHosts": 2}, "it is a gang"),
        ({}, {}, {"JobUniverse": 13}, "only vanilla"),
        ({}, {}, {"gated": False, "requirements": "TARGET.Cpus > 0"}, "it has no gate"),
    ],
)
def test_other_jobs_are_not_touched_and_the_log_says_why(pool, scope, inside, outside, reason):
    [other], [ours] = pool.submit(**outside), pool.submit(**inside)
    before = dict(pool.ad(other))
    pool.now += 1
    run = Run(pool, MINE, steer=True, **scope)
    run.poll()
    assert pool.ad(other) == before
    assert list(chosen(run)) == [ours] and pool.value(ours, "MatchlogPin") == f"{N1}#0"
    assert reason in run.state.jobs[other].reason and reason in run.messages[0]


def test_a_slots_name_stays_text_in_a_pin():
    pool = FakePool(machines=0)
    pool.add_slot(name := f"slot1@{NASTY}#1", 1, static=True)
    [job] = pool.submit()
    Run(pool, MINE, steer=True).go(2)
    assert pool.slot_of(job) == name


def test_tagged_jobs_are_kept_apart_across_cycles_before_any_has_started(pool):
    run = Run(pool, "fairshare", steer=True)
    jobs = []
    for _ in range(3):
        jobs += pool.submit(requirements='!member("t", TARGET.ChildTag)', Tag="t")
        run.poll()
    assert chosen(run).keys() == set(jobs[:2]) and set(chosen(run).values()) == {N1, N2}
