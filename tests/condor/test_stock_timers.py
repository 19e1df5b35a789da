"""Steering on HTCondor 25 with its stock timers: a short form of benchmarks/stock_steering.py, mostly asleep."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from runpy import run_path

import pytest

from matchlog.events import ClaimRequested, ClaimWithdrawn
from support import ROOT, unavailable
from support.condor import SCHEDDS, is_available, wait_until

pytestmark = pytest.mark.condor

A = SCHEDDS[0]
VERSION = "25.14"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One workload left to HTCondor and steered, and another that loses a machine, side by side."""
    if not is_available(VERSION):
        unavailable("needs root, and HTCondor unpacked by CONDOR_SUITE=forky tests/tools/with-condor")
    bench = run_path(str(ROOT / "benchmarks/stock_steering.py"))
    folder = tmp_path_factory.mktemp("logs")

    def with_a_kill(pool, following):
        pool.submit("alice", A, "requirements = TARGET.Cpus > 1000\nqueue 25")  # More than a schedd offers at once.
        jobs = pool.submit("alice", A, "queue 8", seconds=3)
        wait_until(lambda: len(bench["events"](following, ClaimRequested)) == 8, "the pins")
        os.kill(pool.pid("STARTD_2"), signal.SIGKILL)
        wait_until(lambda: bench["events"](following, ClaimWithdrawn), "the pins to be withdrawn", 40)
        return jobs

    def run(workload, policy, machines):
        with bench["stock_pool"](VERSION, bench["NO_RESTARTS"], gated=bool(policy), machines=machines) as pool:
            return bench["play"](folder, pool, workload, policy)

    with ThreadPoolExecutor() as threads:
        workloads = [bench["alternating"], bench["alternating"], with_a_kill]
        return bench, *threads.map(run, workloads, [None, "fairshare", "fairshare"], [1, 1, 2])


def test_steering_reuses_claims_and_every_job_starts_where_the_log_says(runs):
    _, _, steered, _ = runs
    assert steered.is_sound and steered.summary["as_planned"] == 24
    assert steered.summary["successors"] >= 8


def test_steering_costs_little_throughput(runs):
    _, alone, steered, _ = runs
    assert steered.makespan <= 1.15 * alone.makespan


def test_shadowing_with_htcondor_agrees(runs):
    _, alone, _, _ = runs
    assert alone.agreement >= 0.9 and alone.is_sound


def test_a_replay_of_the_recording_predicts_the_steered_waits(runs):
    bench, alone, steered, _ = runs
    predicted, lifted = (bench["predicted_waits"](alone.log, "fairshare", interval) for interval in (None, 0))
    assert bench["distance"](predicted, steered.waits) <= 0.25 < bench["distance"](lifted, steered.waits)


def test_jobs_behind_unmatchable_ones_leave_a_killed_machine_and_run(runs):
    *_, killed = runs
    assert killed.is_sound and killed.summary["withdrawn"] == 4
