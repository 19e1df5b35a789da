"""The commands and their threads over a pool in memory, and the real child process with no pool."""

import json
import re
import socket
import sys
import threading
from contextlib import closing
from functools import partial
from importlib.util import find_spec

import pytest

from matchlog.classad import Ad, evaluate, read_config
from matchlog.runtime import condor
from matchlog.runtime.condor import bindings, poll_loop
from matchlog.runtime.condor.bindings import ChildBindings, CondorNoAnswer, CondorRefused, among
from matchlog.runtime.condor.bindings_process import texts_of
from matchlog.runtime.monitoring.metrics import Metrics
from support import ROOT, unavailable
from support.commands import matchlog
from support.fake_condor import WRITES, FakePool

MINE = f"{ROOT}/examples/mine.py:shortest_first"


class Connection:
    """Stands in for one child process. A call to a schedd that hangs lasts until the connection is closed."""

    def __init__(self, pool, timeout, may_write=False):
        self._pool, self._may_write, self._closed = pool, may_write, threading.Event()

    def call(self, operation, *arguments):
        assert self._may_write or operation not in WRITES
        if operation not in ("collect", "ping") and arguments[0]["Name"] in self._pool.hanging:
            self._closed.wait()
            raise CondorNoAnswer("closed")
        with self._pool.lock:
            return self._pool.call(operation, *arguments)

    def close(self):
        self._closed.set()


@pytest.fixture
def pool(monkeypatch):
    pool = FakePool()
    pool.lock, pool.hanging = threading.Lock(), set()
    pool.on_identity = lambda schedd: "matchlog@x"
    monkeypatch.setattr(bindings, "ChildBindings", partial(Connection, pool))
    return pool


@pytest.fixture
def log(tmp_path):
    return tmp_path / "pool.db"


def test_record_then_shadow_then_steer_on_one_log(pool, log):
    [job] = pool.submit()
    assert "1 submitted, 0 started" in matchlog("condor", "record", "--log", log, "--duration", 0).out
    shadowed = matchlog("condor", "shadow", "--log", log, "-p", MINE, "--duration", 0).out
    assert "ran 1 cycle" in shadowed and "an identical job's slot or a tie: 0" in shadowed
    assert not WRITES & pool.calls.keys()
    steered = matchlog("condor", "steer", "--log", log, "-p", MINE, "--duration", 0.01, "--json")
    assert (steered.json["submitted"], pool.value(job, "MatchlogPin")) == (0, "slot1@n1#0")
    assert pool.calls["Release"] == 1 and not pool.jobs(5), "it asked for a negotiation, and left no job behind"
    assert matchlog("verify", log, "--policy", MINE).status == 0


def test_a_recording_serves_whether_each_schedd_answers(pool, log, monkeypatch):
    polls = []
    monkeypatch.setattr(Metrics, "note_poll", lambda self, *poll: polls.append(poll))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    done = matchlog("condor", "record", "--log", log, "--duration", 0, "--metrics", port, "--json")
    assert ("a", True) in polls and json.loads(done.err.splitlines()[0])["timestamp"]


def test_a_schedd_that_hangs_holds_up_neither_the_others_nor_the_end(pool, log, monkeypatch):
    monkeypatch.setattr(poll_loop, "_FIRST_SLOW_SECONDS", 0.5)
    pool.hanging.add("b")
    [job], stop, messages = pool.submit("a"), threading.Event(), []
    submit = pool.on_submit
    pool.on_submit = lambda *arguments: stop.set() or submit(*arguments)
    condor.steer(log, MINE, interval=0.01, duration=60, stop=stop, tell=messages.append)
    assert pool.value(job, "MatchlogPin") == "slot1@n1#0"
    assert "schedd b: it is slow to answer" in messages


def configure(pool):
    config = condor.gate_config(login="matchlog")
    pool.knobs = {
        "JOB_TRANSFORM_NAMES": "Other, Matchlog",
        "JOB_TRANSFORM_MATCHLOG": config.partition("@=end")[2].partition("@end")[0],
        "START_VANILLA_UNIVERSE": config,
        "PROTECTED_JOB_ATTRS": "MatchlogLease MatchlogPin",
        "QUEUE_SUPER_USERS": "root, matchlog",
    }


def test_setup_says_what_is_missing_until_the_configuration_is_in(pool):
    pool.knobs = {"QUEUE_SUPER_USERS": "root"}
    before = matchlog("condor", "setup", "--schedd", "a")
    assert before.status == 1 and before.out.count("missing") == 3
    assert "Ready to record and shadow, but not" in before.out and not WRITES & pool.calls.keys()
    configure(pool)
    ready = matchlog("condor", "setup")
    assert ready.status == 0 and "it gates the jobs with" not in ready.out and "and read back" in ready.out
    assert not any(pool.queues.values())
    assert "it gates the jobs with JobUniverse == 5" in matchlog("condor", "setup", "--user", "alice").out
    pool.frozen.add("b")
    assert not condor.setup().can_record


def test_setup_is_not_ready_if_an_edit_does_not_work(pool):
    configure(pool)
    pool.ignoring_edits.add("b")
    [missing] = [finding for finding in condor.setup().findings if finding.status == "missing"]
    assert (missing.subject, "ignored an edit" in missing.text, any(pool.queues.values())) == ("schedd b", True, False)


