"""`replay` as a user meets it: its rules for SWF, its policies, and what it says of bad input."""

import gzip
import math
import os
import pty
import subprocess
import sys

import pytest

from matchlog.events import JobSubmitted
from matchlog.replay import read_events
from support import ROOT
from support.commands import MATCHLOG, matchlog
from support.traces import write_generated, write_swf

LINE = "1 0 5 100 4 -1 -1 -1 -1 -1 1 1 1 -1 1 -1 -1 -1"


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_generated(tmp_path / "trace.swf", 60)


def submitted(trace, *lines):
    trace.write_text("\n".join(["; MaxProcs: 8", *lines]))
    result = matchlog("replay", trace, "-p", "fcfs", "--log", "run.db", "--json").json
    return result, [fact.event for fact in read_events("run.db") if isinstance(fact.event, JobSubmitted)]


def test_minus_one_is_not_a_quantity(trace):
    result, (unknown, known) = submitted(trace, LINE, "2 0 5 100 4 -1 -1 4 -1 1024 1 1 1 -1 1 -1 -1 -1")
    assert (unknown.cpus, unknown.estimate, unknown.resources) == (4, math.inf, {})
    assert known.resources["memory"] * 1024 == 4096
    assert "No estimate for 2 jobs" in result["trace"]["assumptions"][0]


def test_a_release_comes_before_a_start_at_the_same_time(trace):
    write_swf(trace, 1, [(0, 10, 1, 10)] * 2)
    (run,) = matchlog("replay", trace, "-p", "fcfs", "--log", "run.db", "--json").json["runs"]
    assert (run["mean_wait"], run["makespan"], run["utilization"]) == (5, 20, 1)
    order = [
        (fact.time, type(fact.event).__name__) for fact in read_events("run.db", types=["claim.granted", "job.exited"])
    ]
    assert order == [(0, "ClaimGranted"), (10, "JobExited"), (10, "ClaimGranted"), (20, "JobExited")]


def test_every_dropped_job_is_counted_under_its_reason(trace):
    changes = [("1 0 5", "1 -1 5"), ("100", "0"), ("100", "-1"), ("100 4", "100 -1"), ("100 4", "100 9")]
    result, kept = submitted(trace, LINE, *(LINE.replace(*change) for change in changes))
    assert len(kept) == result["trace"]["jobs"] == 1
    assert result["trace"]["dropped"] == {
        "no submit time": 1,
        "no run time": 2,
        "no processors": 1,
        "wider than the machine": 1,
    }


def test_lines_out_of_order_and_repeated_numbers_lose_nothing(trace):
    line = LINE.replace("4 -1 -1 -1 -1", "4 -1 -1 -1 100")
    result, jobs = submitted(trace, line.replace("1 0 5", "7 9 5"), line, line.replace("100", "50"))
    assert [job.estimate for job in jobs] == [100, 50, 100]
    assert result["runs"][0]["unstarted"] == 0


def test_a_file_as_people_save_it_gives_the_same_digest(trace):
    text = trace.read_text()
    saved = "\ufeff" + text.replace("MaxProcs", "maxprocs").replace("\n", " \r\n\r\n").replace(" -1 ", "\t-1 ")
    (trace.parent / "saved").write_bytes(gzip.compress(saved.encode()))
    digests = {matchlog("replay", path, "-p", "easy", "--json").json["runs"][0]["digest"] for path in (trace, "saved")}
    assert len(digests) == 1


BAD_FILES = {
    "empty": (b"", ["empty"]),
    "only a header": (b"; MaxProcs: 4\n", ["no jobs"]),
    "binary": (bytes(range(256)), ["binary"]),
    "prose": (b"Dear diary\n", []),
    "truncated gzip": (gzip.compress(f"; MaxProcs: 8\n{LINE}\n".encode() * 50)[:-12], ["truncated"]),
    "truncated line": (f"; MaxProcs: 8\n{LINE}\n{LINE[:15]}".encode(), ["line 3", "18 fields"]),
    "a word": (f"; MaxProcs: 8\n\n{LINE.replace('100', 'long')}\n".encode(), ["line 3", "field 4", "'long'"]),
    "not a number": (f"; MaxProcs: 8\n{LINE.replace('100', 'nan')}\n".encode(), ["line 2", "field 4"]),
    "past the limit": (f"; MaxProcs: 8\n{LINE.replace('100', '1e30')}\n".encode(), ["line 2", "limit"]),
    "a bad header": (f"; MaxProcs: many\n{LINE}\n".encode(), ["line 1", "MaxProcs"]),
    "no machine": (f"{LINE}\n".encode(), ["--machines 1x4"]),
}


