"""The system calls that track and signal a job's processes. Outside Linux, only process groups are used."""

import ctypes
import fcntl
import os
import sys
import time
from contextlib import suppress

SET_DUMPABLE, SET_CHILD_SUBREAPER, CAP_AMBIENT, CLEAR_ALL = 4, 36, 47, 4
_c_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
if _c_prctl is not None:
    _c_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def boot_time() -> float:
    """Like `time.monotonic`, but it also counts the time for which the host was suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC)


def prctl(option: int, value: int) -> None:
    if _c_prctl is not None:
        _c_prctl(option, value, 0, 0, 0)


class ExitSignal:
    """Makes the kernel signal a process group when this process ends, even by KILL.

    When one end of a pipe closes, the kernel signals the owner of the other. Either end may be the first to close.
    """

    def __init__(self, number: int) -> None:
        self.ends = os.pipe() if sys.platform == "linux" else ()
        for end in self.ends:
            with suppress(OSError):  # Some sandboxes lack it.
                fcntl.fcntl(end, fcntl.F_SETSIG, number)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def send_to(self, group: int) -> None:
        for end in self.ends:
            with suppress(OSError):
                fcntl.fcntl(end, fcntl.F_SETOWN, -group)

    def close(self) -> None:
        """Send the signal now."""
        for end in self.ends:
            os.close(end)


def signal_group(group: int | None, number: int) -> bool:
    """Signal a process group, and return whether it still has a member."""
    if group is None:
        return False
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def children(pid: int) -> list[int]:
    if _c_prctl is not None and not os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK):
        return _children_by_search(pid)
    found: list[int] = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            found += map(int, read(f"/proc/{pid}/task/{task}/children").split())
    return found


def _children_by_search(pid: int) -> list[int]:
    """Find a process's children on a kernel that does not list them."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            if int(read(f"/proc/{name}/stat").rpartition(b")")[2].split()[1]) == pid:
                found.append(int(name))
    return found


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
