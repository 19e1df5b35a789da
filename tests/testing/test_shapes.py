"""Scenarios can take their machines and jobs from a trace."""

import pytest

from matchlog.replay import Workload
from matchlog.testing import scenarios, search
from support.commands import matchlog

TRACE = """submit,run,cpus,gpus,estimate,user
0,700,3,0,900,ann
10,1300,5,2,3600,bob
20,50,100,0,60,cat
"""


@pytest.fixture
def trace(tmp_path):
    (path := tmp_path / "jobs.csv").write_text(TRACE)
    return path


def drawn(among):
    runs = []
    assert search("easy", runs.append, examples=12, among=among).ok
    return runs


def test_jobs_are_the_traces_own_and_fit_its_machines(trace):
    runs = drawn(scenarios(max_jobs=5, bursts=False, like=Workload(trace, machines="9x12:gpus=2")))
    jobs = [job for run in runs for job in run.scenario.jobs]
    shapes = {(job.owner, job.cpus, job.resources.get("gpus", 0), job.runs, job.estimate) for job in jobs}
    assert shapes == {("ann", 3, 0, 700, 900), ("bob", 5, 2, 1300, 3600)}
    assert all(host.cpus <= 12 and host.resources == {"gpus": 2} for run in runs for host in run.scenario.machines)
    assert any(cycle.waiting for run in runs for cycle in run.cycles)


def test_a_feature_can_be_left_out_of_a_trace(trace):
    without = dict.fromkeys(("users", "gpus", "early_ends", "bursts"), False)
    runs = drawn(scenarios(max_jobs=3, like=Workload(trace, machines="1x64:gpus=2"), **without))
    assert all(len(run.scenario.machines) == 1 for run in runs)
    jobs = [job for run in runs for job in run.scenario.jobs]
    assert all((job.owner, job.resources, job.estimate) == ("u1", {}, job.runs) for job in jobs)


def test_the_command_finds_a_fault_that_only_the_trace_shows(trace, tmp_path):
    (tmp_path / "known.py").write_text(
        "import matchlog\n"
        "def known(history):\n"
        "    assert all(job.owner != 'bob' for job in history.idle)\n"
        "    return matchlog.policies.fcfs(history)\n"
    )
    result = matchlog("check", f"{tmp_path}/known.py:known", "--like", trace, "--machines", "2x8:gpus=2", "--json")
    assert [job["owner"] for job in result.json["failure"]["scenario"]["jobs"]] == ["bob"]


def test_bad_input_is_one_line(tmp_path):
    (headless := tmp_path / "jobs.swf").write_text("1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n")
    assert matchlog("check", "easy", "--like", headless).is_refusal("jobs.swf", "--machines")
    assert matchlog("check", "easy", "--like", "missing.swf").is_refusal("missing.swf")
    assert matchlog("check", "easy", "--machines", "2x8").is_refusal("--machines needs --like")
