"""The virtual pool: delays, recorded holds and removals, and what it says became of each job."""

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.events import JobHeld, JobReleased, JobRemoved, MemoryLog
from matchlog.replay.simulator.arrivals import TraceArrivals
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from matchlog.runtime.loader.policy import load_policy
from support.pools import job, machine


def arrival(name, submit, run, *actions, **request):
    steps = tuple((time * 1000, kind(name)) for time, kind in actions)
    return TraceJob(submit * 1000, run * 1000, job(name, **request), actions=steps)


def outcomes(*arrivals, policy="fcfs", script=(), by_cluster=False, startup_ms=0, interval_ms=0):
    """On one core. For each job in order: start, end, fate, preemptions and lost seconds."""
    jobs, execution = TraceArrivals(arrivals, by_cluster=by_cluster), Execution(startup_ms)
    pool = VirtualPool(
        SimulatedLogWriter(MemoryLog()),
        load_policy(policy),
        [machine("m")],
        jobs,
        interval_ms=interval_ms,
        execution=execution,
    )
    for time, event in script:
        pool.schedule(time * 1000, event)
    pool.run()
    return [
        (each.start_ms and each.start_ms / 1000, each.end_ms / 1000, each.fate, each.preemptions, each.lost_ms / 1000)
        for each in sorted(pool.outcomes, key=lambda each: each.number)
    ]


@pytest.mark.parametrize("policy", ["fcfs", "sjf", "easy", "conservative"])
def test_the_start_up_delay_holds_the_core_under_every_policy(policy):
    jobs = arrival("a", 0, 10, estimate=10), arrival("b", 0, 10, estimate=10)
    assert [each[:2] for each in outcomes(*jobs, policy=policy, startup_ms=2000)] == [(2, 12), (14, 24)]


def test_the_interval_spaces_cycles_out():
    assert [each[0] for each in outcomes(arrival("a", 0, 10), arrival("b", 1, 10), interval_ms=60_000)] == [0, 60]


ACTIONS = {
    "a hold loses the run so far": ([(4, JobHeld), (20, JobReleased)], (0, 30, "completed", 0, 4)),
    "a hold that never ends": ([(4, JobHeld)], (0, 4, "held", 0, 4)),
    "a removal while it runs": ([(4, JobRemoved)], (0, 4, "removed", 0, 0)),
    "a removal before it starts": ([(0, JobHeld), (7, JobRemoved)], (None, 7, "removed", 0, 0)),
    "actions after it has ended": ([(15, JobHeld), (16, JobRemoved)], (0, 10, "completed", 0, 0)),
}


@pytest.mark.parametrize(("actions", "expected"), ACTIONS.values(), ids=list(ACTIONS))
def test_scripted_actions(actions, expected):
    assert outcomes(arrival("a", 0, 10), script=[(time, kind("a")) for time, kind in actions]) == [expected]


@pytest.mark.parametrize(("ahead", "start"), [(2, 2), (5, 20)])
def test_a_hold_that_found_a_job_waiting_never_stops_it_running(ahead, start):
    _, held = outcomes(arrival("a", 0, ahead), arrival("b", 0, 10, (4, JobHeld), (20, JobReleased)))
    assert held == (start, start + 10, "completed", 0, 0)


RUNS = {
    "removed while it ran": ({"is_removed": True}, (10, "removed", 0, 0)),
    "retried twice": ({"earlier_runs": (EarlierRun(3000), EarlierRun(4000))}, (17, "completed", 0, 0)),
    "held for 6 s while it ran": ({"earlier_runs": (EarlierRun(4000, 6000),)}, (20, "completed", 0, 4)),
}


@pytest.mark.parametrize("ahead", [1, 50])
@pytest.mark.parametrize(("runs", "expected"), RUNS.values(), ids=list(RUNS))
def test_a_job_does_the_same_work_however_late_it_starts(runs, expected, ahead):
    _, (start, end, *rest) = outcomes(arrival("a", 0, ahead), replace(arrival("b", 0, 10), **runs))
    assert (start, end - start, *rest) == (ahead, *expected)


def test_a_removal_during_start_up_frees_the_core():
    first, second = outcomes(arrival("a", 0, 10), arrival("b", 0, 10), script=[(1, JobRemoved("a"))], startup_ms=5000)
    assert (first[:3], second[:3]) == ((None, 1, "removed"), (6, 16, "completed"))


def test_a_late_action_spares_the_next_job_with_that_number():
    _, second = outcomes(arrival("a", 0, 10, (20, JobHeld)), arrival("a", 20, 10))
    assert second[:3] == (20, 30, "completed")


def test_a_time_limit_ends_the_job():
    limited = TraceJob(0, 10_000, replace(job("a"), time_limit_ms=3000))
    assert outcomes(limited) == [(0, 3, "timed out", 0, 0)]


def test_a_preempted_job_starts_again_and_its_work_is_lost():
    def urgent_first(history):
        plan = Plan(history)
        for waiting in history.idle:
            if waiting.priority and history.running:
                plan.place(waiting, "m", evict=list(history.running))
            else:
                plan.place(waiting)
        return plan

    assert outcomes(arrival("a", 0, 10), arrival("b", 4, 2, priority=1), policy=urgent_first) == [
        (0, 16, "completed", 1, 4),
        (4, 6, "completed", 0, 0),
    ]


@pytest.mark.parametrize(("by_cluster", "starts"), [(False, [6, 1, 0]), (True, [6, 0, 5])])
def test_a_cluster_can_be_served_before_the_next_of_its_second_arrives(by_cluster, starts):
    jobs = [arrival(name, 0, run, estimate=run) for name, run in [("1.0", 9), ("1.1", 5), ("2.0", 1)]]
    assert [each[0] for each in outcomes(*jobs, policy="sjf", by_cluster=by_cluster)] == starts


def test_a_job_that_is_held_on_arrival_does_not_start_before_the_next_cluster():
    jobs = arrival("1.0", 0, 5, (0, JobHeld), (20, JobReleased)), arrival("2.0", 0, 5)
    assert outcomes(*jobs, by_cluster=True) == [(20, 25, "completed", 0, 0), (0, 5, "completed", 0, 0)]
