"""A short form of each scenario. `benchmarks/chaos.py` runs the full ones."""

import os
import subprocess

import pytest

from support.chaos import SCENARIOS
from support.chaos.pool import JOB, Pool, eventually


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_a_real_pool_keeps_its_invariants_under_each_fault(scenario, tmp_path):
    counts = scenario(tmp_path, 4 if scenario.__name__.startswith("kills") else 1)
    # A quick failover or a full disk may cost no lease. Every other scenario must have cut some job short.
    assert counts["requeued"] or scenario.__name__.startswith(("postgresql_failover", "full_disk"))


def test_the_jobs_would_notice_a_double_run_and_an_overfull_machine(tmp_path):
    pool, processes = Pool(tmp_path, "unused"), []
    try:
        for job, machine in [("1.0", "a"), ("1.0", "b"), ("2.0", "a"), ("3.0", "a")]:
            facts = {"MATCHLOG_JOB": job, "MATCHLOG_MACHINE": machine, "MATCHLOG_ATTEMPT": "1", "MATCHLOG_RANK": "0"}
            processes.append(subprocess.Popen(["sh", JOB, "anchor"], cwd=tmp_path, env=os.environ | facts))
            eventually(lambda: len(pool.remarks("started")) == len(processes), "it has started")
    finally:
        (tmp_path / "calm").touch()
        for process in processes:
            process.wait(60)
    complaints = [(remark.what, remark.job, remark.machine) for remark in pool.remarks("twice", "overcommitted")]
    assert complaints == [("twice", "1.0", "b"), ("overcommitted", "3.0", "a")]
