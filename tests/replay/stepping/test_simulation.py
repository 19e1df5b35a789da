"""`Simulation`: stepping, forking, and taking up a log in the middle."""

import gc
import os
import shutil
from itertools import islice

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.errors import MatchlogError
from matchlog.events import (
    JobExited,
    JobHeld,
    JobObserved,
    JobReleased,
    JobRemoved,
    JobReprioritised,
    JobSubmitted,
    MachineLeft,
    MemoryLog,
    PoolConfigured,
    Share,
    UserAdjusted,
    open_log,
)
from matchlog.events.logs import SqliteLog
from matchlog.policies import StaleHistory, conservative, easy, fairshare, fcfs, htcondor
from matchlog.replay import Future, JobRecord, Simulation, history_at, replay, verify, why
from matchlog.replay.experiments import simulation as simulation_module
from matchlog.replay.simulator import log_writer, runner
from support import ROOT
from support.pools import job, machine, simulate
from support.traces import write_generated, write_swf

CONDOR = ROOT / "tests/data/traces"


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """Its log has many batches and snapshots."""
    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 50)
    monkeypatch.setattr(simulation_module, "SNAPSHOT_EVENTS", 200)
    monkeypatch.setattr(runner, "SNAPSHOT_EVENTS", 200)
    return write_generated(tmp_path / "trace.swf", 200)


@pytest.fixture
def three(tmp_path):
    """Three jobs of 100 s that each take the whole pool."""
    return write_swf(tmp_path / "three.swf", 4, [(0, 100, 4, 200), (10, 100, 4, 200), (150, 100, 4, 200)])


def step(simulation, policy, cycles=None):
    for history in islice(iter(simulation.next_cycle, None), cycles):
        simulation.apply(policy(history))
    return simulation


def starts(simulation):
    simulation.result()
    return {each.job: each.start_ms and each.start_ms / 1000 for each in simulation.outcomes()}


def figures(run):
    return pytest.approx(run.figures())


@pytest.mark.parametrize("policy", [easy, fairshare])
def test_stepping_gives_what_replay_does(trace, policy):
    options = {"interval": 30, "startup": 2, "estimates": "exact", "seed": 3, "by": "user", "metrics": len}
    assert step(Simulation(trace, policy, **options), policy).result() == replay(trace, policy, **options).runs[0]


@pytest.mark.parametrize("policy", [htcondor, fcfs])
def test_stepping_an_htcondor_trace_meets_its_timing(policy):
    inputs = {"trace": CONDOR / "history.long", "machines": CONDOR / "status.long"}
    (expected,) = replay(inputs["trace"], policy, machines=inputs["machines"]).runs
    assert step(Simulation(policy=policy, **inputs), policy).result() == expected
    assert list(step(Simulation(**inputs), policy).result().outcomes) == list(expected.outcomes)


def test_a_what_if_changes_the_pool(three):
    what_if = {"grow": {"add_machines": {"like": "m1", "count": 1}}}
    assert Simulation(three, "fcfs", what_if=what_if).result().max_wait == 0
    with pytest.raises(MatchlogError, match="one what-if"):
        Simulation(three, "fcfs", what_if=what_if | {"more": {"add_machines": {"like": "m1", "count": 2}}})


def test_the_log_of_an_unnamed_policy_verifies_with_the_function_that_made_it(trace, tmp_path):
    run = step(Simulation(trace, log=tmp_path / "run.db"), easy).result()
    assert (run.policy, run.mean_wait) == ("stepped", replay(trace, "easy").runs[0].mean_wait)
    assert verify(run.log, easy).ok and not verify(run.log, fcfs).ok
    with pytest.raises(MatchlogError, match="exists"):
        Simulation(trace, log=run.log)


def test_a_result_needs_a_policy_for_the_cycles_that_are_left(trace):
    simulation = step(Simulation(trace), easy, 5)
    with pytest.raises(MatchlogError, match="cycles are left"):
        simulation.result()
    assert simulation.fork("easy").result().mean_wait == step(simulation, easy).result().mean_wait
    assert simulation.next_cycle() is None and simulation.result() is simulation.result()


def test_a_history_and_its_plan_are_refused_after_their_cycle(trace):
    simulation = Simulation(trace)
    history = simulation.next_cycle()
    simulation.apply(plan := easy(history))
    simulation.next_cycle()
    for use in (lambda: history.now), (lambda: simulation.apply(plan)):
        with pytest.raises(StaleHistory):
            use()


