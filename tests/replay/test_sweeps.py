"""Sweeps give the digests that single replays do, wherever they run and whatever else fails."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from msgspec import Struct

from matchlog import Fold, MatchlogError, Plan
from matchlog.policies import easy
from matchlog.replay import replay, sweep
from support.commands import matchlog
from support.traces import write_generated

POLICIES = """
import os, signal, time
from matchlog import Plan

def sized(history, sign=1):
    print("thinking")
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: job.cpus / sign):
        plan.place(job)
    return plan

def killed(history):
    os.kill(os.getpid(), signal.SIGKILL)

def stuck(history):
    time.sleep(600)
"""
MIXED = ["sweep", "a.swf", "-p", "easy", "-p", "mine.py:sized", "-p", "mine.py:killed", "--vary", "sign=0,-1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_generated(tmp_path / "a.swf", 40), write_generated(tmp_path / "b.swf", 40, seed=2)
    (tmp_path / "mine.py").write_text(POLICIES)


def digests(result):
    return [trial["run"] and trial["run"]["digest"] for trial in result.json["trials"]]


def test_every_combination_has_the_digest_of_its_own_replay():
    trials = sweep(["a.swf", "b.swf"], easy, machines=["1x64", "1x96"], seed=7).trials
    points = [(trace, size) for trace in ("a.swf", "b.swf") for size in ("1x64", "1x96")]
    assert [(trial.trace, trial.machines) for trial in trials] == points
    assert [trial.run for trial in trials] == [
        replay(trace, easy, machines=size, seed=7).runs[0] for trace, size in points
    ]


def test_a_run_that_raises_or_is_killed_loses_no_other():
    result = matchlog(*MIXED)
    assert result.status == 1
    for policy in ("easy", "mine.py:sized,sign=-1"):
        assert replay("a.swf", policy).runs[0].digest[:12] in result.out
    assert "2 of 4 runs failed" in result.out
    assert "sign=0: mine.py, line 8: in cycle 1" in result.out
    assert "killed: its process ended with signal 9" in result.out


def test_a_run_that_never_ends_is_given_up():
    assert matchlog("sweep", "a.swf", "-p", "mine.py:stuck", "--timeout", "0.5").is_refusal("stopped after 0.5 s")


def test_numpys_arrays_are_swept_as_lists():
    options = {"vary": {"sign": np.array([-1.0])}, "seed": np.arange(1, 3), "interval": np.float64(0.5)}
    trials = sweep("a.swf", "mine.py:sized", startup=np.int64(2), **options).trials
    assert [(trial.policy, trial.seed, trial.error) for trial in trials] == [
        ("mine.py:sized,sign=-1.0", seed, None) for seed in (1, 2)
    ]
    assert (
        trials[0].run == replay("a.swf", "mine.py:sized,sign=-1.0", seed=np.int64(1), interval=0.5, startup=2).runs[0]
    )


def test_a_function_can_be_one_of_the_varied_values(tmp_path, monkeypatch):
    (tmp_path / "swept_orders.py").write_text("def widest(job):\n    return -job.cpus")
    monkeypatch.syspath_prepend(tmp_path)
    (trial,) = sweep("a.swf", "fairshare", vary={"job_order": [import_module("swept_orders").widest]}).trials
    assert trial.run == replay("a.swf", "fairshare,job_order=swept_orders:widest").runs[0]


def test_a_local_function_with_folds_and_any_options_gives_replays_run():
    class Cores(Struct, frozen=True, kw_only=True):
        number: int = 0

        def plus(self, more):
            return Cores(number=self.number + more)

    class Submitted(Fold):
        cores: dict[str, Cores] = {}

        def update(self, fact):
            for job in fact.jobs:
                self.cores[job.owner] = self.cores.get(job.owner, Cores()).plus(job.cpus)

    def weighted(history, weights, key=None):
        plan, cores = Plan(history), history.fold(Submitted).cores
        for job in sorted(history.idle, key=lambda job: weights[0] * key(job) * cores[job.owner].number):
            plan.place(job)
        return plan

    policy, keys = partial(weighted, weights=np.ones(3)), [lambda job: job.cpus, lambda job: -job.cpus]
    trials = sweep("a.swf", policy, vary={"key": keys}).trials
    assert trials[1].label == f"{trials[0].label} (2)"
    assert [trial.run for trial in trials] == [
        replay("a.swf", {trial.label: partial(policy, key=key)}).runs[0]
        for trial, key in zip(trials, keys, strict=True)
    ]


def test_a_policy_that_cannot_be_pickled_is_refused_before_any_run():
    numbers = (number for number in range(3))
    with pytest.raises(MatchlogError, match=r"policy .*<lambda> cannot be sent to another process.*generator"):
        sweep("a.swf", lambda history: numbers and easy(history))


def test_the_execution_model_reaches_each_run():
    options = {"checkpoint": True, "restart_cost": "1m", "speed": lambda job, machines: 2}
    (trial,) = sweep("a.swf", "easy", **options).trials
    assert trial.run == replay("a.swf", "easy", **options).runs[0] != replay("a.swf", "easy").runs[0]
    assert (trial.checkpoint, trial.restart_cost) == (True, 60)


BAD_USAGE = {
    "-p esay": "did you mean easy",
    "-p easy --vary sign=1": "no policy here has that option",
    "-p easy --vary sign": "option=value,value",
    "-p easy --workers 0": "--workers",
    "-p easy --interval -1": "--interval",
}


@pytest.mark.parametrize(("arguments", "words"), BAD_USAGE.items())
def test_bad_usage_gets_one_line(arguments, words):
    assert matchlog("sweep", "a.swf", *arguments.split()).is_refusal(words)


def test_a_sweep_past_the_limit_is_refused_at_once():
    values = ",".join(map(str, range(1000)))
    assert matchlog("sweep", *["a.swf"] * 101, "-p", "mine.py:sized", "--vary", f"sign={values}").is_refusal("limit")
    with pytest.raises(MatchlogError, match="limit"):
        sweep("a.swf", "easy", seed=range(10**12))


@pytest.fixture
def scheduler(tmp_path_factory):
    """A scheduler and two workers in processes of their own, in a folder that has none of the sweep's files."""
    from distributed import Client
    from distributed.utils import json_load_robust

    home = tmp_path_factory.mktemp("cluster")
    shared = ["--scheduler-file", "address.json", "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", home]
    with ExitStack() as stack:
        for arguments in (["scheduler", "--port", "0"], worker, worker):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "dask", *arguments, *shared], cwd=home)
            )
            stack.callback(process.kill)
        # The file is empty at first, and a client that is given its name tries it for only 0.1 s.
        address = json_load_robust(home / "address.json", timeout=90)["address"]
        client = stack.enter_context(Client(address, timeout=90, set_as_default=False))
        client.wait_for_workers(2, timeout=90)
        yield client


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_digests(scheduler):
    local, remote = matchlog(*MIXED, "--json"), matchlog(*MIXED, "--scheduler", scheduler.scheduler.address, "--json")
    assert [digest is None for digest in digests(local)] == [False, True, False, True]
    assert (remote.status, remote.json) == (1, local.json)
    assert sum(scheduler.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 4
    repeats = "replay", "a.swf", "-p", "mine.py:sized", "--set", "CLAIM_WORKLIFE=0", "--repeats", "3", "--json"
    assert matchlog(*repeats, "--scheduler", scheduler.scheduler.address).json == matchlog(*repeats).json