def test_a_pool_with_the_first_releases_configuration_is_told_what_to_replace(pool, log):
    configure(pool)
    pool.knobs["JOB_TRANSFORM_MATCHLOG"] += "SET MatchlogGate time() > MY.MatchlogLease"
    pool.knobs["NEGOTIATOR_SUBMITTER_CONSTRAINT"] = "(time() - LastHeardFrom > MatchlogPatience) =!= true"
    told = matchlog("condor", "setup")
    assert told.status == 1 and all(name in told.out for name in ("SCHEDD_INTERVAL", "NEGOTIATOR_TIMEOUT", "undo"))
    [job] = pool.submit(MatchlogLease=pool.now + 30, MatchlogGate=False)
    assert "gate of an earlier release" in matchlog("condor", "steer", "--log", log, "--duration", 0).out
    assert (matchlog("condor", "undo").status, pool.value(job, "MatchlogLease")) == (0, 0)


def test_undo_releases_what_it_can_and_says_what_it_cannot(pool):
    jobs = pool.submit("a", 2) + pool.submit("b", 1)
    pool.ignoring_edits.add("b")
    partly = matchlog("condor", "undo")
    assert partly.out.startswith("a: released 2 jobs.\nb: released 0 jobs, but it refused to edit 1 job: ")
    assert partly.status == 1 and "QUEUE_SUPER_USERS" in partly.out
    pool.ignoring_edits.clear()
    assert matchlog("condor", "undo", "--json").json["released"] == 1
    pool.tick()
    assert pool.jobs(2) == jobs
    pool.queues.clear()
    assert matchlog("condor", "undo").is_refusal("lists no schedd")


def test_print_config_needs_no_bindings_and_prints_only_configuration(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "htcondor2", None)
    printed = matchlog("condor", "setup", "--print-config", "--login", "ops", "--user", "alice", "--lease", 60)
    (tmp_path / "config").write_text(printed.out)
    config = read_config(tmp_path / "config")
    assert config["QUEUE_SUPER_USERS"].split()[-1] == "ops"
    assert 'Owner =?= "alice"' in config["JOB_TRANSFORM_Matchlog"] and "QDate + 60" in config["START_VANILLA_UNIVERSE"]
    assert not [name for name in config.origins() if re.search("TIMEOUT|INTERVAL|NEGOTIATOR", name.upper())]
    assert matchlog("condor", "undo").is_refusal("[htcondor]")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["steer", "--constraint", "true) || (true"], "not a ClassAd expression"),
        (["steer", "--lease", 0], "the lease must be a time from 3"),
        (["steer", "--lease", "nan"], "the lease must be a time from 3"),
        (["steer", "--interval", 20], "three intervals"),
        (["steer", "--pin-timeout", -1], "the pin timeout"),
        (["steer", "--max-evictions", -1], "--max-evictions"),
        (["shadow", "--policy", "fifo"], "unknown policy"),
        (["record", "--interval", 0], "the interval"),
        (["record", "--timeout", "inf"], "the timeout"),
        (["record", "--duration", -1], "the duration"),
        (["record", "--schedd", "c"], "no schedd named 'c': it has a and b"),
    ],
)
def test_bad_input_is_refused_before_the_log_or_the_pool_is_touched(pool, log, arguments, words):
    assert matchlog("condor", *arguments, "--log", log).is_refusal(words)
    assert not log.exists() and not WRITES & pool.calls.keys()


@pytest.mark.parametrize(
    "arguments",
    [("--login", "a\nALLOW_WRITE = *"), ("--user", "a\n@end"), ("--user", "$(X)"), ("--constraint", 'A == "$ENV(B)"')],
)
def test_text_that_would_become_configuration_is_refused(arguments):
    assert matchlog("condor", "setup", "--print-config", *arguments).is_refusal()


def test_a_constraint_for_some_jobs_picks_just_those():
    keys = {"1.0", "1.1", "1.2", "3.0", "3.4", "4.2", "10.1"}
    ads = {
        f"{cluster}.{proc}": {"clusterid": str(cluster), "procid": str(proc)}
        for cluster in range(12)
        for proc in range(6)
    }
    assert {key for key, ad in ads.items() if evaluate(among(keys), ad)} == keys


@pytest.fixture
def with_bindings():
    if find_spec("htcondor2") is None:
        unavailable("needs the htcondor bindings")


@pytest.mark.usefixtures("with_bindings")
def test_the_bindings_ads_come_through_as_they_are():
    import classad2

    text = r"""[A = "x; \n        B = 1"; L = {1, [a = 1; b = {2}]}; Odd = "\303\251 \377 \\303"; E = A + 1; Z = []]"""
    ad = Ad(texts_of(classad2.ClassAd(text)))
    assert sorted(ad) == ["a", "e", "l", "odd", "z"]
    assert (ad["a"], ad["odd"], ad.texts["e"]) == ("x; \n        B = 1", "é \ufffd \\303", "A + 1")
    assert (evaluate("L[1].b[0]", ad), len(ad["z"])) == (2, 0)


@pytest.fixture
def mute_server(monkeypatch):
    """An address on loopback that takes connections and never answers, as a frozen daemon does."""
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    monkeypatch.setenv("_CONDOR_NETWORK_INTERFACE", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.usefixtures("with_bindings")
def test_the_child_is_cut_off_at_its_deadline_and_a_reader_cannot_write(mute_server):
    at = {"MyAddress": f"<{mute_server}>", "CondorVersion": ""}
    with closing(ChildBindings(timeout=0.3)) as child:
        with pytest.raises(CondorNoAnswer, match=r"no answer within 0\.3 s"):
            child.call("query", at, "true", [], -1)
        with pytest.raises(CondorRefused, match="edit"):
            child.call("edit", at, ["1.0"], "A", "1")


@pytest.mark.usefixtures("with_bindings")
def test_a_collector_that_does_not_answer_is_one_line(mute_server, log):
    result = matchlog("condor", "record", "--log", log, "--pool", mute_server, "--timeout", 0.3)
    assert result.is_refusal(f"cannot read the pool's collector at {mute_server}") and not log.exists()
