"""`condor gather` against real daemons of each version, as a user who may only read."""

import gzip
import json

import pytest

from matchlog.classad import read_ads, read_config
from matchlog.replay import replay
from support import unavailable
from support.condor import SCHEDDS, VERSIONS, is_available, real_pool, wait_until

pytestmark = pytest.mark.condor

A, B = SCHEDDS
CONFIG = "DEFAULT_PRIO_FACTOR = 77\nSTARTD.CLAIM_WORKLIFE = 99\nSCHEDD_INTERVAL = 2\n"
SECRET = "hunter2"


@pytest.mark.parametrize("version", VERSIONS)
def test_two_runs_gather_every_job_once_and_the_folder_replays(version, tmp_path):
    if not is_available(version):
        unavailable("needs root, and HTCondor unpacked by tests/tools/with-condor")
    folder = tmp_path / "pool"
    with real_pool(CONFIG, version=version) as pool:

        def gather():
            done = pool.condor("gather", folder, "--json", user="reader")
            assert done.status == 0, done
            return json.loads(done.out)

        jobs = pool.submit("alice", A, f"environment = KEY={SECRET}\nqueue 3") + pool.submit("bob", B, "queue 2")
        held = pool.submit("bob", B, "hold = true\nqueue")
        pool.wait_for(jobs)
        first = gather()
        assert first["condor_version"].startswith(version)
        assert [(each["finished"], each["queued"]) for each in first["schedds"]] == [(3, 0), (2, 1)]

        (pool.folder / "node.sub").write_text("executable = /bin/sleep\narguments = 1\nrequest_memory = 128\nqueue\n")
        (pool.folder / "flow.dag").write_text(f'JOB one node.sub\nVARS one key="{SECRET}"\n')
        pool.tool("condor_submit_dag", "-no_submit", "flow.dag")
        pool.tool("condor_submit", "-name", A, "hold=true", "flow.dag.condor.sub")
        pool.tool("condor_rm", "-name", A, "batch")
        pool.tool("condor_release", "-name", B, "-all", user="bob")
        pool.wait_for(held)
        wait_until(lambda: not pool.queue(A), "the DAG to leave")
        second, ended = gather(), pool.history()

    assert (second["notes"], second["schedds"][0]["dags"]) == ([], 1)
    gathered = [ad["GlobalJobId"].rpartition("#")[0] for path in folder.glob("history-*") for ad in read_ads(path)]
    assert sorted(gathered) == sorted(ended)
    for path in (each for each in folder.rglob("*") if each.is_file()):
        assert SECRET.encode() not in (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
    config = read_config(folder / "condor_config", environ={})
    assert (config["DEFAULT_PRIO_FACTOR"], config["CLAIM_WORKLIFE"]) == ("77", "99")
    assert not [name for name in config.origins() if "REQUEST" in name or "UPLOADS" in name], (
        "these are at their defaults"
    )
    result = replay(folder, "htcondor")
    assert (result.trace.jobs, result.trace.machines) == (sum(ad["JobUniverse"] == 5 for ad in ended.values()), 6)
    assert not [note for note in result.trace.assumptions if "not modelled" in note and "UPDATE_INTERVAL" not in note]
