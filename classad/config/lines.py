"""Splits a file into statements as HTCondor does, and keeps each one's file and line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from matchlog.classad.errors import ParseError
from matchlog.classad.syntax import from_old_syntax, parse_expression


class Line(NamedTuple):
    """One statement, with the number of the line on which it starts."""

    text: str
    path: str
    number: int
    indent: int | None = None  # None unless the statement is one line of the file

    def error(self, cause: str) -> ParseError:
        return ParseError(cause, self.path, self.number)

    def warning(self, cause: str) -> str:
        return str(self.error(cause))


@dataclass(frozen=True, slots=True)
class Assignment:
    """One `NAME = text`, before expansion. What a template assigns has the place of its `use` line."""

    name: str
    text: str
    path: str | None = None
    line: int | None = None
    column: int | None = None
    template: str | None = None

    def error(self, cause: str) -> ParseError:
        return ParseError(cause, self.path, self.line)

    def expression(self, expanded: str) -> str:
        """The expanded text as a new-syntax expression, checked."""
        text = from_old_syntax(expanded)
        try:
            parse_expression(text)
        except ParseError as error:
            is_as_written = text == self.text and self.column is not None
            column = (self.column or 0) + (error.column or 1) - 1 if is_as_written else None
            near = f", at character {error.column} of {excerpt(text)}" if error.column and not is_as_written else ""
            cause = f"{self.name} is not an expression: {error.cause}{near}"
            raise ParseError(cause, self.path, self.line, column) from None
        return text


@contextmanager
def blame(path: str | None, line: int | None) -> Iterator[None]:
    """Add this file and line to any `ParseError` that has none yet."""
    try:
        yield
    except ParseError as error:
        if error.path is not None:
            raise
        raise ParseError(error.cause, path, line) from None


def excerpt(text: str) -> str:
    """A user's text, short and on one line, for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def join_lines(physical: Iterable[str], path: str) -> Iterator[Line]:
    """Trim lines, join those that end in a backslash, and drop blank lines and comments."""
    parts: list[str] = []
    first = 0
    for number, raw in enumerate(physical, 1):
        text = raw.strip()
        is_comment = text.startswith("#")
        if not parts:
            if is_comment:
                continue
            first = number
        parts.append("" if is_comment else text.removesuffix("\\"))
        if not text.endswith("\\"):
            if joined := "".join(parts):
                yield Line(joined, path, first, len(raw) - len(raw.lstrip()) if number == first else None)
            parts = []
    if joined := "".join(parts):
        yield Line(joined, path, first)
