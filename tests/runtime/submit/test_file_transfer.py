"""File transfer leaves the submitter's folder as real HTCondor does."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

import matchlog
from support import ROOT, condor
from support.live import ME, daemon, until


class Case(NamedTuple):
    commands: str
    script: str
    #: The files that are new or changed afterwards.
    changes: dict[str, str]
    is_held: bool = False


GIVEN = {"data": "precious", "dir/a": "A", "dir/deep/b": "B"}
LIST = "echo $(find . -type f ! -name '.*' ! -name '*condor*' ! -name job.sh ! -name out | sort)"
CASES = {
    "inputs_are_copies": Case("transfer_input_files = data\noutput = out", "cat data; rm data", {"out": "precious"}),
    "new_and_changed_files_at_the_top_come_back": Case(
        "transfer_input_files = data, dir/a",
        "echo 1 > new; echo changed > data; mkdir sub; echo 2 > sub/left",
        {"new": "1", "data": "changed"},
    ),
    "a_folder": Case("transfer_input_files = dir\noutput = out", LIST, {"out": "./dir/a ./dir/deep/b"}),
    "a_folders_contents": Case("transfer_input_files = dir/\noutput = out", LIST, {"out": "./a ./deep/b"}),
    "paths_are_flattened": Case(
        "transfer_input_files = dir/deep/b\ntransfer_output_files = x/y", "mkdir x; cp b x/y", {"y": "B"}
    ),
    "paths_are_preserved": Case(
        "transfer_input_files = dir/deep/b\ntransfer_output_files = x/y\npreserve_relative_paths = true",
        "mkdir x; cp dir/deep/b x/y",
        {"x/y": "B"},
    ),
    "only_listed_outputs": Case(
        "transfer_output_files = one, x, y/",
        "mkdir x y; for f in one two x/f y/g; do echo 1 > $f; done",
        {"one": "1", "x/f": "1", "g": "1"},
    ),
    "no_outputs": Case('transfer_output_files = ""', "echo 1 > one", {}),
    "each_job_remaps_its_own": Case(
        'arguments = $(Process)\ntransfer_output_remaps = "r = dir/r.$(Process)"\nqueue 2',
        "echo $1 > r",
        {"dir/r.0": "0", "dir/r.1": "1"},
    ),
    "a_folder_is_remapped": Case(
        'transfer_output_files = x\ntransfer_output_remaps = "x = dir/deep"',
        "mkdir x; echo 1 > x/f",
        {"dir/deep/f": "1"},
    ),
    "a_remap_makes_folders": Case('transfer_output_remaps = "r = p/q/r"', "echo 1 > r", {"p/q/r": "1"}),
    "output_is_remapped": Case('output = out\ntransfer_output_remaps = "out = dir/o"', "echo 1", {"dir/o": "1"}),
    "initialdir": Case(
        "initialdir = dir\ninput = a\noutput = deep/out", "cat; echo 1 > r", {"dir/deep/out": "A", "dir/r": "1"}
    ),
    "the_scratch_folder_is_named": Case("", "[ $_CONDOR_SCRATCH_DIR -ef . ] && echo 1 > r", {"r": "1"}),
    "a_failed_job_returns_outputs": Case("", "echo 1 > r; exit 3", {"r": "1"}),
    "on_success": Case("when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 3", "echo 1 > r; exit 3", {"r": "1"}),
    "on_success_after_a_failure": Case(
        "when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 0\nmax_retries = 0\n"
        "output = out\nstream_output = true\ntransfer_output_files = data, none",
        "echo half > data; echo why; exit 3",
        {"out": "why"},
    ),
    "on_success_with_no_exit_code": Case("when_to_transfer_output = ON_SUCCESS", "echo 1 > r; exit 3", {"r": "1"}),
    "a_missing_output_holds": Case("transfer_output_files = none, r", "echo 1 > r", {"r": "1"}, is_held=True),
}


def prepare(folder, case):
    queue = "" if "queue" in case.commands else "queue\n"
    description = f"executable = job.sh\nshould_transfer_files = YES\n{case.commands}\n{queue}"
    for name, text in (GIVEN | {"job.sh": f"#!/bin/sh\n{case.script}\n", "job.sub": description}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.stem != "job")
    return {str(path.relative_to(folder)): text for path in files if (text := path.read_text().strip())}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    log = tmp_path_factory.mktemp("pool") / "pool.db"
    with daemon("up", "--log", log, "--cpus", 2, "--run-as", ME), matchlog.connect(log) as client:
        yield client


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(pool, case):
    """The jobs that are held, once the others have ended."""
    prepare(Path(), case)
    jobs = pool.submit_file("job.sub")

    def left():
        return [job for job in pool.queue() if job.id in jobs]

    until(lambda: all(job.status == "held" for job in left()))
    return left()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_transfer(pool, tmp_path, case):
    assert bool(run(pool, case)) == case.is_held
    assert files_in(tmp_path) == GIVEN | case.changes


def test_a_missing_input_holds_the_job_before_it_runs(pool, tmp_path):
    (job,) = run(pool, Case("transfer_input_files = none", f"echo 1 > {tmp_path}/ran", {}))
    assert "none: No such file" in job.reason and files_in(tmp_path) == GIVEN


def test_an_output_that_cannot_be_copied_back_stays_where_the_hold_reason_says(pool):
    (job,) = run(pool, Case('transfer_output_remaps = "r = data/r"', "echo result > r", {}))
    scratch = Path(job.reason.rpartition("the job's files are in ")[2])
    assert (scratch / "r").read_text() == "result\n"
    shutil.rmtree(scratch)


def test_the_scratch_folder_is_removed(pool):
    run(pool, Case("", "pwd > where; mkdir -p locked/in; chmod 0 locked", {}))
    assert not Path(Path("where").read_text().strip()).exists()


@pytest.mark.condor
def test_real_htcondor_agrees():
    if not condor.is_available():
        pytest.skip("needs root and HTCondor")
    with tempfile.TemporaryDirectory() as name:
        for label, case in CASES.items():
            prepare(Path(name, label), case)
        Path(name, "extra").write_text("NUM_CPUS = 32\nMEMORY = 32768\n")  # A held job's slot stays busy.
        subprocess.run(["chown", "-R", "batch", name], check=True)
        script = (
            'for f in */job.sub; do (cd "${f%/*}" && condor_submit -terse job.sub >&2) || exit; done;'
            ' while [ -n "$(condor_q -constraint "JobStatus != 5" -af ProcId)" ]; do sleep 1; done; condor_q -af Iwd'
        )
        command = [ROOT / "tests/tools/with-condor", "-c", f"{name}/extra", name, "sh", "-c", script]
        held = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout.split()
        found = {label: (files_in(Path(name, label)), f"{name}/{label}" in held) for label in CASES}
    assert found == {label: (GIVEN | case.changes, case.is_held) for label, case in CASES.items()}
