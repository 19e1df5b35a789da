"""Forecasts from a log, at a past time or live."""

import shutil
import time
from functools import partial
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.logs import SqliteLog
from matchlog.events.model import Command, Share
from matchlog.events.types import (
    CycleCompleted,
    JobExited,
    JobHeld,
    JobObserved,
    JobSubmitted,
    JobVacated,
    LeaseRenewed,
    MachineAdvertised,
    MachineDrained,
)
from matchlog.policies import Plan
from matchlog.replay import forecast as any_forecast
from matchlog.replay import replay
from matchlog.replay.forecasting import forecast as module
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.runtime.loader.policy import load_policy
from support import ROOT
from support.commands import matchlog

forecast = partial(any_forecast, draws=9)
NOW = 10_000


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job(name, owner="ann", **request):
    return JobSubmitted(name, owner, **{"estimate_ms": 100_000} | request)


def pool(*waiting, policy="fcfs", running_for=40, more=()):
    """A log of one core, on which 60 jobs of 100 s have ended, and another is running at `NOW`."""
    timed = [(0, MachineAdvertised("m", 1)), (0, load_policy(policy).chosen())]
    for proc in range(61):
        name, start = f"1.{proc}", 100 * proc if proc < 60 else NOW - running_for
        timed += (0, job(name)), (start, JobObserved(name, (Share("m", 1),)))
        timed += [(start + 100, JobExited(name, 1, "m"))] * (proc < 60)
    with SqliteLog.create("pool.db") as log:
        writer = SimulatedLogWriter(log)
        for seconds, event in [*sorted(timed, key=lambda pair: pair[0]), *((NOW, each) for each in (*waiting, *more))]:
            writer.append(event, seconds * 1000)
        writer.flush()
    return "pool.db"


def waits(result):
    return {each.job: each.start_p50 and each.start_p50 - NOW for each in result.jobs}


def test_jobs_start_as_those_before_them_end_and_a_cluster_finishes_with_its_last():
    result = forecast(pool(job("1.61"), job("1.62")))
    assert (result.now, result.policy, result.past_jobs) == (NOW, "fcfs", 60)
    assert waits(result) == {"1.61": 60, "1.62": 160}
    assert [(each.cluster, each.jobs, each.finish_p50 - NOW) for each in result.clusters] == [("1", 3, 260)]


def test_the_running_job_has_only_the_rest_of_its_run_to_go():
    assert waits(forecast(pool(job("1.61"), running_for=95))) == {"1.61": 5}


def test_a_start_past_the_horizon_is_null():
    result = forecast(pool(job("1.61"), job("1.62")), horizon="2m")
    assert waits(result) == {"1.61": 60, "1.62": None}
    assert (result.horizon, result.clusters[0].finish_p10) == (NOW + 120, None)


def test_dependencies_and_times_are_waited_for():
    jobs = job("1.61", not_before_ms=(NOW + 500) * 1000), job("1.62", after=("1.61",)), job("1.63")
    assert waits(forecast(pool(*jobs))) == {"1.61": 500, "1.62": 600, "1.63": 60}


def test_a_job_that_waiting_will_not_help_has_no_start_and_says_why():
    jobs = (
        job("2.0", held=True),
        job("3.0", cpus=2),
        job("4.0", after=("2.0",)),
        job("4.1", after=("4.0",)),
    )
    closed = MachineAdvertised("big", 2), MachineDrained("big")
    result = forecast(pool(job("1.61"), *jobs, more=closed))
    assert {each.job: each.obstacle for each in result.jobs if each.start_p10 is None} == {
        "2.0": "held", "3.0": "unmatchable", "4.0": "parent", "4.1": "parent",
    }  # fmt: skip
    assert waits(result)["1.61"] == 60
    assert [each.cluster for each in result.clusters if each.finish_p50] == ["1"]


def test_a_job_whose_deadline_comes_first_never_starts():
    result = forecast(pool(job("2.0", deadline_ms=(NOW + 10) * 1000)), job="2")
    assert (waits(result), result.clusters[0].finish_p90) == ({"2.0": None}, NOW + 10)


