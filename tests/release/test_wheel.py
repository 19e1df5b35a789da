"""The wheel, installed with no extra outside the checkout. Its folders are mapped as no editable install maps them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from support import ROOT, unavailable
from support.samples import CSV_COLUMNS, SAMPLES

pytestmark = pytest.mark.slow

POOLS = {"status.long", "lapis-pool.csv"}
TRACES = sorted({path.name for path in SAMPLES.iterdir()} - POOLS - {"README.md"})
OPTIONS = {"jobs.csv": ["--columns", CSV_COLUMNS]}
MACHINES = {"lapis-jobs.csv": "lapis-pool.csv"}
SWF = SAMPLES / "jobs.swf"
#: Each stops for want of its extra, before it would connect to anything.
NEEDS = {
    "testing": ["check", "easy", "--examples", "2"],
    "report": ["replay", SWF, "-p", "easy", "--report", "report.html"],
    "postgres": ["q", "--log", "postgresql:///pool?host={folder}"],
    "dask": ["sweep", SWF, "-p", "easy", "--scheduler", "inproc://none"],
    "htcondor": ["condor", "record", "--log", "pool.db", "--duration", "0"],
}


def run(*command, folder, status=0):
    environment = {name: text for name, text in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which("uv"):
        unavailable("needs uv")
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--out-dir", folder, folder=ROOT)  # By way of the source archive, which tests that too.
    return next(folder.glob("*.whl"))


def install(wheel, folder):
    run("uv", "venv", "--python", sys.executable, "venv", folder=folder)
    run("uv", "pip", "install", "--python", "venv", wheel, folder=folder)
    return folder / "venv/bin/matchlog"


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("plain"))


def test_it_holds_every_file_of_the_package_and_no_other(wheel):
    with ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    source = {
        os.path.relpath(f"{folder}/{name}", ROOT / "src")
        for folder, _, names in os.walk(ROOT / "src/matchlog", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert packed == source
    assert {name.rpartition(".")[2] for name in packed} == {"py", "typed", "sql", "html", "css"}


@pytest.mark.parametrize("name", TRACES)
def test_every_format_replays_with_no_extra(plain, name, tmp_path):
    options = ["--machines", SAMPLES / MACHINES.get(name, "status.long"), *OPTIONS.get(name, [])]
    done = run(plain, "replay", SAMPLES / name, "-p", "easy", "-p", "htcondor", *options, "--json", folder=tmp_path)
    assert [each["jobs"] - each["unstarted"] for each in json.loads(done.stdout)["runs"]] == [4, 4]


@pytest.mark.parametrize("extra", NEEDS)
def test_a_missing_extra_names_the_command_that_installs_it(plain, wheel, extra, tmp_path):
    arguments = [str(word).replace("{folder}", str(tmp_path)) for word in NEEDS[extra]]
    [line] = run(plain, *arguments, folder=tmp_path, status=2).stderr.splitlines()
    command = shlex.split(line.partition("Run: ")[2])
    assert command[-1:] == [f"matchlog[{extra}] @ {wheel.as_uri()}"], line
    assert "Would install" in run(*command, "--dry-run", folder=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_wheel_kept", [True, False])
def test_the_feature_works_after_that_command(wheel, is_wheel_kept, tmp_path):
    matchlog = install(shutil.copy(wheel, tmp_path), tmp_path)
    if not is_wheel_kept:
        (tmp_path / wheel.name).unlink()
    refusal = run(matchlog, *NEEDS["testing"], folder=tmp_path, status=2).stderr
    run("sh", "-c", refusal.partition("Run: ")[2], folder=tmp_path)
    assert "passed" in run(matchlog, *NEEDS["testing"], folder=tmp_path).stdout
