"""Locks that tell what has become of a lease holder on this host, so that a restart need not wait for its leases.

Each holder has a folder, named after its id. Its process locks a file in the folder. The process and its watchdogs
share a lock on the folder itself, and a watchdog ends only after its jobs. The kernel frees each lock when the last
process that has it ends. A missing folder proves nothing: the holder may be elsewhere.
"""

import fcntl
import os
import re
import shutil
import socket
import sys
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import Self

from matchlog.runtime.executors.watchdog import PROTOCOL

_HOLDER = re.compile(r"[0-9a-f]{16}")
_PROCESS_LOCK = "process.lock"
#: Unlike /tmp, it outlasts a reboot, after which the folder proves that the jobs have gone.
_LASTING = "/var/tmp"


def _folder(holder: str) -> Path:
    folders = (os.environ.get("TMPDIR", ""), _LASTING)
    return Path(next((each for each in folders if os.access(each, os.W_OK)), "/tmp"), f"matchlog-{holder}").absolute()


def _locked(path: Path, how: int, stack: ExitStack) -> int:
    """Raises `BlockingIOError` if the lock is taken, and another `OSError` if the path is not this user's."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    stack.callback(os.close, descriptor)
    if os.fstat(descriptor).st_uid != os.geteuid():  # Holder ids are public, so anyone could make such a folder.
        raise PermissionError(path)
    fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    return descriptor


class HolderLock:
    """A holder id that is this process's, and the locks on its folder."""

    def __init__(self, holder: str) -> None:
        self.holder = holder
        with ExitStack() as stack:
            #: The folder, for watchdogs to inherit.
            self.descriptor = _locked(_folder(holder), fcntl.LOCK_SH, stack)
            _locked(_folder(holder) / _PROCESS_LOCK, fcntl.LOCK_EX, stack)
            self.close = stack.pop_all().close

    @classmethod
    def new(cls) -> Self:
        holder = os.urandom(8).hex()
        _folder(holder).mkdir(0o700)
        (_folder(holder) / _PROCESS_LOCK).touch(0o600)
        return cls(holder)

    @classmethod
    def resume(cls, holder: str) -> Self | None:
        """Take the place of a dead holder that has left a watchdog here. Raises `BlockingIOError` if it is alive.

        A watchdog has kept the folder locked all along, so nobody can have concluded that the holder is gone.
        """
        try:
            lock = cls(holder) if _HOLDER.fullmatch(holder) else None
        except BlockingIOError:
            raise
        except OSError:
            return None
        if lock is None or lock.has_watchdog():
            return lock
        lock.close()
        return None

    def socket_of(self, machine: str) -> str:
        """The address of a machine's watchdog."""
        return self._address(f"{sha256(machine.encode()).hexdigest()[:12]}.{PROTOCOL}.socket")

    def _address(self, name: str) -> str:
        # An address holds only about 100 bytes, and TMPDIR may be longer.
        return f"{f'/proc/self/fd/{self.descriptor}' if sys.platform == 'linux' else _folder(self.holder)}/{name}"

    def has_watchdog(self) -> bool:
        return any(map(self._answers, _folder(self.holder).glob(f"*.{PROTOCOL}.socket")))

    def _answers(self, path: Path) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return not probe.connect_ex(self._address(path.name))


def is_dead(holder: str) -> bool:
    """Whether the holder's process is certainly dead. Its jobs may be running."""
    return _is_free(holder, _PROCESS_LOCK, fcntl.LOCK_SH)


def is_gone(holder: str) -> bool:
    """Whether the holder's process and all of its jobs are certainly dead."""
    return _is_free(holder, "", fcntl.LOCK_EX)


def _is_free(holder: str, name: str, how: int) -> bool:
    with suppress(OSError), ExitStack() as stack:
        return bool(_HOLDER.fullmatch(holder)) and _locked(_folder(holder) / name, how, stack) >= 0
    return False


def remove(holder: str) -> None:
    shutil.rmtree(_folder(holder), ignore_errors=True)
