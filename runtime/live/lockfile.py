"""Lock files that prove a lease holder on this host dead, so that a restart need not wait for its leases to end.

A process locks a file named after its holder id, and its watchdogs inherit the lock. The kernel frees it when the last
of them has ended, and a watchdog ends only after its jobs. A missing file proves nothing: the holder may be elsewhere.
"""

import fcntl
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

_HOLDER = re.compile(r"[0-9a-f]{16}")


def _path(holder: str) -> Path:
    return Path(tempfile.gettempdir(), f"matchlog-{holder}.lock")


class HolderLock:
    """A new holder id for this process, and the lock on its file."""

    def __init__(self) -> None:
        self.holder = os.urandom(8).hex()
        self.descriptor = os.open(_path(self.holder), os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def close(self) -> None:
        remove(self.holder)
        os.close(self.descriptor)


def is_gone(holder: str) -> bool:
    """Whether the holder is certainly dead: its lock file exists, is this user's and is not locked."""
    if not _HOLDER.fullmatch(holder):
        return False
    try:
        descriptor = os.open(_path(holder), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return os.fstat(descriptor).st_uid == os.geteuid()  # Holder ids are public, so anyone could make such a file.
    except OSError:
        return False
    finally:
        os.close(descriptor)


def remove(holder: str) -> None:
    with suppress(OSError):
        _path(holder).unlink()