def test_each_what_if_takes_effect_at_the_moment():
    later = {"like": "m", "from": NOW + 20}
    changes = {
        "same": {},
        "grow": {"add_machines": [{"like": "m"}]},
        "later": {"add_machines": [later]},
        "swap": {"add_machines": [later], "remove_machines": [{"name": "m"}]},
        "shortest": {"policy": "sjf"},
    }
    result = forecast(pool(job("1.61"), job("1.62", estimate_ms=10_000)), what_if=changes)
    assert result.what_ifs[0].jobs == result.jobs
    assert {each.name: waits(each)["1.61"] for each in result.what_ifs} == {
        "same": 60, "grow": 0, "later": 20, "swap": 120, "shortest": 70,
    }  # fmt: skip


def test_a_boost_lets_a_user_go_first():
    log = pool(job("1.61"), job("2.0", "bob"), policy="fairshare")
    result = forecast(log, what_if={"boost": {"factors": {"ann": 1}}})
    assert waits(result)["2.0"] == 60 < waits(result)["1.61"]
    assert waits(result.what_ifs[0])["1.61"] == 60 < waits(result.what_ifs[0])["2.0"]


def test_a_what_if_can_name_a_user_whose_jobs_all_wait_but_no_time_outside_the_forecast():
    log = pool(job("2.0", "bob"))
    assert forecast(log, what_if={"boost": {"factors": {"bob": 1}}}).what_ifs
    with pytest.raises(MatchlogError, match="outside the forecast"):
        forecast(log, what_if={"past": {"add_machines": [{"like": "m", "until": NOW - 1}]}})


def swf(name, jobs):
    lines = (
        f"{n} {at} -1 {run} {cpus} -1 -1 {cpus} {limit} -1 1 {n % 3} 1 1 1 1 -1 -1" for n, at, run, cpus, limit in jobs
    )
    with Path(name).open("w") as file:
        print("; MaxProcs: 4", *lines, sep="\n", file=file)
    return name


def busy_jobs(seed=0):
    random = Random(seed)
    return [
        (n, 60 * n, random.randint(10, 200), random.randint(1, 4), random.choice([200, 400])) for n in range(1, 200)
    ]


@pytest.mark.parametrize("policy", ["easy", "sjf", "fairshare"])
def test_nothing_after_the_moment_changes_the_answer(policy):
    at, jobs = 6030, busy_jobs()
    replay(swf("a.swf", jobs), policy, log="a.db", csv="a.csv")
    with Path("a.csv").open() as file:
        ends = {int(row[1]): float(row[7]) for row in (line.split(",") for line in list(file)[1:])}
    # Every job that has not ended runs to its limit, and the later ones are others.
    other = [
        (n, time, run if ends[n] <= at else limit, cpus, limit) for n, time, run, cpus, limit in jobs if time <= at
    ]
    replay(swf("b.swf", [*other, *busy_jobs(1)[110:]]), policy, log="b.db")
    result = forecast("a.db", at=at)
    assert len(result.jobs) > 3 and any(each.start_p10 < each.start_p90 for each in result.jobs)
    assert forecast("b.db", at=at) == result
    assert forecast("a.db", at=at, seed=1).jobs != result.jobs


def test_more_load_delays_the_jobs_that_later_ones_can_pass():
    replay(swf("a.swf", busy_jobs()), "sjf", log="a.db")
    result = forecast("a.db", at=6030, what_if={"quiet": {"load": 0.1}}, horizon="1d")
    usual, quiet = (sum(each.start_p50 for each in run.jobs) for run in (result, result.what_ifs[0]))
    assert quiet < usual


def test_large_futures_are_fewer_and_an_endless_one_is_cut_off(monkeypatch):
    def never(history):
        return Plan(history)

    monkeypatch.setattr(module, "_MOST_ARRIVALS", 5)
    monkeypatch.setattr(module, "_MOST_EVENTS", 10)
    replay(swf("a.swf", busy_jobs()), "fcfs", log="a.db")
    result = any_forecast("a.db", at=6030, policy=never)
    assert result.draws == 19 and {each.start_p10 for each in result.jobs} == {None}
    assert any("--horizon" in note for note in result.notes)


