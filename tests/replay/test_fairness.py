"""Every policy meets the same trace in the same way, and sees no more of it than a real scheduler would."""

import json
import re
from functools import partial

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.policies import htcondor
from matchlog.replay import read_events, replay, sweep
from support import ROOT
from support.commands import matchlog
from support.traces import write_swf

POOL = ROOT / "examples/recorded-pool"
RECORDING = {"machines": POOL / "status-before.long.gz", "config": POOL / "condor_config"}
RUNS = (1000, 10, 10)
PROFILES = {str(run): {"type": "delay", "delay": run} for run in RUNS}
#: Three jobs that arrive together and declare no run time.
UNESTIMATED = {
    "jobs.swf": "".join(f"{n} 0 -1 {run} 1 -1 -1 1 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for n, run in enumerate(RUNS)),
    "jobs.csv": "submit,run\n" + "".join(f"0,{run}\n" for run in RUNS),
    "batsim.json": json.dumps(
        {
            "jobs": [{"id": n, "subtime": 0, "res": 1, "profile": run} for n, run in enumerate(RUNS)],
            "profiles": PROFILES,
        }
    ),
    "history": "\n".join(
        f"ClusterId = 1\nProcId = {n}\nJobStatus = 4\nQDate = 1000\nJobStartDate = 1000\nRequestCpus = 1\n"
        f"CompletionDate = {1000 + run}\nRemoteWallClockTime = {run}\n"
        for n, run in enumerate(RUNS)
    ),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_function_that_only_calls_htcondor_gets_its_figures():
    def same(history):
        return htcondor(history)

    built_in, wrapped = replay(POOL / "history.gz", "htcondor", same, **RECORDING).runs
    assert replace(wrapped, policy=built_in.policy, label=built_in.label, digest=built_in.digest) == built_in


def test_the_models_error_goes_to_the_unchanged_model_under_any_name():
    reordered = partial(htcondor, job_order=lambda job: -job.position)
    renamed, changed = replay(POOL / "history.gz", "matchlog.policies:htcondor", reordered, **RECORDING).runs
    assert renamed.model_error is not None
    assert changed.model_error is None


def test_what_favours_a_policy_is_said_beside_the_reports_figures(tmp_path):
    (tmp_path / "jobs.csv").write_text(UNESTIMATED["jobs.csv"])
    replay("jobs.csv", "htcondor", "sjf", machines="1x1", estimates="filled", report="report.html")
    figures = (tmp_path / "report.html").read_text().partition('<section id="gains">')[0]
    assert "policies see the true run time" in figures and "negotiation interval" in figures
    for policies, interval in ((["htcondor"], None), (["sjf", "fcfs"], None), (["htcondor", "sjf"], 60)):
        result = replay("jobs.csv", *policies, machines="1x1", interval=interval)
        assert not any("negotiation interval" in sentence for sentence in result.trace.conditions)


def test_the_order_of_the_readmes_policy_matters_on_its_recording():
    def longest_first(history):
        plan = Plan(history)
        for job in sorted(history.idle, key=lambda job: -job.estimate):
            plan.place(job)
        return plan

    policies = f"{ROOT}/examples/mine.py:shortest_first", longest_first
    shortest, longest = replay(POOL / "history.gz", *policies, estimates="filled", **RECORDING).runs
    assert shortest.mean_wait < 0.75 * longest.mean_wait


def test_a_replays_log_replays_as_its_trace_did(tmp_path):
    history = re.sub(r"ClusterId = 1\nProcId = (\d)", r"ClusterId = 1\1\nProcId = 0", UNESTIMATED["history"])
    (tmp_path / "history").write_text(history)
    (first,) = replay("history", "sjf", machines="1x1", estimates="exact", interval=0, log="run.db").runs
    assert first.mean_wait == replay("run.db", "sjf").runs[0].mean_wait == 670


@pytest.mark.parametrize("name", UNESTIMATED)
def test_a_missing_estimate_is_unknown_unless_it_is_filled(tmp_path, name):
    (tmp_path / name).write_text(UNESTIMATED[name])
    blind, filled = (
        replay(name, "sjf", machines="1x1", interval=0, **given) for given in ({}, {"estimates": "filled"})
    )
    assert (blind.runs[0].mean_wait, filled.runs[0].mean_wait) == (670, 10)
    for result in (blind, filled):
        assert result.trace.unestimated == 3
        assert any(sentence.startswith("No estimate for 3 jobs") for sentence in result.trace.assumptions)


@pytest.mark.parametrize(
    ("estimates", "seen"), [("declared", [60, float("inf"), 5]), ("filled", [60, 20, 5]), ("Exact", [10, 20, 5])]
)
def test_what_each_rule_tells_a_policy(tmp_path, estimates, seen):
    trace = write_swf(tmp_path / "t.swf", 1, [(0, 10, 1, 60), (0, 20, 1, -1), (0, 30, 1, 5)])
    matchlog("replay", trace, "-p", "fcfs", "--estimates", estimates, "--log", "run.db")
    assert [fact.event.estimate for fact in read_events("run.db", types=["job.submitted"])] == seen


def test_a_sweep_takes_the_rule_and_both_refuse_an_unknown_one(tmp_path):
    (tmp_path / "jobs.csv").write_text(UNESTIMATED["jobs.csv"])
    assert sweep("jobs.csv", "sjf", machines="1x1", estimates="exact").trials[0].run.mean_wait == 10
    for command in ("replay", "sweep"):
        assert matchlog(command, "jobs.csv", "-p", "sjf", "--estimates", "exakt").is_refusal("did you mean exact")


#: On four cores, fcfs makes these wait 0, 999, 1998, 1997 and 2006 s, and is done at 2020.
WIDE_AND_NARROW = "id,owner,cpus,submit,run\n1,bob,4,0,1000\n2,bob,4,1,1000\n3,bob,1,2,10\n4,ann,1,3,10\n5,eve,4,4,10\n"
ALL_BUT = """
from matchlog import Plan

def all_but(history, owner="eve"):
    plan = Plan(history)
    for job in history.idle:
        if job.owner != owner and not plan.place(job):
            break
    return plan
"""


@pytest.fixture
def starving(tmp_path):
    (tmp_path / "jobs.csv").write_text(WIDE_AND_NARROW)
    (tmp_path / "mine.py").write_text(ALL_BUT)
    return ["jobs.csv", "--machines", "1x4", "-p", "fcfs", "-p", "mine.py:all_but"]


def test_a_policy_gains_nothing_by_never_starting_the_job_that_waits_longest(starving):
    fair, unfair = matchlog("replay", *starving, "--by", "user", "--json").json["runs"]
    assert (fair["starved"], fair["mean_wait"], fair["max_wait"]) == (0, 1400, 2006)
    assert (unfair["starved"], unfair["wait_p50"], unfair["wait_p90"], unfair["max_wait"]) == (1, 1997, 2020, 2020)
    assert unfair["mean_wait"] == pytest.approx((999 + 1998 + 1997 + 2020) / 5)
    assert unfair["mean_bounded_slowdown"] > fair["mean_bounded_slowdown"]
    assert [part["mean_wait"] for part in unfair["by"]["user"].values()] == [999, 1997, 2020]


@pytest.mark.parametrize("command", ["replay", "sweep"])
def test_the_table_marks_what_a_starved_job_makes_a_lower_bound(starving, command):
    out = matchlog(command, *starving).out
    assert re.search(r"all_but .* 1 +>1402\.800 +1997 +never +never +>\S+ +>1807 +>2010 ", out)
    assert "counts as a wait of 2,020 s" in out


def test_the_report_names_who_is_starved(starving, tmp_path):
    matchlog("replay", *starving, "--report", "r.html")
    panel = re.search(r'id="gains".*?</section>', (tmp_path / "r.html").read_text(), re.DOTALL)[0]
    words = " ".join(re.sub(r"<.*?>", " ", panel).split())
    assert "Never start: 1 job" in words
    assert "eve - - 1 job never started" in words


@pytest.mark.usefixtures("starving")
def test_a_policy_that_starts_nothing_has_the_longest_wait():
    fair, idle = replay("jobs.csv", "fcfs", lambda history: Plan(history), machines="1x4").runs
    assert (idle.starved, idle.mean_wait, idle.wait_p50) == (5, fair.makespan, fair.makespan)


@pytest.mark.usefixtures("starving")
def test_a_smaller_pool_does_not_win_a_sweep_by_the_jobs_that_it_cannot_take():
    large, small = (trial.run for trial in sweep("jobs.csv", "easy", machines=["1x4", "1x2"]).trials)
    assert (large.starved, small.starved) == (0, 3)
    assert small.mean_wait == pytest.approx(3 * large.makespan / 5)


def test_a_job_that_no_machine_takes_is_in_no_mean_and_no_error(tmp_path):
    (tmp_path / "jobs.csv").write_text("submit,wait,run,gpus\n0,10,50,0\n0,900,50,8\n")
    result = replay("jobs.csv", "htcondor", machines="1x1:gpus=1", startup=12)
    (run,) = result.runs
    assert (run.unstarted, run.starved, run.mean_wait) == (1, 0, 12)
    assert run.model_error.mean_wait == pytest.approx(0.2)
    assert "is 12.0 s under htcondor and 10.0 s recorded" in result.unstarted_notes()[-1]


def test_a_recording_from_a_larger_pool_has_no_utilization(tmp_path):
    (tmp_path / "jobs.csv").write_text("owner,submit,start,run\nann,0,0,100\nbob,0,0,100\n")
    result = replay("jobs.csv", "fcfs", machines="1x1", by="user", report="r.html")
    assert (result.recorded.utilization, result.recorded.by["user"]["ann"].utilization) == (None, None)
    assert "used 2.0 cores on average and this pool has 1" in result.trace.assumptions[-1]
