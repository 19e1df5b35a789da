"""Repeats give ranges that a rerun falls in, wherever they run, and trust comes from the baseline alone."""

import random
import threading
from pathlib import Path
from statistics import fmean

import pytest

from matchlog import MatchlogError, Plan
from matchlog.replay import replay, sweep
from matchlog.replay.results.cells import range_text, rounded
from matchlog.replay.results.ranges import prediction_range
from support import ROOT
from support.commands import matchlog
from support.traces import write_generated

POLICIES = """
import os
from matchlog import Plan

def shuffled(history):
    plan, jobs = Plan(history), list(history.idle)
    history.random.shuffle(jobs)
    for job in jobs:
        plan.place(job)
    return plan

def process(outcomes):
    return os.getpid()
"""
GROW = {"grow": {"add_machines": [{"like": "m1", "count": 3}]}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_generated(tmp_path / "t.swf", 60)
    Path("mine.py").write_text(POLICIES)
    Path("w.toml").write_text('[grow]\nadd_machines = [{ like = "m1", count = 3 }]\n[same]\n')


@pytest.mark.parametrize("repeats", [2, 3, 10, 11, 12, 50])
def test_a_range_holds_nine_in_ten_of_new_draws_however_many_repeats_made_it(repeats):
    rng, held = random.Random(repeats), 0
    for _ in range(1500):
        low, high = prediction_range([rng.gauss(0, 1) for _ in range(repeats)])
        held += low <= rng.gauss(0, 1) <= high
    assert held / 1500 == pytest.approx(0.9, abs=0.025)


DIGITS = [
    (62.4567, (50.1, 74.8), "62", "50 to 75"),
    (62.4567, (61.2, 63.7), "62.5", "61.2 to 63.7"),
    (12_345.6, (9_100, 15_600), "12000", "9000 to 16000"),
    (62.4567, (62.4567, 62.4567), "62.457", "62.457 to 62.457"),
    (-44.0, (-84.0, -3.6), "-40", "-80 to -4"),
]


@pytest.mark.parametrize(("value", "bounds", "text", "bounds_text"), DIGITS)
def test_a_table_has_no_more_digits_than_the_range_supports(value, bounds, text, bounds_text):
    assert (rounded(value, bounds, 3), range_text(bounds)) == (text, bounds_text)


def test_figures_are_means_of_the_repeats_and_changes_pair_their_seeds():
    result = matchlog(
        "replay", "t.swf", "--machines=1x64", "-p", "mine.py:shuffled", "--what-if=w.toml", "--by=user", "--json"
    ).json
    baseline, grow, same = result["runs"]
    singles = [replay("t.swf", "mine.py:shuffled", machines="1x64", seed=seed).runs[0] for seed in range(10)]
    assert (result["repeats"], singles[0].ranges) == (10, {})
    assert baseline["mean_wait"] == pytest.approx(fmean(run.mean_wait for run in singles), rel=0.05)
    for figures in (baseline, *baseline["by"]["user"].values()):
        low, high = figures["ranges"]["mean_wait"]
        assert low <= figures["mean_wait"] <= high
    assert baseline["ranges"]["mean_wait"][0] < baseline["ranges"]["mean_wait"][1]
    assert same["changes"]["mean_wait"] == {"mean": 0, "range": [0, 0], "verdict": "no clear change"}
    assert grow["changes"]["mean_wait"]["verdict"] == "lower"
    assert grow["changes"]["mean_wait"]["mean"] == pytest.approx(grow["mean_wait"] - baseline["mean_wait"])


@pytest.mark.slow
def test_other_processes_give_the_same_figures_without_reading_the_trace():
    options = {"machines": "1x64", "what_if": GROW | {"busy": {"load": 1.5}}, "repeats": 3, "by": "user"}
    here = replay("t.swf", "mine.py:shuffled", workers=1, **options)
    text = Path("t.swf").read_text()

    def spoil_trace(name, done, total):
        Path("t.swf").write_text("gone")

    assert replay("t.swf", "mine.py:shuffled", workers=2, progress=spoil_trace, **options) == here
    Path("t.swf").write_text(text)
    low, high = (
        replay("t.swf", "easy", workers=2, repeats=3, metrics="mine.py:process").runs[0].ranges["metrics.process"]
    )
    assert low < high


def test_a_function_that_no_other_process_can_take_still_runs():
    lock = threading.Lock()

    def locked(history):
        with lock:
            return Plan(history)

    assert replay("t.swf", locked, repeats=3, workers=2).runs[0].unstarted == 60


def test_an_error_in_a_later_repeat_is_raised_whole():
    def unlucky(history):
        draw = history.random.random()
        if draws.setdefault(len(history.idle), draw) != draw:
            raise ValueError("another seed")
        return Plan(history)

    draws = {}
    with pytest.raises(MatchlogError, match="raised ValueError: another seed"):
        replay("t.swf", unlucky, repeats=3, workers=2)


def recording(ann, bob):
    """On one core, first come first served, ann waits 100 s and bob 200 s. These are their recorded waits."""
    Path("jobs.csv").write_text(f"owner,submit,wait,run\nzoe,0,0,100\nann,0,{ann},100\nbob,0,{bob},100")
    return "jobs.csv"


TRUSTS = {
    (100, 200): "good",
    (110, 220): "good",
    (130, 250): "rough",
    (150, 150): "rough",  # The mean is right, and each user is wrong.
    (200, 100): "poor",
    (145, 290): "poor",
    (76, 152): "poor",
    (0, 0): "poor",
}


@pytest.mark.parametrize(("waits", "trust"), TRUSTS.items())
def test_trust_follows_the_baselines_error_overall_and_by_user_whatever_the_what_if(waits, trust):
    plain = replay(recording(*waits), "fcfs", machines="1x1")
    result = replay("jobs.csv", "fcfs", machines="1x1", what_if=GROW, repeats=1)
    assert (plain.trust, result.accuracy) == (trust, plain.accuracy)
    assert bool(result.accuracy.causes) == (trust != "good")
    assert result.runs[1].changes["mean_wait"].verdict == ("not trusted" if trust == "poor" else "lower")


def test_machines_that_are_inferred_from_the_recording_cannot_earn_good_trust():
    result = replay(recording(100, 200), "fcfs")
    assert (result.accuracy.error, result.trust) == (0, "rough")
    assert "a small error proves little" in str(result.accuracy)
    assert "inferred" in result.accuracy.causes[0]


def test_a_range_holds_the_models_error_as_well_as_chance():
    run = replay(recording(125, 250), "fcfs", machines="1x1", repeats=3, by="user").runs[0]
    assert run.ranges["mean_wait"] == pytest.approx((80, 120), abs=3)
    assert run.by["user"]["bob"].ranges["mean_wait"] == pytest.approx((160, 240), abs=3)


CAUSES = {
    "machines config userprio": ("fcfs", "add --policy htcondor"),
    "config userprio": ("htcondor", "status dumps"),
    "machines userprio": ("htcondor", "give --config"),
}


@pytest.mark.parametrize(("given", "expected"), CAUSES.items())
def test_the_likely_cause_names_what_is_missing(given, expected):
    pool, (policy, words) = ROOT / "examples/what-if/pool", expected
    files = {"machines": "status-series.long.gz", "config": "condor_config", "userprio": "userprio.long"}
    options = {option: pool / files[option] for option in given.split()}
    result = replay(list(pool.glob("history-*")), policy, startup=20, **options)  # Far too slow, whatever is given.
    assert result.trust != "good"
    assert words in result.accuracy.causes[0]


def test_jobs_that_the_baseline_never_starts_make_trust_poor():
    def first_two(history):
        plan = Plan(history)
        for job in history.idle:
            if job.id in "12":
                plan.place(job)
        return plan

    Path("jobs.csv").write_text("owner,submit,wait,run\nann,0,0,100\nann,0,100,100\n" + "ann,0,50,9\n" * 3)
    result = replay("jobs.csv", first_two, machines="1x1")
    assert (result.runs[0].same_jobs.mean_wait, result.runs[0].same_jobs.recorded_mean_wait) == (50, 50)
    assert result.trust == "poor"


def test_a_trace_that_records_no_starts_has_no_trust():
    Path("jobs.csv").write_text("submit,run\n0,100")
    result = matchlog("replay", "jobs.csv", "--machines", "1x1", "-p", "fcfs", "--what-if", "w.toml")
    assert "Trust: unknown" in result.out
    assert replay("jobs.csv", "fcfs", machines="1x1").trust is None


@pytest.mark.parametrize(("waits", "is_poor"), [((100, 200), False), ((1000, 2000), True)])
def test_under_poor_trust_neither_the_table_nor_the_report_names_a_winner(waits, is_poor):
    arguments = "--machines", "1x1", "-p", "fcfs", "--what-if", "w.toml", "--repeats", 1, "--report", "r.html"
    table = matchlog("replay", recording(*waits), *arguments).out
    page = Path("r.html").read_text().partition("</style>")[2]
    for text in (table, page):
        assert ("Trust: poor" in text, "Likely cause" in text, " s shorter" not in text) == (is_poor,) * 3
    assert ("lower" in table, "Who gains" in page) == (not is_poor,) * 2
    assert page.index("Trust:") < page.index("What each change does") < page.index('id="figures"')


def test_a_sweep_judges_only_the_run_that_is_nearest_to_the_recording():
    out = matchlog("sweep", recording(100, 200), "-p", "fcfs", "--machines", "3x1", "--machines", "1x1").out
    assert (out.count("Trust"), "is jobs.csv 1x1 fcfs. Trust: good" in out) == (1, True)


def test_a_sweep_can_take_several_files_as_one_trace():
    Path("a.csv").write_text("id,submit,run\n1,0,100"), Path("b.csv").write_text("id,submit,run\n2,0,100")
    both, alone = sweep([["a.csv", "b.csv"], "a.csv"], "fcfs", machines="1x1").trials
    assert (both.run, alone.run.jobs) == (replay(["a.csv", "b.csv"], "fcfs", machines="1x1").runs[0], 1)
    assert both.run.digest[:12] in matchlog("sweep", "a.csv", "b.csv", "--merge", "-p", "fcfs", "--machines", "1x1").out
