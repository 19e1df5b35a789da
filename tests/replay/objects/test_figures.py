"""Completion times, each resource's utilization, and what one repeat can show."""

import pytest

from matchlog import Plan
from matchlog.replay import replay
from support.commands import matchlog

JOBS = "submit,run,cpus,gpus,memory,user\n0,100,1,4,1024,ann\n0,50,1,2,2048,bob\n10,20,2,0,1024,bob\n"
POOL = "1x4:gpus=4:mem=8GB"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(JOBS)


def test_completion_time_and_each_resources_utilization():
    (run,) = replay("jobs.csv", "fcfs", machines=POOL, by="user").runs
    assert run.mean_completion_time == pytest.approx((100 + 150 + 110) / 3)
    assert run.resource_utilization == pytest.approx({"gpus": 500 / 600, "memory": 220 / 8 / 150})
    assert [run.by["user"][user].resource_utilization["gpus"] for user in ("ann", "bob")] == [400 / 600, 100 / 600]


def test_memory_has_no_utilization_if_a_machine_has_it_without_limit():
    (run,) = replay("jobs.csv", "fcfs", machines=f"{POOL},1x4").runs
    assert list(run.resource_utilization) == ["gpus"]


def test_each_resource_that_is_used_has_a_line_below_the_table_and_a_column_in_a_breakdown():
    out = matchlog("replay", "jobs.csv", "-p", "fcfs", "--machines", f"{POOL}:fpgas=1", "--by", "user").out
    row, headings = (line.split() for line in out.splitlines() if line.startswith(("fcfs", "user")))
    assert row[-3:] == ["120", "150", "31.7%"] and "fpgas" not in out
    assert "Utilization of gpus: fcfs 83.3%.\nUtilization of memory: fcfs 18.3%.\n" in out
    assert " ".join(headings).endswith("completion makespan util. gpus util. memory util.")


def test_a_resource_has_a_range_and_a_change():
    _, half = replay("jobs.csv", "fcfs", machines=POOL, what_if={"half": {"load": 0.5}}, repeats=2).runs
    low, high = half.ranges["resource_utilization.gpus"]
    assert low <= half.resource_utilization["gpus"] <= high <= 1
    assert "resource_utilization.gpus" in half.changes


def test_a_recording_that_used_more_gpus_than_the_pool_has_leaves_only_those_unknown(tmp_path):
    (tmp_path / "jobs.csv").write_text("submit,start,run,gpus\n1,1,100,4\n1,1,100,4\n")
    recorded = replay("jobs.csv", "fcfs", machines="1x4:gpus=4").recorded
    assert (recorded.utilization, recorded.resource_utilization) == (0.5, {"gpus": None})


def test_no_policy_gains_completion_time_by_leaving_a_job_unfinished(tmp_path):
    (tmp_path / "jobs.csv").write_text("submit,run,user\n0,100,ann\n10,200,bob\n")

    def only_bob(history):
        plan = Plan(history)
        for job in history.idle:
            if job.owner == "bob":
                plan.place(job)
        return plan

    def evicts_ann(history):
        plan = Plan(history)
        for job in history.idle:
            if job.first_started_ms is None:
                plan.place(job, evict=history.running)
        return plan

    starving, evicting = replay("jobs.csv", only_bob, evicts_ann, machines="1x1").runs
    assert starving.mean_completion_time == evicting.mean_completion_time == (210 + 200) / 2


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [(0.12, 0.01, "no clear change"), (1000, 990, "no clear change"), (1000, 10, "lower")],
)
def test_one_repeat_calls_only_a_large_change_clear(tmp_path, first, second, verdict):
    (tmp_path / "jobs.csv").write_text(f"submit,run,estimate\n0,{first},{first}\n0,{second},{second}\n")
    what_if = {"short first": {"policy": "sjf"}}
    change = replay("jobs.csv", "fcfs", machines="1x1", what_if=what_if, repeats=1).runs[1].changes["mean_wait"]
    assert (change.mean, change.verdict) == (pytest.approx((second - first) / 2), verdict)
