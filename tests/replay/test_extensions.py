"""Trace readers, metrics and policies from outside the package."""

import gzip
import json
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from matchlog import MatchlogError
from matchlog.cli.app import run
from matchlog.replay import TraceReader, inspect, replay, sweep, verify, why

EXAMPLES = Path(__file__).parents[2] / "examples"
SITE, TRACE = EXAMPLES / "batchlog.py", EXAMPLES / "jobs.batchlog"
READER, LATE = f"{SITE}:reader", f"{SITE}:late"
NEWEST_FIRST = """
from matchlog import Plan

def newest_first(history, limit=100):
    plan = Plan(history)
    for job in list(history.idle)[::-1][:limit]:
        plan.place(job)
    return plan
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution on sys.path, with one module and its entry points."""
    folder, modules = tmp_path / "site-packages", []

    def install(module, source, policies="", readers=""):
        (info := folder / f"{module}-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[matchlog.policies]\n{policies}\n[matchlog.readers]\n{readers}\n")
        (folder / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder))
        modules.append(module)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("submit,start,run,owner\n0,0,100,a\n1,100,50,b\n2,150,10,b\n")
    return path


def total_wait(jobs):
    return sum(job.wait_ms for job in jobs) / 1000


# Readers


def test_a_reader_gives_the_same_run_as_a_table_of_the_same_jobs(tmp_path):
    rows = [line.split()[1:] for line in TRACE.read_text().splitlines()[1:]]
    (table := tmp_path / "jobs.csv").write_text("\n".join(map(",".join, [["id,owner,submit,run,cpus,memory"], *rows])))
    (packed := tmp_path / "jobs.gz").write_bytes(gzip.compress(TRACE.read_bytes().replace(b"\n", b"\r\n")))
    options = {"machines": "1x4:mem=16GB", "timezone": "Europe/Paris"}
    result = replay(packed, "fcfs", format=READER, **options)
    assert (result.trace.format, result.trace.jobs) == ("batchlog", 4)
    assert result.runs == replay(table, "fcfs", **options).runs


def test_a_plain_function_reads_a_file_that_is_not_text(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "site.db")) as db:
        db.executescript("CREATE TABLE jobs (q, s, r); INSERT INTO jobs VALUES (0, 4, 10), (1, 14, 10), (2, 2, 0)")

    def from_database(path, context):
        context.assume("Every job takes one core.")
        with closing(sqlite3.connect(path)) as db:
            return [context.job(id=7, submit=q, start=s, run=r) for q, s, r in db.execute("SELECT * FROM jobs")]

    result = replay(path, "fcfs", format=from_database, machines="1x1")
    assert (result.recorded.mean_wait, result.runs[0].mean_wait) == (8.5, 4.5)
    assert (result.trace.dropped, result.trace.assumptions[0]) == ({"no run time": 1}, "Every job takes one core.")
    assert inspect(path, format=TraceReader("site", from_database))["format"] == "site"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("JOB 5 bob 0 soon 1 1GB", "run must be a time"),
        ("JOB 5 bob -5 1 1 1GB", "submit must be a time"),
        ("JOB 5 bob 0 1 0 1GB", "cpus must be a whole number from 1"),
        ("JOB 5 bob 0 1 1 lots", "memory must be a size"),
        ("JOB 5", r".*batchlog.py, line \d+: reader batchlog raised ValueError"),
    ],
)
def test_an_error_in_a_reader_names_the_line_of_the_trace(tmp_path, line, cause):
    (path := tmp_path / "bad").write_text(TRACE.read_text() + line)
    with pytest.raises(MatchlogError, match=f"bad, line 6: {cause}"):
        inspect(path, format=READER)


def test_an_empty_file_is_refused_as_for_built_in_readers(tmp_path):
    (path := tmp_path / "jobs").touch()
    with pytest.raises(MatchlogError, match="the file is empty"):
        inspect(path, format=READER)


def test_a_reader_must_yield_records():
    with pytest.raises(MatchlogError, match=r"must yield what context\.job returns"):
        inspect(TRACE, format=lambda path, context: [{"submit": 0}])


# Metrics


def test_a_metric_covers_the_recording_each_run_and_each_part(table, tmp_path):
    report = tmp_path / "report.html"
    metrics = {"<wait>": total_wait, "n": len}
    result = replay(table, "fcfs", machines="1x2", metrics=metrics, by="user", report=report)
    assert result.recorded.metrics == {"<wait>": 247, "n": 3}
    assert result.runs[0].metrics == {"<wait>": 49, "n": 3}
    assert {user: part.metrics["n"] for user, part in result.runs[0].by["user"].items()} == {"a": 1, "b": 2}
    assert "<th>&lt;wait&gt;</th>" in report.read_text()


def test_a_metric_may_read_its_jobs_twice_and_return_numpy_numbers(table):
    def percentile(jobs, percent):
        assert [job.job for job in jobs] == ["1", "2", "3"]
        return np.percentile([job.run_ms for job in jobs], percent)

    [result] = replay(table, "fcfs", metrics=[partial(percentile, percent=50), lambda jobs: np.nan]).runs
    assert json.dumps(result.metrics) == '{"percentile": 50000.0, "<lambda>": null}'


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("late", "a metric is a function"),
        (f"{SITE}:lat", "did you mean late"),
        ([LATE, LATE], "two metrics are called late"),
        ({"m": lambda jobs: "3"}, "metric m must return a number"),
        ({"m": lambda jobs: 1 / 0}, r"test_extensions.py, line \d+: metric m raised ZeroDivisionError"),
    ],
)
def test_a_bad_metric_is_explained(table, metrics, message):
    with pytest.raises(MatchlogError, match=message):
        replay(table, "fcfs", metrics=metrics)


