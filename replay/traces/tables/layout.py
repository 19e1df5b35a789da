"""Text in rows and columns: find the separator and the header, and yield the cells."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, dropwhile, islice, pairwise, takewhile
from operator import methodcaller

from matchlog.classad.values import literal
from matchlog.errors import InputError, MatchlogError
from matchlog.replay.traces.tables.cells import is_missing
from matchlog.replay.traces.tables.columns import plain, stated_scale
from matchlog.textfile import MAX_LINE_CHARS, FilePath, read_lines

#: The line on which a row starts, and its cells.
Row = tuple[int, list[str]]

MAX_COLUMNS = 10_000
#: The first line of a table that was written for Excel.
SEPARATOR_HINT = re.compile(r'"?sep=(\W)"?\n', re.IGNORECASE)
#: In order of preference: the earlier ones are less likely to occur inside a cell.
_SEPARATORS = ("\t", "|", ";", ",", " ")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_OTHER_SEPARATOR = re.compile(r"""[A-Za-z]++([^\w "']{1,8})[A-Za-z]++(?:\1|$)""")
_UNIT_SEPARATOR = "\x1f"
_SAMPLE_ROWS = 60
_TOTALS = ("total", "totals", "grand total", "sum")
#: A table holds the values of these attributes, and not their expressions.
_EVALUATED = ("requirements", "rank")
_RULE = re.compile(r"\s*-{2,}(?: +-+)+\s*")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")
_VALUE = re.compile(r"[-+]?\d[-+\d.,:/T ]*")


@dataclass(frozen=True)
class Table:
    path: FilePath
    separator: str
    width: int
    #: The header's cells, or none if the first row is data.
    header: list[str]
    #: The line on which the header, or else the first row, starts.
    first_line: int
    #: Where each column starts, in a table that is aligned over a line of dashes.
    starts: tuple[int, ...] = ()
    #: What a cell that holds the separator is wrapped in, if anything.
    quote: str = '"'
    #: How many separators follow the header's last name, as one does in `sacct -p`.
    padding: int = 0

    @property
    def names(self) -> list[str]:
        return list(map(plain, self.header))

    @property
    def attributes(self) -> list[str]:
        """The header, as the lower-case names of ClassAd attributes."""
        return [re.sub(r"[^a-z0-9_]", "", name.lower()) for name in self.header]

    def scale(self, index: int, field: str) -> float | None:
        """The factor from a column's numbers to seconds or MiB, if its heading or a row of units gives one."""
        labels = [*self.header[index : index + 1], *self._units[index : index + 1]]
        return next(filter(None, (stated_scale(label, field) for label in labels)), None)

    @cached_property
    def _units(self) -> list[str]:
        """The row below the header, if it has no digits."""
        rows = [cells for _, cells in islice(self._all_cells(), 1, 2) if self.header]
        return [] if not rows or any(map(str.isdigit, "".join(rows[0]))) else rows[0]

    def _all_cells(self) -> Iterator[Row]:
        lines = islice(read_lines(self.path), self.first_line - 1, None)
        if self.starts:
            return _cut(lines, self.starts, self.first_line)
        return _split(lines, self.separator, self.quote, self.first_line, self.path)

    def cells(self) -> Iterator[Row]:
        """Each row of data, whatever its length."""
        names, units = self.names, self._units
        for line, cells in self._all_cells():
            # Files that were joined end to end repeat their header.
            is_header = names and plain(cells[0]) == names[0] and list(map(plain, cells[: len(names)])) == names
            is_total = cells[0].lower() in _TOTALS and "" in cells
            if not (is_header or is_total or cells == units):
                yield line, cells

    def rows(self) -> Iterator[Row]:
        """Each row of data. One of the wrong length is an error."""
        for line, cells in self.cells():
            if len(cells) < self.width or any(cells[self.width :]):
                cause = "it is cut off" if len(cells) < self.width else "quote any cell that holds the separator"
                raise InputError(f"this row has {len(cells)} cells, not {self.width}: {cause}", self.path, line)
            yield line, cells

    def ads(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line, and its cells as ClassAd text under `attributes`. A missing cell is left out."""
        names = [name if name.isidentifier() and name not in _EVALUATED else "" for name in self.attributes]
        for line, row in self.rows():
            pairs = zip(names, row, strict=False)
            yield line, {name: as_expression(cell) for name, cell in pairs if name and not is_missing(cell)}

    def index(self, column: str, field: str) -> int:
        """The index of the column that `--columns` gives by name or number."""
        if column.isdecimal() and len(column) < 9 and 1 <= int(column) <= self.width:
            return int(column) - 1
        if column in self.header:
            return self.header.index(column)
        if plain(column) and plain(column) in self.names:
            return self.names.index(plain(column))
        raise InputError(f"--columns {field}={column}: there is no such column; {self.outline()}", self.path)

    def outline(self) -> str:
        if not self.header:
            return f"the table has no header, so its columns are 1 to {self.width}"
        return f"the columns are {', '.join(name[:30] for name in self.header[:15])}{', ...' * (self.width > 15)}"


def as_expression(cell: str) -> str:
    if _PLAIN_NUMBER.fullmatch(cell):
        return cell.removesuffix(".0")
    return cell.lower() if cell.lower() in ("true", "false") else literal(cell)


def find_table(path: FilePath, start: str, is_known: Callable[[str], bool], separator: str | None) -> Table | None:
    """The table that a file starts with, below any title. `is_known` tells the headings that mark a header.

    The separator is the first that makes a header, or else the first that makes rows of one length.
    """
    if separator and not {"\n", "\r"}.isdisjoint(separator):
        raise MatchlogError("--separator cannot hold a line break")
    lines = start.split("\n")
    if hint := SEPARATOR_HINT.match(start):
        separator, lines[0] = separator or hint[1], ""
    if not separator and (aligned := _aligned(path, lines)):
        return aligned
    separators = [_SEPARATOR_NAMES.get(separator, separator)] if separator else [*_delimiters(lines), *_SEPARATORS]
    samples = [_Sample(path, lines, each) for each in separators]
    headed = (sample.under_header(is_known) for sample in samples)
    even = (sample.of_even_rows() for sample in samples if separator or sample.separator in _SEPARATORS)
    return next(filter(None, chain(headed, even)), None)


def _aligned(path: FilePath, lines: list[str]) -> Table | None:
    for number, (above, line) in enumerate(pairwise(lines[:_SAMPLE_ROWS]), 1):
        if _RULE.fullmatch(line):
            starts = (0, *(dashes.start() for dashes in list(re.finditer("-+", line))[1:]))
            return Table(path, " ", len(starts), _slices(above, starts), number, starts)
    return None


def _delimiters(lines: list[str]) -> list[str]:
    """Candidate separators from the first line, since `sacct --delimiter` can be any text."""
    found = _OTHER_SEPARATOR.match(next(filter(None, lines), ""))
    return [found[1]] if found and found[1].strip("\t;,") not in ("", "|") else []


class _Sample:
    """A file's first rows, as one separator splits them. Lines that it does not split are left out."""

    def __init__(self, path: FilePath, lines: list[str], separator: str) -> None:
        self.separator = separator
        self._path = path
        self._quote = _quote(lines, separator)
        rows: list[Row] = []
        with suppress(InputError):  # The sample may end inside a quoted cell.
            rows.extend(islice(_split(lines, separator, self._quote, 1, path), _SAMPLE_ROWS))
        self._rows = [row for row in rows if sum(map(bool, row[1])) > 1]

    def under_header(self, is_known: Callable[[str], bool]) -> Table | None:
        """A header has two known headings and no number or date."""

        def is_header(row: Row) -> bool:
            return not _has_value(row) and sum(map(is_known, set(row[1]))) >= 2

        rows = list(dropwhile(lambda row: not is_header(row), self._rows))
        # A title or a comment may name columns too, but fewer of them.
        headers = list(filter(is_header, takewhile(lambda row: not _has_value(row), rows)))
        if not headers:
            return None
        header = max(headers, key=lambda row: (not row[1][0].startswith("#"), sum(map(bool, row[1]))))
        below = [cells for line, cells in rows if line > header[0]]
        if self.separator == " " and below and len(below[0]) != len(header[1]):  # Any sentence has spaces.
            return None
        for line, cells in self._rows[: -len(rows)]:
            if len(cells) == len(header[1]) and all(cells) and sum(map(_is_value, cells)) >= 2:
                raise InputError(f"this row is above the header, which is on line {header[0]}", self._path, line)
        return self._table(header, is_header=True)

    def of_even_rows(self) -> Table | None:
        """Rows of one length that hold numbers or dates. A row of that length above them is their header."""
        rows = [row for row in self._rows if not (row[1][0].startswith("#") and _has_value(row))]
        data = list(dropwhile(lambda row: not _has_value(row), rows))
        if len({len(cells) for _, cells in data[:3]}) != 1:
            return None
        header = next((row for row in rows[: -len(data)] if len(row[1]) == len(data[0][1])), None)
        return self._table(header or data[0], is_header=header is not None)

    def _table(self, first: Row, is_header: bool) -> Table:
        line, cells = first
        if not is_header:
            return Table(self._path, self.separator, len(cells), [], line, quote=self._quote)
        padding = next(index for index, name in enumerate(reversed(cells)) if name)
        header = cells[: len(cells) - padding]
        return Table(self._path, self.separator, len(header), header, line, quote=self._quote, padding=padding)


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _has_value(row: Row) -> bool:
    return any(map(_is_value, row[1]))


def _quote(lines: list[str], separator: str) -> str:
    if separator == " " and any(" '" in line for line in lines) and not any('"' in line for line in lines):
        return "'"  # As LAPIS has it.
    if separator in (" ", ",", ";", "\t"):
        return '"'
    # sacct never quotes, so a quote in its output is part of a name.
    return '"' if separator == "|" and any(line.startswith('"') and '"|' in line for line in lines[:5]) else ""


def _split(lines: Iterable[str], separator: str, quote: str, first_line: int, path: FilePath) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    if len(separator) > 1:  # The csv module takes only one character.
        lines = map(methodcaller("replace", separator, _UNIT_SEPARATOR), lines)
        separator = _UNIT_SEPARATOR
    reader = csv.reader(
        (f"{line.strip() if separator == ' ' else line}\n" for line in lines),
        delimiter=separator,
        skipinitialspace=separator != "\t",
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
    )
    line = first_line
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            if any(cells) and not (cells[0].startswith(("#", "```")) and not any(cells[1:])):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"this row cannot be split ({error})", path, line) from None


def _cut(lines: Iterable[str], starts: tuple[int, ...], first_line: int) -> Iterator[Row]:
    for number, line in enumerate(lines, first_line):
        if line.strip() and not _RULE.fullmatch(line):
            yield number, _slices(line, starts)


def _slices(line: str, starts: tuple[int, ...]) -> list[str]:
    return [line[start:end].strip() for start, end in pairwise([*starts, None])]
