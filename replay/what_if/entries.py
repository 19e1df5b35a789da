"""The values of a TOML file, each of which knows its place, so that an error can name the line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from matchlog.errors import InputError
from matchlog.textfile import FilePath, open_text
from matchlog.words import listed, suggestion

MAX_CHARS = 2**18

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    value: object
    #: The file, or the option, that gave it. Only a file has `lines`.
    source: str
    lines: tuple[str, ...] = ()
    #: The keys and indexes that lead to it.
    keys: tuple[str | int, ...] = ()

    @classmethod
    def of_file(cls, path: FilePath) -> "Entry":
        with open_text(path) as file:
            text = file.read(MAX_CHARS + 1)
        if len(text) > MAX_CHARS:
            raise InputError(f"the file is longer than {MAX_CHARS:,} characters", path)
        lines = tuple(text.rstrip("\n").split("\n"))
        try:
            return cls(tomllib.loads(text), str(path), lines)
        except (ValueError, RecursionError) as error:
            # Before Python 3.14 the place is only in the message.
            cause, _, place = str(error).partition(" (at ")
            line = int(found[0]) if (found := re.search(r"\d+", place)) else len(lines)
            raise InputError(f"this is not TOML: {cause[:1].lower()}{cause[1:]}", path, line) from None

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.keys) if isinstance(key, str)), "it")

    @property
    def line(self) -> int | None:
        """tomllib keeps no places, so this finds the shortest start of the file that has the entry."""
        if not self.lines:
            return None
        return bisect_left(range(len(self.lines)), True, key=self._is_within)

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.source, self.line)

    def read(self, kind: type[T], described: str) -> T:
        try:
            return msgspec.convert(self.value, kind)
        except msgspec.ValidationError:
            raise self.error(f"{self.name} must be {described}, not {self.value!r:.60}") from None

    def table(self, example: str, known: Collection[str] | None = None) -> dict[str, "Entry"]:
        if not isinstance(self.value, Mapping):
            raise self.error(f"{self.name} must be a table such as {example}, not {self.value!r:.60}")
        entries = {str(key): self._child(str(key), value) for key, value in self.value.items()}
        for key, entry in entries.items():
            if known is not None and key not in known:
                choices = listed(list(known), len(known))
                raise entry.error(f"unknown key {key!r}{suggestion(key, known)}: the keys here are {choices}")
        return entries

    def items(self) -> list["Entry"]:
        """The entries of an array. Anything else counts as an array of one."""
        if not isinstance(self.value, list | tuple):
            return [self]
        return [self._child(index, value) for index, value in enumerate(self.value)]

    def flattened(self, example: str) -> dict[str, "Entry"]:
        """A table whose keys may have dots, as `group_cms.prod` has. Without quotes, TOML nests those."""
        flat: dict[str, Entry] = {}
        for key, entry in self.table(example).items():
            if isinstance(entry.value, Mapping):
                flat |= {f"{key}.{rest}": inner for rest, inner in entry.flattened(example).items()}
            else:
                flat[key] = entry
        return flat

    def _child(self, key: str | int, value: object) -> "Entry":
        return replace(self, value=value, keys=(*self.keys, key))

    def _is_within(self, number: int) -> bool:
        """Whether that many lines have the entry. They may end inside an array or a string."""
        for ending in ("", "\n]", '"""', "'''", '"""}', "'''}", '"""}]', "'''}]"):
            with suppress(tomllib.TOMLDecodeError):
                value: Any = tomllib.loads("\n".join(self.lines[:number]) + ending)
                try:
                    for key in self.keys:
                        value = value[key]
                except LookupError:
                    return False
                return True
        return self._is_within(number + 1)
