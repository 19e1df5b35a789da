"""A job with `require_gpus` gets only GPUs that suit it, and is refused if the pool has none."""

from pathlib import Path

import pytest

import matchlog
from support.live import ME, PATIENCE, daemon, until


def gpus(name, *capabilities):
    listed = ", ".join(f"[Capability = {each}]" for each in capabilities)
    return "--name", name, "--cpus", 4, "--gpus", 2, "--run-as", ME, "--attr", f"AvailableGPUs={{{listed}}}"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    log = tmp_path_factory.mktemp("pool") / "pool.db"
    with (
        daemon("up", "--log", log, *gpus("mixed", 6, 9)),
        daemon("startd", "--log", log, *gpus("new", 8, 8)),
        matchlog.connect(log) as client,
    ):
        until(lambda: len(client.status().machines) == 2)
        yield client


def submit(pool, folder, commands):
    path = Path(folder, "job.sub")
    path.write_text(f"initialdir = {folder}\nrequest_gpus = 1\n{commands}\n")
    return pool.submit_file(path)


@pytest.mark.parametrize(
    "commands",
    [
        "require_gpus = Capability > 7\nqueue 2",
        "gpus_minimum_capability = 7.5\nuniverse = parallel\nmachine_count = 2\nqueue",
    ],
)
def test_jobs_share_the_machine_whose_gpus_all_suit_them(pool, tmp_path, commands):
    both_run = "until [ -e new.0 -a -e new.1 ]; do sleep 0.02; done"
    jobs = submit(pool, tmp_path, f"shell = touch $$(Name).$CUDA_VISIBLE_DEVICES; {both_run}\n{commands}")
    assert all(outcome.ok for outcome in pool.wait(*jobs, timeout=PATIENCE))


def test_a_job_that_no_machine_suits_is_refused(pool, tmp_path):
    with pytest.raises(matchlog.MatchlogError, match="no machine's GPUs all meet require_gpus"):
        submit(pool, tmp_path, "executable = /bin/true\ngpus_minimum_capability = 9\nqueue")
