"""A buffer over a file that tracks lines and columns, so that no reader holds more than one ad's text."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TextIO, TypeVar

from matchlog.classad.ad import Ad
from matchlog.classad.errors import ParseError
from matchlog.textfile import MAX_LINE_CHARS, FilePath

MAX_AD_CHARS = MAX_LINE_CHARS
BLOCK_CHARS = 2**16
#: The end of an ad's last line in the long form, and then a blank line or a history's banner.
AD_END = re.compile(r"\n(\*\*\*.*+)?\n")

Item = TypeVar("Item")


class PlacedAd(NamedTuple):
    """An ad, the line on which it starts, and the `*** ...` line that follows it in a history file."""

    ad: Ad
    line: int
    banner: str | None = None


class Unfinished(Exception):
    """The text ends before the ad does."""


class BadText(Exception):
    """A syntax error, at an offset into the text being read."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        self.cause = cause
        self.offset = offset


class Source:
    """`text[at:]` is what has been read but not used. It starts on line `line` of the file."""

    def __init__(self, file: TextIO, path: FilePath) -> None:
        self.path = path
        self.text = ""
        self.at = 0
        self.line = 1
        self._file = file
        self._columns_dropped = 0  # Of the first line in `text`.
        self._ended = False
        self._read_more()

    def skip(self, pattern: re.Pattern[str]) -> bool:
        if len(self.text) - self.at < BLOCK_CHARS:
            self._read_more()
        if found := pattern.match(self.text, self.at):
            self._advance(found.end())
        return found is not None

    def take(self, read: Callable[[str, int], tuple[Item, int]]) -> Item:
        """Consume one item. `read(text, start)` returns it and its end, or raises `BadText` or `Unfinished`."""
        while True:
            try:
                item, end = read(self.text, self.at)
                self._advance(end)
                return item
            except BadText as fault:
                raise self.error(fault.cause, fault.offset) from None
            except Unfinished:
                if len(self.text) - self.at > MAX_AD_CHARS:
                    raise self.error(f"this ad does not end within {MAX_AD_CHARS:,} characters", self.at) from None
                if not self._read_more():
                    cause = "the file ends inside this ad: it is truncated, or a quote or bracket is not closed"
                    raise self.error(cause, self.at) from None

    def items(
        self, between: re.Pattern[str], read: Callable[[str, int], tuple[Item, int]]
    ) -> Iterator[tuple[Item, int]]:
        """Yield each item that `read` finds, with its line."""
        while True:
            if self.skip(between):
                continue
            if self.at == len(self.text):
                return
            line = self.line
            yield self.take(read), line

    def line_batches(self) -> Iterator[tuple[list[str], int]]:
        """Yield the remaining lines in batches, each with the number of its first line.

        A batch stops after an `AD_END`, and the caller may then move on past any ads that end in one.
        """
        while True:
            ad_end = AD_END.search(self.text, self.at)
            stop = ad_end.end() if ad_end else len(self.text)
            *lines, rest = self.text[self.at : stop].split("\n")
            if len(lines[0] if lines else rest) > MAX_LINE_CHARS:
                raise self.error(f"the line is longer than {MAX_LINE_CHARS:,} characters", self.at)
            self.line += len(lines)
            self.at = stop - len(rest)
            yield lines, self.line - len(lines)
            if not ad_end and not self._read_more():
                break
        if rest:
            yield [rest], self.line

    def ends_within(self, line: int) -> bool:
        """Whether this is the file's last line, and has no ending."""
        return self._ended and line == self.line and self.at < len(self.text) and "\n" not in self.text[self.at :]

    def error(self, cause: str, offset: int) -> ParseError:
        return ParseError(cause, self.path, self.line + self.text.count("\n", self.at, offset), self._column(offset))

    def _column(self, offset: int) -> int:
        newline = self.text.rfind("\n", 0, offset)
        return offset - newline + (self._columns_dropped if newline < 0 else 0)

    def _advance(self, offset: int) -> None:
        self.line += self.text.count("\n", self.at, offset)
        self.at = offset

    def _read_more(self) -> bool:
        # The unused text at least doubles, so that trying a long ad again and again takes linear time.
        block = "" if self._ended else self._file.read(BLOCK_CHARS + len(self.text) - self.at)
        self._ended = not block
        if block:
            self._columns_dropped = self._column(self.at) - 1
            self.text, self.at = self.text[self.at :] + block, 0
        return not self._ended
