"""A job's own policy, and its user log."""

import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from matchlog import Expression, MatchlogError, connect
from matchlog.events import Job, Verdict
from matchlog.events.model import HELD, IDLE, REMOVED, RUNNING, Exit, HoldCode, JobCounters
from matchlog.replay.audit.verify import verify
from matchlog.runtime.actors.job_policy import exit_verdict, on_period
from matchlog.runtime.executors.watchdog.user_log import unwritten
from matchlog.runtime.live.host import user_log_writer
from support.job_policies import STORIES, story_in
from support.live import ME, daemon, eventually, local_pool, run, until


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def up():
    return daemon("up", "--log", "pool.db", "--cpus", "20", "--run-as", ME)


def job(status=RUNNING, **attrs):
    return Job("1.0", "ann", status=status, attempt=1, attrs=attrs)


@pytest.mark.slow
def test_each_policy_does_what_it_does_in_htcondor(tmp_path):
    with up(), connect("pool.db") as client:
        ids = {name: client.submit_file(story.write(tmp_path / name))[0] for name, story in STORIES.items()}
        for name, story in STORIES.items():
            until(lambda name=name, story=story: len(story_in(tmp_path / name)[1].split()) >= len(story.events.split()))
            assert story_in(tmp_path / name) == (story.runs, story.events), name
        succeeded = [client.wait(ids[name])[0].ok for name in ("noop", "noop-code", "success-code", "retry-until")]
        assert succeeded == [True, False, True, False]
        assert verify(client.log).ok


@pytest.mark.slow
def test_a_user_log_catches_up_once_when_the_pool_starts_again(tmp_path):
    with up():
        pass
    with connect("pool.db") as client:
        client.remove(*client.submit_file(STORIES["plain"].write(tmp_path / "job")))
    for _ in range(2):
        with up():
            until(lambda: story_in(tmp_path / "job")[1])
    assert story_in(tmp_path / "job") == (0, "submit abort")


def test_entries_are_appended_once_beside_those_of_another_pool():
    ours = unwritten(b"", "ours", [(1, "a"), (2, "b")])
    both = ours + unwritten(ours, "theirs", [(9, "z")])
    assert unwritten(both, "ours", [(1, "a"), (2, "b"), (3, "c")]) == unwritten(b"", "ours", [(3, "c")]) != b""


@pytest.mark.parametrize("path", ["nowhere/job.log", "fifo", "."])
async def test_a_job_whose_user_log_cannot_be_written_is_held(path):
    os.mkfifo("fifo")
    async with local_pool() as pool:
        await pool.submit(["sleep", "600"], attrs={"UserLog": f'"{path}"'})
        [held] = await eventually(lambda: [each for each in pool.queue() if each.status == "held"])
        assert "its log cannot be written" in held.reason


async def test_the_end_of_the_last_job_is_logged_without_a_pause(monkeypatch):
    monkeypatch.setattr(user_log_writer, "_PAUSE_SECONDS", 3600)
    async with local_pool() as pool:
        await run(pool, "until [ -s job.log ]; do sleep 0.01; done", attrs={"UserLog": '"job.log"'})
        assert await eventually(lambda: "Job terminated" in Path("job.log").read_text())


async def test_a_gang_is_retried_whole():
    script = "echo >> runs.$MATCHLOG_RANK; [ $MATCHLOG_ATTEMPT = 2 ] || [ $MATCHLOG_RANK = 0 ]"
    async with local_pool(machine={"cpus": 1}) as pool:
        await pool.add_machine("other", cpus=1, run_as=ME)
        outcome = await run(pool, script, members=2, attrs={"OnExitRemove": "ExitCode =?= 0"})
    assert (outcome.ok, outcome.attempts, Path("runs.1").read_text()) == (True, 2, "\n\n")


async def test_a_job_with_retries_that_cannot_start_is_held_at_once():
    async with local_pool() as pool:
        await pool.submit(["./simulaet"], attrs={"OnExitRemove": "ExitCode =?= 0"})
        [held] = await eventually(lambda: [each for each in pool.queue() if each.status == "held"])
        assert "simulaet" in held.reason


@pytest.mark.parametrize(
    ("attrs", "cause"),
    [
        ({"PeriodicRemove": "MemoryUsage > 100"}, "reads memoryusage"),
        ({"PeriodicHold": "Limit > 1 && true", "Limit": Expression("RemoteUserCpu * 2")}, "reads remoteusercpu"),
        ({"OnExitRemove": "ExitCod == 0"}, "reads exitcod"),
        ({"PeriodicRemove": 'Args == "x"', "Args": '"x"'}, "reads args, which is private"),
        ({"IsNoopJob": True, "NoopJobExitCode": 256}, "from 0 to 255"),
        ({"UserLog": 3}, "must be a path"),
    ],
)
async def test_a_policy_that_could_not_do_what_it_says_is_refused(attrs, cause):
    async with local_pool() as pool:
        with pytest.raises(MatchlogError, match=cause):
            await pool.submit(["true"], attrs=attrs)


@pytest.mark.parametrize(
    ("status", "attrs", "fate"),
    [
        (IDLE, {"periodichold": "true", "periodicremove": "true"}, HELD),
        (HELD, {"periodichold": "true", "periodicremove": "true"}, REMOVED),
        (HELD, {"periodicrelease": "true", "periodicremove": "true"}, IDLE),
        (RUNNING, {"periodicvacate": "true"}, IDLE),
        (IDLE, {"periodicvacate": "true", "periodicrelease": "true"}, None),
        (IDLE, {"periodicremove": "ExitCode > 0", "periodichold": '1 / "a"'}, None),
        (IDLE, {"timerremove": "9"}, REMOVED),
        (RUNNING, {"allowedjobduration": "11"}, None),
        (RUNNING, {"allowedjobduration": "10"}, HELD),
        (RUNNING, {"allowedexecuteduration": "10"}, HELD),
    ],
)
def test_periodic_expressions_fire_in_order(status, attrs, fate):
    event = on_period(job(status, **attrs), 10_000)
    assert (event and event.verdict.fate) is fate


def test_a_policy_does_not_release_its_owners_hold():
    counters = JobCounters(hold=Verdict(HELD, hold_code=HoldCode.USER_REQUEST))
    assert on_period(replace(job(HELD, periodicrelease="true"), counters=counters), 0) is None


def test_a_hold_has_the_reason_and_subcode_that_the_job_computes():
    attrs = {"onexithold": "true", "onexitholdreason": 'strcat("got ", ExitCode)', "onexitholdsubcode": "ExitCode + 1"}
    assert exit_verdict(job(**attrs), Exit(4), 0) == Verdict(HELD, "got 4", HoldCode.JOB_POLICY, 5)
