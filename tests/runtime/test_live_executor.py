"""What a job's process gets, and how it ends."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import trio

from matchlog.events import Status
from matchlog.events.types import MachineBackedOff
from support.live import ME, eventually, history, is_alive, lines, local_pool, run


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_job_gets_its_folder_files_and_environment_and_nothing_else(monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "1")
    Path("work").mkdir()
    Path("work/in").write_text("given\n")
    Path("work/err").write_text("left over\n")
    script = 'pwd -P; cat; echo "$COLOUR|$OF_THE_HOST|$MATCHLOG_JOB"; echo oops >&2'
    async with local_pool() as pool:
        files = {"stdin": "in", "stdout": "out.$(Cluster).$(Process)", "stderr": "err"}
        await run(pool, script, cwd="work", env={"COLOUR": "sky blue"}, **files)
        await run(pool, "echo $OF_THE_HOST; echo two >&2; echo three", getenv=True, stdout="both", stderr="both")
        await (await pool.submit(["printf", "%s\n", "$HOME; *", "", "é 'x'"], stdout="words")).wait()
    assert lines("work/out.1.0") == [str(Path("work").resolve()), "given", "sky blue||1.0"]
    assert (lines("work/err"), lines("both")) == (["oops"], ["1", "two", "three"])
    assert lines("words") == ["$HOME; *", "", "é 'x'"]


async def test_a_job_inherits_no_descriptor_and_no_ignored_or_blocked_signal():
    if not Path("/proc/self/status").exists():
        pytest.skip("needs /proc")
    async with local_pool("pool.db") as pool:
        await (await pool.submit(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"], stdout="signals")).wait()
        await (await pool.submit(["ls", "/proc/self/fd"], stdout="descriptors")).wait()
    assert [int(line.split()[1], 16) % 2**31 for line in lines("signals")] == [0, 0]
    assert lines("descriptors") == ["0", "1", "2", "3"]  # The last is the listing's own.


async def test_the_outcome_has_the_exit_code_or_the_signal_or_why_it_never_started():
    Path("data").touch()
    async with local_pool() as pool:
        exited, killed = await run(pool, "exit 7"), await run(pool, "kill -USR1 $$")
        assert (exited.exit_code, exited.signal, exited.ok) == (7, None, False)
        assert (killed.exit_code, killed.signal, killed.ok) == (None, signal.SIGUSR1, False)
        for command, options, cause in [
            (["no-such-program"], {}, "no-such-program: no such program"),
            (["./data"], {}, "./data: Permission denied"),
            (["true"], {"cwd": "gone"}, "gone/: No such file"),
            (["true"], {"stdout": "gone/out"}, "gone/out: No such file"),
        ]:
            outcome = await (await pool.submit(command, **options)).wait()
            assert outcome.exit_code == 127 and cause in outcome.reason
        assert (await run(pool, "true")).ok


async def test_a_job_leads_its_own_group_and_what_it_leaves_behind_is_killed():
    async with local_pool() as pool:
        assert (await run(pool, "kill -0 -$$ || exit; sleep 600 & echo $!", stdout="out")).ok
        (child,) = lines("out")
        await eventually(lambda: not is_alive(child))


async def test_a_stop_is_term_and_then_kill():
    async with local_pool(grace=30) as pool:
        polite = await pool.submit(
            ["sh", "-c", "trap 'echo saved; exit' TERM; echo up; while :; do sleep 0.01; done"], stdout="a"
        )
        await eventually(lambda: lines("a"))
        await polite.cancel()
        assert (await polite.wait()).status is Status.REMOVED and lines("a") == ["up", "saved"]
    async with local_pool(grace=0.1) as pool:
        deaf = await pool.submit(["sh", "-c", "trap '' TERM; echo $$; exec sleep 600"], stdout="b")
        (pid,) = await eventually(lambda: lines("b"))
        await deaf.cancel()
        await deaf.wait()
        await eventually(lambda: not is_alive(pid))  # On a busy host, KILL takes a moment to have its effect.


async def test_a_time_limit_ends_a_job_even_one_that_is_stuck_opening_its_input():
    os.mkfifo("fifo")
    async with local_pool(grace=30) as pool:
        jobs = [await pool.submit(["sleep", "600"], time_limit="200ms", stdin=stdin) for stdin in (None, "fifo")]
        for job in jobs:
            outcome = await job.wait()
            assert (outcome.signal, outcome.attempts) == (signal.SIGTERM, 1) and "time limit of 0.2 s" in outcome.reason


async def test_jobs_that_run_together_get_different_gpus():
    script = 'echo "$CUDA_VISIBLE_DEVICES" >> ids; until [ $(wc -l < ids) = 3 ]; do sleep 0.01; done'
    async with local_pool(machine={"cpus": 3, "gpus": ["GPU-a", "GPU-b", "GPU-c"]}) as pool:
        for job in [await pool.submit(["sh", "-c", script], gpus=gpus) for gpus in (2, 1, 0)]:
            await job.wait()
    assert sorted(lines("ids")) == ["", "GPU-a,GPU-b", "GPU-c"]


async def test_jobs_that_one_machine_cannot_start_succeed_elsewhere_and_it_rests():
    Path("only-on-good").mkdir()
    async with local_pool(machine={"cpus": 1, "attrs": {"Kind": '"bad"'}}) as pool:
        await pool.add_machine("other", cpus=8, run_as=ME, attrs={"Kind": '"good"'})
        jobs = await pool.submit_all([["true"]] * 200, cwd="only-on-$$(Kind)")
        assert {((await job.wait()).ok, job.outcome.machines) for job in jobs} == {(True, ("other",))}
        rested = {fact.event.machine for fact in history(pool.log) if isinstance(fact.event, MachineBackedOff)}
        assert len(rested) == 1 and "other" not in rested


@pytest.mark.parametrize("mistake", [{"argv": ["./simulaet"]}, {"cwd": "nowhere"}, {"stdout": "nowhere/out"}])
async def test_jobs_that_cannot_start_fail_on_each_machine_once_and_rest_no_machine(mistake):
    argv = mistake.pop("argv", ["true"])
    async with local_pool(machine={"cpus": 1}) as pool:
        await pool.add_machine("other", cpus=1, run_as=ME)
        outcomes = [await job.wait() for job in await pool.submit_all([argv] * 25, **mistake)]
        assert {(outcome.exit_code, outcome.attempts) for outcome in outcomes} == {(127, 2)}
        assert not any(isinstance(fact.event, MachineBackedOff) for fact in history(pool.log))


async def test_a_daemon_lives_as_long_as_its_job_whatever_other_jobs_do():
    if not shutil.which("setsid"):
        pytest.skip("needs setsid")
    async with local_pool() as pool:
        script = "(setsid sh -c 'echo $$; exec sleep 600' &); until [ -e go ]; do sleep 0.01; done"
        job = await pool.submit(["sh", "-c", script], stdout="pid")
        (pid,) = await eventually(lambda: lines("pid"))
        assert (await run(pool, "sleep 600 &")).ok and is_alive(pid)
        Path("go").touch()
        assert (await job.wait()).ok
        await eventually(lambda: not is_alive(pid))


async def test_one_parent_serves_job_after_job_and_keeps_none_of_their_files_open():
    os.mkfifo("fifo")
    async with local_pool() as pool:
        await run(pool, "echo $PPID >> parents")
        job = await pool.submit(["sh", "-c", "echo $PPID >> parents; echo said"], stdout="fifo")
        assert await trio.Path("fifo").read_text() == "said\n" and (await job.wait()).ok
    assert len(lines("parents")) == 2 and len(set(lines("parents"))) == 1


async def test_the_rest_of_a_stopped_group_gets_its_grace_though_the_first_process_died_at_once():
    inner = "trap 'sleep 0.1; echo saved; exit' TERM; echo up; while :; do sleep 0.01; done"
    async with local_pool(grace=30) as pool:
        job = await pool.submit(["sh", "-c", f'sh -c "{inner}" & wait'], stdout="out")
        await eventually(lambda: lines("out"))
        await job.cancel()
        await job.wait()
    assert lines("out") == ["up", "saved"]


async def test_a_command_larger_than_any_buffer_starts():
    async with local_pool() as pool:
        job = await pool.submit(["sh", "-c", "echo $#", "sh", *["x" * 10_000] * 60], stdout="out")
        assert (await job.wait()).ok and lines("out") == ["60"]
