"""Job policies and user logs, against HTCondor's own daemons and tools."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from matchlog import connect
from support import ROOT, unavailable
from support.condor import is_available
from support.job_policies import STORIES, story_in
from support.live import ME, daemon, until

pytestmark = pytest.mark.condor

_CONFIG = """
NUM_CPUS = 20
MEMORY = 20000
PERIODIC_EXPR_INTERVAL = 1
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
"""


@pytest.fixture
def folder():
    if not is_available():
        unavailable("needs root, and HTCondor unpacked by tests/tools/with-condor")
    path = Path(tempfile.mkdtemp(prefix="matchlog-condor-"))
    path.chmod(0o755)
    (path / "extra").write_text(_CONFIG)
    yield path
    shutil.rmtree(path, ignore_errors=True)


def with_condor(folder, script):
    command = [ROOT / "tests/tools/with-condor", "-c", folder / "extra", folder, "sh", "-ec", script]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=240, check=True).stdout


def test_htcondor_does_with_each_policy_what_a_live_pool_is_tested_to_do(folder):
    submits = "; ".join(f"condor_submit {story.write(folder / name)}" for name, story in STORIES.items())
    held = sum("hold" in story.events.split()[-1] for story in STORIES.values())
    with_condor(
        folder, f'{submits}; until [ "$(condor_q -af JobStatus | xargs)" = "{" ".join("5" * held)}" ]; do sleep 1; done'
    )
    found = {name: story_in(folder / name) for name in STORIES}
    assert found == {name: (story.runs, story.events) for name, story in STORIES.items()}


def test_htcondors_tools_read_the_user_logs_of_a_live_pool(folder):
    log = folder / "pool.db"
    with daemon("up", "--log", log, "--cpus", "20", "--run-as", ME), connect(log) as client:
        for name, story in STORIES.items():
            client.submit_file(story.write(folder / name))
        until(lambda: all(story_in(folder / name) == (each.runs, each.events) for name, each in STORIES.items()))
    waits = (f"if condor_wait -wait 1 {name}/job.log >&2; then echo {name}; fi" for name in STORIES)
    ended = [name for name, story in STORIES.items() if "hold" not in story.events.split()[-1]]
    assert with_condor(folder, "; ".join(waits)).split() == ended
    reader = "import htcondor2, sys; print(*(each.type.name for each in htcondor2.JobEventLog(sys.argv[1]).events(0)))"
    for name, kinds in {
        "retry-succeeds": "SUBMIT EXECUTE JOB_EVICTED EXECUTE JOB_TERMINATED",
        "hold-and-release": "SUBMIT EXECUTE JOB_HELD JOB_RELEASED EXECUTE JOB_TERMINATED",
        "periodic-remove": "SUBMIT EXECUTE JOB_ABORTED",
    }.items():
        read = subprocess.check_output([sys.executable, "-c", reader, folder / name / "job.log"], text=True)
        assert read.strip() == kinds
