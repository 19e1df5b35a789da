"""A `Workload` replays as its files do, and is windowed, warmed up, scaled and resampled without being changed."""

import gc
import os
import pickle
from collections import Counter

import pytest

from matchlog import MatchlogError
from matchlog.replay import Workload, replay, sweep
from support import ROOT
from support.commands import matchlog
from support.traces import write_generated, write_swf

DAY, WEEK = 86_400, 7 * 86_400
POOL = ROOT / "examples/recorded-pool"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_generated(tmp_path / "a.swf", 80)


def daily(days, **options):
    """Two users' jobs for each day. A job's run time says which day it was recorded on."""
    rows = [
        {"submit": day * DAY + offset, "start": day * DAY + offset + 5, "run": 100 + day, "user": user}
        for day in range(days)
        for offset, user in enumerate(["ann", "bob"], 1)
    ]
    return Workload(rows, machines="1x2", **options)


def recorded_weeks(workload, user):
    """For each of its weeks, the recorded week that the user's jobs come from."""
    weeks = {(row["submit"] // WEEK, (row["run"] - 100) // 7) for row in workload.rows() if row["owner"] == user}
    return [recorded for _, recorded in sorted(weeks)]


def test_it_replays_as_its_file_does_any_number_of_times():
    workload = Workload("a.swf")
    expected = replay("a.swf", "easy")
    assert replay(workload, "easy") == replay(pickle.loads(pickle.dumps(workload)), "easy") == expected
    assert replay(workload, "easy", machines="4x8") == replay("a.swf", "easy", machines="4x8")
    assert replay(workload, "easy") == expected
    assert repr(workload) == "<Workload a.swf: 80 jobs for 64 cores>"


def test_a_window_is_that_of_since_and_until(tmp_path):
    assert replay(Workload("a.swf").window("1h", "4h"), "easy") == replay("a.swf", "easy", since="1h", until="4h")
    dump = tmp_path / "userprio"
    files = {"machines": POOL / "status-before.long.gz"}
    first = next(Workload(POOL / "history.gz", **files).rows())
    dump.write_text(
        f'Name = "{first["owner"]}@x"\nPriority = 900\nPriorityFactor = 2\nLastUpdate = {first["submit"] + 30:.0f}\n'
    )
    for options in files, files | {"userprio": dump}:
        windowed = Workload(POOL / "history.gz", **options).window("1m", "2m")
        assert replay(windowed, "fcfs") == replay(POOL / "history.gz", "fcfs", since="1m", until="2m", **options)


def test_a_warm_up_is_run_and_not_measured(tmp_path):
    write_swf(tmp_path / "w.swf", 1, [(0, 100, 1, 100), (50, 10, 1, 10), (60, 10, 1, 10)])
    (run,) = replay("w.swf", "fcfs", warm_up=50).runs
    assert (run.jobs, run.mean_wait, run.utilization, run.makespan) == (2, 50, 1, 70)
    assert run == replay(Workload("w.swf").warmed_up("50s"), "fcfs").runs[0]
    for command, key in ("replay", "runs"), ("sweep", "trials"):
        (printed,) = matchlog(command, "w.swf", "-p", "fcfs", "--warm-up", "50", "--json").json[key]
        assert printed.get("run", printed)["mean_wait"] == 50


def test_a_warm_up_starts_with_the_window_and_covers_the_recording_too():
    result = replay(daily(10), "fcfs", since="2d", until="8d", warm_up="1d")
    assert result.trace.jobs == result.recorded.jobs == result.runs[0].jobs == 10


def test_scaling_multiplies_the_load_and_leaves_no_recording_to_compare_with():
    workload = daily(10)
    busier = workload.scaled(2.5)
    assert (len(workload), len(busier), busier.load) == (20, 50, pytest.approx(2.5 * workload.load, rel=0.01))
    assert replay(workload, "fcfs").recorded and replay(busier, "fcfs").recorded is None
    warmed = workload.warmed_up("5d").scaled(2)
    assert len(warmed) == replay(warmed, "fcfs").runs[0].jobs == 20


def test_resampling_draws_whole_weeks_by_seed():
    workload = daily(30)  # Its last two days are no whole week.
    sample = workload.resampled(1, weeks=40)
    drawn = recorded_weeks(sample, "ann")
    assert (len(drawn), set(drawn), recorded_weeks(sample, "bob")) == (40, {0, 1, 2, 3}, drawn)
    assert all((row["submit"] // DAY - row["run"] + 100) % 7 == 0 for row in sample.rows())
    assert [int(row["id"]) for row in sample.rows()] == sorted({int(row["id"]) for row in sample.rows()})
    assert drawn == recorded_weeks(workload.resampled(1, weeks=40), "ann")
    assert drawn != recorded_weeks(workload.resampled(2, weeks=40), "ann")
    assert (len(sample), len(workload.resampled(1)), len(workload)) == (40 * 14, 4 * 14, 60)
    apart = workload.resampled(1, weeks=40, by_user=True)
    assert recorded_weeks(apart, "ann") != recorded_weeks(apart, "bob")


def test_a_resampled_window_has_no_job_from_outside_it():
    sample = daily(42).window("2w", "4w").resampled(0, weeks=8)
    result = replay(sample, "fcfs")
    assert {(job.run_ms // 1000 - 100) // 7 for job in result.runs[0].outcomes} == {2, 3}
    assert (result.recorded, result.trace.jobs, len(sample.trace)) == (None, 8 * 14, 8 * 14)
    assert not any("takes over" in note for note in result.trace.assumptions)


def test_a_dag_that_crosses_a_weeks_end_is_resampled_whole(tmp_path):
    def ad(cluster, submit, more=""):
        times = f"QDate = {submit}\nJobStartDate = {submit}\nCompletionDate = {submit + 50}\nRemoteWallClockTime = 50"
        return f'ClusterId = {cluster}\nProcId = 0\nOwner = "ann"\nJobStatus = 4\n{times}\n{more}\n'

    start, node = 1_800_000_000, 'DAGManJobId = 1\nDAGNodeName = "{}"\nDAGParentNodeNames = "{}"\n'.format
    ads = [ad(2, start), ad(3, start + WEEK - 10, node("A", "")), ad(4, start + WEEK + 45, node("B", "A"))]
    (tmp_path / "history").write_text("".join([*ads, ad(5, start + 13 * DAY + 1)]))
    (run,) = replay(Workload("history", machines="1x2").resampled(3, weeks=6), "fcfs").runs
    copies = Counter(job.job.removesuffix(".0")[-1] for job in run.outcomes if job.fate == "completed")
    assert copies["2"] == copies["3"] == copies["4"] == 6 - copies["5"] and 0 < copies["5"] < 6


def test_a_sweep_takes_workloads_rows_and_labels():
    workload, rows = daily(14), [{"submit": 0, "run": 5}] * 3
    samples = {"busy": workload.scaled(3).warmed_up("1d"), "three": rows}
    trials = sweep(samples, "first=fcfs", machines="1x1", workers=1).trials
    assert [(trial.trace, trial.label, trial.run.jobs) for trial in trials] == [
        ("busy", "first", 78),
        ("three", "first", 3),
    ]
    assert trials[0].run == replay(samples["busy"], {"first": "fcfs"}, machines="1x1").runs[0]


def test_no_output_replaces_a_file_that_the_workload_was_read_from():
    with pytest.raises(MatchlogError, match="already uses that file"):
        replay(Workload("a.swf").scaled(2), "fcfs", csv="a.swf")


def test_neither_a_result_nor_a_dropped_workload_keeps_a_file_open():
    replay("a.swf", "fcfs")
    gc.collect()
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    results = [replay(Workload("a.swf").scaled(0.5), "fcfs") for _ in range(3)]
    assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208
    assert len(list(results[0].runs[0].outcomes)) == results[0].runs[0].jobs


MISTAKES = {
    "above 0": lambda workload: workload.scaled(0),
    "at most 100": lambda workload: workload.scaled(1e9),
    "no job is left": lambda workload: workload.scaled(1e-9),
    "seed must be": lambda workload: workload.resampled("x"),
    "limit is 10,000": lambda workload: workload.resampled(0, weeks=10**9),
    "two whole weeks": lambda workload: workload.window(until="10d").resampled(0),
    "no job was submitted": lambda workload: workload.window(since="9w"),
    "window or a warm-up already": lambda workload: workload.window(since="1d").window(since="2d"),
    "leaves no job to measure": lambda workload: workload.warmed_up("9w"),
}


@pytest.mark.parametrize(("words", "mistake"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_named(words, mistake):
    with pytest.raises(MatchlogError, match=words):
        mistake(daily(21))


def test_rows_say_what_they_leave_out_and_a_filter_loses_nothing():
    workload = Workload(POOL / "history.gz", machines=POOL / "status-before.long.gz")
    with pytest.warns(UserWarning, match="leave out its ClassAds.* holds and retries"):
        rows = list(workload.rows())
    whole, bobs = workload.filtered(bool), workload.filtered(lambda row: row["owner"] == "bob")
    assert replay(whole, "fcfs").runs[0].digest == replay(workload, "fcfs").runs[0].digest
    assert 0 < len(bobs) == sum(row["owner"] == "bob" for row in rows) and replay(bobs, "fcfs").recorded is None


def test_rows_have_the_columns_for_policies(recwarn):
    given = [{"submit": 0, "run": 1, "program": "vasp", "steps": 7}]
    (row,) = Workload(given, columns="application=program,extra.n=steps").rows()
    assert (row["application"], row["extra.n"], len(recwarn)) == ("vasp", 7, 0)
