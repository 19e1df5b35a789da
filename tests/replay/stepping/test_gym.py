"""The Gymnasium environment."""

import sys
from importlib import import_module

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from matchlog.errors import MatchlogError, MissingExtra
from matchlog.replay import Workload, replay
from matchlog.replay.gym import PoolEnv
from support import ROOT
from support.traces import write_generated

SAMPLES = ROOT / "tests/data/traces"


@pytest.fixture
def trace(tmp_path):
    return write_generated(tmp_path / "trace.swf", 80)


def play(env, choose, seed=0):
    """The episode's return, and its run."""
    (observation, info), total, is_over = env.reset(seed=seed), 0, False
    while not is_over:
        assert observation in env.observation_space
        observation, reward, is_over, _, info = env.step(choose(observation, info))
        total += reward
    return total, info["run"]


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker(trace):
    def drawn(random):
        return Workload(trace).window(since=int(random.integers(5000)))

    condor = {"trace": SAMPLES / "history.long", "machines": SAMPLES / "status.long"}
    for options in {"trace": trace}, {"trace": drawn, "backfill": True, "window": 4}, condor:
        check_env(gymnasium.make("matchlog.replay.gym:matchlog/Pool-v0", **options).unwrapped)


@pytest.mark.parametrize(("policy", "backfill"), [("fcfs", False), ("easy", True)])
def test_always_choosing_the_oldest_job_is_the_built_in_policy_and_returns_its_figures(trace, policy, backfill):
    (expected,) = replay(trace, policy).runs
    for reward, mean in ("wait", expected.mean_wait / 3600), ("slowdown", expected.mean_bounded_slowdown):
        total, run = play(PoolEnv(trace, window=80, backfill=backfill, reward=reward), lambda *_: 0)
        assert run.mean_wait == expected.mean_wait and total == pytest.approx(-80 * mean)


def test_an_agent_that_never_chooses_gains_nothing_and_one_that_reads_the_observation_gains(trace):
    def shortest(observation, info):
        return min(info["action_mask"][:-1].nonzero()[0], key=lambda index: observation["jobs"][index, 5])

    env = PoolEnv(trace, window=8)
    (idle, run), (oldest, _), (best, _) = (play(env, each) for each in (lambda *_: 8, lambda *_: 0, shortest))
    assert run.unstarted == 0 and idle < oldest < best


def test_the_observation_of_a_small_pool():
    rows = [{"submit": 0, "run": 60, "cpus": cpus, "gpus": 1, "estimate": 3600} for cpus in (2, 4, 1)]
    env = PoolEnv(rows, machines="1x4:gpus=2", window=3)
    env.reset()
    observation, reward, _, _, info = env.step(0)
    assert observation["jobs"].tolist() == [[1, 0, 1, 0, 0.5, 0.5, 0, 0], [1, 1, 0.25, 0, 0.5, 0.5, 0, 0], [0] * 8]
    assert observation["pool"].tolist() == pytest.approx([0.5, 0, 0.5, 0.4])
    assert (reward, info["action_mask"].tolist()) == (0, [0, 1, 0, 1])


def test_wrong_use_is_refused(trace):
    env = PoolEnv(trace, window=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(gymnasium.error.InvalidAction, match="from 0 to 2"):
        env.step(-1)
    with pytest.raises(MatchlogError, match="reward is"):
        PoolEnv(trace, reward="profit")


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "matchlog.replay.gym")
    with pytest.raises(MissingExtra, match="gym"):
        import_module("matchlog.replay.gym")
