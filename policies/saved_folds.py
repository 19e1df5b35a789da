"""A policy's folds in a snapshot, with a record of the code that built them.

A user's fold can depend on any module that its process has imported, so the record lists them all. If one has changed,
the fold is rebuilt from the log. matchlog's own folds need no record, since a snapshot belongs to one release.
"""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import msgspec

_MODULES = "modules"
#: Where `starttime` is in `/proc/self/stat`, counted from after the program's name.
_START_FIELD = 19
#: By module: the spec that tells one import of it from the next, its file, and that file's version.
_imported: dict[str, tuple[object, bytes, str]] = {}


def with_code_record(folds: dict[str, bytes]) -> dict[str, bytes]:
    """The encoded folds, with the record of modules added if any fold is a user's."""
    return folds if all(map(_is_built_in, folds)) else folds | {_MODULES: msgspec.msgpack.encode(_modules())}


class SavedFolds(Mapping[str, bytes]):
    """The folds of a snapshot. One whose code has changed is missing when it is looked up."""

    def __init__(self, folds: Mapping[str, bytes]) -> None:
        self._folds = dict(folds)
        self._record = self._folds.pop(_MODULES, None)

    def __getitem__(self, key: str) -> bytes:
        data = self._folds[key]
        if _is_built_in(key) or (self._record is not None and _is_unchanged(self._record)):
            return data
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._folds if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_built_in(key: str) -> bool:
    return key.partition(":")[2].startswith("matchlog.")


def _is_unchanged(record: bytes) -> bool:
    """Whether every recorded module is the same now. One that is not imported yet is compared by its file."""
    now = _modules()
    then = msgspec.msgpack.decode(record, type=dict[str, tuple[bytes, str]])
    return all((file, version) == (now.get(name) or (file, _version(file))) for name, (file, version) in then.items())


def _modules() -> dict[str, tuple[bytes, str]]:
    """The file of each imported module, and the version of it that was imported."""
    found = {}
    for name, module in sys.modules.copy().items():
        names = getattr(module, "__dict__", {})
        if isinstance(file := names.get("__file__"), str):
            spec = names.get("__spec__")
            if name not in _imported or _imported[name][0] is not spec:
                _imported[name] = (spec, path := os.fsencode(Path(file).absolute()), _version(path))
            found[name] = _imported[name][1:]
    return found


def _version(file: bytes) -> str:
    """A string that changes whenever the file does. If that is in doubt, a random one."""
    try:
        status = Path(os.fsdecode(file)).stat()
    except OSError:
        return os.urandom(8).hex()
    # A file that has changed since the process began may no longer hold the code that was imported from it.
    is_sure = status.st_ctime_ns < _process_start_ns()
    return f"{status.st_ino}/{status.st_size}/{status.st_ctime_ns}" if is_sure else os.urandom(8).hex()


@cache
def _process_start_ns() -> int:
    """When this process started. Off Linux it is 0, so that a user's folds are always rebuilt."""
    if sys.platform != "linux":
        return 0
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[_START_FIELD])
    return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
