"""Enforces a job's memory request by sampling, and also with a cgroup (version 2) where one is available."""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import os
from contextlib import suppress

from . import kernel

SAMPLE_SECONDS = 0.25


def make_cgroup(folder: str, limit_mb: int) -> None:
    """If this fails, sampling alone enforces the limit."""
    with suppress(OSError):
        os.mkdir(folder)
        _write(f"{folder}/memory.max", limit_mb << 20)
        _write(f"{folder}/memory.oom.group", 1)
        _write(f"{folder}/memory.swap.max", 0)  # A host that does not account for swap lacks this file.


def enter_cgroup(folder: str) -> None:
    with suppress(OSError):
        _write(f"{folder}/cgroup.procs", os.getpid())


def remove_cgroup(folder: str) -> bool:
    """Remove the cgroup. Returns whether the kernel killed its processes at the cgroup's limit, and not the host's."""
    events = _counts(f"{folder}/memory.events")
    with suppress(OSError):
        os.rmdir(folder)
    return bool(events.get(b"oom") and events.get(b"oom_kill"))


def excess_mb(pids: list[int], limit_mb: int) -> int:
    """The MB that processes and their descendants use, if over the limit, else 0. File-backed pages do not count."""
    family = list(pids)
    for pid in family:
        family += kernel.children(pid)
    resident = {pid: _kb(f"/proc/{pid}/status", b"RssAnon:", b"RssShmem:") for pid in family}
    if sum(resident.values()) <= limit_mb << 10:
        return 0
    # Forks share pages. Counting each page once is far slower, so it is done only to confirm an excess.
    used_kb = sum(_kb(f"/proc/{pid}/smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:") or _own_kb(pid) for pid in family)
    return -(-used_kb >> 10) if used_kb > limit_mb << 10 else 0


def _own_kb(pid: int) -> int:
    """A cruder measure, for a process whose pages may not be inspected. It is 0 for one that has just ended."""
    return _kb(f"/proc/{pid}/status", b"RssAnon:")


def _kb(path: str, *names: bytes) -> int:
    counts = _counts(path)
    return sum(counts.get(name, 0) for name in names)


def _counts(path: str) -> dict[bytes, int]:
    with suppress(OSError):
        rows = map(bytes.split, kernel.read(path).splitlines())
        return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
    return {}


def _write(path: str, number: int) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(b"%d" % number)
