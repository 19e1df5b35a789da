"""The real command refuses input past a limit of docs/reference/limits.md, within a cap on memory and CPU time."""

import gzip
import json
import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from matchlog.events.batch import Head, chain
from matchlog.events.logs import SqliteLog
from support.commands import MATCHLOG, Result
from support.samples import SAMPLES, job_ad

pytestmark = pytest.mark.slow

#: Starting takes about a tenth of the time and a third of the address space.
CAPS = {resource.RLIMIT_CPU: 10, resource.RLIMIT_AS: 768 * 2**20, resource.RLIMIT_FSIZE: 64 * 2**20}
MIB = 2**20
SWF = SAMPLES / "jobs.swf"


def capped(*arguments, stdin=subprocess.DEVNULL):
    def cap():
        for kind, most in CAPS.items():
            resource.setrlimit(kind, (most, most))

    command = [*MATCHLOG, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves address space.
    done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, env=environment, preexec_fn=cap)
    assert len(done.stderr) < 1000, done.stderr[-1000:]
    return Result(done.returncode, done.stdout, done.stderr)


def gigabyte_of(unit, after):
    return gzip.compress(after) + gzip.compress(unit * (MIB // len(unit))) * 1024


def doubling_macros():
    steps = "".join(f"A{number + 1} = $(A{number})$(A{number})\n" for number in range(60))
    return f"A0 = x\n{steps}NEGOTIATOR_PRE_JOB_RANK = $(A60)\n"


def batsim(profiles):
    return json.dumps({"nb_res": 1, "jobs": [{"id": 1, "subtime": 0, "res": 1, "profile": 0}], "profiles": profiles})


#: What makes each file, and words of its refusal.
FILES = {
    "a gzip bomb": (lambda: gigabyte_of(b"; comment\n", b"; MaxProcs: 1\n"), "250 times its size"),
    "a long line": (lambda: "; MaxProcs: 1\n" + "1" * 17 * MIB, "16,777,216"),
    "an ad that never ends": (lambda: '[{"QDate": 1, "a": [' + "1," * 9 * MIB, "16,777,216"),
    "deep JSON": (lambda: '[{"QDate": ' + "[" * MIB, "nested"),
    "deep XML": (lambda: '<c><a n="a">' + "<l>" * 10**5 + "</l>" * 10**5 + "</a></c>", "nested"),
    "a deep expression": (lambda: job_ad(Rank="(" * 10**5), "nested"),
    "a long expression": (lambda: job_ad(Rank="1+" * 150_000 + "1"), "200,000"),
    "blank lines before nonsense": (lambda: "\n" * 60_000 + "?\n", "known format"),
    "many columns": (lambda: "submit,run" + ",a" * 20_000 + "\n", "10,000"),
    "a long date": (lambda: "submit,run\n" + "1:" * MIB + ",1\n", "too long"),
    "a long size": (lambda: "submit,run,memory\n0,1,1" + " " * MIB + "x\n", "not a number"),
    "a long time": (lambda: "submit,run\n0,1e300\n", "past the limit"),
    "a huge gang": (lambda: job_ad(MaxHosts=10**9), "100,000"),
    "many large gangs": (lambda: job_ad(MaxHosts=100_000) * 10_000, "on average"),
    "many jobs of one number": (lambda: "".join(job_ad(QDate=9 * n) for n in range(1, 10_000)), "1,000 different"),
    "a huge LAPIS pool": (lambda: "TotalSlotCPUs Count\n1 999999999\n", "1,000,000"),
    "deep Batsim sequences": (lambda: batsim({n: {"type": "composed", "seq": [n + 1] * 2} for n in range(99)}), "deep"),
    "macros that double": (doubling_macros, "grows past"),
    "much space in Batsim's JSON": (lambda: '{"nb_res": 1' + " " * 60_000 + "?", "malformed"),
    "a file that includes itself": (lambda: "A = 1\ninclude : input\n", "nested"),
    "many queued jobs": (lambda: "executable = a\nqueue 999999999\n", "100,000"),
    "many queued gangs": (lambda: "executable = a\nuniverse = parallel\nmachine_count = 100000\nqueue 1000\n", "gang"),
    "a gang of many resources": (lambda: job_ad(MaxHosts=100_000, **{f"RequestR{n}": 1 for n in range(999)}), "gang"),
}  # fmt: skip


@pytest.mark.parametrize(("make", "words"), FILES.values(), ids=FILES)
def test_a_file(make, words, tmp_path):
    content = make()
    (tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert capped("inspect", tmp_path / "input").is_refusal(words)


def test_sacct_rows_full_of_separators_are_quick_to_give_up_on(tmp_path):
    row = "1|2026-01-01T00:00:00|01:00" + "|a" * 490 + "|?\n"
    (tmp_path / "input").write_text("JobID|Submit|Elapsed|JobName|Comment|WorkDir|SubmitLine|State\n" + row * 100)
    assert capped("replay", tmp_path / "input", "--policy", "fcfs").is_refusal("100 jobs: a row that is broken")


def test_many_machines():
    assert capped("replay", SWF, "--policy", "fcfs", "--machines", "999999999x8").is_refusal("1,000,000")


@pytest.mark.parametrize("option", ["--machines", "--config", "--userprio"])
def test_an_endless_device(option):
    assert capped("replay", SWF, "--policy", "fcfs", option, "/dev/zero").is_refusal("binary")


@pytest.mark.parametrize(("writer", "words"), [(["cat", "/dev/zero"], "binary"), (["yes"], "copy of the pipe")])
def test_an_endless_pipe(writer, words):
    with subprocess.Popen(writer, stdout=subprocess.PIPE) as source:
        assert capped("inspect", "/dev/stdin", stdin=source.stdout).is_refusal(words)


def forged_log(path, *statements):
    SqliteLog.create(path).close()
    with closing(sqlite3.connect(path)) as db, db:
        for statement in statements:
            db.execute(*statement)
    return path


def test_a_batch_that_claims_more_events_than_it_can_hold(tmp_path):
    fields = (1, 2**40, 0, "id", "admin", b"\x92\x90\x90")
    link = chain(Head().hash, *fields)
    insert = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", (*fields, link)
    log = forged_log(tmp_path / "log.db", insert, ("UPDATE head SET position = ?, hash = ?", (2**40, link)))
    assert capped("inspect", log).is_refusal("damaged at position 1")


def test_a_log_whose_head_is_an_endless_query(tmp_path):
    view = "CREATE VIEW head AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    log = forged_log(tmp_path / "log.db", ["DROP TABLE head"], [view])
    assert capped("inspect", log).is_refusal("not a matchlog log")
