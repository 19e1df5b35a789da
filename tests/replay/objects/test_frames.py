"""Rows and data frames are read as a table in a file is, and results give data frames."""

import csv
import pickle
import sys
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import UTC, datetime, timedelta
from importlib import import_module

import msgspec
import pytest

from matchlog import MatchlogError
from matchlog.policies import fairshare
from matchlog.replay import Workload, replay, sweep
from support.traces import write_generated

TABLE = """job_id,Submit Time,runtime_min,num_gpus,user,mem
7,2026-03-01T10:00:00Z,1.5,4,"ann, b",2GB
8,2026-03-01T10:00:30Z,2,,bob,512
9,2026-03-01T10:00:40Z,1,2,,
10,,1,1,bob,
"""
T0 = datetime(2026, 3, 1, 10, tzinfo=UTC)
HEADINGS = ["job_id", "submit_time", "runtime_min", "num_gpus", "user", "mem"]
VALUES = [
    (7, T0, timedelta(seconds=90), 4, "ann, b", "2GB"),
    (8, T0 + timedelta(seconds=30), timedelta(minutes=2), None, "bob", "512"),
    (9, T0 + timedelta(seconds=40), timedelta(minutes=1), 2, None, None),
    (10, None, timedelta(minutes=1), 1, "bob", None),
]
ROWS = [{key: value for key, value in zip(HEADINGS, row, strict=True) if value is not None} for row in VALUES]
POOL = "1x4:gpus=4:mem=8GB"
SOURCES = {
    "dicts": lambda: ROWS,
    "a generator": lambda: iter(ROWS),
    "text": lambda: csv.DictReader(TABLE.splitlines()),
    "named tuples": lambda: map(namedtuple("Row", HEADINGS)._make, VALUES),
    "dataclasses": lambda: [make_dataclass("Row", HEADINGS)(*row) for row in VALUES],
    "pandas": lambda: import_module("pandas").DataFrame(ROWS).set_index("job_id"),
    "pandas' records": lambda: import_module("pandas").DataFrame(ROWS).convert_dtypes().to_dict("records"),
    "polars": lambda: import_module("polars").DataFrame(ROWS).lazy(),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(TABLE)


@pytest.mark.parametrize("source", SOURCES)
def test_rows_and_frames_replay_as_their_file_does(source):
    ours, theirs = (replay(trace, "fcfs", machines=POOL, by="user") for trace in (SOURCES[source](), "jobs.csv"))
    assert (ours.runs, ours.trace.dropped) == (theirs.runs, {"no submit time": 1})


def test_columns_names_the_fields_of_plain_tuples_and_of_other_headings():
    by_place = replay([(0, 2), (0, 1)], "fcfs", machines="1x1", columns="submit=1,run=2:min")
    by_name = replay([{"t": 0, "x": 120}, {"t": 0, "x": 60}], "fcfs", machines="1x1", columns="submit=t,run=x")
    assert by_place.runs == by_name.runs and by_name.runs[0].mean_wait == 60


def test_job_ads_are_rows_too():
    ads = [{"ClusterId": 1, "ProcId": 0, "QDate": 1_800_000_000, "RemoteWallClockTime": 9.0, "RequestCpus": 2}]
    result = replay(ads, "fcfs", machines="1x2", interval=0)
    assert (result.trace.format, result.runs[0].makespan) == ("htcondor-table", 9)


BAD_ROWS = {
    "rows, row 1 .counting from 0.: run 'soon'": [
        {"submit": 0, "run": 1, "user": "two\nlines"},
        {"submit": 0, "run": "soon"},
    ],
    "rows: no job can be replayed.*the columns are submit, length": [{"submit": 0, "length": 5}],
    "row 1 .*: a row is a dict": [{"submit": 0, "run": 5}, 7],
    "some rows have named fields": [{"submit": 0, "run": 5}, (0, 5)],
    "a trace is a file, a list": {"submit": [0], "run": [5]},
    "at least one trace": [],
}


@pytest.mark.parametrize(("words", "rows"), BAD_ROWS.items(), ids=list(BAD_ROWS))
def test_a_bad_row_is_named_by_its_index(words, rows):
    with pytest.raises(MatchlogError, match=words):
        replay(rows, "fcfs")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_comparison_gives_its_figures_and_its_jobs(library):
    result = replay(ROWS, "fcfs", {"short": "sjf"}, machines=POOL, by="size")
    figures = result.to_frame(library)
    assert type(figures).__module__.startswith(library)
    assert (list(figures["label"]), list(figures["policy"])) == (["fcfs", "short"], ["fcfs", "sjf"])
    assert list(figures["resource_utilization.gpus"]) == [run.resource_utilization["gpus"] for run in result.runs]
    assert list(result.to_frame(library, by="size")["size"]) == ["1", "1"]
    jobs = result.runs[0].to_frame(library, by="job")
    assert (list(jobs["job"]), list(jobs["wait"]), jobs["resources.gpus"].sum()) == (["7", "8", "9"], [0, 0, 50], 6)
    assert len(result.to_frame(library, by="job")) == 6


def test_a_workloads_frame_replays_as_the_workload_does(tmp_path):
    workload = Workload(write_generated(tmp_path / "a.swf", 60))
    again = replay(workload.to_frame("polars"), "easy", machines="1x64")
    assert again.runs[0].figures() == replay(workload, "easy").runs[0].figures()


def test_a_sweeps_frame_has_what_was_varied_and_each_failure():
    result = sweep(ROWS, fairshare, vary={"reservations": [1, "many"]}, machines=POOL, workers=1)
    good, bad = result.to_frame("polars").to_dicts()
    assert (good["trace"], good["options.reservations"], good["jobs"], good["error"]) == ("rows", "1", 3, None)
    assert bad["jobs"] is None and "must be a number" in bad["error"]


def test_outcomes_survive_pickling_and_stay_out_of_json():
    kept, lean = (replay(ROWS, "fcfs", machines=POOL, outcomes=outcomes) for outcomes in (True, False))
    assert list(pickle.loads(pickle.dumps(kept)).runs[0].outcomes) == list(kept.runs[0].outcomes)
    assert msgspec.json.encode(kept) == msgspec.json.encode(lean)
    with pytest.raises(MatchlogError, match="kept only its figures"):
        lean.to_frame("polars", by="job")


def test_a_frame_that_cannot_be_made_says_why(monkeypatch):
    result = replay(ROWS, "fcfs", machines=POOL)
    for words, arguments in {
        "by='user'": {"by": "user"},
        "by takes": {"by": "day"},
        "not 'r'": {"library": "r"},
    }.items():
        with pytest.raises(MatchlogError, match=words):
            result.to_frame(**arguments)
    monkeypatch.setitem(sys.modules, "narwhals", None)
    with pytest.raises(MatchlogError, match='needs the "frames" extra'):
        result.to_frame()


def test_numpys_records_and_durations_are_read():
    numpy = import_module("numpy")
    records = numpy.array([(0, 5 * 10**9, "NaT")], dtype=[("submit", "i8"), ("run", "m8[ns]"), ("estimate", "m8[s]")])
    (row,) = Workload(records).rows()
    assert (row["run"], row["estimate"]) == (5, None)


def test_columns_that_are_not_text_are_refused():
    with pytest.raises(MatchlogError, match="columns is text"):
        Workload(ROWS, columns={"run": "runtime_min"})
