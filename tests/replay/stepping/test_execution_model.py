"""Checkpoints, the cost of a restart and the speed of a run, and the examples that need them."""

import json
import runpy
from itertools import product

import pytest

from matchlog import Plan
from matchlog.errors import MatchlogError
from matchlog.replay import Future, Simulation, replay, verify, why
from matchlog.replay.simulator import daemons
from matchlog.runtime.loader.errors import PolicyFailed
from support import ROOT
from support.commands import matchlog

LAS = f"{ROOT}/examples/least_attained.py:"
#: Job b evicts job a after 30 s of its 100.
TWO = [{"id": "a", "submit": 0, "run": 100}, {"id": "b", "submit": 30, "run": 10}]


def newest_first(history):
    plan = Plan(history)
    for job in reversed(list(history.idle)):
        if all(other.position < job.position and plan.evict(other) for other in history.running):
            plan.place(job)
    return plan


def double(job, machines):
    return 2


def outcomes(rows=TWO, policy=newest_first, machines="1x1", **options):
    (run,) = replay(rows, policy, machines=machines, **options).runs
    return {each.job: (each.end_ms / 1000, each.run_ms / 1000, each.lost_ms / 1000) for each in run.outcomes}


@pytest.mark.parametrize(
    ("options", "end_run_and_lost"),
    [
        ({}, (140, 100, 30)),
        ({"checkpoint": True}, (110, 100, 0)),
        ({"restart_cost": 5}, (145, 100, 35)),
        ({"checkpoint": True, "restart_cost": "5s"}, (115, 100, 5)),
        ({"speed": double}, (85, 50, 30)),
        ({"checkpoint": True, "restart_cost": 5, "speed": double}, (60, 50, 5)),
    ],
)
def test_an_evicted_job(options, end_run_and_lost):
    assert outcomes(**options)["a"] == end_run_and_lost


def test_a_job_that_is_evicted_during_its_restart_gains_nothing_and_loses_nothing():
    rows = [*TWO, {"id": "c", "submit": 43, "run": 7}]
    assert outcomes(rows, checkpoint=True, restart_cost=5)["a"] == (125, 100, 8)


def test_work_carries_over_between_machines_of_different_speeds():
    rows = [TWO[0], {"id": "b", "submit": 30, "run": 1000, "gpus": 1}]

    def policy(history):
        plan = Plan(history)
        for job in history.idle:
            plan.place(job, rank=lambda machine: machine.free("gpus")) or plan.place(job, evict=history.running)
        return plan

    def speed(job, machines):
        return 2 if machines[0].capacity("gpus") else 0.5

    ends = outcomes(rows, policy, "1x1:gpus=1,1x1", checkpoint=True, speed=speed)
    assert ends == {"a": (30 + 40 / 0.5, 110, 0), "b": (530, 500, 0)}


def test_only_starts_that_get_nowhere_count_as_never_settling(monkeypatch):
    def time_slices(history):
        plan = Plan(history)
        for job in history.running:
            plan.evict(job)
        for job in history.idle:
            plan.place(job)
        plan.wake_at(history.now + 2)
        return plan

    monkeypatch.setattr(daemons, "MAX_ATTEMPTS", 10)
    assert outcomes(TWO[:1], time_slices, checkpoint=True, restart_cost=1)["a"] == (198, 100, 98)
    with pytest.raises(MatchlogError, match="never settles"):
        outcomes(TWO[:1], time_slices, checkpoint=True, restart_cost=2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"speed": lambda job, machines: 0}, MatchlogError, "speed of job a must be a number above 0"),
        ({"speed": lambda job, machines: None}, MatchlogError, "speed of job a must be a number above 0"),
        ({"speed": lambda job, machines: 1e-300}, MatchlogError, "would never end"),
        ({"speed": lambda job, machines: job.extra["model"]}, PolicyFailed, "speed function"),
        ({"speed": 2}, MatchlogError, "--speed takes a function"),
        ({"restart_cost": -1}, MatchlogError, "--restart-cost must be a time"),
        ({"checkpoint": "no"}, MatchlogError, "True or False"),
    ],
)
def test_a_wrong_model_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        outcomes(**options)


