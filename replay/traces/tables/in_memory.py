"""Rows or a data frame, written as CSV, so that the readers of files apply the very same rules to them."""

import csv
import dataclasses
import io
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self, cast

from msgspec import Struct
from msgspec.structs import asdict

from matchlog.errors import InputError, MatchlogError
from matchlog.replay.frames import Frame, read_frame
from matchlog.replay.traces.tables.columns import stated_unit

#: How missing values print.
_NULLS = ("None", "nan", "NaT", "<NA>")


class TableInMemory(Struct, frozen=True):
    #: What messages call it.
    name: str
    has_header: bool
    text: bytes

    @classmethod
    def of_frame(cls, frame: Frame) -> Self:
        headings, rows = read_frame(frame)
        is_numbered = all(isinstance(heading, int) for heading in headings)
        return cls._of("data frame", [] if is_numbered else headings, rows)

    @classmethod
    def of_rows(cls, given: Sequence[object]) -> Self:
        """Each row has named fields, or else all are plain sequences, whose meaning `columns` gives by position."""
        rows = [_with_names(row, number) for number, row in enumerate(given)]
        named = [row for row in rows if isinstance(row, Mapping)]
        if not named:
            return cls._of("rows", [], rows)
        if len(named) < len(rows):
            raise MatchlogError("some rows have named fields and some do not: give all in one way")
        headings = list({heading: None for row in named for heading in row})
        return cls._of("rows", headings, ([row.get(heading) for heading in headings] for row in named))

    @classmethod
    def _of(cls, name: str, headings: Sequence[object], rows: Iterable[Iterable[object]]) -> Self:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        header = [_cell(heading) for heading in headings]
        writer.writerows([header] if header else [])
        start = text.tell()
        # A timedelta is written in seconds, and says so where its heading says otherwise.
        units = {index: "s" for index, heading in enumerate(header) if stated_unit(heading, "run")}
        writer.writerows([_cell(value, units.get(index, "")) for index, value in enumerate(row)] for row in rows)
        if text.tell() == start:
            raise InputError("there are no jobs", name)
        return cls(name, bool(header), text.getvalue().encode(errors="backslashreplace"))

    @contextmanager
    def as_file(self) -> Iterator[str]:
        """The path of a temporary file. An error in reading it names the row."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.text)
            file.flush()
            try:
                yield file.name
            except InputError as error:
                if error.path != file.name:
                    raise
                row = (error.line or 0) - 1 - self.has_header
                raise InputError(error.cause, self.name if row < 0 else _place(self.name, row)) from None


def _place(name: str, row: int) -> str:
    return f"{name}, row {row} (counting from 0)"


def _with_names(row: Any, number: int) -> Any:
    """The row as a mapping, if its fields have names."""
    if isinstance(row, Struct):
        return asdict(row)
    if dataclasses.is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if hasattr(row, "_asdict"):
        return row._asdict()
    if names := getattr(getattr(row, "dtype", None), "names", None):  # A row of NumPy's structured array.
        return {name: row[name] for name in names}
    if hasattr(row, "keys"):
        return dict(row)
    if isinstance(row, str | bytes) or not isinstance(row, Iterable):
        raise InputError(f"a row is a dict, a dataclass or a tuple, not {row!r:.60}", _place("rows", number))
    return row


def _cell(value: object, unit: str = "") -> str:
    if isinstance(value, str):
        return " ".join(value.splitlines())  # So each row is one line.
    if type(value).__name__ == "timedelta64":  # NumPy's, which is not loaded for this. NaT becomes None.
        value = cast(Any, value).astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}{unit}"
    if isinstance(value, float) and value == math.inf:
        return "unlimited"
    # pandas keeps whole numbers as floats in a column that has a gap.
    return "" if (text := str(value)) in _NULLS else _cell(text.removesuffix(".0"))
