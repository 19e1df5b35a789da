"""`verify`: a run repeats exactly, and any departure from it is named."""

import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from matchlog.events import LogError, PolicyChosen, open_log
from matchlog.events.snapshot import read_snapshots
from matchlog.policies import Fold, fcfs
from matchlog.replay import read_events, verify
from matchlog.replay.simulator import log_writer
from matchlog.runtime.loader.policy import load_policy
from support import ROOT
from support.commands import MATCHLOG, matchlog, matchlog_process
from support.pools import job, machine, simulate
from support.traces import write_generated, write_swf

MINE = (ROOT / "examples/mine.py").read_text()


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_generated(tmp_path / "trace.swf")


@pytest.fixture
def log(trace, monkeypatch):
    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 500)
    assert matchlog("replay", trace, "--policy", "easy", "--log", "run.db").status == 0
    return "run.db"


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


@pytest.mark.parametrize("size", ["two machines, four jobs", "long"])
def test_hash_seeds_change_nothing(trace, size):
    machines = "16x4"
    if size != "long":
        trace, machines = write_swf(trace, 2, [(0, 10, 1, 10)] * 4), "2x1"
    runs = [
        matchlog_process(
            "replay", trace, "-p", "conservative", "--machines", machines, "--log", seed, "--json", PYTHONHASHSEED=seed
        ).json["runs"][0]
        for seed in "12"
    ]
    assert runs[0] | {"log": ""} == runs[1] | {"log": ""}
    assert list(read_events("1")) == list(read_events("2"))
    result = matchlog("verify", "1", "--json")
    assert (result.status, result.json["diverged"], result.json["digest"]) == (0, 0, runs[0]["digest"])
    assert result.json["cycles"] >= 2


def replay_mine(trace, source):
    (trace.parent / "mine.py").write_text(source)
    return matchlog("replay", trace, "--policy", "mine.py:shortest_first", "--log", "run.db")


def test_a_log_never_runs_the_code_that_it_names(trace):
    replay_mine(trace, MINE)
    (trace.parent / "mine.py").write_text("open('ran', 'w')")
    assert matchlog("verify", "run.db").is_refusal("mine.py:shortest_first", "--policy")
    with open_log("forged.db", create=True) as forged:
        forged.append([PolicyChosen("mine.py:shortest_first", built_in=True)])
    assert matchlog("verify", "forged.db").is_refusal("--policy")
    assert not (trace.parent / "ran").exists()


ASKING = [("verify", "run.db"), ("verify", "--log", "run.db"), ("why", 1, "--log", "run.db")]


@pytest.mark.parametrize("command", ASKING, ids=str)
def test_a_missing_policy_is_asked_for_in_words_that_can_be_pasted(trace, command):
    (trace.parent / "my own.py").write_text(MINE.replace("History)", "History, patience=0)"))
    matchlog("replay", trace, "--policy", "my own.py:shortest_first,patience=5", "--log", "run.db")
    advice = re.search("add (--policy .*), or", matchlog(*command).err)[1]
    result = matchlog(*command, *shlex.split(advice))
    assert (result.status, "Source" in result.out) == (0, False)


def test_damage_is_found_without_the_policy(trace, monkeypatch):
    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 500)
    replay_mine(trace, MINE)
    assert matchlog("verify", "run.db").is_refusal("every hash is right")
    sql("run.db", "DELETE FROM batches WHERE position = 501")
    assert verify("run.db").damage.position == 501


@pytest.mark.parametrize("command", ASKING[1:], ids=str)
def test_a_policy_that_prints_leaves_the_json_whole(trace, command):
    replay_mine(trace, "print('loading')\n" + MINE.replace("    plan = ", "    print('cycle')\n    plan = "))
    result = matchlog(*command, "--policy", "mine.py:shortest_first", "--json")
    assert result.json["cycles"]
    assert result.err.startswith("loading\ncycle\n")


def test_folds_of_one_name_are_not_mixed_up_by_a_snapshot(monkeypatch):
    def counter(step):
        class Counter(Fold):
            total: int = 0

            def update(self, fact):
                self.total += step

        return Counter

    ones, twos = counter(1), counter(2)

    def policy(history):
        assert 2 * history.fold(ones).total == history.fold(twos).total
        return fcfs(history)

    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 50)
    run = simulate(policy, [machine("m")], [(n, 1, job(n)) for n in range(60)], snapshot_every=50)
    result = verify(run.log, policy, snapshots=True)
    assert (result.ok, result.snapshots_used > 0) == (True, True)


