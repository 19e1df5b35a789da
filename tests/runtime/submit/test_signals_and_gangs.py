"""How a submit file's job is stopped, and what the members of its gang run and write."""

import signal
from pathlib import Path

import pytest

import matchlog
from support.live import ME, PATIENCE, daemon, lines, until

TRAPS = 'for s in TERM INT USR1 USR2; do trap "echo $s >> $1/heard; exit" $s; done\n'
WAIT = "echo up >> $1/started; while :; do sleep 0.02; done"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    log = tmp_path_factory.mktemp("pool") / "pool.db"
    with daemon("up", "--log", log, "--cpus", 4, "--grace", 600, "--run-as", ME), matchlog.connect(log) as client:
        yield client


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def submit(pool, script, commands):
    Path("job.sh").write_text(f"#!/bin/sh\n{script}\n")
    Path("job.sh").chmod(0o755)
    Path("job.sub").write_text(f"executable = job.sh\narguments = {Path.cwd()}\n{commands}\nqueue\n")
    (job,) = pool.submit_file("job.sub")
    return job


def hold(pool, job):
    pool.hold(job)
    until(lambda: pool.queue(job)[0].status == "held")


@pytest.mark.parametrize(
    ("commands", "on_hold", "on_removal"),
    [
        ("", "TERM", "TERM"),
        ("kill_sig = SIGINT", "INT", "INT"),
        (f"kill_sig = 2\nhold_kill_sig = SIGUSR1\nremove_kill_sig = {signal.SIGUSR2.value}", "USR1", "USR2"),
    ],
)
def test_a_job_is_stopped_with_its_own_signal(pool, commands, on_hold, on_removal):
    job = submit(pool, TRAPS + WAIT, commands)
    until(lambda: lines("started"))
    hold(pool, job)
    pool.release(job)
    until(lambda: len(lines("started")) == 2)
    pool.remove(job)
    pool.wait(job, timeout=PATIENCE)
    assert lines("heard") == [on_hold, on_removal]


@pytest.mark.parametrize(
    "command", ["job_max_vacate_time = 0", "kill_sig_timeout = 0", "want_graceful_removal = false"]
)
def test_a_job_may_ask_for_less_than_the_startds_grace(pool, command):
    job = submit(pool, f"trap '' TERM; {WAIT}", command)
    until(lambda: lines("started"))
    pool.remove(job)
    assert pool.wait(job, timeout=PATIENCE)[0].status == "removed"


def test_a_stopped_job_starts_again_from_the_files_that_it_saved(pool):
    script = f"[ -e state ] && exec cp state result; trap 'echo half > state; exit' TERM; {WAIT}"
    job = submit(pool, script, "when_to_transfer_output = ON_EXIT_OR_EVICT")
    until(lambda: lines("started"))
    hold(pool, job)
    assert not Path("state").exists()
    pool.release(job)
    assert pool.wait(job, timeout=PATIENCE)[0].ok
    assert lines("result") == ["half"] and not list(Path().glob(".*"))


def test_each_queue_statement_of_a_gang_has_its_own_arguments_and_files(pool):
    head = "universe = parallel\nmachine_count = 1\narguments = head\noutput = head.out\nqueue\n"
    workers = "machine_count = 2\narguments = worker $(Node)\noutput = worker.$(Node).out"
    pool.wait(submit(pool, "echo $* of $_CONDOR_NPROCS", head + workers), timeout=PATIENCE)
    assert {path.name: lines(path) for path in Path().glob("*.out")} == {
        "head.out": ["head of 3"],
        "worker.1.out": ["worker 1 of 3"],
        "worker.2.out": ["worker 2 of 3"],
    }


def test_a_file_that_members_share_has_all_of_their_output_and_none_of_an_earlier_jobs(pool):
    for word in "old", "new":
        job = submit(pool, f"echo {word} $_CONDOR_PROCNO", "universe = parallel\nmachine_count = 3\noutput = out")
        pool.wait(job, timeout=PATIENCE)
    assert sorted(lines("out")) == ["new 0", "new 1", "new 2"] and not list(Path().glob(".*"))


def test_each_member_has_a_scratch_folder_of_its_own(pool):
    commands = 'universe = parallel\nmachine_count = 2\ntransfer_output_remaps = "r = r.$(Node)"'
    pool.wait(submit(pool, "echo $_CONDOR_PROCNO >> r", commands), timeout=PATIENCE)
    assert (lines("r.0"), lines("r.1")) == (["0"], ["1"])


@pytest.fixture(scope="module")
def two_slots(tmp_path_factory):
    log = tmp_path_factory.mktemp("slots") / "pool.db"
    with daemon("up", "--log", log, "--cpus", 2, "--slots", 2, "--run-as", ME), matchlog.connect(log) as client:
        yield client


@pytest.fixture(params=["pool", "two_slots"])
def either_pool(request):
    """The members of a gang share a machine in one pool, and have one each in the other."""
    return request.getfixturevalue(request.param)


def run_pair(pool, node_0, node_1, commands=""):
    script = f"if [ $_CONDOR_PROCNO = 0 ]; then {node_0}; else {node_1}; fi"
    job = submit(pool, script, f"universe = parallel\nmachine_count = 2\n{commands}")
    return pool.wait(job, timeout=PATIENCE)[0]


@pytest.mark.slow
def test_a_parallel_job_ends_when_node_0_does(either_pool):
    outcome = run_pair(either_pool, "echo once >> runs", "trap 'exit 9' TERM; " + WAIT)
    assert outcome.ok and lines("runs") == ["once"]


@pytest.mark.parametrize("code", [0, 3])
def test_node_0_outlasts_a_failed_node_and_gives_the_result(either_pool, code):
    outcome = run_pair(either_pool, f"sleep 0.3; echo done > result; exit {code}", "exit 7")
    assert (outcome.exit_code, lines("result")) == (code, ["done"])


def test_a_node_that_ends_just_after_node_0_loses_nothing(either_pool):
    assert run_pair(either_pool, "true", "sleep 0.3; echo done > result", "should_transfer_files = YES").ok
    assert lines("result") == ["done"]


def test_wait_for_all_counts_every_node(either_pool):
    assert run_pair(either_pool, "true", "exit 7", '+ParallelShutdownPolicy = "wait_for_all"').exit_code == 7
