"""The folder that `gather` fills. A run that is cut short, even by a crash, loses nothing and repeats nothing."""

import fcntl
import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from matchlog.errors import InputError

_STATE = ".gathered"


class _State(msgspec.Struct):
    #: For each file that grows, how far its source has been read.
    cursors: dict[str, str] = {}
    #: The file that is being added to, and its size before.
    unfinished: tuple[str, int] | None = None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = self._read_state()
        self._undo_unfinished()

    def cursor(self, name: str) -> str:
        """Where the last `append` to that file stopped, or an empty string if there is no such file."""
        return self._state.cursors.get(name, "") if (self.path / name).exists() else ""

    def append(self, name: str, texts: Iterable[str], cursor: Callable[[], str]) -> None:
        """Add to a compressed file and move its cursor: both, or neither. `cursor` is called after the last text."""
        path = self.path / name
        self._state.unfinished = name, path.stat().st_size if path.exists() else 0
        self._save_state()
        try:
            _write(path, texts, "ab")
            self._state = _State(self._state.cursors | {name: cursor()})
        finally:
            self._undo_unfinished()

    def replace(self, name: str, texts: Iterable[str]) -> None:
        path = self.path / name
        path.parent.mkdir(exist_ok=True)
        _write(partial := path.with_name(f".{path.name}"), texts, "wb")
        partial.replace(path)

    def _read_state(self) -> _State:
        path = self.path / _STATE
        if not path.exists():
            if any(each.name != f".{_STATE}" for each in self.path.iterdir()):
                raise InputError("this folder has files that gather did not write: name a new one", self.path)
            return _State()
        try:
            return msgspec.json.decode(path.read_bytes(), type=_State)
        except msgspec.DecodeError:
            raise InputError("this is damaged, so what was gathered is not known: name a new folder", path) from None

    def _undo_unfinished(self) -> None:
        if self._state.unfinished is not None:
            name, size = self._state.unfinished
            if size:
                os.truncate(self.path / name, size)
            else:
                (self.path / name).unlink(missing_ok=True)
            self._state.unfinished = None
        self._save_state()

    def _save_state(self) -> None:
        self.replace(_STATE, [msgspec.json.encode(self._state).decode()])


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    """The folder, made if it is new, and locked against another run."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield Folder(path)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        raise InputError("another gather is writing to this folder", path) from None
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", error.filename or path) from None


def _write(path: Path, texts: Iterable[str], mode: str) -> None:
    with path.open(mode) as file:
        chunks = (text.encode(errors="replace") for text in texts)
        if path.suffix == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
                compressed.writelines(chunks)
        else:
            file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