def test_a_changed_source_is_reported_apart_from_changed_decisions(trace):
    write_swf(trace, 1, [(0, 10, 1, 10), (1, 10, 1, 30), (2, 10, 1, 20)])
    replay_mine(trace, MINE)
    (trace.parent / "mine.py").write_text(MINE + "# A comment.\n")
    same = matchlog("verify", "run.db", "--policy", "mine.py:shortest_first")
    assert (same.status, "has changed" in same.out) == (0, True)

    (trace.parent / "mine.py").write_text(MINE.replace("job.estimate", "-job.estimate"))
    changed = matchlog("verify", "run.db", "--policy", "mine.py:shortest_first")
    assert changed.status == 1
    assert "The first is cycle 4" in changed.out
    assert "recorded: start job 3 on m1 (1 core)\n  replayed: start job 2 on m1 (1 core)" in changed.out


IMPURE = {
    "unseeded randomness": ("import random", "random.random()"),
    "the clock": ("import time", "hash(str(time.perf_counter_ns()))"),
    "state between calls": ("import itertools\ncalls = itertools.count()", "next(calls) % 3"),
}


@pytest.mark.parametrize(("setup", "key"), IMPURE.values(), ids=list(IMPURE))
def test_an_impure_policy_diverges(trace, setup, key):
    replay_mine(trace, f"{setup}\n{MINE.replace('job.estimate', key)}")
    result = matchlog("verify", "run.db", "--policy", "mine.py:shortest_first")
    assert result.status == 1
    assert "The first is cycle" in result.out
    assert "own file is unchanged" in result.out


def test_another_built_in_policy_can_be_tried_against_a_log(log):
    result = verify(log, "fcfs")
    assert result.diverged
    assert result.source_changes == ["The log was made by easy, not fcfs."]


def test_a_flipped_byte_is_named_by_position(log):
    ((body,),) = sql(log, "SELECT body FROM batches WHERE position = 501")
    sql(log, "UPDATE batches SET body = ? WHERE position = 501", body[:99] + bytes([body[99] ^ 1]) + body[100:])
    result = matchlog("verify", log)
    assert result.status == 1
    assert "DAMAGED at position 501" in result.out


@pytest.mark.parametrize("position", [1, 501, 1501])
def test_a_missing_batch_is_named_by_position(log, position):
    sql(log, "DELETE FROM batches WHERE position = ?", position)
    result = matchlog("verify", log, "--json")
    assert (result.status, result.json["damage"]["position"], result.json["diverged"]) == (1, position, 0)


def test_a_policy_that_remembers_verifies_alike_with_and_without_snapshots(tmp_path, monkeypatch):
    monkeypatch.setattr(log_writer, "BATCH_EVENTS", 50)
    policy = load_policy(f"{ROOT}/examples/learned.py:shortest_predicted_first")
    arrivals = [(n, 9 if n % 2 else 1, job(n, owner="slow" if n % 2 else "quick", estimate=10)) for n in range(60)]
    run = simulate(policy, [machine("m")], arrivals, snapshot_every=50)
    assert run.starts["58"] < run.starts["21"], "only past events say that the quick user's jobs are quick"
    assert all(snapshot.folds for snapshot in read_snapshots(run.log))

    without, with_snapshots = verify(run.log, policy), verify(run.log, policy, snapshots=True)
    assert (without.ok, without.snapshots_used) == (True, 0)
    assert (with_snapshots.ok, with_snapshots.cycles) == (True, without.cycles)
    assert with_snapshots.snapshots_used >= 2


def head_of(path):
    try:
        with open_log(path) as log:
            return log.head().position
    except LogError:
        return 0


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_an_interrupted_run_leaves_a_log_that_verifies(trace, interruption):
    write_generated(trace, log_writer.BATCH_EVENTS // 4)
    # The policy stalls part of the way through, so that the signal cannot come too late.
    stalling = MINE.replace(
        "    plan = ", f"    while history.position > {log_writer.BATCH_EVENTS + 9}: pass\n    plan = "
    )
    (trace.parent / "mine.py").write_text(stalling)
    command = [*MATCHLOG, "replay", trace, "--policy", "mine.py:shortest_first", "--log", "run.db"]
    # A shell starts background jobs with SIGINT ignored, and the child would inherit that.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while not head_of("run.db") and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if interruption == signal.SIGINT else -9)
    shutil.copy(ROOT / "examples/mine.py", "mine.py")
    result = verify("run.db", "mine.py:shortest_first")
    assert result.ok
    assert result.events == log_writer.BATCH_EVENTS
