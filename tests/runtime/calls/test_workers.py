"""Plain functions, in worker processes."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import trio

import matchlog
from matchlog import JobFailed, MatchlogError
from matchlog.events import ClaimGranted, JobExited, open_log
from support import ROOT, functions
from support.live import eventually, history, is_alive, lines, local_pool, until


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_a_test_module():
    return "loaded"


async def test_a_worker_is_reused_and_each_call_starts_in_the_hosts_folder(tmp_path):
    async with local_pool(machine={"cpus": 1, "gpus": ["GPU-a"]}) as pool:
        for function in (functions.where, functions.fail, functions.die, from_a_test_module):
            pool.register(function)
        first = await (await pool.call("where")).result()
        with pytest.raises(KeyError, match="Broken: 'oops'"):
            await (await pool.call("fail", text="oops")).result()
        assert await (await pool.call("where")).result() == [first[0], str(tmp_path), "3.0", ""]
        assert await (await pool.call(from_a_test_module)).result() == "loaded"
        with_gpu = await (await pool.call("where", gpus=1)).result()
        assert with_gpu[0] != first[0] and with_gpu[3] == "GPU-a"
        crashed, left = [await job.wait() for job in await pool.map("die", ["loudly", "quietly"])]
        assert (crashed.signal, left.ok, left.reason) == (
            signal.SIGSEGV,
            False,
            "its worker process ended before it returned",
        )
    assert not is_alive(first[0]) and not is_alive(with_gpu[0])


@pytest.mark.parametrize("ignores_term", [False, True])
async def test_stopping_a_function_ends_its_processes(ignores_term):
    async with local_pool(grace=0.1) as pool:
        job = await pool.call(pool.register(functions.hang), "pids", ignores_term)
        await eventually(lambda: len(lines("pids")) == 2)
        await job.cancel()
        with pytest.raises(JobFailed, match="was removed: cancelled"):
            await job.result()
        await eventually(lambda: not any(map(is_alive, lines("pids"))))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
async def test_a_function_that_grows_past_its_memory_request_is_held():
    async with local_pool() as pool:
        small = await pool.call(pool.register(functions.fill), 10, 0.3, memory="20MB")
        large = await pool.call(functions.fill, 60, 600, memory="20MB")
        assert await small.result() == 10
        await eventually(lambda: large.status == "held")
        assert large.job.reason.startswith("it asked for 20 MB of memory, and used at least")


async def test_a_plain_wrapper_of_a_coroutine_does_not_pass_for_a_success():
    async with local_pool() as pool:
        outcome = await (await pool.call(pool.register(functions.returns_a_coroutine))).wait()
        assert not outcome.ok and "make it an async def" in outcome.reason


async def test_a_client_queues_what_only_the_workers_have_and_a_function_may_wait_for_its_child():
    with open_log("pool.db", create=True) as log, matchlog.connect(log) as client:
        parts = client.map("cube", range(3), key="part")
        total = client.call("add", parts, start=100)
        nested = client.call("cube_of_child", "pool.db", total)
        async with local_pool("pool.db", machine={"cpus": 1}) as pool:
            for function in (functions.cube, functions.add, functions.cube_of_child):
                pool.register(function)
            assert await trio.to_thread.run_sync(nested.result, abandon_on_cancel=True) == 109**3


async def test_a_coroutine_may_wait_for_its_child_in_a_thread():
    async def parent():
        return await trio.to_thread.run_sync(functions.cube_of_child, "pool.db", 2, abandon_on_cancel=True)

    async with local_pool("pool.db", machine={"cpus": 1}) as pool:
        pool.register(functions.cube)
        assert await (await pool.call(pool.register(parent))).result() == 8


async def test_a_function_that_a_worker_could_not_import_is_refused():
    async with matchlog.open_pool() as pool:
        for function in (lambda: 1, Counter().most_common):
            with pytest.raises(MatchlogError, match="define it at the top level of a file"):
                pool.register("f", function)


SCRIPT = """
import trio, matchlog
def one(): return 1
{before}
async def main():
    async with matchlog.open_pool() as pool:
        await pool.add_machine(cpus=1)
        print(await (await pool.call(pool.register(one))).result())
trio.run(main)
"""


@pytest.mark.slow
def test_a_script_needs_a_main_guard_only_if_it_does_more_than_define():
    def run(before):
        Path("host.py").write_text(SCRIPT.format(before=before))
        return subprocess.run([sys.executable, "host.py"], capture_output=True, text=True, timeout=60)

    assert run("LIMIT = 3").stdout == "1\n"
    assert "line 4: each worker process would run this again" in run("print('hello')").stderr


def test_workers_die_with_their_host():
    script = SCRIPT.format(before="from support.functions import hang").replace(
        "register(one)", "register(hang), 'pids'"
    )
    Path("host.py").write_text(script)
    with subprocess.Popen(
        [sys.executable, "host.py"], env={"PYTHONPATH": str(ROOT / "tests"), "TMPDIR": str(Path.cwd())}
    ) as host:
        until(lambda: len(lines("pids")) == 2)
        host.kill()
    until(lambda: not any(map(is_alive, lines("pids"))))


def killed_and_run_again(log, exits, example, *arguments):
    """The second run's output and the number of jobs. Only those that were running at the kill may start again."""
    command = [sys.executable, ROOT / "examples" / example, *arguments]

    def has_got_far():
        try:
            return sum(type(fact.event) is JobExited for fact in history(log)) >= exits
        except MatchlogError:
            return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        until(has_got_far)
        first.kill()
    before = {job.id: job for fact in history(log) for job in fact.jobs}
    output = subprocess.run(command, capture_output=True, text=True, timeout=100, check=True).stdout
    facts = history(log)
    starts = Counter(fact.event.job for fact in facts if type(fact.event) is ClaimGranted and not fact.refusal)
    starts.subtract(fact.event.job for fact in facts if type(fact.event) is JobExited and not fact.refusal)
    assert set(+starts) == {job.id for job in before.values() if job.status == "running"}
    return output, len({job.id for fact in facts for job in fact.jobs})


def test_a_killed_program_repeats_only_the_jobs_that_were_running():
    assert killed_and_run_again("pool.db", 20, "sum_of_cubes.py") == (f"{sum(n**3 for n in range(60))}\n", 61)


@pytest.mark.slow
def test_the_ci_service_carries_on_after_a_kill():
    output, jobs = killed_and_run_again("ci.db", 3, "ci_service.py", "a1", "broken2")
    assert output.startswith("a1: 100 tests passed") and "RuntimeError: it does not compile" in output
    assert jobs == 12
