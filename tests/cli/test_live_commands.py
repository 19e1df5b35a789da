"""The commands, against one `matchlog up` that was given no log."""

import json
import signal
import stat
from pathlib import Path

import pytest

from matchlog import connect
from matchlog.events import open_log
from support.commands import matchlog
from support.live import ME, daemon, lines, until


@pytest.fixture(scope="module")
def state_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("state")
    with daemon("up", "--name", "box", "--cpus", 4, "--run-as", ME, XDG_STATE_HOME=str(home), MATCHLOG_LOG="") as up:
        yield home
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
    assert matchlog("verify", home / "matchlog/pool.db").status == 0


@pytest.fixture(autouse=True)
def no_pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MATCHLOG_LOG", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def pool(state_home, no_pool, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(state_home))
    yield state_home / "matchlog/pool.db"
    matchlog("rm", "--all")
    assert matchlog("wait", "--timeout", 60).status == 0


def submit(*words):
    return matchlog("submit", "--json", *words).json["jobs"]


def queue(field, *words):
    return [job[field] for job in matchlog("q", "--json", *words).json["jobs"]]


def test_a_command_keeps_its_own_options(pool):
    done = matchlog("submit", "--wait", "-o", "out", "echo", "--cpus", "9", "--", "--json")
    assert (done.status, lines("out")) == (0, ["--cpus 9 -- --json"])
    assert "1 job(s) submitted to cluster" in done.out and "exited with 0" in done.out
    assert matchlog("submit", "--wait", "--", "false").status == 1
    assert stat.S_IMODE(pool.parent.stat().st_mode) == 0o700


def test_a_submit_file_runs_as_htcondor_would_run_it(pool):
    text = """Executable = /bin/echo
    Arguments = "$(Cluster).$(Process) '$(name) x' $$(Name)"
    output = $(name).out
    log = sweep.log
    queue name in (a, b)
    """
    Path("sweep").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    done = matchlog("submit", "sweep", "--log", pool, "--wait", "--json")
    first, second = done.json["jobs"]
    assert (lines("a.out"), lines("b.out")) == ([f"{first} a x box"], [f"{second} b x box"])
    assert not done.err and Path("sweep.log").read_text().count("Job terminated") == 2
    assert matchlog("submit", "sweep", "--cpus", 2).is_refusal("--cpus must go in the file")


def test_a_parallel_submit_file_is_one_gang(pool):
    job = "executable = /bin/echo\narguments = $(Node)\noutput = $(Node).out"
    Path("mpi.sub").write_text(f"universe = parallel\n{job}\nmachine_count = 3\nqueue\n")
    assert len(matchlog("submit", "--wait", "--json", "mpi.sub").json["outcomes"]) == 1
    assert [lines(f"{rank}.out") for rank in range(3)] == [["0"], ["1"], ["2"]]


def test_q_gives_the_expected_start_of_a_gang_that_waits(pool):
    (first,) = submit("--cpus", 3, "--estimate", "1h", "sleep", 600)
    (started,) = until(lambda: queue("started", "--run"))
    (gang,) = submit("--members", 4, "--estimate", "1m", "true")
    until(lambda: queue("reserved", gang) == [True])
    assert queue("expected_start", gang) == [pytest.approx(started + 3600, abs=0.01)]
    assert "expected to start" in matchlog("q").out and "2 jobs; 1 idle, 1 running" in matchlog("q").out
    (machine,) = matchlog("status", "--json").json["machines"]
    assert (machine["state"], machine["free_cpus"], machine["jobs"]) == ("busy", 1, [first])
    assert [(user["name"], user["usage"]) for user in matchlog("userprio", "--json").json["users"][:1]] == [(ME, 3)]


def test_hold_release_prio_need_and_rm_take_ids_clusters_owners_and_constraints(pool):
    a, b, c = submit("-n", 3, "--cpus", 99, "--speculative", "true")
    cluster = a.partition(".")[0]
    assert matchlog("hold", a, "-reason", "later").out == f"Job {a} held.\n"
    assert (queue("reason", "-hold"), matchlog("hold", a).status) == (["later"], 1)
    assert len(matchlog("hold", cluster, "--json").json["changes"]) == 2
    matchlog("release", "-constraint", "ProcId > 0")
    assert queue("status") == ["held", "idle", "idle"]
    for words in (["-p", -3, ME], ["+10", b], [c, "-4"]):
        assert matchlog("prio", *words).status == 0
    matchlog("need", b)
    assert (queue("priority"), queue("speculative")) == ([-3, 7, -7], [True, False, True])
    matchlog("rm", "--constraint", "JobStatus == 5")
    assert queue("id") == [b, c]


