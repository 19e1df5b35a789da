"""`inspect`, on each kind of file."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from matchlog.errors import InputError
from matchlog.replay import inspect
from support import ROOT
from support.commands import matchlog
from support.samples import CSV_COLUMNS, SAMPLES, job_ad

EXAMPLE = ROOT / "examples/recorded-pool"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([SAMPLES / "jobs.swf"], {"format": "swf", "records": 5, "jobs": 4, "users": 3, "submit_span": 120}),
        ([SAMPLES / "jobs.sacct"], {"format": "sacct", "records": 5, "dropped": {"no run time": 1}}),
        ([SAMPLES / "events.log"], {"format": "htcondor-event-log", "records": 5, "users": None}),
        ([SAMPLES / "jobs.csv"], {"format": "table", "records": 5, "jobs": 0}),
        ([SAMPLES / "jobs.csv", "--columns", CSV_COLUMNS], {"jobs": 4, "max_cpus": 8}),
        ([SAMPLES / "status.long"], {"slots": 4, "cpus": 9, "in_replay": {"machines": 2, "cpus": 9, "memory": 34816}}),
        ([SAMPLES / "lapis-pool.csv"], {"format": "lapis-pool", "records": 2, "slots": 3, "cpus": 10}),
        ([EXAMPLE / "userprio-end.long"], {"format": "htcondor-userprio", "users": 4, "groups": 1}),
    ],
)
def test_each_sample_file_is_read(arguments, expected):
    found = matchlog("inspect", *arguments, "--json").json
    assert {key: found[key] for key in expected} == expected
    assert f"records: {found['records']}\n" in matchlog("inspect", *arguments).out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (job_ad(JobStatus=1) + job_ad(ProcId=1, JobStatus=5), {"records": 2, "statuses": {"idle": 1, "held": 1}}),
        ("A = 2\nX_LIMIT = $(A)\n", {"format": "htcondor-config", "records": 2, "scheduling_knobs": {"X_LIMIT": "2"}}),
        ("executable = /bin/true\nrequest_cpus = 2\nqueue 3\n", {"format": "htcondor-submit", "records": 3}),
    ],
)
def test_queues_configuration_and_submit_files(text, expected, save):
    found = matchlog("inspect", save(text), "--json").json
    assert {key: found[key] for key in expected} == expected


def test_what_is_no_file_is_refused(tmp_path, save):
    assert matchlog("inspect", tmp_path / "missing").is_refusal("missing", "No such file")
    assert matchlog("inspect", tmp_path).is_refusal(tmp_path)
    assert matchlog("inspect", save(b"\x89PNG\0\0")).is_refusal("binary")


def test_a_pipe_may_take_only_half_of_the_free_space(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 * 2**20))
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source, pytest.raises(InputError, match="half of the"):
        inspect(f"/dev/fd/{source.stdout.fileno()}")
