"""`--since` and `--until` measure a window of a trace, in the pool as it stood."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from matchlog.errors import MatchlogError
from matchlog.replay import replay, sweep, verify
from support import shared
from support.commands import matchlog
from support.small_pools import T0, job, outcomes, slot, write

#: At 1000 the first job has ended, the second is running and the third is waiting.
JOBS = [job(1, 0, 0, 100), job(2, 0, 900, 300), job(3, 500, 1200, 50), job(4, 1000, 1250, 10), job(5, 2000, 2000, 10)]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "since", [1000, "16m40s", T0 + 1000, "2027-01-15T08:16:40Z", datetime.fromtimestamp(T0 + 1000, UTC)]
)
def test_the_window_meets_the_jobs_that_were_running_and_waiting(since):
    assert outcomes(JOBS, machines="1x1", since=since) == {"4.0": (1250, 1260), "5.0": (2000, 2010)}


def test_the_policy_orders_the_queue_that_it_inherits():
    assert outcomes(JOBS, "sjf", machines="1x1", since=1000, estimates="exact")["4.0"] == (1200, 1210)


def test_the_figures_cover_the_window_but_utilization_counts_every_job():
    result = replay(write("history", JOBS), "fcfs", machines="1x1", since=1000, until=1500, interval=0, log="run.db")
    assert result.trace.jobs == 1
    for run in result.recorded, result.runs[0]:
        assert (run.jobs, run.mean_wait, run.makespan, run.utilization) == (1, 250, 260, 1)
    assert verify("run.db").ok


def test_jobs_that_arrive_after_the_window_still_compete_with_it():
    jobs = [job(1, 0, 0, 100), job(2, 10, 110, 50), job(3, 20, 100, 10)]
    assert outcomes(jobs, "sjf", machines="1x1", until=15, estimates="exact")["2.0"] == (110, 160)


@pytest.mark.parametrize("policy", ["fairshare", "htcondor"])
@pytest.mark.parametrize(("heavy", "first"), [("ann", "3.0"), ("bo", "2.0")])
def test_usage_from_before_the_window_counts(policy, heavy, first):
    jobs = [job(1, 0, 0, 200_000, owner=heavy), job(4, 249_000, 249_000, 1100, owner="cy")]
    jobs += [job(2, 250_000, 250_100, 600, owner="ann"), job(3, 250_000, 250_700, 600, owner="bo")]
    found = outcomes(jobs, policy, machines="1x1", since=250_000)
    assert min(found, key=found.get) == first


def test_a_running_job_is_on_its_own_machine():
    jobs = [job(1, 0, 0, 500, host="wide"), job(2, 100, 500, 10, cpus=2)]
    machines = write("status", [slot("narrow"), slot("wide", cpus=2)])
    assert outcomes(jobs, machines=machines, since=100) == {"2.0": (500, 510)}


def test_on_a_smaller_pool_a_running_job_without_room_waits_and_an_ended_one_is_gone():
    jobs = [job(1, 0, 0, 500), job(2, 0, 10, 20), job(3, 0, 20, 300), job(4, 100, 100, 10)]
    assert outcomes(jobs, machines="1x1", since=100) == {"4.0": (800, 810)}


def swf(*jobs):
    rows = (
        f"{number} {submit} {wait} {run} 2 -1 -1 2 -1 -1 1 1 1 -1 -1 -1 -1 -1\n" for number, submit, wait, run in jobs
    )
    Path("trace.swf").write_text(f"; MaxProcs: 2\n; UnixStartTime: {T0}\n" + "".join(rows))
    return "trace.swf"


@pytest.mark.parametrize("since", [100, "2027-01-15T08:01:40Z"])
def test_an_swf_trace_takes_its_own_times_or_dates(since):
    assert replay(swf((1, 0, 50, 100), (2, 100, 50, 10)), "easy", since=since).runs[0].mean_wait == 50


def test_a_trace_without_starts_is_warmed_up_by_the_policy():
    run = replay(swf((1, 0, -1, 130), (2, 100, -1, 10)), "easy", since=100).runs[0]
    assert (run.jobs, run.mean_wait) == (1, 30)


def test_an_empty_window_is_refused_with_the_traces_span():
    with pytest.raises(MatchlogError, match="from 2027-01-15T08:00:00Z to 2027-01-15T08:33:20Z"):
        outcomes(JOBS, machines="1x1", since="2026-01-01", until="2026-02-01")
    assert matchlog("replay", "history", "-p", "fcfs", "--since", "soon").is_refusal("--since", "soon")


def test_a_sweep_takes_a_window():
    swept = sweep(write("history", JOBS), "fcfs", machines="1x1", since=timedelta(seconds=1000), until=1500, interval=0)
    assert swept.trials[0].run.mean_wait == 250


def test_a_load_multiplies_the_window_and_not_the_past():
    options = {"machines": "1x1", "since": 1000, "until": 1100, "interval": 0, "repeats": 1}
    result = replay(write("history", JOBS), "fcfs", what_if={"twice": {"load": 2}}, **options)
    assert [(run.jobs, run.mean_wait) for run in result.runs] == [(1, 250), (2, 255)]


def test_the_second_half_of_a_real_recording_replays_from_a_warm_start():
    folder = shared("data/what-if/base-1")
    options = {"machines": folder / "status-series.long.gz", "config": folder / "condor_config", "since": "2m"}
    result = replay([*folder.glob("history-*"), *folder.glob("events-*")], "htcondor", repeats=3, **options)
    assert result.runs[0].unstarted == 0
    assert result.runs[0].mean_wait == pytest.approx(result.recorded.mean_wait, rel=0.25)