@pytest.mark.parametrize(("content", "words"), BAD_FILES.values(), ids=list(BAD_FILES))
def test_a_bad_file_gets_one_line_and_leaves_no_log(trace, content, words):
    trace.write_bytes(content)
    assert matchlog("replay", trace, "-p", "easy", "--log", "run.db").is_refusal(trace, *words)
    assert not (trace.parent / "run.db").exists()


BAD_USAGE = {
    "-p esay": "did you mean easy",
    "-p easy,depth=2": "no option 'depth'",
    "-p easy,depth": "name,key=value",
    "-p absent.py:f": "absent.py",
    "-p no.such.module:f": "no.such.module",
    "-p json:nothing": "no function 'nothing'",
    "-p easy --machines big": "big",
    "-p easy --machines 999999999x1": "limit",
    "-p easy --speed 2": "--speed",
    "-p easy --log trace.swf": "trace.swf",
    "-p easy --log nowhere/run.db": "nowhere/run.db",
}


@pytest.mark.parametrize(("arguments", "words"), BAD_USAGE.items())
def test_bad_usage_gets_one_line(trace, arguments, words):
    before = trace.read_bytes()
    assert matchlog("replay", trace, *arguments.split()).is_refusal(words)
    assert trace.read_bytes() == before


@pytest.mark.parametrize("command", ["verify", "why 1 --log", "events --log"])
def test_a_file_that_is_not_a_log(trace, command):
    assert matchlog(*command.split(), trace).is_refusal(trace, "not a matchlog log")
    assert matchlog(*command.split(), "absent.db").is_refusal("absent.db")


def test_a_users_policy_takes_options_and_shows_its_own_line_when_it_raises(trace):
    source = (ROOT / "examples/mine.py").read_text().replace("History) ->", "History, scale=1.0) ->")
    (trace.parent / "mine.py").write_text(source.replace("job.estimate", "job.estimate / scale"))
    table = matchlog("replay", trace, "-p", "mine.py:shortest_first,scale=-1", "-p", "mine.py:shortest_first").out
    assert "mine.py:shortest_first,scale=-1 " in table
    assert matchlog("replay", trace, "-p", "mine.py:shortest_first,scale=big").is_refusal("must be a number")

    failed = matchlog("replay", trace, "-p", "mine.py:shortest_first,scale=0", "--log", "run.db")
    assert failed.status == 2
    assert failed.err.startswith("matchlog: mine.py, line 6: in cycle 1")
    assert "job.estimate / scale" in failed.err
    assert "negotiator.py" not in failed.err
    assert matchlog("verify", "run.db", "-p", "mine.py:shortest_first,scale=0").status == 0, "the failure is logged too"


@pytest.mark.parametrize(
    ("source", "words"), [("def f(history):\n  return 1\n", "must return the Plan"), ("\ndef f(:\n", "bad.py, line 2")]
)
def test_a_file_that_is_no_policy(trace, source, words):
    (trace.parent / "bad.py").write_text(source)
    assert matchlog("replay", trace, "-p", "bad.py:f").is_refusal(words)


@pytest.mark.slow
def test_a_long_run_shows_progress_on_a_terminal_only(trace):
    slow = (ROOT / "examples/mine.py").read_text().replace("    plan = ", "    time.sleep(0.01)\n    plan = ")
    (trace.parent / "slow.py").write_text(f"import time\n{slow}")
    command = [*MATCHLOG, "replay", trace, "-p", "slow.py:shortest_first"]
    ours, theirs = pty.openpty()
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}, check=True)
    os.set_blocking(ours, False)
    assert b"slow.py:shortest_first" in os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert matchlog("replay", trace, "-p", "slow.py:shortest_first").err == ""


def test_a_plain_replay_loads_nothing_heavy_and_configures_no_logging(trace):
    script = f"""
import logging, sys
from matchlog.cli.app import run
from matchlog.diagnostics import logger
run(["replay", "{trace}", "-p", "easy", "--json"])
print(sorted({{"numpy", "trio", "rich", "structlog", "pydantic", "matchlog.classad"}} & sys.modules.keys()))
logger().warning("a diagnostic", size=3)
print(sys.modules["structlog"].is_configured(), logging.root.handlers)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == ["[]", "False []"]
    assert done.stderr == "a diagnostic size=3\n"
