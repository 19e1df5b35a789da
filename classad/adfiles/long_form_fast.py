"""A fast path for long-form dumps: one regular expression reads each ad that has a known sequence of attributes."""

import re
from collections.abc import Callable
from itertools import compress

from matchlog.classad.adfiles.attributes import PLAIN, Attribute, is_plain
from matchlog.classad.adfiles.buffer import AD_END

#: Compiling a layout costs about as much as reading this many ads line by line.
ADS_PER_COMPILATION = 256
_SAMPLE_EVERY = 8
_MAX_COMPILATIONS = 32
_MAX_WATCHED = 64
_MAX_READY = 8

_SIMPLE_NAME = re.compile(r"\w+ *=").match

#: An ad, its banner, and the offset after that or after its blank line.
Found = tuple[dict[str, str], str | None, int]


class _Layout:
    """Ads with the same names in the same order."""

    def __init__(self, lines: list[str], texts: dict[str, str]) -> None:
        self.missed = 0
        self._lines = lines
        self._texts = texts.copy()
        self._samples: list[str] = []
        #: For each line that has been seen to vary, whether it is a literal that ads seldom share.
        self._is_unique: dict[int, bool] = {}

    def note(self, lines: list[str]) -> None:
        self.missed += 1
        if self.missed % _SAMPLE_EVERY == 0 or self.missed == ADS_PER_COMPILATION:
            self._samples.append("\n".join(lines))

    def compile(self) -> None:
        """Widen the pattern to cover the samples."""
        parts = []
        columns = zip(self._lines, *(sample.split("\n") for sample in self._samples), strict=True)
        for index, column in enumerate(columns):
            start, distinct = f"{column[0].partition('=')[0]}=", set(column)
            if len(distinct) > 1:
                are_literals = all(is_plain(line.removeprefix(f"{start} ")) for line in distinct)
                self._is_unique[index] = are_literals and self._is_unique.get(index, 2 * len(distinct) > len(column))
            if index not in self._is_unique:
                parts.append(re.escape(column[0]))
            else:
                parts.append(f"{start} ((?>{PLAIN}))" if self._is_unique[index] else f"({start}.*+)")
        self._match = re.compile("\n".join(parts) + AD_END.pattern).match
        self._unique = [is_unique for _, is_unique in sorted(self._is_unique.items())]
        self._shared = [not is_unique for is_unique in self._unique]
        self._unique_keys = [key for index, key in enumerate(self._texts) if self._is_unique.get(index)]
        self.missed, self._samples = 0, []

    def read(self, text: str, start: int, attribute: Callable[[str], Attribute]) -> Found | None:
        if not (found := self._match(text, start)):
            return None
        texts, groups = self._texts.copy(), found.groups()
        texts.update(zip(self._unique_keys, compress(groups, self._unique), strict=True))
        texts.update(map(attribute, compress(groups, self._shared)))
        return (texts, groups[-1], found.end()) if len(texts) == len(self._texts) else None


class Layouts:
    """The layouts seen so far. `attribute` reads one line, and for a bad one returns a name that no ad has."""

    def __init__(self, attribute: Callable[[str], Attribute]) -> None:
        self._attribute = attribute
        self._watched: dict[tuple[str, ...], _Layout] = {}
        self._ready: list[_Layout] = []
        self._compilations = 0

    def learn(self, lines: list[str], texts: dict[str, str]) -> None:
        """Take note of an ad that had to be read line by line, and has one line for each attribute."""
        if self._compilations == _MAX_COMPILATIONS:
            return
        if (layout := self._watched.get(names := tuple(texts))) is None:
            if len(self._watched) == _MAX_WATCHED or not all(_SIMPLE_NAME(line) for line in lines):
                return
            layout = self._watched[names] = _Layout(lines, texts)
        layout.note(lines)
        if layout.missed == ADS_PER_COMPILATION:
            layout.compile()
            self._compilations += 1
            self._ready = [layout, *(other for other in self._ready if other is not layout)][:_MAX_READY]

    def read(self, text: str, start: int) -> Found | None:
        """The ad at that offset. None if it is bad or its layout is new."""
        for layout in self._ready:
            if found := layout.read(text, start, self._attribute):
                return found
        return None