def test_no_part_of_a_kept_history_shows_a_later_time(three):
    simulation = step(Simulation(three), easy, 1)
    history = simulation.next_cycle()
    idle, reservations, users, knobs = history.idle, history.reservations, history.users, history.config
    queues = [idle, idle.sorted_by(id), *idle.grouped_by(type).values()]
    assert [[each.id for each in queue] for queue in queues] == [["2"]] * 3
    simulation.schedule(UserAdjusted("ann", factor=2))
    simulation.schedule(PoolConfigured({"A": "1"}))
    step(simulation, easy, 1).next_cycle()
    assert not (reservations or users or knobs)
    for queue in queues:
        with pytest.raises(StaleHistory):
            list(queue)


def test_a_fork_outlives_a_parent_that_has_finished_and_whose_log_is_gone(trace, tmp_path):
    def halfway(**options):
        return step(Simulation(trace, "easy", **options), easy, 150)

    parent = halfway(log=tmp_path / "parent.db")
    same, other = parent.fork(), parent.fork()
    expected = parent.result()
    os.remove(expected.log)  # noqa: PTH107
    del parent
    gc.collect()
    assert same.result() == replace(expected, log=None)
    run = other.fork("fairshare", log=tmp_path / "fork.db").result()  # Its folds are built from the parent's past.
    assert run.digest == halfway().fork("fairshare").result().digest != expected.digest
    assert verify(run.log).ok and why(190, run.log).cycles[-1].policy == "fairshare"


def test_forks_and_their_parent_do_not_affect_each_other(trace):
    parent, seen = step(Simulation(trace, "fairshare"), fairshare, 100), []
    history = parent.next_cycle()
    parent.watch(seen.append)
    other = parent.fork()
    other.schedule(UserAdjusted(history.running[0].owner, factor=1e9))
    other.schedule(JobRemoved(history.running[0].id))
    changed = other.result()
    assert not seen
    parent.apply(fairshare(history))
    assert parent.result() == replay(trace, "fairshare").runs[0] != changed
    assert seen


def test_utilization_counts_the_machines_that_are_scheduled_to_come_and_go(three):
    simulation = Simulation(three, "fcfs")
    simulation.schedule(machine("extra", 4), at=10)
    simulation.schedule(MachineLeft("extra"), at=110)
    assert starts(simulation) == {"1": 0, "2": 10, "3": 150}
    assert simulation.result().utilization == pytest.approx(300 / (250 + 100))


def test_only_changes_to_the_pool_can_be_scheduled(three):
    with pytest.raises(MatchlogError, match="cannot schedule JobSubmitted"):
        Simulation(three).schedule(job("a"))


def test_forks_can_go_deeper_than_the_stack(trace, tmp_path):
    simulation = Simulation(trace, "fcfs")
    for depth in range(1200):
        simulation = step(simulation.fork(), fcfs, depth % 10 == 0)
    run = simulation.fork(log=tmp_path / "deep.db").result()
    assert verify(run.log).ok and run.digest == replay(trace, "fcfs").runs[0].digest


def test_files_close_with_the_last_thing_that_needs_them(trace):
    def open_files():
        return len(os.listdir("/dev/fd"))  # noqa: PTH208

    gc.collect()
    before = open_files()
    simulation = step(Simulation(trace), easy, 150)
    history, outcomes = simulation.next_cycle(), simulation.outcomes()
    del simulation
    assert len(list(history.events)) == history.position and len(list(outcomes)) > 50
    del history, outcomes
    assert open_files() == before


def test_a_fork_can_have_another_future(three):
    parent = Simulation(three, "fcfs")
    parent.run(until=10)
    late = JobRecord(JobSubmitted("late", "ann"), 20_000, 5000)
    assert starts(parent.fork(future=Future(lambda job: 30, [late]))) == {"1": 0, "2": 30, "late": 60}
    assert starts(parent.fork(future=Future(lambda job: 1))) == {"1": 0, "2": 10}
    assert starts(parent.fork(future=Future(lambda job: job.attained + 5))) == {"1": 0, "2": 15}
    assert starts(parent) == {"1": 0, "2": 100, "3": 200}


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (Future(lambda job: job.estimate * -1), "number of seconds"),
        (Future(lambda job: 1, [JobRecord(JobSubmitted("early"), 0, 1)]), "job early is before"),
    ],
)
def test_a_wrong_future_is_refused(three, future, message):
    simulation = Simulation(three, "fcfs")
    simulation.run(until=10)
    with pytest.raises(MatchlogError, match=message):
        simulation.fork(future=future)