def test_wait_ends_when_jobs_do_and_knows_those_that_ended_before(pool):
    (failed,), (held,) = submit("false"), submit("--hold", "true")
    assert matchlog("wait", failed).out == f"Job {failed} exited with 1.\nAll jobs done.\n"
    assert matchlog("wait", failed, "--check").status == 1
    late = matchlog("wait", failed, held, "--timeout", 0, "--json")
    assert (late.status, late.json["unfinished"], len(late.json["outcomes"])) == (1, [held], 1)


def test_drain_holds_jobs_back_until_it_is_cancelled(pool):
    matchlog("drain", "box")
    (job,) = submit("true")
    assert (matchlog("status", "--json").json["machines"][0]["state"], queue("status")) == ("drained", ["idle"])
    matchlog("drain", "-cancel", "box")
    assert matchlog("wait", job, "--check", "--timeout", 60).status == 0


def test_userprio_sets_a_users_terms(pool):
    users = matchlog("userprio", "-setfactor", "zoe", 5000, "--setceil", "zoe", 2, "--json").json["users"]
    assert [(user["priority"], user["ceiling"]) for user in users if user["name"] == "zoe"] == [(2500, 2)]


def test_a_jobs_text_cannot_drive_the_terminal(pool):
    submit("--hold", "echo", "\x1b[2J\nforged")
    assert "\x1b" not in matchlog("q").out and len(matchlog("q").out.splitlines()) == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("rm", "--all"),
        ("rm 999.0", "no job in the pool matches 999.0"),
        ("wait 999", "the log has no job 999"),
        ("prio 1.0", "-p N"),
        ("prio -p 1 --frob 1.0", "-p N"),
        ("q --constraint (", "not a ClassAd expression"),
        ("drain bax", "did you mean box"),
        ("submit missing.sub", "missing.sub"),
        ("submit --env A true", "NAME=VALUE"),
        ("submit -n 1000000 true", "at most 100,000"),
        ("userprio --setfactor zoe nan", "above zero"),
        ("startd --cpus 0", "cpus must be"),
        ("startd --run-as no-such-account", "no such account"),
        ("negotiator --policy esay", "did you mean easy"),
        ("schedd --lease soon", "lease must be"),
    ],
)
def test_bad_input_gets_one_line(pool, words, cause):
    assert matchlog(*words.split()).is_refusal(cause)


def test_with_no_pool_the_commands_say_how_to_start_one():
    assert matchlog("q").is_refusal("matchlog up")
    assert matchlog("submit", "--log", "typo.db", "true").is_refusal("typo.db") and not Path("typo.db").exists()


@pytest.mark.slow
def test_three_actors_make_a_pool_and_submit_says_what_is_missing(monkeypatch):
    monkeypatch.setenv("MATCHLOG_LOG", "pool.db")
    with daemon("schedd", "--json") as schedd:
        assert json.loads(schedd.first_line)["log"] == "pool.db"
        assert "no negotiator and no machine" in matchlog("submit", "--cwd", "/", "true").err
        assert matchlog("status", "--wait", 0).status == 1
        with daemon("negotiator"), daemon("startd", "--cpus", 2, "--slots", 2, "--name", "m"):
            assert matchlog("status", "--wait", 60).status == matchlog("wait", 1, "--check").status == 0
            matchlog("drain", "m")
            machines = matchlog("status", "--json").json["machines"]
            assert [(each["name"], each["state"]) for each in machines] == [
                ("slot1@m", "drained"),
                ("slot2@m", "drained"),
            ]
    assert schedd.returncode == 0


def test_connect_finds_the_log_as_the_commands_do(pool, tmp_path, monkeypatch):
    with connect() as client:
        assert client.status().machines
    open_log(tmp_path / "team.db", create=True).close()
    monkeypatch.setenv("MATCHLOG_LOG", str(tmp_path / "team.db"))
    with connect() as client:
        assert not client.status().machines
