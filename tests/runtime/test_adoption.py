"""Jobs outlive the daemon that started them, and the next one adopts them."""

import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import matchlog
from matchlog.events import JobExited
from matchlog.replay import verify
from support import postgres
from support.commands import MATCHLOG
from support.commands import matchlog as command
from support.live import ME, daemon, eventually, history, is_alive, lines, local_pool, parent_of, until

UP = ("up", "--log", "pool.db", "--name", "box", "--cpus", 3, "--run-as", ME)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / ("longer than the address of a socket " * 3)).mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))


def waiting_for(name, then="exit 7"):
    """A command that notes its start, and goes on once the file `name` exists."""
    return ["sh", "-c", f"echo $$ >> {name}.starts; until [ -e {name} ]; do sleep 0.02; done; {then}"]


def started(name):
    return until(lambda: lines(f"{name}.starts"))[-1]


async def test_the_next_pool_adopts_kept_jobs_with_their_devices_exit_codes_and_end_times():
    machine = {"cpus": 3, "gpus": ["GPU-a", "GPU-b"]}
    async with local_pool("pool.db", machine=machine) as pool:
        ids = [(await pool.submit(waiting_for(name), gpus=gpus)).id for name, gpus in (("early", 0), ("late", 1))]
        pids = await eventually(lambda: lines("late.starts") and lines("early.starts"))
        assert pool.keep_jobs() == ids
    Path("early").touch()
    await eventually(lambda: not is_alive(pids[0]))
    time.sleep(0.3)
    reopened = time.time()
    async with local_pool("pool.db", machine=machine) as pool:
        late = pool.job(ids[1])
        await (await pool.submit(["sh", "-c", "echo $CUDA_VISIBLE_DEVICES"], gpus=1, stdout="gpu")).wait()
        Path("late").touch()
        await late.wait()
    with matchlog.connect("pool.db") as client:
        outcomes = client.wait(*ids)
    assert [(outcome.exit_code, outcome.attempts) for outcome in outcomes] == [(7, 1), (7, 1)]
    assert outcomes[0].started < outcomes[0].ended < reopened < outcomes[1].ended
    assert lines("gpu") == ["GPU-b"] and len(lines("late.starts")) == 1
    assert verify("pool.db").ok and not list(Path(os.environ["TMPDIR"]).iterdir())


async def test_a_restart_may_drop_idle_slots_but_not_one_that_has_a_job():
    async with matchlog.open_pool("pool.db") as pool:
        await pool.add_machine("box", cpus=3, slots=3, run_as=ME)
        job = await pool.submit(waiting_for("go"), requirements='Name == "slot1@box"')
        await eventually(lambda: lines("go.starts"))
        pool.keep_jobs()
    async with matchlog.open_pool("pool.db") as pool:
        with pytest.raises(matchlog.MatchlogError, match="1 running job"):
            await pool.add_machine("box", cpus=3, run_as=ME)
        await pool.add_machine("box", cpus=2, slots=2, run_as=ME)
        assert [machine.name for machine in pool.status().machines] == ["slot1@box", "slot2@box"]
        job = pool.job(job.id)
        Path("go").touch()
        outcome = await job.wait()
    assert (outcome.exit_code, outcome.attempts) == (7, 1)


async def test_with_no_startd_a_time_limit_still_holds_and_a_removal_waits_for_the_next():
    async with local_pool("pool.db") as pool:
        limited, removed = await pool.submit(waiting_for("a"), time_limit=1.5), await pool.submit(waiting_for("b"))
        await eventually(lambda: lines("a.starts") and lines("b.starts"))
        pool.keep_jobs()
    await eventually(lambda: not is_alive(started("a")))
    with matchlog.connect("pool.db") as client:
        client.remove(removed.id)
        async with local_pool("pool.db") as pool:
            await eventually(lambda: not pool.queue())
        assert "time limit of 1.5 s" in client.wait(limited.id)[0].reason
    assert not is_alive(started("b"))


async def test_a_watchdog_that_was_left_running_gives_no_warning_and_is_reaped(recwarn):
    async with local_pool("pool.db") as pool:
        await pool.submit(waiting_for("go"))
        await eventually(lambda: lines("go.starts"))
        watchdog = parent_of(parent_of(started("go")))
        pool.keep_jobs()
    del pool
    gc.collect()
    os.kill(watchdog, signal.SIGTERM)
    await eventually(lambda: not Path(f"/proc/{watchdog}").exists())
    assert not [each for each in recwarn if str(watchdog) in str(each.message)]


