"""Actors in processes of their own, which are killed or frozen."""

import os
import signal
import sys
from contextlib import ExitStack

import pytest

import matchlog
from matchlog.events import CycleCompleted
from matchlog.replay import verify
from support import postgres
from support.live import ME, daemon, history, is_alive, lines, parent_of, until

pytestmark = pytest.mark.slow

#: The first attempt runs for ever. A later one fails if the first is still there.
ONCE_AT_A_TIME = """
    echo $$ >> pids; [ $MATCHLOG_ATTEMPT = 1 ] && exec sleep 600
    first=$(head -1 pids); grep -qs '^State:.Z' /proc/$first/status || ! kill -0 $first
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs F_SETSIG")
def test_a_jobs_whole_group_dies_though_everything_above_it_is_killed_at_once():
    with daemon("up", "--log", "pool.db", "--run-as", ME) as pool, matchlog.connect("pool.db") as client:
        client.submit(["sh", "-c", "sleep 600 & echo $$ $! > pids; wait"])
        processes = until(lambda: lines("pids"))[0].split()
        shepherd = parent_of(processes[0])
        ancestors = (pool.pid, parent_of(shepherd), shepherd)
        for number in (signal.SIGSTOP, signal.SIGKILL):  # So that none of them can react to another's death.
            for pid in reversed(ancestors):
                os.kill(pid, number)
        until(lambda: not any(map(is_alive, processes)))


def test_a_frozen_startds_job_is_killed_at_the_end_of_its_lease_and_only_then_runs_elsewhere():
    with (
        daemon("up", "--log", "pool.db", "--name", "steady", "--lease", 5, "--run-as", ME),
        daemon("startd", "--log", "pool.db", "--name", "frozen", "--lease", 3, "--run-as", ME) as frozen,
        matchlog.connect("pool.db") as pool,
    ):
        ids = pool.submit(["sh", "-c", ONCE_AT_A_TIME], rank='TARGET.Name == "frozen"', requirements="true")
        until(lambda: lines("pids"))
        (place,) = pool.queue()[0].machines
        frozen.send_signal(signal.SIGSTOP)
        (outcome,) = pool.wait(*ids, timeout=60)
        assert (place, outcome.ok, outcome.machines, outcome.attempts) == ("frozen", True, ("steady",), 2)
        frozen.send_signal(signal.SIGCONT)
        until(lambda: len(pool.status().machines) == 2)
    assert len(lines("pids")) == 2


#: It says when it is deciding, and then waits to be let go.
SLOW_POLICY = """
import os, time
from matchlog.policies import fcfs

def slow(history):
    open("thinking", "w").write("yes\\n")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return fcfs(history)
"""


def test_on_postgresql_a_standby_takes_over_and_the_old_negotiators_cycle_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(SLOW_POLICY)
    url = postgres.server().new_log().url
    with ExitStack() as stack:
        old = stack.enter_context(daemon("negotiator", "--lease", 3, "-p", "mine.py:slow", MATCHLOG_LOG=url))
        for words in (["negotiator", "-p", "fcfs"], ["schedd"], ["startd", "--cpus", 4, "--run-as", ME]):
            stack.enter_context(daemon(*words, "--lease", 10, MATCHLOG_LOG=url))
        pool = stack.enter_context(matchlog.connect(url))
        pool.submit(["sleep", "600"], count=2, apart="db")
        until(lambda: lines("thinking"))
        old.send_signal(signal.SIGSTOP)
        until(lambda: pool.status().jobs == {"idle": 1, "running": 1})
        (tmp_path / "go").touch()
        old.send_signal(signal.SIGCONT)
        until(lambda: [fact for fact in history(pool.log) if isinstance(fact.event, CycleCompleted) and fact.refusal])
        assert (pool.status().policy, pool.status().jobs) == ("fcfs", {"idle": 1, "running": 1})
    assert verify(url, "mine.py:slow").ok