@pytest.fixture(scope="module")
def gpu_trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpus") / "gpus.csv"
    path.write_text("\n".join(runpy.run_path(str(ROOT / "examples/make_gpu_trace.py"))["lines"]()) + "\n")
    return path


MODEL = {"checkpoint": True, "restart_cost": 60}


@pytest.fixture(scope="module")
def checkpointed(gpu_trace):
    log = gpu_trace.with_name("run.db")
    return replay(gpu_trace, LAS + "least_attained", machines="4x32:gpus=8", log=log, **MODEL).runs[0]


def test_least_attained_service_wins_with_checkpoints_and_loses_without(gpu_trace, checkpointed):
    first_fit, plain = replay(gpu_trace, LAS + "first_fit", LAS + "least_attained", machines="4x32:gpus=8").runs
    assert 1.1 * checkpointed.mean_completion_time < first_fit.mean_completion_time < plain.mean_completion_time / 1.1


def test_the_log_of_a_checkpointed_replay_verifies_and_explains(checkpointed):
    assert verify(checkpointed.log, checkpointed.policy).ok
    evicted = next(each for each in checkpointed.outcomes if each.preemptions and len(each.shares) > 1)
    explanation = why(evicted.job, checkpointed.log, checkpointed.policy)
    assert any("back in the queue" in line for line in explanation.story) and explanation.cycles[-1].placed
    assert any("checkpoint" in note for note in explanation.notes)


def test_a_checkpointed_log_gives_back_each_jobs_whole_work(checkpointed):
    assert replay(checkpointed.log, checkpointed.policy, **MODEL).runs[0].figures() == checkpointed.figures()
    for part in 0.1, 0.3:
        at = checkpointed.makespan * part
        again = Simulation.from_log(checkpointed.log, checkpointed.policy, at=at).result()
        assert again.figures() == pytest.approx(checkpointed.figures())


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_job_that_was_evicted_before_a_log_is_taken_up_keeps_its_past(checkpoint, tmp_path):
    model = {"checkpoint": checkpoint, "restart_cost": 5}
    (run,) = replay(TWO, newest_first, machines="1x1", log=tmp_path / "run.db", **model).runs
    for at, future in product([35, 42, 60], [None, Future(lambda job: {"a": 100, "b": 10}[job.id])]):
        assert Simulation.from_log(run.log, newest_first, at=at, future=future).result().figures() == run.figures()


def test_a_fork_keeps_its_own_checkpoints(gpu_trace, checkpointed):
    simulation = Simulation(gpu_trace, checkpointed.policy, machines="4x32:gpus=8", **MODEL)
    simulation.run(until="20h")
    assert simulation.fork().result().digest == simulation.result().digest == checkpointed.digest


@pytest.mark.slow
def test_the_flags_reach_replay_and_sweep(gpu_trace, tmp_path):
    (speeds := tmp_path / "speeds.py").write_text("def across(job, machines):\n    return 1 / len(machines) ** 0.5\n")
    options = MODEL | {"speed": f"{speeds}:across", "machines": "4x32:gpus=8"}
    expected = replay(gpu_trace, LAS + "least_attained", **options)
    assert (
        sum("checkpoint" in note or "60 s more" in note or "across" in note for note in expected.trace.conditions) == 3
    )
    flags = ["--checkpoint", "--restart-cost", "1m", "--speed", options["speed"], "--machines", "4x32:gpus=8", "--json"]
    replayed, swept = (
        json.loads(matchlog(each, gpu_trace, "-p", LAS + "least_attained", *flags).out) for each in ("replay", "sweep")
    )
    assert replayed["runs"][0]["digest"] == swept["trials"][0]["run"]["digest"] == expected.runs[0].digest
