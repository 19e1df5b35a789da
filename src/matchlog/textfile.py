"""Opens users' text files, which may be compressed, with limits on their size."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from matchlog.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_LINE_CHARS = 16 * 2**20
#: Real data does not compress this well: only a short line that repeats without change does.
MAX_COMPRESSION_RATIO = 250
_COMPRESSION_ALLOWANCE_BYTES = 4 * 2**20
_BLOCK_CHARS = 2**16

FilePath = str | PathLike[str]
#: What becomes of a byte that is not UTF-8: the text `\xf6`, or a character that encodes back to the byte.
Errors = Literal["backslashreplace", "surrogateescape"]


class _Compressed(io.BufferedReader):
    """A file with no name, since xopen trusts a name's suffix over the content."""

    name = ""

    def readinto(self, buffer: "WriteableBuffer") -> int:
        """Short reads keep the file's position close to what has been decompressed."""
        return self.readinto1(memoryview(buffer)[: io.DEFAULT_BUFFER_SIZE])


class _Decompressed(io.RawIOBase):
    """A file's decompressed content. Reading fails past `MAX_COMPRESSION_RATIO`."""

    def __init__(self, file: io.FileIO, path: FilePath) -> None:
        from xopen import xopen

        self._file, self._path, self._size = file, path, 0
        self._content = xopen(_Compressed(file), "rb", threads=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            data = self._content.read(len(view := memoryview(buffer)))
        except EOFError:
            raise InputError("the compressed data ends early: the file is truncated", self._path) from None
        except Exception as error:  # Each decompressor has its own class of error.
            raise InputError(f"the data is damaged ({error})", self._path) from None
        view[: len(data)] = data
        self._size += len(data)
        excess = self._size - _COMPRESSION_ALLOWANCE_BYTES
        if self._file.seekable() and excess > MAX_COMPRESSION_RATIO * self._file.tell():
            cause = f"this unpacks to over {MAX_COMPRESSION_RATIO} times its size: if you trust it, unpack it first"
            raise InputError(cause, self._path)
        return len(data)


@contextmanager
def open_text(path: FilePath, errors: Errors = "backslashreplace") -> Iterator[TextIO]:
    """Open a text file, which may be compressed. Any failure to read it, also inside the block, is an `InputError`."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            content = io.BufferedReader(_Decompressed(file, path), _BLOCK_CHARS)
            start = content.peek()[:1024]
            encoding = json.detect_encoding(start)  # UTF-8, unless a byte order mark says otherwise.
            if b"\0" in start and encoding not in ("utf-16", "utf-32"):
                raise InputError("this is a binary file, not text", path)
            yield io.TextIOWrapper(content, encoding, errors)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None


def read_lines(path: FilePath, errors: Errors = "backslashreplace") -> Iterator[str]:
    """Stream a file's lines, without their endings."""
    with open_text(path, errors) as file:
        unfinished, count = "", 0
        while block := file.read(_BLOCK_CHARS + len(unfinished)):
            *lines, unfinished = (unfinished + block).split("\n")
            if len(lines[0] if lines else unfinished) > MAX_LINE_CHARS:
                raise InputError(f"the line is longer than {MAX_LINE_CHARS:,} characters", path, count + 1)
            count += len(lines)
            yield from lines
        if unfinished:
            yield unfinished


def read_start(path: FilePath) -> str:
    """The first part of a file: enough to recognise its format."""
    with open_text(path) as file:
        return file.read(_BLOCK_CHARS)
