"""A job that passes the memory that it asked for is held."""

import os
import sys
from pathlib import Path

import pytest

import matchlog
from matchlog.events.model import HoldCode
from matchlog.runtime.executors.watchdog import memory
from matchlog.runtime.live.specs.host_resources import cgroup_for_jobs
from support.live import eventually, is_alive, lines, local_pool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

#: It fills that many MB, in each of some forks or before them, and waits to be sampled.
HOG = """
import os, sys, time
megabytes, forks, is_shared, seconds = map(float, sys.argv[1:])
data = b"x" * int(megabytes * is_shared * 2**20)
for _ in range(int(forks)):
    if not os.fork():
        os.setsid()
        break
print(os.getpid(), flush=True)
data = data or b"x" * int(megabytes * 2**20)
time.sleep(seconds)
"""


def hog(megabytes, forks=0, is_shared=False, seconds=1):
    return [sys.executable, "-S", "-c", HOG, *map(str, (megabytes, forks, int(is_shared), seconds))]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", [hog(90, seconds=600), hog(30, forks=2, seconds=600)], ids=["alone", "together"])
async def test_a_job_whose_processes_pass_its_request_is_killed_and_held(command):
    async with local_pool() as pool:
        job = await pool.submit(command, memory="70MB", stdout="pids")
        await eventually(lambda: job.status == "held")
        assert job.job.counters.hold.hold_code == HoldCode.JOB_OUT_OF_RESOURCES
        assert job.job.reason.startswith("it asked for 70 MB of memory, and used at least")
        await eventually(lambda: not any(map(is_alive, lines("pids"))))


async def test_shared_pages_count_once_and_a_job_that_asked_for_nothing_has_no_limit():
    Path("hog.py").write_text(HOG)
    head = f"executable = {sys.executable}\ntransfer_executable = false\narguments = -S hog.py 150 0 0 1\n"
    Path("silent.sub").write_text(f"{head}queue\n")
    Path("asking.sub").write_text(f"{head}request_memory = 50\nqueue\n".replace("0 0 1", "0 0 600"))
    async with local_pool("pool.db", machine={"cpus": 4}) as pool:
        jobs = [await pool.submit(hog(40, forks=3, is_shared=True), memory="100MB"), await pool.submit(hog(150))]
        with matchlog.connect("pool.db") as client:
            (silent,), _ = client.submit_file("silent.sub"), client.submit_file("asking.sub")
            assert [(await job.wait()).ok for job in jobs] == [True, True]
            await eventually(lambda: client.status().jobs == {"held": 1})
            assert client.wait(silent)[0].ok


@pytest.mark.parametrize("is_delegated", [True, False])
def test_only_a_delegated_cgroup_is_divided(tmp_path, is_delegated):
    service = tmp_path / "tree/pool.service"
    (service / "daemon").mkdir(parents=True)
    for folder in (service.parent, service, service / "daemon"):
        (folder / "cgroup.controllers").write_text("cpu memory\n")
    (tmp_path / "cgroup").write_text("0::/pool.service/daemon\n")
    (tmp_path / "mountinfo").write_text(f"30 20 0:26 / {tmp_path}/tree rw - cgroup2 cgroup2 rw\n")
    if is_delegated:
        try:
            os.setxattr(service, "user.delegate", b"1")
        except OSError:
            pytest.skip("needs extended attributes")
    assert cgroup_for_jobs(tmp_path) == str(service) * is_delegated
    assert (service / "cgroup.subtree_control").exists() is is_delegated


@pytest.mark.parametrize(("events", "status"), [("oom 1\noom_kill 2", "held"), ("oom 0\noom_kill 1", "completed")])
async def test_a_job_starts_in_its_cgroup_and_is_held_if_that_ran_out(tmp_path, monkeypatch, events, status):
    """Plain folders stand in for the kernel's, and the job plays the kernel's part."""
    monkeypatch.setattr("matchlog.runtime.live.host.host.cgroup_for_jobs", lambda: str(tmp_path))
    script = f'cd job-* && [ $(cat cgroup.procs) = $PPID ] && echo "{events}" > memory.events && kill -9 $$'
    async with local_pool() as pool:
        job = await pool.submit(["sh", "-c", script], memory="64MB")
        await eventually(lambda: job.status == status)
    (cgroup,) = tmp_path.glob("job-*")
    assert (cgroup / "memory.max").read_text() == str(64 << 20) and memory.remove_cgroup(cgroup) is (status == "held")
