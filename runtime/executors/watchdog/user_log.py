"""Appends entries to one owner's user logs, in a process of its own that has only that owner's rights.

It reads lines of JSON: `[ids, stays_root]`, and then any number of `[[path, mark, [[serial, text], ...]], ...]`. It
answers each of those with a list of `[errno, cause]`, one for each file, where 0 means that it has all of its entries.
"""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import errno
import fcntl
import json
import mmap
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from .job_files import Opener, closing, open_as_root, open_file

_SERIAL_DIGITS = 20


def unwritten(content: bytes | mmap.mmap, mark: str, entries: Iterable[tuple[int, str]]) -> bytes:
    """The entries that come after the last one in the file, each signed with the mark and its serial number.

    Several startds may be given the same entries, and any of them may die after writing but before recording that.
    """
    prefix = f'\n\tMatchlogEntry = "{mark}.'
    last = 0
    if (at := content.rfind(prefix.encode())) >= 0:
        with suppress(ValueError):  # Someone has edited the file.
            last = int(content[at + len(prefix) : at + len(prefix) + _SERIAL_DIGITS].partition(b'"')[0])
    return "".join(f'{text}{prefix}{serial}"\n...\n' for serial, text in entries if serial > last).encode()


def _append(descriptor: int, mark: str, entries: Iterable[tuple[int, str]]) -> None:
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        raise OSError(errno.EINVAL, "it is not a plain file")
    fcntl.lockf(descriptor, fcntl.LOCK_EX)
    size = os.fstat(descriptor).st_size
    # The map stays open, because closing its descriptor would give up the lock.
    content = mmap.mmap(descriptor, size, prot=mmap.PROT_READ) if size else b""
    data = unwritten(content, mark, entries)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        os.fsync(descriptor)
    except OSError:
        os.ftruncate(descriptor, size)  # Half an entry would stop every reader.
        raise


def _write(opener: Opener, path: str, mark: str, entries: Iterable[tuple[int, str]]) -> tuple[int | None, str | None]:
    try:
        with closing(opener(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK)) as descriptor:
            _append(descriptor, mark, entries)
    except OSError as error:
        return error.errno, error.strerror
    return 0, ""


def main() -> None:
    requests = map(json.loads, sys.stdin.buffer)
    ids, stays_root = next(requests)
    if ids is not None and not stays_root:
        uid, gid, groups = ids
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)
    opener = open_as_root if stays_root else open_file
    for files in requests:
        print(json.dumps([_write(opener, *file) for file in files]), flush=True)
