"""The figures of a comparison, its CSV, and the files that it must not overwrite."""

import csv
import math
import random
from contextlib import closing

import pytest

from matchlog.replay import read_events, replay
from matchlog.replay.results.spill import Scratch, SortedSample
from support import ROOT
from support.commands import matchlog
from support.traces import write_generated

#: On two cores, fcfs starts these at 0, 100, 150 and 150. The recording started them at 0, 120, 10 and 200.
TABLE = """id,owner,group,submit,start,run,cpus
a,ann,physics,0,0,100,1
b,bob,physics,0,120,50,2
c,ann,biology,10,10,20,1
d,ann,biology,20,200,5,1
"""
POOL = ROOT / "examples/recorded-pool"
RECORDING = [POOL / "history.gz", "--machines", POOL / "status-before.long.gz", "--config", POOL / "condor_config"]
RECORDING += ["--userprio", POOL / "userprio-end.long"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(TABLE)
    return tmp_path / "jobs.csv"


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_recording_and_the_run_are_measured_alike(table):
    result = replay(table, "fcfs", machines="1x2")
    (run,), recorded = result.runs, result.recorded
    assert (run.mean_wait, run.wait_p50, run.wait_p90, run.makespan) == (92.5, 100, 140, 170)
    assert (recorded.mean_wait, recorded.wait_p50, recorded.wait_p90, recorded.makespan) == (75, 0, 180, 205)
    assert run.mean_bounded_slowdown == (1 + 3 + 8 + 13.5) / 4
    assert (run.utilization, recorded.utilization) == (225 / 340, 225 / 410)
    assert (run.preemptions, recorded.preemptions) == (0, None), "the table does not say"
    assert (run.by, run.model_error) == ({}, None)


def test_by_user_group_and_size(table):
    command = ["replay", table, "--machines", "1x2", "-p", "fcfs", "--by", "user,Group", "--by", "size"]
    result = matchlog(*command, "--json").json
    (run,) = result["runs"]
    assert {key: {part: each["mean_wait"] for part, each in parts.items()} for key, parts in run["by"].items()} == {
        "user": {"ann": 90, "bob": 100},
        "group": {"biology": 135, "physics": 50},
        "size": {"1": 90, "2": 100},
    }
    assert sum(each["utilization"] for each in run["by"]["user"].values()) == pytest.approx(run["utilization"])
    assert result["recorded"]["by"]["user"]["bob"]["mean_wait"] == 120
    assert ["bob", "fcfs", "1", "100.000"] in [line.split()[:4] for line in matchlog(*command).out.splitlines()]


@pytest.mark.parametrize("size", [1, 2, 100, 4096, 10_001])
def test_percentiles_are_exact_in_memory_and_on_disk(size):
    rng = random.Random(size)
    numbers = [rng.choice([0, rng.randrange(100), rng.randrange(2**40)]) for _ in range(size)]
    with closing(Scratch()) as scratch:
        sample = SortedSample(scratch)
        for start in range(0, size, 512):
            sample.extend(numbers[start : start + 512])
        ranks = [math.ceil(size * percent / 100) for percent in (50, 99, 100)]
        assert sample.at_ranks(ranks) == [sorted(numbers)[rank - 1] for rank in ranks]


def test_the_csv_has_each_job_of_each_run_in_the_traces_order(tmp_path):
    result = replay(write_generated(tmp_path / "trace.swf", 700, load=1.5), "sjf", "easy", csv=tmp_path / "out.csv")
    for run in result.runs:
        own = [row for row in rows(tmp_path / "out.csv") if row["policy"] == run.policy]
        assert [int(row["job"]) for row in own] == list(range(1, 701))
        assert sum(float(row["wait"]) for row in own) / 700 == pytest.approx(run.mean_wait)


def test_names_stay_text_in_the_csv(table):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "<script>", 'a,"b"']
    with table.open("w", newline="") as file:
        jobs = [(name, name, name, 0, 10) for name in names]
        csv.writer(file).writerows([("id", "owner", "group", "submit", "run"), *jobs])
    replay(table, "fcfs", machines="1x2", csv="out.csv")
    for column in ("job", "user", "group"):
        written = [row[column] for row in rows(table.with_name("out.csv"))]
        assert written == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "<script>", 'a,"b"']


BAD_USAGE = {
    "--csv jobs.csv": "already uses",
    "--report ./jobs.csv": "already uses",
    "--csv out --report out": "already uses",
    "--csv new.db --log new.db": "already uses",
    "--csv old.db": "never overwritten",
    "--report nowhere/report.html": "folder does not exist",
    "--csv .": "is a folder",
    "--by users": "did you mean user",
    "--startup -1": "--startup",
    "--interval 1e300": "--interval",
    "--interval nan": "--interval",
}


@pytest.mark.parametrize(("arguments", "words"), BAD_USAGE.items())
def test_bad_usage_changes_no_file(table, arguments, words):
    replay(table, "fcfs", log="old.db")
    before = {path: path.read_bytes() for path in table.parent.iterdir()}
    assert matchlog("replay", table, "-p", "fcfs", *arguments.split()).is_refusal(words)
    assert {path: path.read_bytes() for path in table.parent.iterdir()} == before


def test_what_a_policy_prints_stays_out_of_the_json(table):
    source = (ROOT / "examples/mine.py").read_text().replace("    plan = ", "    print('thinking')\n    plan = ")
    table.with_name("loud.py").write_text(source)
    result = matchlog("replay", table, "-p", "loud.py:shortest_first", "--json")
    assert result.json["runs"][0]["jobs"] == 4
    assert "thinking" in result.err


