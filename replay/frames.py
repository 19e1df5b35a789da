"""Data frames of any library, through Narwhals, which is imported only when a frame is read or made."""

from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, Literal

from matchlog.errors import MatchlogError, MissingExtra

Library = Literal["pandas", "polars", "pyarrow"]
#: One of that library's: a `DataFrame`, or Arrow's `Table`.
Frame = Any


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def read_frame(frame: Frame) -> tuple[list[object], Iterator[tuple[object, ...]]]:
    """Its headings and its rows. A pandas index that has a name is a column."""
    narwhals = _narwhals()
    try:
        wrapped = narwhals.from_native(frame)
        index = narwhals.maybe_get_index(wrapped)
        if index is not None and any(name not in (None, *wrapped.columns) for name in index.names):
            wrapped = narwhals.from_native(frame.reset_index())
        table = wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped
    except (TypeError, ValueError, narwhals.exceptions.NarwhalsError) as error:
        raise MatchlogError(f"the data frame cannot be read: {error}") from None
    return table.columns, table.iter_rows()


def make_frame(rows: Iterable[Mapping[str, object]], library: Library) -> Frame:
    """A frame with a column for each key of any row."""
    if library not in ("pandas", "polars", "pyarrow"):
        raise MatchlogError(f"a data frame is made by pandas, polars or pyarrow, not {library!r}")
    narwhals = _narwhals()
    columns: dict[str, list[object]] = {}
    for number, row in enumerate(rows):
        for name in row:
            if name not in columns:
                columns[name] = [None] * number
        for name, column in columns.items():
            column.append(row.get(name))
    try:
        return narwhals.from_dict(
            dict(zip(columns, map(_of_one_type, columns.values()), strict=True)), backend=library
        ).to_native()
    except ModuleNotFoundError:
        raise MatchlogError(
            f"{library} is not installed: install it, or name another, as in to_frame('polars')"
        ) from None


def _of_one_type(column: list[Any]) -> list[Any]:
    """Polars and Arrow refuse a column of mixed types."""
    types = set(map(type, column)) - {type(None)}
    if len(types) < 2:
        return column
    convert = float if types == {int, float} else str
    return [None if value is None else convert(value) for value in column]


def _narwhals() -> ModuleType:
    try:
        import narwhals
    except ModuleNotFoundError:
        raise MissingExtra("a data frame", "frames") from None
    return narwhals
