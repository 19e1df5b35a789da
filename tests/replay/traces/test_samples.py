"""One workload reads alike in every format, however the file was saved."""

import gzip
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from matchlog.errors import MatchlogError
from matchlog.replay import inspect
from support.commands import matchlog
from support.samples import CSV_COLUMNS, SAMPLES, read, sample

FORMATS = {
    "batsim.json": "batsim",
    "events.log": "htcondor-event-log",
    "history.epochs": "htcondor-epochs",
    "history.json": "htcondor-history",
    "history.long": "htcondor-history",
    "history.raw": "htcondor-history",
    "history.table": "htcondor-table",
    "history.xml": "htcondor-history",
    "jobs.csv": "table",
    "jobs.sacct": "sacct",
    "jobs.swf": "swf",
    "lapis-jobs.csv": "lapis",
    "lapis-jobs.json": "lapis",
}
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank lines around": lambda text: f"\n\n{text}\n \n".encode(),
    "no last line ending": lambda text: text.rstrip().encode(),
}


def options(name):
    return {"columns": CSV_COLUMNS} if name == "jobs.csv" else {}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_workload(name):
    trace = read(SAMPLES / name, **options(name))
    first_ms = trace.jobs[0].submit_ms
    assert trace.format == FORMATS[name]
    assert [((job.submit_ms - first_ms) / 1000, job.run_ms / 1000, job.request.cpus) for job in trace.jobs] == [
        (0, 600, 4), (0, 300, 2), (60, 1200, 8), (120, 45, 1),
    ]  # fmt: skip
    assert [machine.cpus for machine in trace.machines] == [8]
    assert (trace.records, trace.dropped.total()) == ((4, 0) if name == "history.epochs" else (5, 1))
    if name != "batsim.json":
        assert [job.recorded_wait_ms / 1000 for job in trace.jobs] == [5, 5, 550, 1695]
        assert [job.request.resources["memory"] for job in trace.jobs] == [4096, 2048, 16384, 1024]


@pytest.mark.parametrize("name", FORMATS)
def test_how_a_file_was_saved_changes_nothing(name, save):
    expected = read(SAMPLES / name, **options(name)).jobs
    for how, saved in SAVINGS.items():
        assert read(save(saved(sample(name))), **options(name)).jobs == expected, how


@pytest.mark.parametrize("name", ["history.long", "history.json", "history.table", "jobs.sacct", "lapis-jobs.csv"])
def test_letter_case_changes_no_figure(name, save):
    def figures(path):
        return [(job.submit_ms, job.run_ms, job.recorded_wait_ms, job.request.resources) for job in read(path).jobs]

    assert figures(save(sample(name).upper().replace("/EXPR(", "/Expr("))) == figures(SAMPLES / name)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_replays(name):
    columns = ["--columns", CSV_COLUMNS] if name == "jobs.csv" else []
    result = matchlog(
        "replay", SAMPLES / name, *columns, "--machines", "1x8", "--interval", 0, "-p", "fcfs", "--json"
    ).json
    assert [(run["jobs"], run["mean_wait"], run["makespan"]) for run in result["runs"]] == [(4, 555, 1845)]


@pytest.mark.parametrize("name", [*FORMATS, "status.long", "lapis-pool.csv"])
def test_a_damaged_file_is_read_or_refused_in_one_line(name, save):
    rng, text, refused = random.Random(name), sample(name), 0
    for _ in range(25):
        at = rng.randrange(len(text))
        junk = rng.choice(["", "-", '"', "\n", "9" * 30, "1e999", "|", ",", "{", "²", "nan", "\\ud800"])
        damaged = text[:at] + junk + text[at + rng.choice([0, 1, 5, len(text)]) :]
        try:
            assert inspect(save(damaged), **options(name))["records"] >= 0
        except MatchlogError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused


def test_a_pipe_is_read_whole(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as threads:
        threads.submit(pipe.write_text, sample("history.raw"))
        assert read(pipe).jobs == read(SAMPLES / "history.raw").jobs


def test_swf_alone_imports_no_other_reader():
    program = (
        "import sys; from matchlog.replay.traces import read_trace; read_trace(sys.argv[1]).jobs.close(); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, SAMPLES / "jobs.swf"], text=True).split()
    assert "matchlog.replay.traces.formats.swf" in modules
    assert {"numpy", "matchlog.classad", "matchlog.replay.traces.formats.recognition", "dateutil"}.isdisjoint(modules)