def test_htcondor_reproduces_the_recorded_pool_and_says_how_well():
    result = matchlog("replay", *RECORDING, "-p", "htcondor", "-p", "fcfs", "--json").json
    (model, other), recorded = result["runs"], result["recorded"]
    error = {
        "mean_wait": model["same_jobs"]["mean_wait"] / model["same_jobs"]["recorded_mean_wait"] - 1,
        "makespan": model["makespan"] / recorded["makespan"] - 1,
    }
    assert (model["model_error"], other["model_error"]) == (error, None)
    assert abs(error["mean_wait"]) < 0.2
    assert abs(error["makespan"]) < 0.1
    printed = matchlog("replay", *RECORDING, "-p", "htcondor").out
    assert f"against the recording: mean wait {error['mean_wait']:+.1%}" in printed
    assert f"makespan {error['makespan']:+.1%}" in printed


def write_history(path, **extra):
    """Twenty jobs of one second, a minute apart. `extra` are attributes, as seconds after each job's submission."""
    ads = []
    for number in range(1, 21):
        times = {"QDate": 0, "JobStartDate": 5, "JobCurrentStartDate": 5, "CompletionDate": 6} | extra
        ad = {name: 1_700_000_000 + 60 * number + offset for name, offset in times.items()}
        ad |= {"ClusterId": number, "ProcId": 0, "JobStatus": 4, "RemoteWallClockTime": 1, "RequestCpus": 1}
        ads.append("".join(f"{name} = {value}\n" for name, value in ad.items()))
    path.write_text("\n".join(ads))
    return path


def test_the_recordings_start_up_delay_applies_to_every_policy_and_is_stated(tmp_path):
    history = write_history(tmp_path / "history", LastMatchTime=2)
    result = replay(history, "htcondor", "fcfs", machines="1x1", interval=0)
    assert [run.mean_wait for run in result.runs] == [3, 3]
    assert any("starts 3 s after its match" in sentence for sentence in result.trace.assumptions)
    assert replay(history, "fcfs", machines="1x1", startup=0.5, interval=0).runs[0].mean_wait == 0.5


def test_an_interval_that_only_the_trace_shows_reaches_the_log(tmp_path):
    replay(POOL / "history.gz", "fcfs", log=tmp_path / "run.db")
    *_, configured = read_events(tmp_path / "run.db", types=["pool.configured"])
    timers = [configured.event.knobs[f"NEGOTIATOR_{name}"] for name in ("INTERVAL", "CYCLE_DELAY", "MIN_INTERVAL")]
    assert timers == ["2"] * 3


def test_knobs_that_no_policy_reads_are_named(table):
    table.with_name("config").write_text("NEGOTIATOR_INTERVAL = 5\nNEGOTIATOR_DEPTH_FIRST = true\n")
    out = matchlog("replay", table, "-p", "htcondor", "--config", "config").out
    assert "set but not modelled: NEGOTIATOR_DEPTH_FIRST." in out


def test_the_table_is_narrow_and_drops_only_columns_that_say_nothing(table):
    def headings(out):
        return next(line for line in out.splitlines() if line.startswith("policy "))

    plain = headings(matchlog("replay", table, "-p", "fcfs").out)
    assert plain.split() == [
        "policy",
        "mean",
        "wait",
        "p50",
        "p90",
        "p99",
        "slowdown",
        "completion",
        "makespan",
        "util.",
    ]
    out = matchlog("replay", *RECORDING, "-p", "sjf").out
    assert headings(out).split()[-2:] == ["preempted", "lost"] and len(headings(out)) <= 100


def test_the_output_says_what_became_of_each_job_that_never_started(table):
    def ad(number, **values):
        usual = {"ClusterId": number, "ProcId": 0, "Owner": '"ann"', "QDate": 1000 + number, "JobStatus": 4}
        usual |= {"JobStartDate": 1010, "CompletionDate": 1110, "RemoteWallClockTime": 100, "RequestCpus": 1}
        return "".join(f"{name} = {value}\n" for name, value in (usual | values).items())

    removed = {"JobStatus": 3, "CompletionDate": 0, "EnteredCurrentStatus": 1020, "RemoteWallClockTime": 10}
    picky = {"Requirements": "TARGET.Cpus > 5"}
    ads = [ad(1), ad(2, **removed), ad(3, **picky), ad(4, **picky), ad(5, Owner='"bob"'), ad(6, Owner='"bob"')]
    table.with_name("history").write_text("\n".join(ads))
    table.with_name("pool").write_text('Name = "m"\nMyType = "Machine"\nCpus = 1\nMemory = 1024\nStart = true\n')
    table.with_name("mine.py").write_text(
        "from matchlog import Plan\n"
        "def only_ann(history):\n"
        "    plan = Plan(history)\n"
        "    [plan.place(job) for job in history.idle if job.owner == 'ann']\n"
        "    return plan\n"
    )
    command = ["replay", "history", "--machines", "pool", "-p", "mine.py:only_ann"]
    (run,) = matchlog(*command, "--json").json["runs"]
    causes = [tuple(each.values()) for each in run["why_unstarted"]]
    assert causes == [("unmatchable", 2, "3.0"), ("passed_over", 2, "5.0")]
    out = matchlog(*command, "--log", "run.db").out
    assert "job 3.0 and 1 more like it never started: no machine would take it" in out
    question = next(line for line in out.splitlines() if "matchlog why" in line).partition(": matchlog ")[2]
    assert "Cpus > 5" in matchlog(*question.split()).out