@pytest.mark.slow
async def test_kept_jobs_that_nobody_adopts_die_with_their_lease_and_run_again():
    async with local_pool("pool.db", lease=2) as pool:
        job = await pool.submit(waiting_for("go"))
        await eventually(lambda: lines("go.starts"))
        watchdog = parent_of(parent_of(started("go")))
        pool.keep_jobs()
    await eventually(lambda: not is_alive(started("go")) and not is_alive(watchdog))
    async with local_pool("pool.db") as pool:
        job = pool.job(job.id)
        Path("go").touch()
        assert (await job.wait()).attempts == 2


async def test_a_job_that_keeps_killing_its_watchdog_is_held():
    async with local_pool() as pool:
        job = await pool.submit(["sh", "-c", "kill -9 $(ps -o ppid= -p $PPID); exec sleep 600"])
        await eventually(lambda: job.status == "held")
        assert (job.job.attempt, "went down under it 5 times" in job.job.reason) == (5, True)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGUSR2])
def test_a_job_rides_out_restarts_of_up_and_so_does_whoever_waits_for_it(number):
    with daemon(*UP) as up:
        waiter = subprocess.Popen([*MATCHLOG, "submit", "--log", "pool.db", "--wait", *waiting_for("go")], stdout=-1)
        started("go")
        up.send_signal(number)
        with daemon(*UP) as second:  # The first may not have gone yet.
            second.send_signal(number)
            second.wait()
    with daemon(*UP):
        Path("go").touch()
        assert b"exited with 7" in waiter.communicate(timeout=60)[0]
    assert len(lines("go.starts")) == 1


@pytest.mark.slow
def test_ctrl_c_stops_adopted_jobs_too_and_says_so(capfd):
    with daemon(*UP) as up, matchlog.connect("pool.db") as client:
        client.submit(waiting_for("go"))
        pid = started("go")
        up.kill()
        with daemon(*UP) as second:
            second.send_signal(signal.SIGINT)
            assert second.wait() == 0
        assert not is_alive(pid) and client.status().jobs == {"idle": 1}
    assert "stopping 1 running job" in capfd.readouterr().err


@pytest.mark.slow
def test_a_machine_that_is_declared_gone_gives_its_jobs_back_and_their_old_runs_count_for_nothing():
    with daemon(*UP) as frozen, matchlog.connect("pool.db") as client:
        (job,) = client.submit(waiting_for("go", "exit $MATCHLOG_ATTEMPT"))
        pid = started("go")
        frozen.send_signal(signal.SIGSTOP)
        said = command("gone", "box", "--log", "pool.db")
        assert "may still run" in said.err and client.status().jobs == {"idle": 1}
        Path("go").touch()
        until(lambda: not is_alive(pid))
        frozen.send_signal(signal.SIGCONT)
        assert client.wait(job, timeout=60)[0].exit_code == 2
    assert [fact.event.attempt for fact in history("pool.db") if type(fact.event) is JobExited and fact.jobs] == [2]


@pytest.mark.slow
def test_a_wait_that_begins_in_an_outage_rides_it_out():
    server = postgres.server()
    url = server.new_log().url
    with daemon("up", "--run-as", ME, MATCHLOG_LOG=url), matchlog.connect(url, patience=0) as client:
        (job,) = client.submit(waiting_for("go"))
        started("go")
        server.stop()
        try:
            waiter = subprocess.Popen([*MATCHLOG, "wait", "--log", url, job], stdout=-1, stderr=-1)
            assert b"unavailable" in waiter.stderr.readline()
            Path("go").touch()
        finally:
            server.start()
        assert b"exited with 7" in waiter.communicate(timeout=60)[0]
        assert client.wait(job)[0].attempts == 1


#: A watchdog whose host seems to have slept for an hour once the file `slept` exists.
_SLEEPY = """
import os, sys
sys.path.append(sys.argv[1])
from watchdog import kernel, watch
awake = kernel.boot_time
kernel.boot_time = lambda: awake() + 3600 * os.path.exists({slept!r})
watch.main()
"""


async def test_a_host_that_was_suspended_past_its_lease_kills_its_jobs_on_waking(monkeypatch):
    from matchlog.runtime.executors import watchdog_link

    code = _SLEEPY.format(slept=str(Path("slept").absolute()))
    folder = str(Path(watchdog_link.__file__).parent)
    monkeypatch.setattr(watchdog_link, "standalone_command", lambda _: [sys.executable, "-c", code, folder])
    async with local_pool("pool.db") as pool:
        await pool.submit(waiting_for("go"))
        await eventually(lambda: lines("go.starts"))
        pool.keep_jobs()
    Path("slept").touch()
    await eventually(lambda: not is_alive(started("go")))
