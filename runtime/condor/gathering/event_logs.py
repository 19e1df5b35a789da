"""Copies the new events of a schedd's event log, across its rotations and without secrets."""

import hashlib
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from os import fstat
from pathlib import Path
from typing import BinaryIO

from matchlog.runtime.condor.privacy import scrubbed_reason, without_secrets

_ADDRESS = re.compile(r"<\[?([^<>?\]]+)\]?:\d+")
_ROTATED = re.compile(r"(\.(old|\d+))?")
_END = b"...\n"
_HEADING = re.compile(rb"(\d{3}) \(-?\d+\.-?\d+\.-?\d+\) ")
#: Free text (8), which is also the header that rotation rewrites, and changes to any attribute (33 and 34).
_LEFT_OUT = (b"008", b"033", b"034")
_ATTRIBUTE = re.compile(r"(\s*)([\w.]+) = (.*)")


def is_this_host(address: str) -> bool:
    """Whether a daemon's address is one of this host's. Another host's paths may name other files here."""
    if not (found := _ADDRESS.match(address)):
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in found[1] else socket.AF_INET) as unconnected:
            unconnected.bind((found[1], 0))
    except OSError:
        return False
    return True


class NewEvents:
    """The whole events that follow `cursor`, which is the place and digest of the last one that was copied."""

    def __init__(self, path: Path, cursor: str, files: ExitStack) -> None:
        paths = [each for each in path.parent.iterdir() if _is_rotation(each, path)]
        self._files: list[BinaryIO] = [files.enter_context(each.open("rb")) for each in paths]
        self._files.sort(key=lambda file: (fstat(file.fileno()).st_mtime_ns, file.name == str(path)))
        last = next((index for index, file in enumerate(self._files) if _seek_past(file, cursor)), None)
        #: Whether rotation has removed the last event that was copied, and so perhaps later ones.
        self.has_gap = bool(cursor) and last is None
        del self._files[: last or 0]
        self.cursor = cursor
        self.count = 0

    def __iter__(self) -> Iterator[str]:
        for file in self._files:
            lines: list[bytes] = []
            for line in file:
                lines.append(line)
                if line == _END:
                    event, lines = b"".join(lines), []
                    if (heading := _HEADING.match(event)) and heading[1] not in _LEFT_OUT:
                        self.cursor = f"{file.tell() - len(event)} {len(event)} {hashlib.sha256(event).hexdigest()}"
                        self.count += 1
                        yield "".join(map(_public_line, event.decode(errors="replace").splitlines()))


def _is_rotation(other: Path, path: Path) -> bool:
    return other.name.startswith(path.name) and bool(_ROTATED.fullmatch(other.name, len(path.name))) and other.is_file()


def _seek_past(file: BinaryIO, cursor: str) -> bool:
    """If the file has the cursor's event, go to its end."""
    if not cursor:
        return False
    offset, size, digest = cursor.split()
    file.seek(int(offset))
    if hashlib.sha256(file.read(int(size))).hexdigest() == digest:
        return True
    file.seek(0)
    return False


def _public_line(line: str) -> str:
    if attribute := _ATTRIBUTE.fullmatch(line):
        indent, name, text = attribute.groups()
        shown = without_secrets({name.lower(): text})
        return f"{indent}{name} = {shown[name.lower()]}\n" if shown else ""
    return line[: len(line) - len(line.lstrip())] + scrubbed_reason(line) + "\n"
