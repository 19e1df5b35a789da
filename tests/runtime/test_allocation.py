"""A startd offers only what is its own."""

import os

import pytest

from matchlog import MatchlogError
from matchlog.runtime.live.specs import machine
from matchlog.runtime.live.specs.host_resources import own_cpus, own_memory

_V2 = "30 1 0:26 {root} {point} rw - cgroup2 cgroup2 rw"
_V1 = "30 1 0:26 {root} {point} rw shared:9 - cgroup cgroup rw,cpu,cpuacct,memory"


@pytest.mark.parametrize(
    ("mount", "root", "group", "files", "cpus", "memory"),
    [
        (_V2, "/", "0::/a/b", {"a/b/cpu.max": "350000 100000", "a/b/memory.max": "4096"}, 3, 4096),
        (_V2, "/", "0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": "9"}, 1, 9),
        (_V2, "/", "0::/a", {"a/memory.max": "max", "a/memory.high": "7", "other/memory.max": "1"}, 8, 7),
        (_V2, "/pod/x", "0::/pod/x", {"cpu.max": "1600000 100000", "memory.max": "5"}, 8, 5),
        (_V1, "/", "3:cpu,memory:/a", {"a/cpu.cfs_quota_us": "200", "a/cpu.cfs_period_us": "100"}, 2, None),
        (_V1, "/", "3:cpu,memory:/", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100"}, 8, None),
        (_V1, "/docker/x", "3:cpu,memory:/docker/x", {"memory.limit_in_bytes": "6"}, 8, 6),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, mount, root, group, files, cpus, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "mountinfo").write_text(mount.format(root=root, point=tmp_path / "fs"))
    (tmp_path / "cgroup").write_text(group)
    for name, text in files.items():
        (path := tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (own_cpus(tmp_path), own_memory(tmp_path)) == (cpus, memory or own_memory(tmp_path / "no-cgroups"))


@pytest.fixture
def gpus_offered(monkeypatch):
    def offered(visible, **options):
        monkeypatch.setattr(machine, "installed_gpus", lambda: 8)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return [offer.devices["gpus"] for offer in machine.make_offers("box", None, cpus=2, **options)]

    return offered


@pytest.mark.parametrize(
    ("visible", "options", "ids"),
    [
        ("4,5", {}, [["4", "5"]]),
        ("5, 4", {"gpus": 1}, [["5"]]),
        ("4,5", {"gpus": ["5"]}, [["5"]]),
        ("4,5", {"slots": 2}, [["4"], ["5"]]),
        ("GPU-a,MIG-b", {}, [["GPU-a", "MIG-b"]]),
        ("0,2,-1,1", {}, [["0", "2"]]),
        ("", {}, [[]]),
        ("NoDevFiles", {"slots": 2}, [[], []]),
    ],
)
def test_only_visible_gpus_are_offered(gpus_offered, visible, options, ids):
    assert gpus_offered(visible, **options) == ids


@pytest.mark.parametrize("gpus", [3, ["0"]])
def test_other_gpus_are_refused(gpus_offered, gpus):
    with pytest.raises(MatchlogError, match="CUDA_VISIBLE_DEVICES gives this process 4 and 5"):
        gpus_offered("4,5", gpus=gpus)
