"""Forecasts from the dumps of an HTCondor pool."""

from pathlib import Path

import pytest

from matchlog.classad import read_ads
from matchlog.errors import MatchlogError
from matchlog.replay import forecast
from support import ROOT
from support.commands import matchlog

NOW = 1_800_000_000
MID_RUN, RECORDED = ROOT / "examples/mid-run", ROOT / "examples/recorded-pool"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, ads):
    Path(name).write_text("".join("".join(f"{key} = {value}\n" for key, value in ad.items()) + "\n" for ad in ads))
    return name


def slot(name="slot1@n1", **more):
    return {"MyType": '"Machine"', "Name": f'"{name}"', "Cpus": 1, "State": '"Unclaimed"', "MyCurrentTime": NOW} | more


def claimed(name="slot1@n1", job="1.60", owner="ann", **more):
    return slot(name, State='"Claimed"', JobId=f'"{job}"', RemoteUser=f'"{owner}@x"', JobStart=NOW - 400, **more)


def job(proc, cluster=1, owner="ann", **more):
    names = {"ClusterId": cluster, "ProcId": proc, "Owner": f'"{owner}"', "User": f'"{owner}@x"'}
    return names | {"JobStatus": 1, "QDate": NOW - 90_000, "RequestCpus": 1, "MaxRuntime": 1000} | more


def running(proc=60, host="slot1@n1", **more):
    return job(proc, JobStatus=2, RemoteHost=f'"{host}"', JobCurrentStartDate=NOW - 400, **more)


def ended(proc, end, run=1000, **more):
    return job(proc, JobStatus=4, JobStartDate=end - run, CompletionDate=end, RemoteWallClockTime=run, **more)


#: Sixty jobs of ann's cluster 1, which each took 1,000 s.
HISTORY = [ended(proc, NOW - 61_000 + 1000 * proc) for proc in range(60)]


def over(slots, jobs, history=HISTORY, **options):
    files = {"machines": slots if isinstance(slots, str) else write("status", slots), "jobs": write("queue", jobs)}
    return forecast(**files, history=write("history", history), **{"draws": 9, "at": NOW} | options)


