"""Opening a job's folder and files, as its own user or as root."""

import errno
import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

O_PATH = getattr(os, "O_PATH", os.O_RDONLY)
_MAX_LINKS = 40

Opener = Callable[[str, int], int]


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_file(path: str, flags: int, folder: int | None = None) -> int:
    return os.open(path, flags | os.O_NOCTTY, 0o666, dir_fd=folder)


def empty_once(descriptor: int, path: str, opener: Opener, attempt: str, sharers: int) -> None:
    """Truncate a file that a gang's members share, only for the first member to start.

    They start in any order and on any machine. So they count themselves in a file beside it, which the last removes.
    """
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return
    if sharers == 1:
        os.ftruncate(descriptor, 0)
        return
    parent, name = os.path.split(path)
    name = f".{name}.members"
    with (
        closing(opener(f"{parent or '.'}/", O_PATH)) as folder,
        closing(open_file(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, folder)) as counter,
    ):
        fcntl.lockf(counter, fcntl.LOCK_EX)
        heading = f"{attempt}\n".encode()
        if os.pread(counter, len(heading), 0) != heading:
            os.ftruncate(descriptor, 0)
            os.ftruncate(counter, 0)
            os.write(counter, heading)
        size = os.fstat(counter).st_size
        os.pwrite(counter, b"+", size)
        if size + 1 - len(heading) == sharers:
            os.unlink(name, dir_fd=folder)


def open_as_root(path: str, flags: int) -> int:
    """Open a path, following only root's own links to folders. A job could have left a link to one of root's files."""
    *names, last = path.split("/")
    folder, links = open_file("/" if path.startswith("/") else ".", O_PATH), 0
    try:
        while names:
            with closing(open_file(names.pop(0) or ".", O_PATH | os.O_NOFOLLOW, folder)) as found:
                if not stat.S_ISLNK((status := os.fstat(found)).st_mode):
                    os.dup2(found, folder, inheritable=False)
                    continue
                if status.st_uid or (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "")
                target = os.readlink("", dir_fd=found)
                names[:0] = ["/"] * target.startswith("/") + target.split("/")
        return open_file(last or ".", flags | os.O_NOFOLLOW, folder)
    except OSError as error:
        cause = "root does not open a job's files through a link" if error.errno == errno.ELOOP else error.strerror
        raise OSError(error.errno, cause, path) from None
    finally:
        os.close(folder)