def test_a_policy_that_is_not_built_in_must_be_given():
    def mine(history):
        return load_policy("fcfs").function(history)

    log = pool(job("1.61"), policy=mine)
    with pytest.raises(MatchlogError, match="add --policy"):
        forecast(log)
    assert waits(forecast(log, mine)) == {"1.61": 60}


def test_a_shadowed_pool_is_scheduled_by_htcondor():
    assert forecast(pool(job("1.61"), more=[CycleCompleted(184, shadow=True)])).policy == "htcondor"


def test_a_live_pool_is_forecast_from_now_and_shows_nothing_private():
    with SqliteLog.create("live.db") as log:
        startd = LeaseRenewed("startd:m", "me", 60_000)
        log.append([startd, MachineAdvertised("m", 1)], writer=log.writer("startd", "m"))
        task = Command(("/bin/hunter2",), env={"TOKEN": "hunter2"})
        log.append([job("1.0", task=task), job("1.1", task=task), JobHeld("1.1", "hunter2")])
        time.sleep(0.02)
        head, before = log.head(), time.time()
        result = forecast(
            log, policy="fcfs", what_if={"down": {"remove_machines": [{"name": "m", "until": before + 500}]}}
        )
        assert before - 0.002 <= result.now == result.jobs[0].start_p50
        assert result.what_ifs[0].jobs[0].start_p50 == pytest.approx(before + 500, abs=0.002)
        shown = [matchlog("forecast", "--log", "live.db", "--draws", "2", *more).out for more in ([], ["--json"])]
        assert all("1.1" in text and "hunter2" not in text for text in shown)
        assert log.head() == head and not log.snapshot_positions()


@pytest.mark.parametrize("name", ["v1-queued.db", "v1-live.db", "v1-replay.db", "v2-live.db", "v2-faults-live.db"])
def test_a_stored_log_is_left_as_it_was(name, tmp_path):
    original = ROOT / "tests/data/logs" / name
    shutil.copyfile(original, name)
    with SqliteLog.open(name) as log:
        times = sorted({entry.time_ms / 1000 for entry in log.entries()})
    for at in times[:: len(times) // 8 + 1]:
        result = forecast(name, at=at, policy="easy", draws=2)
        assert all(each.start_p10 is None or each.start_p10 >= at for each in result.jobs)
    assert (tmp_path / name).read_bytes() == original.read_bytes()


def test_the_command_prints_tables_or_json():
    log = pool(job("1.61"), job("1.62"), job("2.0", "bob", held=True), job("2.1", "bob", held=True))
    lines = [line.split() for line in matchlog("forecast", log).out.splitlines()]
    assert ["1.61", "ann", "60s", "60s", "to", "60s"] in lines
    assert ["2.0", "to", "2.1", "bob", "-", "-", "on", "hold"] in lines
    (only,) = matchlog("forecast", "--log", log, "--job", "1.62", "--at", "t=10000", "--json").json["jobs"]
    assert (only["job"], only["start_p10"], only["start_p50"], only["start_p90"]) == ("1.62", *[NOW + 160] * 3)
    assert [each.cluster for each in forecast(log, user="bob").clusters] == ["2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"job": "9"}, "no job or cluster 9"),
        ({"user": "anne"}, "did you mean ann"),
        ({"at": "noon"}, "--at must be a time"),
        ({"at": -5}, "--at must be a time"),
        ({"draws": 0}, "--draws"),
        ({"draws": 10**6}, "the limit is 10,000"),
        ({"horizon": "soon"}, "--horizon"),
        ({"history": "history"}, "--history is for a forecast from dumps"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(MatchlogError, match=message):
        forecast(pool(), **options)


@pytest.mark.parametrize(("checkpoint", "left"), [(False, 105), (True, 65)])
def test_an_evicted_job_restarts_as_the_log_says(checkpoint, left):
    chosen = replace(load_policy("fcfs").chosen(), checkpoint=checkpoint, restart_cost_ms=5000)
    result = forecast(pool(more=[chosen, JobVacated("1.60", 1, "m")]))
    assert (waits(result), result.clusters[0].finish_p50) == ({"1.60": 0}, NOW + left)
