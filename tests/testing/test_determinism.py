"""Other processes show up hash order, clocks and entropy, in any form and in a policy from anywhere."""

import importlib
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from matchlog import Plan
from matchlog.replay.testing.determinism.processes import FIRST_SEEDS, HASH_SEEDS, _children
from matchlog.testing import Arrival, CheckFailed, Host, Scenario, check

pytestmark = pytest.mark.filterwarnings("error")

TWO_JOBS = Scenario([Host("m1")], [Arrival("1"), Arrival("2")])
CELL = """
import datetime, functools, os, random, secrets, threading, time, uuid
import numpy
from time import perf_counter
from matchlog import Fold, Plan

LOCK = threading.Lock()

class Seen(Fold):
    ids: list[str] = []

    def update(self, fact):
        self.ids += [job.id for job in fact.jobs]

@functools.cache
def same(value):
    return value

def policy(history):
    plan = Plan(history)
    with LOCK:
        ids = [same(job.id) for job in history.idle if job.id in history.fold(Seen).ids]
    for each in ORDER:
        plan.place(history.job(each))
    return plan
"""


def from_a_cell(order):
    """A policy with no source file, as in a notebook."""
    names = {"__name__": "cell"}
    exec(CELL.replace("ORDER", order), names)
    return names["policy"]


def reversed_if(condition):
    return f"ids[:: -1 if {condition} else 1]"


@pytest.mark.parametrize(
    "order",
    [
        "set(ids)",
        "[*set(ids)][:1]",
        "dict.fromkeys(ids).keys() & ids",
        "numpy.array(list(set(ids))).tolist()",
        "sorted(ids, key=hash)",
        "sorted(ids, key=lambda each: id(history.job(each)))",
        reversed_if("datetime.datetime.now().hour < 12"),
        reversed_if("datetime.datetime.now(datetime.UTC).year % 2"),
        reversed_if("datetime.date.today().weekday() > 4"),
        reversed_if("time.localtime().tm_mon > 6"),
        reversed_if("time.strftime('%d') < '15'"),
        reversed_if("time.time() // 86400 % 2"),
        reversed_if("time.time_ns() % 2"),
        reversed_if("-perf_counter() + perf_counter() > 5"),
        reversed_if("os.getpid() % 2"),
        reversed_if("uuid.uuid4().int % 2"),
        reversed_if("secrets.randbits(1)"),
        reversed_if("random.Random().random() < 0.5"),
        reversed_if("numpy.random.random() < 0.5"),
        reversed_if("numpy.random.default_rng().random() < 0.5"),
    ],
)
def test_one_choice_between_two_jobs_is_enough(order):
    with pytest.raises(CheckFailed, match=r"fails deterministic.*In another process"):
        check(from_a_cell(order), TWO_JOBS, shrink_time=0)


@pytest.mark.parametrize("order", ["sorted(set(ids))", reversed_if("random.Random(1).random() < 0.5")])
def test_a_sound_policy_with_a_fold_a_lock_and_a_cache_passes(order):
    assert check(from_a_cell(order), TWO_JOBS).finished


def test_the_first_hash_seeds_put_common_names_in_both_orders():
    names = ["1 2 3 4", "m1 m2 m3", "u1 u2 u3", "physics biology.lab", "cpus memory gpus", "r1 r2", "a b", "alice bob"]
    pairs = [pair for group in names for pair in itertools.permutations(group.split(), 2)]
    command = [sys.executable, "-S", "-c", f"print(*(next(iter(set(pair))) for pair in {pairs}))"]
    firsts = [
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": str(seed)}, text=True).split()
        for seed in HASH_SEEDS[:FIRST_SEEDS]
    ]
    assert list(map(set, zip(*firsts, strict=True))) == list(map(set, pairs))


def test_what_a_test_has_patched_is_no_false_alarm(monkeypatch):
    monkeypatch.setattr("string.digits", "21")
    assert check(from_a_cell("sorted(ids, key=__import__('string').digits.index)"), TWO_JOBS).starts["2"] == 0


def test_an_edited_file_is_loaded_again(tmp_path):
    (file := tmp_path / "edited.py").write_text(CELL.replace("ORDER", "ids"))
    check(f"{file}:policy", TWO_JOBS)
    file.write_text(CELL.replace("ORDER", "set(ids)"))
    with pytest.raises(CheckFailed, match="set's order"):
        check(f"{file}:policy", TWO_JOBS, shrink_time=0)


def test_a_file_has_the_real_time_as_it_loads(tmp_path):
    (file := tmp_path / "timed.py").write_text(
        CELL.replace("ORDER", "ids") + f"assert 0 < time.time() - {time.time()} < 999"
    )
    assert check(f"{file}:policy", TWO_JOBS).finished


def test_a_policy_that_cannot_be_sent_is_checked_here_with_a_warning():
    policy = from_a_cell("ids if connection else ()")
    with closing(sqlite3.connect(":memory:")) as connection, pytest.warns(UserWarning, match="go unchecked"):
        policy.__globals__["connection"] = connection
        assert check(policy, TWO_JOBS).starts == {"1": 0, "2": 1}


def test_a_function_whose_module_holds_a_connection_is_imported_there(tmp_path, monkeypatch):
    source = CELL.replace("ORDER", "set(ids) if connection else ()")
    (tmp_path / "connected.py").write_text(f"{source}import sqlite3; connection = sqlite3.connect(':memory:')")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("connected")
    with closing(module.connection), pytest.raises(CheckFailed, match="set's order"):
        check(module.policy, TWO_JOBS, shrink_time=0)


def test_a_child_that_has_ended_between_checks_is_started_again():
    check(from_a_cell("ids"), TWO_JOBS)
    (child := _children[HASH_SEEDS[0]]).terminate()
    child.wait()
    with pytest.raises(CheckFailed, match="set's order"):
        check(from_a_cell("set(ids)"), TWO_JOBS, shrink_time=0)


def test_a_policy_that_only_works_here_is_not_passed_in_silence(monkeypatch):
    monkeypatch.setattr("string.order", list, raising=False)
    with pytest.warns(UserWarning, match="has no attribute 'order'"):
        check(from_a_cell("__import__('string').order(ids)"), TWO_JOBS)


def test_a_loop_is_stopped_in_any_thread():
    def spins(history):
        while threading.current_thread():
            pass

    with ThreadPoolExecutor(1) as thread, pytest.raises(CheckFailed, match="a loop had not ended"):
        thread.submit(check, spins, TWO_JOBS, shrink_time=0).result()


def test_many_loops_that_end_are_no_fault():
    def thorough(history):
        for _ in range(300):
            for _ in range(400):
                pass
        plan = Plan(history)
        plan.place(history.idle[0])
        return plan

    with ThreadPoolExecutor(1) as thread:  # There every cycle is traced, however quick.
        assert thread.submit(check, thorough, Scenario([Host("m1")], [Arrival("1")])).result().finished
