"""Dependencies, keys, times and lent cores in the fold."""

import pytest
from msgspec.structs import replace

from matchlog import events as e
from matchlog.events import Status, dependencies
from matchlog.events.model import Result
from matchlog.events.reader import current_state
from matchlog.events.snapshot import copy_state
from matchlog.replay import verify
from support.folds import Pool
from support.pools import job, machine, simulate


def after(name, *parents, **fields):
    return replace(job(name), after=tuple(map(str, parents)), **fields)


def run(pool, job_id, **exit):
    pool.start(job_id, a=1)
    fact = pool.add(e.JobExited(job_id, pool.state.jobs[job_id].attempt, "a", **exit))
    return {each.id: each.status for each in fact.jobs}


def test_a_job_is_out_of_the_queue_until_its_last_parent_succeeds():
    pool = Pool(machine("a"), job(1), job(2), after(3, 1, 2, 2))
    assert [each.id for each in pool.state.idle] == ["1", "2"]
    assert run(pool, "1") == {"1": Status.COMPLETED}
    pool.state = copy_state(pool.state)
    assert run(pool, "2") == {"2": Status.COMPLETED, "3": Status.IDLE}
    assert pool.state.graph == dependencies.Graph()


def test_a_failure_ends_every_descendant_and_names_the_job_at_fault():
    pool = Pool(machine("a"), job(1), job(2), after(3, 1, 2), after(4, 3, held=True), after(5, 2))
    pool.start("1", a=1)
    _, *ended = pool.add(e.JobExited("1", 1, "a", exit_code=1)).jobs
    assert [(each.id, each.status, each.failed_ancestor) for each in ended] == [
        ("3", Status.REMOVED, "1"),
        ("4", Status.REMOVED, "1"),
    ]
    assert pool.add(after(6, 4)).jobs[0].reason == "job 1, which it depends on, did not succeed"
    assert run(pool, "2") == {"2": Status.COMPLETED, "5": Status.IDLE}


def test_a_long_chain_fails_without_recursion():
    pool = Pool(job(0), *(after(number + 1, number) for number in range(3_000)))
    assert len(pool.add(e.JobRemoved("0")).jobs) == 3_001


def test_a_parents_own_success_code_counts():
    pool = Pool(machine("a"), job(1, ad="JobSuccessExitCode = 3"), after(2, 1))
    assert run(pool, "1", exit_code=3)["2"] is Status.IDLE


def test_neither_a_release_nor_an_edit_gets_a_job_past_its_parents():
    pool = Pool(machine("a"), job(1), after(2, 1), e.JobHeld("2"), e.JobReleased("2"), e.JobEdited("2", e.JobRequest()))
    assert pool.status("2") is Status.BLOCKED
    pool.add(e.JobHeld("2"))
    assert run(pool, "1") == {"1": Status.COMPLETED}
    assert pool.add(e.JobReleased("2")).jobs[0].status is Status.IDLE


def test_a_key_makes_one_job_for_each_owner_even_after_that_has_ended():
    pool = Pool(machine("a"), after(1, key="k"), after(2, key="k", owner="bob"))
    assert pool.add(after(3, key="k")).refusal == "job 1 already has that key"
    run(pool, "1")
    assert pool.add(after(3, key="k")).refusal == "job 1 already has that key"


def test_a_submission_that_may_have_missed_a_forgotten_job_is_refused(monkeypatch):
    monkeypatch.setattr(dependencies, "REMEMBERED", 1)
    pool = Pool(after(1, key="k"), job(2))
    checked = pool.state.position
    pool.add(e.JobRemoved("1"))
    pool.add(e.JobRemoved("2"))
    assert "too many jobs have ended" in pool.add(after(3, key="k", checked_position=checked)).refusal
    assert "too many jobs have ended" in pool.add(after(3, 1, checked_position=checked)).refusal
    assert pool.state.recent.keys == {}


def test_ticks_unblock_jobs_and_enforce_deadlines():
    pool = Pool(machine("a"), after(1, not_before_ms=6_000), after(2, deadline_ms=7_000), after(3, 2))
    assert [each.status for each in pool.add(e.ClockTicked()).jobs] == [Status.IDLE]
    assert not pool.match("2", a=1).jobs
    assert [each.status for each in pool.add(e.ClockTicked()).jobs] == [Status.REMOVED] * 2
    assert pool.add(after(4, deadline_ms=1)).jobs[0].reason == "it passed its deadline"
    assert pool.state.timers == []


def test_a_retry_waits_for_its_delay_and_keeps_the_children_waiting():
    pool = Pool(machine("a"), job(1), after(2, 1))
    retry = e.Verdict(Status.IDLE, delay_ms=1_500)
    assert run(pool, "1", exit_code=1, verdict=retry, result=Result(error_class="OSError")) == {"1": Status.BLOCKED}
    assert not pool.add(e.ClockTicked()).jobs
    assert pool.add(e.ClockTicked()).jobs[0].result is None
    assert run(pool, "1") == {"1": Status.COMPLETED, "2": Status.IDLE}


@pytest.mark.parametrize("takes_back", [True, False])
def test_lent_cores_run_other_jobs(takes_back):
    pool = Pool(machine("a"), job(1), job(2))
    pool.start("1", a=1)
    assert "may not append" in pool.add(e.CoresLent("1", 1, "a"), "user:ann").refusal
    pool.add(e.CoresLent("1", 1, "a"), "startd:a")
    pool.start("2", a=1)
    if takes_back:
        pool.add(e.CoresLent("1", 1, "a", lent=False))
        assert pool.free() == {"a": -1}
    pool.add(e.JobExited("1", 1, "a"))
    pool.add(e.JobExited("2", 1, "a"))
    assert pool.free() == {"a": 1}


def test_the_simulator_keeps_dependencies_and_times_and_its_log_verifies():
    arrivals = [
        (0, 10, job(1)),
        (0, 5, after(2, 1)),
        (0, 5, after(3, not_before_ms=100_000)),
        (0, 500, after(4, deadline_ms=200_000)),
        (0, 5, after(5, 4)),
        (300, 5, after(6, 4)),
    ]
    result = simulate("fcfs", [machine("a", 8)], arrivals, snapshot_every=1)
    assert result.starts == {"1": 0, "2": 10, "3": 100, "4": 0}
    assert not current_state(result.log).jobs
    assert verify(result.log, snapshots=True).ok
