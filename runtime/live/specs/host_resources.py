"""The resources that this process may use: its CPU affinity, its cgroups' limits and its visible GPUs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePath

_GPU_ID = re.compile(r"\d+|(GPU|MIG)-\S+")
_SELF = Path("/proc/self")


def own_cpus(process: Path = _SELF) -> int:
    """The usable cores. A cgroup's quota is rounded down, to at least one."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups(process, "cpu"):
        match _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(max(1, quota // period))
    return min(limits)


def own_memory(process: Path = _SELF) -> int:
    """The usable memory, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroups(process, "memory"):
        limits += _numbers(folder / "memory.max", folder / "memory.high", folder / "memory.limit_in_bytes")
    return min(limits)


def cgroup_for_jobs(process: Path = _SELF) -> str:
    """A cgroup (version 2) in which this process may create children with memory limits. Empty if there is none.

    A cgroup that has processes cannot have limited children, so this is the one above the process's own. That must be
    delegated, as by systemd's `Delegate=` with `DelegateSubgroup=`.
    """
    folders = [folder for folder in _cgroups(process, "memory") if (folder / "cgroup.controllers").exists()]
    with suppress(OSError, IndexError):
        parent = folders[1]
        if "memory" in _text(parent / "cgroup.controllers") and "user.delegate" in os.listxattr(parent):
            (parent / "cgroup.subtree_control").write_text("+memory")
            return str(parent)
    return ""


def visible_gpus() -> list[str] | None:
    """The ids in `CUDA_VISIBLE_DEVICES`, if it is set. As in CUDA, the list ends at the first invalid id."""
    if (text := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    return list(dict.fromkeys(takewhile(_GPU_ID.fullmatch, map(str.strip, text.split(",")))))


def installed_gpus() -> int:
    return len(list(Path("/dev").glob("nvidia[0-9]*")))


def _cgroups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's cgroups, version 1 and 2, and of those above them, whose limits bind it too."""
    groups = [line.split(":", 2)[1:] for line in _text(process / "cgroup").splitlines()]
    for line in _text(process / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split()
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            root, point = mount.split()[3:5]
            for controllers, path in groups:
                if (controller if kind == "cgroup" else "") in controllers.split(","):
                    # A container is often given only its own cgroup, as the root of the mount.
                    inner = PurePath(path).relative_to(root) if PurePath(path).is_relative_to(root) else PurePath()
                    yield from (Path(point, part) for part in (inner, *inner.parents))


def _numbers(*files: Path) -> list[int]:
    """The limits in whichever of the files exist. `max` and -1 mean no limit."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
