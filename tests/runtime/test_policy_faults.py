"""A live pool stops a policy that hangs, keeps raising or eats memory, and says so."""

import threading
from pathlib import Path

import pytest

import matchlog
from matchlog import MatchlogError
from matchlog.events import PolicyChosen, PolicyStopped
from matchlog.policies import fcfs
from matchlog.replay import verify, why
from support.commands import matchlog as command
from support.live import ME, daemon, eventually, history, is_alive, lines, local_pool, run, until

#: It does something bad whenever a job with priority 7 is waiting.
POLICY = """\
import os, re
from matchlog.policies import fcfs
def rule(history):
    print(os.getpid(), file=open("pids", "a"))
    if any(job.priority == 7 for job in history.idle):
        {}
    return fcfs(history)
"""
HANG = "re.match(r'(\\w+\\s?)+$', 'a' * 40 + '!')"
FAULTS = {
    "hang": (HANG, "it took more than 2 s for a cycle"),
    "memory": ("bytearray(2**30)", "it passed its memory limit of 500 MB"),
    "crash": ("os.kill(os.getpid(), 9)", "its process was ended by signal 9"),
    "raise": ("1 / 0", "mine.py, line 6: it raised ZeroDivisionError: division by zero"),
}
APART = {"policy": "mine.py:rule", "policy_timeout": 2, "policy_memory": "500MB"}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("hang", "raise"))) for name in FAULTS]
)
async def test_a_fallback_takes_over_from_a_policy_in_its_own_process(fault):
    line, reason = FAULTS[fault]
    Path("mine.py").write_text(POLICY.format(line))
    async with local_pool("pool.db", fallback_policy="sjf", **APART) as pool:
        running = await pool.submit(["sleep", "600"])
        await running.started()
        assert (await run(pool, "true", priority=7)).ok and running.job.attempt == 1
        assert pool.status().policy_fault == f"Policy mine.py:rule failed, and sjf has taken over: {reason}"
        assert not any(map(is_alive, lines("pids")))
    kinds = [type(fact.event) for fact in history("pool.db") if isinstance(fact.event, PolicyChosen | PolicyStopped)]
    assert kinds == [PolicyChosen, PolicyStopped, PolicyChosen]
    assert verify("pool.db", "mine.py:rule").ok


async def test_with_no_fallback_the_commands_show_the_fault_until_the_file_is_mended():
    Path("mine.py").write_text(POLICY.format("os._exit(3)"))
    said = "Policy mine.py:rule failed and was stopped, so no job starts: its process exited with 3"
    async with local_pool("pool.db", **APART) as pool:
        job = await pool.submit(["true"], priority=7)
        await eventually(lambda: pool.status().policy_fault)
        for words in (["status"], ["q"], ["why", job.id]):
            assert said in command(*words, "--log", "pool.db").out
        Path("mine.py").write_text(POLICY.format("pass"))
        assert (await job.wait()).ok and not pool.status().policy_fault


async def test_an_embedded_policy_that_loops_is_interrupted_and_tried_again():
    left = threading.Event()

    def looping(history):
        try:
            while any(job.priority == 7 for job in history.idle):
                pass
        except BaseException:
            left.set()
            raise
        return fcfs(history)

    async with local_pool(policy=looping, policy_timeout=0.5) as pool:
        job = await pool.submit(["true"], priority=7)
        assert "took more than 0.5 s" in await eventually(lambda: pool.status().policy_fault)
        await eventually(left.is_set)
        await job.set_priority(0)
        assert (await job.wait()).ok and not pool.status().policy_fault


async def test_one_failed_cycle_shows_at_once_and_needs_no_code_to_explain():
    def raising(history):
        raise ValueError("no rule")

    async with local_pool(policy=raising) as pool:
        job = await pool.submit(["true"])
        assert "ValueError: no rule" in await eventually(lambda: pool.status().policy_fault)
        assert "ValueError: no rule" in why(job.id, pool.log).policy_fault


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fallback_policy": "sfj"}, "unknown policy 'sfj'"),
        ({"fallback_policy": "gone.py:rule", "policy_memory": "1GB"}, "gone.py: No such file"),
        ({"policy": fcfs, "policy_memory": "1GB"}, "give it as file.py:function"),
        ({"policy_memory": "1MB"}, "at least 200MB"),
    ],
)
async def test_a_mistake_in_the_options_shows_when_the_pool_opens(options, words):
    with pytest.raises(MatchlogError, match=words):
        async with matchlog.open_pool(**options):
            pass


@pytest.mark.slow
def test_a_hung_policy_dies_with_its_negotiator():
    Path("mine.py").write_text(POLICY.format(HANG))
    with daemon("up", "--log", "pool.db", "-p", "mine.py:rule", "--run-as", ME) as up:
        with matchlog.connect("pool.db") as pool:
            pool.submit(["true"], priority=7)
        (pid,) = until(lambda: lines("pids"))
        up.kill()
        until(lambda: not is_alive(pid))