def test_replay_and_sweep_show_a_metric_in_tables_and_json(capsys):
    def output(*words):
        assert run([*words, str(TRACE), "--format", READER, "-p", "fcfs", "--machines", "1x4", "--metric", LATE]) == 0
        return capsys.readouterr().out

    rows = [line.split() for line in output("replay", "--by", "user").splitlines() if "fcfs" in line or "p50" in line]
    assert [row[-1] for row in rows] == ["late", "2", "late", "0", "2"]
    renamed = json.loads(output("replay", "--json", "--metric", f"slow={LATE}"))
    assert renamed["runs"][0]["metrics"] == {"slow": 2, "late": 2}
    rows = [line.split() for line in output("sweep", "--machines", "2x4").splitlines() if "fcfs" in line]
    assert [row[-2] for row in rows] == ["0", "2"]


def test_a_sweep_takes_a_metric_that_its_processes_cannot_import(table):
    assert sweep(table, "fcfs", metrics={"m": lambda jobs: 1}).trials[0].run.metrics == {"m": 1}


def test_repeats_load_a_metric_once(table, tmp_path):
    loads, file = tmp_path / "loads", tmp_path / "counted.py"
    file.write_text(f"with open({str(loads)!r}, 'a') as file:\n    file.write('x')\ndef one(jobs):\n    return 1")
    assert replay(table, "fcfs", metrics=f"{file}:one", repeats=3, workers=1).runs[0].metrics == {"one": 1}
    assert loads.read_text() == "x"


# Entry points


def test_an_installed_policy_runs_by_name_with_options(install, table):
    install("acme", NEWEST_FIRST, policies="lifo = acme:newest_first")
    [result] = replay(table, "lifo,limit=1", machines="1x1").runs
    assert (result.policy, result.max_wait) == ("lifo,limit=1", 109)
    assert sweep(table, "LIFO", vary={"limit": [1]}, machines="1x1").trials[0].run.digest == result.digest
    with pytest.raises(MatchlogError, match="did you mean lifo"):
        replay(table, "lifoo")


def test_a_log_never_loads_the_installed_policy_that_it_names(install, table, tmp_path):
    install("acme", NEWEST_FIRST, policies="lifo = acme:newest_first")
    replay(table, "lifo", machines="1x1", log=(log := tmp_path / "run.db"))
    del sys.modules["acme"]
    for command in (["verify", log], ["why", "2", "--log", log, "--at", "50"], ["inspect", log]):
        run(list(map(str, command)))
    assert "acme" not in sys.modules
    assert verify(log, "lifo").ok
    assert why("2", log, "lifo", at=50)


def test_built_in_names_and_formats_load_no_installed_code(install, table):
    install("acme", "import sys; sys.acme_ran = True", policies="fcfs = acme:x", readers="table = acme:x")
    replay(table, "fcfs")
    replay(table, "fcfs", format="table")
    assert not hasattr(sys, "acme_ran")


def test_a_name_that_two_packages_register_is_refused(install, table):
    install("acme", NEWEST_FIRST, policies="lifo = acme:newest_first")
    install("apex", NEWEST_FIRST, policies="lifo = apex:newest_first")
    with pytest.raises(MatchlogError, match="acme:newest_first or apex:newest_first"):
        replay(table, "lifo")


def test_an_installed_reader_is_found_by_name_and_by_content(install):
    install("acme", SITE.read_text(), readers="acmelog = acme:reader")
    install("apex", "raise RuntimeError('broken')", readers="apexlog = apex:reader")
    assert inspect(TRACE) == inspect(TRACE, format="AcmeLog")
    assert (inspect(TRACE)["format"], inspect(TRACE)["jobs"]) == ("acmelog", 4)
    with pytest.raises(MatchlogError, match="did you mean acmelog"):
        inspect(TRACE, format="acmelg")


@pytest.mark.parametrize("text", ["a,b\n1,2\n3,4\n", "a=1\nb=2\n", '{"a": 1}\n{"a": 2}\n', "?\n"])
def test_an_installed_reader_beats_a_built_in_guess(install, tmp_path, text):
    source = "from matchlog.replay import TraceReader as T\nr = T('any', lambda _, c: [c.job(submit=0, run=1)], bool)"
    install("acme", source, readers="any = acme:r")
    (path := tmp_path / "jobs").write_text(text)
    assert inspect(path)["format"] == "any"
    install("apex", source, readers="other = apex:r")
    with pytest.raises(MatchlogError, match="give --format any or other"):
        inspect(path)


def test_a_broken_reader_is_named_when_nothing_reads_the_file(install, tmp_path):
    install("apex", "raise RuntimeError('broken')", readers="apexlog = apex:reader")
    (path := tmp_path / "jobs").write_text("?\n")
    with pytest.raises(MatchlogError, match=r"(?s)not in a known format.*apexlog failed.*broken"):
        inspect(path)
