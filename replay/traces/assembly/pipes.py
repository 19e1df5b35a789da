"""Copies a pipe to a temporary file, since readers go through their input several times."""

import os
import shutil
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from matchlog.errors import InputError
from matchlog.events.logs import is_log
from matchlog.textfile import FilePath, read_start

_BLOCK_BYTES = 2**20


class _PipeCopy:
    """A temporary file that messages call by the pipe's name."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self._name = path, name

    def __fspath__(self) -> str:
        return self._path

    def __str__(self) -> str:
        return self._name


def rereadable(path: FilePath, stack: ExitStack) -> FilePath:
    """The path itself, or for a pipe such as `<(condor_history -long)`, a copy that lasts as long as `stack`."""
    if not _is_pipe(path):
        return path
    try:
        copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115 (the stack closes it)
        kept = _PipeCopy(copy.name, os.fspath(path))
        # A pipe may never end, and other programs need the disk too.
        room = shutil.disk_usage(copy.name).free // 2
        with Path(path).open("rb") as pipe:
            while block := pipe.read(_BLOCK_BYTES):
                if copy.tell() + len(block) > room:
                    cause = f"a copy of the pipe would take over half of the free space in {tempfile.gettempdir()}"
                    raise InputError(f"{cause}: save it to a file, or set TMPDIR", path)
                copy.write(block)
                copy.flush()
                if copy.tell() == _BLOCK_BYTES and not is_log(kept):
                    read_start(kept)  # What is not text need not be copied to its end.
    except OSError as error:
        raise InputError(f"cannot keep a copy of the pipe: {error.strerror}", path) from None
    return kept


def _is_pipe(path: FilePath) -> bool:
    with suppress(OSError, ValueError):  # The reader reports the error when it opens the path.
        return stat.S_ISFIFO(Path(path).stat().st_mode)
    return False