def waits(result):
    """In whole negotiation intervals, since a job may wait for one."""
    return {each.job: each.start_p50 and (each.start_p50 - NOW) // 100 * 100 for each in result.jobs}


def test_jobs_follow_the_running_one_on_its_claim():
    result = over([claimed()], [running(), job(61), job(62)], at=None)
    assert (result.now, result.policy, result.past_jobs) == (NOW, "htcondor", 60)
    assert waits(result) == {"1.61": 600, "1.62": 1600}
    assert result.clusters[0].finish_p50 - NOW == pytest.approx(2600, abs=99)


def test_a_partitionable_slot_gets_its_dynamic_slots_back():
    slots = [slot(Cpus=0, TotalSlotCpus=4, PartitionableSlot="true"), claimed("slot1_1@n1", Cpus=4, DynamicSlot="true")]
    result = over(slots, [running(host="slot1_1@n1"), job(0, 2, "bob", RequestCpus=2), job(1, 2, "bob", RequestCpus=2)])
    assert waits(result) == {"2.0": 600, "2.1": 600}  # Its job asked for one core, and holds four.


def test_a_job_that_started_after_the_status_dump_holds_its_cores():
    result = over([slot(PartitionableSlot="true")], [running(host="slot1_1@n1"), job(61)])
    assert waits(result) == {"1.61": 600}


def test_a_slot_is_free_if_its_job_ended_after_the_status_dump():
    assert waits(over([claimed(job="1.59")], [job(61)])) == {"1.61": 0}


def test_a_slot_whose_job_the_queue_lacks_stays_busy_for_a_while():
    result = over([claimed(job="9.0", owner="zed")], [job(61)], draws=19)
    assert waits(result)["1.61"] >= 100 and [each.cluster for each in result.clusters] == ["1"]
    assert any("condor_q -global -allusers" in note for note in result.notes)


def test_a_flocked_job_takes_no_slot_here_unless_the_machines_are_only_a_size():
    jobs = [running(host="slot1@far"), job(61)]
    assert waits(over([slot()], jobs)) == {"1.61": 0}
    assert waits(over("1x1", jobs)) == {"1.61": 600}


def test_machines_that_are_only_a_size_meet_the_default_requirements():
    default = 'TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX" && TARGET.Memory >= 1 && TARGET.HasFileTransfer'
    result = over("1x1", [running(Requirements=default), job(61, Requirements=default)])
    assert waits(result) == {"1.61": 600}


def test_more_load_changes_nothing_if_no_job_has_ever_started():
    result = over([slot()], [job(61)], [], what_if={"busy": {"load": 2}})
    assert waits(result) == waits(result.what_ifs[0]) == {"1.61": 0}


def test_a_moment_before_the_dumps_is_pointed_out():
    jobs = [job(61), job(62, QDate=NOW)]
    assert not any("that moment" in note for note in over([slot()], jobs, draws=1).notes)
    assert any("that moment: 1 job" in note for note in over([slot()], jobs, draws=1, at=NOW - 1).notes)


def test_the_table_tells_a_start_past_the_horizon_from_none_at_all():
    over([claimed()], [running(), job(61), job(62, JobStatus=5)], draws=1)
    files = "--machines", "status", "--jobs", "queue", "--history", "history"
    lines = [line.split() for line in matchlog("forecast", *files, "--horizon", "90", "--draws", "1").out.splitlines()]
    assert ["1.61", "ann", "later", "-"] in lines and ["1.62", "ann", "-", "-", "on", "hold"] in lines


def test_held_and_unmatchable_jobs_have_no_start():
    slots = [slot(), slot("slot1@n2", Cpus=8, State='"Drained"')]
    result = over(slots, [job(61), job(62, JobStatus=5), job(63, Requirements="TARGET.HasGpu"), job(64, RequestCpus=8)])
    assert [(each.obstacle, each.start_p10 is None) for each in result.jobs] == [
        (None, False), ("held", True), ("unmatchable", True), ("unmatchable", True),
    ]  # fmt: skip


def test_a_slot_that_opens_later_is_waited_for():
    result = over([slot(Start=f"time() > {NOW + 3000}", Requirements="START")], [job(61)])
    assert waits(result)["1.61"] == pytest.approx(3000, abs=300)


def test_a_running_job_counts_against_its_concurrency_limit():
    Path("config").write_text("LICENSE_LIMIT = 1\n")
    limit = {"ConcurrencyLimits": '"license"'}
    slots, jobs = [claimed(), slot("slot1@n2")], [running(**limit), job(61, **limit)]
    result = over(slots, jobs, config="config", set={"LICENSE_LIMIT": 2})
    assert (waits(result), waits(result.what_ifs[0])) == ({"1.61": 600}, {"1.61": 0})


def test_a_cluster_is_not_finished_until_its_factory_is():
    factory = {"TotalSubmitProcs": 66, "JobMaterializeMaxIdle": 1}
    result = over([claimed()], [running(**factory), job(61, **factory)])
    assert list(waits(result)) == ["1.61"]
    assert result.clusters[0].jobs == 6 and result.clusters[0].finish_p50 - NOW == pytest.approx(5600, abs=300)


def test_usage_comes_from_userprio_or_else_from_the_history():
    slots, jobs = [slot()], [job(61, RequestCpus=1), job(0, 2, "bob")]
    assert waits(over(slots, jobs))["2.0"] == 0
    users = [
        {"Name": f'"{name}@x"', "Priority": 1000 * real, "PriorityFactor": 1000}
        for name, real in [("ann", 1), ("bob", 9)]
    ]
    assert waits(over(slots, jobs, userprio=write("userprio", users)))["1.61"] == 0


def test_a_user_with_no_history_gets_the_pools_run_times_and_a_note():
    result = over([slot()], [job(0, 2, "bob"), job(1, 2, "bob")])
    assert waits(result) == {"2.0": 0, "2.1": 1000}
    assert any("No job of bob has ended" in note for note in result.notes)


@pytest.mark.parametrize("text", ["", "[\n]\n"])
def test_an_empty_history_is_no_history(text):
    Path("empty").write_text(text)
    files = {"machines": write("status", [claimed()]), "jobs": write("queue", [running(), job(61)]), "draws": 19}
    result = forecast(**files)
    assert forecast(**files, history="empty") == result
    assert NOW < result.jobs[0].start_p10 < result.jobs[0].start_p90 <= NOW + 700
    assert any("guesses" in note for note in result.notes)


def test_an_empty_queue_has_nothing_to_forecast():
    result = over([slot()], [])
    assert (result.jobs, result.clusters) == ([], [])
    assert "no job is waiting or running" in matchlog("forecast", "--machines", "status", "--jobs", "queue").out


def test_both_dumps_are_needed():
    with pytest.raises(MatchlogError, match="both --machines and --jobs"):
        forecast(machines="4x8")


def test_no_argument_or_hold_reason_is_shown():
    secret = {"Args": '"hunter2"', "Environment": '"KEY=hunter2"', "HoldReason": '"hunter2"'}
    over([slot()], [job(61, **secret), job(62, JobStatus=5, **secret), job(63, Requirements='Args == "x"', **secret)])
    for more in [], ["--json"]:
        shown = matchlog("forecast", "--machines", "status", "--jobs", "queue", "--draws", "2", *more).out
        assert "1.63" in shown and "hunter2" not in shown


def test_the_jobs_that_ended_after_a_real_pools_dumps_do_not_change_the_answer():
    def with_history(history):  # With no configuration, the negotiator's interval comes from the history too.
        files = {"machines": MID_RUN / "status.long.gz", "jobs": MID_RUN / "queue.long.gz", "history": history}
        return forecast(**files, job="31", draws=3)

    whole = with_history(RECORDED / "history.gz")
    past = [ad.texts for ad in read_ads(RECORDED / "history.gz") if ad["EnteredCurrentStatus"] <= whole.now]
    assert 50 < len(past) < 100
    cut = with_history(write("history", past))
    assert (cut.jobs, cut.clusters, cut.past_jobs) == (whole.jobs, whole.clusters, whole.past_jobs)
    assert all(whole.now < each.start_p50 < whole.now + 120 for each in whole.jobs) and len(whole.jobs) == 3