@pytest.mark.parametrize(
    ("policy", "options"),
    [("easy", {}), ("fairshare", {}), ("conservative", {"startup": 40}), ("easy", {"interval": 300})],
)
def test_a_log_taken_up_at_any_time_ends_as_it_did(trace, tmp_path, policy, options):
    (run,) = replay(trace, policy, log=tmp_path / "run.db", **options).runs
    with open_log(run.log) as log:
        times = sorted({entry.time_ms / 1000 for entry in log.entries()})
    for at in [*times[:: len(times) // 5], times[100] + 0.5, None]:
        assert Simulation.from_log(run.log, at=at, **options).result().figures() == figures(run), at


def test_a_log_can_go_on_under_another_policy_and_is_left_as_it_was(trace, tmp_path):
    (run,) = replay(trace, "fcfs", log=tmp_path / "run.db").runs
    before, parent = (tmp_path / "run.db").read_bytes(), step(Simulation(trace, "fcfs"), fcfs, 150)
    other = Simulation.from_log(run.log, "easy", at=parent.now).fork(log=tmp_path / "other.db")
    assert starts(other).items() <= starts(parent.fork("easy")).items()
    assert other.result().mean_wait < run.mean_wait and verify(tmp_path / "other.db").ok
    assert (tmp_path / "run.db").read_bytes() == before


@pytest.mark.parametrize("other", [fcfs, conservative])
def test_a_log_that_is_stepped_names_its_policy_only_for_the_plans_that_it_would_make(trace, tmp_path, other):
    (run,) = replay(trace, "easy", log=tmp_path / "run.db").runs
    assert step(Simulation.from_log(run.log, at="2h"), easy).result().digest == run.digest
    changed = step(Simulation.from_log(run.log, at="2h").fork(log=tmp_path / "other.db"), other).result()
    assert changed.policy == "stepped" and verify(changed.log, other).ok
    handed_back = step(Simulation.from_log(run.log, at="2h").fork(log=tmp_path / "back.db"), other, 50).result()
    assert handed_back.policy == "easy" and verify(handed_back.log, other).ok


def test_later_commands_happen_as_logged_unless_a_future_replaces_them():
    arrivals = [(0, 50, job("a")), (1, 10, job("gone")), (20, 10, job("late and gone")), (21, 10, job("b"))]
    commands = [PoolConfigured({"A": "1"}), UserAdjusted("ann", factor=2), JobReprioritised("b", 5)]
    commands += [JobRemoved("gone"), JobRemoved("late and gone")]
    run = simulate("fcfs", [machine("m", 1)], arrivals, [(30, each) for each in commands])
    simulation, seen = Simulation.from_log(run.log, at=10), []
    simulation.watch(seen.append)
    assert starts(simulation) == {"a": 0, "gone": None, "late and gone": None, "b": 50}
    assert [fact.event for fact in seen if fact.time_ms == 30_000][:5] == commands
    assert starts(Simulation.from_log(run.log, at=10, future=Future(lambda job: 50))) == {"a": 0, "gone": 50}


def test_later_jobs_that_a_live_log_never_sees_end_arrive_and_run_as_long_as_they_were_seen_to():
    now = [0]
    log = MemoryLog(lambda: now[0] * 1000)
    for now[0], events in {
        0: [machine("m", 1)],
        10: [job("a", estimate=30), JobObserved("a", (Share("m", 1),))],
        100: [job("b", estimate=10)],
        200: [job("c", estimate=10)],
    }.items():
        log.append(events)
    assert starts(Simulation.from_log(log, "fcfs", at=5)) == {"a": 10, "b": 200, "c": 210}


def test_a_logs_run_times_have_its_speed(three, tmp_path):
    (run,) = replay(three, "fcfs", speed=lambda job, machines: 2, log=tmp_path / "run.db").runs
    assert starts(Simulation.from_log(run.log, at=20)) == {"1": 0, "2": 50, "3": 150}


def test_with_a_future_only_the_newest_snapshot_and_what_follows_it_are_read(trace, tmp_path, monkeypatch):
    (run,) = replay(trace, "fairshare", log=tmp_path / "run.db").runs
    at, read, batches = step(Simulation(trace), fairshare, 300).now, [], SqliteLog.batches
    monkeypatch.setattr(SqliteLog, "batches", lambda *args: (read.append(each) or each for each in batches(*args)))
    simulation = Simulation.from_log(run.log, at=at, future=Future(lambda job: 60))
    simulation.fork().run()
    assert read[0].position > 500 and sum(batch.time_ms > at * 1000 for batch in read) == 1


def test_jobs_that_a_live_log_never_sees_end_run_for_their_estimates():
    log = MemoryLog(lambda: 5000)
    log.append(
        [machine("m", 1), job("a", estimate=30), job("b", estimate=10), JobSubmitted("c", estimate_ms=1, held=True)]
    )
    assert starts(Simulation.from_log(log, "fcfs", at=8)) == {"a": 8, "b": 38, "c": None}
    log.append([job("d")])
    with pytest.raises(MatchlogError, match="job d has no estimate"):
        Simulation.from_log(log, "fcfs")
    with pytest.raises(MatchlogError, match="begins at"):
        Simulation.from_log(log, "fcfs", at=1)


@pytest.mark.parametrize("sample", ["v1-live.db", "v2-live.db"])
def test_a_live_pools_log_goes_on_from_any_moment_and_the_new_log_verifies(sample, tmp_path):
    path, policy = (
        shutil.copy(ROOT / "tests/data/logs" / sample, tmp_path),
        f"{ROOT}/tests/data/logs/policy.py:in_order",
    )
    with open_log(path) as log:
        times = sorted({entry.time_ms / 1000 for entry in log.entries()})
    for at in times[:16:3]:
        run = Simulation.from_log(path, policy, at=at).fork(log=tmp_path / f"{at}.db").result()
        assert {"1.0", "2.0", "3.0", "4.0"} <= {each.job for each in run.outcomes if each.start_ms}
        assert verify(run.log, policy).ok


def test_dependencies_and_holds_carry_on_from_any_moment():
    child, grandchild = (
        replace(job(name), after=(parent,)) for name, parent in [("child", "a"), ("grandchild", "child")]
    )
    arrivals = [(0, 50, job("a")), (0, 40, job("b")), (5, 10, child), (55, 10, grandchild), (6, 10, job("c"))]
    script = [(8, JobHeld("c")), (20, JobHeld("b")), (30, JobReleased("b")), (90, JobReleased("c"))]
    run = simulate("fcfs", [machine("m", 2)], arrivals, script)
    for at in 0, 7, 10, 25, 35, 52, 57, 80:
        result = Simulation.from_log(run.log, at=at).result()
        assert (result.lost_work, result.preemptions) == (20, 0), at
        outcomes = result.outcomes
        assert {each.job: each.end_ms / 1000 for each in outcomes} == {
            "a": 50,
            "b": 70,
            "child": 60,
            "grandchild": 70,
            "c": 100,
        }, at


def test_a_recording_of_htcondor_goes_on_under_htcondor():
    now, ids = [0], [f"head#{cluster}.0" for cluster in (1, 2, 3)]
    log = MemoryLog(lambda: now[0] * 1000)
    submit = {each: replace(job(each), schedd="head") for each in ids}
    start, end = (lambda each: JobObserved(each, (Share("m", 1),))), (lambda each: JobExited(each, 1, "m"))
    for now[0], events in {
        1000: [machine("m", 1), submit[ids[0]], start(ids[0]), submit[ids[1]]],
        1100: [end(ids[0]), start(ids[1])],
        1150: [submit[ids[2]]],
        1300: [end(ids[1]), start(ids[2])],
        1400: [end(ids[2])],
    }.items():
        log.append(events)
    run = Simulation.from_log(log, at=1050).result()
    assert (run.policy, [each.end_ms for each in run.outcomes]) == ("htcondor", [1_100_000, 1_300_000, 1_400_000])


def test_a_log_of_a_users_policy_runs_no_code_by_itself(three, tmp_path):
    (run,) = replay(three, lambda history: fcfs(history), log=tmp_path / "run.db").runs
    simulation = Simulation.from_log(run.log, at=50)
    with pytest.raises(MatchlogError, match="no policy"):
        simulation.fork().result()
    assert starts(step(simulation, lambda history: Plan(history)))["2"] is None


def test_history_at_gives_what_each_cycle_saw(trace, tmp_path):
    def view(history):
        return history.position, history.now, list(history.idle), history.running, fairshare(history).matches

    simulation, seen = Simulation(trace, "fairshare", log=tmp_path / "run.db"), []
    for history in iter(simulation.next_cycle, None):
        seen.append(view(history))
        simulation.apply(fairshare(history))
    log = simulation.result().log
    kept = {number: history_at(log, cycle=number) for number in range(1, len(seen), 37)}
    for number, history in kept.items():
        assert view(history) == view(history_at(log, at=history.now + 0.5)) == seen[number - 1]
    assert view(history_at(log)) == seen[-1] and len(list(kept[1].events)) == kept[1].position


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"cycle": 99}, "5 cycles, and so no cycle 99"), ({"at": -1}, "no cycle by"), ({"at": 1, "cycle": 1}, "not both")],
)
def test_history_at_says_when_there_is_no_such_cycle(three, tmp_path, arguments, message):
    replay(three, "fcfs", log=tmp_path / "run.db")
    with pytest.raises(MatchlogError, match=message):
        history_at(tmp_path / "run.db", **arguments)
