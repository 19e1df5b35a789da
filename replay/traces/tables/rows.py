"""Jobs from the rows of any table, given which column holds which field."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import UTC
from typing import TypeVar

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import NO_RUN_TIME, NO_SUBMIT_TIME, JobRecord, Note
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.columns import (
    UNITS,
    Columns,
    field_headed,
    field_named,
    parse_columns,
    with_cells,
    words_of,
)
from matchlog.replay.traces.tables.dates import Dates
from matchlog.replay.traces.tables.layout import Row, Table
from matchlog.replay.traces.tables.numerals import NumberFormat
from matchlog.replay.traces.tables.repeated_hour import TIME_FIELDS, RepeatedHour
from matchlog.words import listed

_MAX_NAMED = 50
_DIGIT = re.compile(r"\d")

Value = TypeVar("Value")


def read(table: Table, context: ReadContext) -> Iterator[JobRecord]:
    layout = ColumnMap(table, fields_in(dict(enumerate(table.header))), context)
    layout.name_unused(range(len(table.header)))
    is_like_sacct = table.separator == "|" and not table.header
    return map(layout.record, _without_steps(table.rows(), layout) if is_like_sacct else table.rows())


def fields_in(headings: dict[int, str]) -> dict[str, int]:
    """Each field's column: the first that has the field's name, else the first whose heading means the same."""
    found: dict[str, int] = {}
    for field_of in field_named, field_headed:
        for index, heading in headings.items():
            if field := field_of(heading):
                found.setdefault(field, index)
    return found


def overruled_by(columns: Columns) -> set[str]:
    """The fields that no heading may give, since `--columns` does."""
    gives_run = columns.names.get("end") or columns.names.get("cpu_time")
    return {*columns.names, *(["run"] if gives_run else [])}


def name_inferred(headings: dict[str, str], with_units: Container[str], context: ReadContext) -> None:
    """Say how each field's heading was understood, unless it is the field's own name."""
    inferred = []
    for field, heading in headings.items():
        if _is_inferred(heading, field):
            lacks_unit = field in UNITS and field not in with_units and field not in TIME_FIELDS
            unit = f" in {'MiB' if field == 'memory' else 'seconds'}" * lacks_unit
            inferred.append(f"{heading[:40]} as {field}{unit}")
    if inferred:
        context.assume(f"Columns are read by their headings: {', '.join(inferred)}. --columns overrides that.")


def name_unused(headings: list[str], context: ReadContext) -> None:
    if headings:
        context.assume(f"Columns that are not used: {listed([heading[:40] for heading in headings], _MAX_NAMED)}.")


def _is_inferred(heading: str, field: str) -> bool:
    return field_headed(heading) == field != field_named(heading)


def _without_steps(rows: Iterator[Row], layout: "ColumnMap") -> Iterator[Row]:
    """`sacct --noheader` follows job 12 with its steps, such as 12.batch and 12.0."""
    last_job = None
    for row in rows:
        job, dot, _ = layout.text(row, "id").partition(".")
        if not dot:
            last_job = job
        if not dot or job != last_job:
            yield row


class ColumnMap:
    """Where a table keeps each field: where its header says, unless `--columns` says otherwise.

    The `standard` fields are in columns that the file's format defines.
    """

    def __init__(
        self, table: Table, found: dict[str, int], context: ReadContext, standard: Container[str] = ()
    ) -> None:
        columns = parse_columns(context.options.columns)
        given = {field: table.index(name, field) for field, name in columns.names.items() if name}
        self._for_policies = {field: table.index(name, field) for field, name in columns.for_policies.items()}
        overruled = overruled_by(columns)
        kept = {field: index for field, index in found.items() if field not in overruled}
        self.places = {field: index for field, index in kept.items() if index not in given.values()} | given
        #: The times of the last row that `record` read.
        self.times_ms: dict[str, int] = {}
        self._table = table
        self._context = context
        self._time_fields = [field for field in TIME_FIELDS if field in self.places]
        is_utc = any("utc" in words_of(self._heading(field)) for field in self._time_fields)
        self._dates = Dates(table.path, context, UTC if is_utc else None)
        self._repeated_hour = RepeatedHour(table.path, context)
        stated = {field: table.scale(index, field) for field, index in self.places.items()}
        self._scales = {field: scale for field, scale in stated.items() if scale} | columns.scales
        headed = (field for field in self.places if field not in given and field not in standard)
        name_inferred({field: self._heading(field) for field in headed}, self._scales, context)
        self._numerals = NumberFormat(table, columns.decimal_mark)
        fields = self.places.keys()
        if "submit" not in fields:
            context.remedies[NO_SUBMIT_TIME] = f"name its column, as in --columns submit=1,run=2 ({table.outline()})"
        if not fields & {"run", "cpu_time"} and not ("end" in fields and fields & {"start", "wait"}):
            context.remedies[NO_RUN_TIME] = (
                f"give --columns run=NAME, or start and end, or cpu_time for core-seconds ({table.outline()})"
            )

    def name_unused(self, indexes: Iterable[int]) -> None:
        """Tell the user which of those columns the replay does not use."""
        used = {index for field, index in self.places.items() if field != "partition"} | {*self._for_policies.values()}
        header = self._table.header
        name_unused([header[index] for index in indexes if index not in used and header[index]], self._context)

    def _heading(self, field: str) -> str:
        index = self.places[field]
        return self._table.header[index] if self._table.header else f"column {index + 1}"

    def text(self, row: Row, field: str) -> str:
        index = self.places.get(field)
        return "" if index is None else row[1][index]

    def value(self, row: Row, field: str, parse: Callable[[str], Value | None]) -> Value | None:
        if (index := self.places.get(field)) is None or cells.is_missing(text := row[1][index]):
            return None
        try:
            plain = self._numerals.plain(text)
            return parse(cells.scaled(plain, self._scales[field]) if field in self._scales else plain)
        except ValueError as error:
            heading = self._heading(field)
            advice = f"; if it does not hold {field}, give --columns {field}=" * _is_inferred(heading, field)
            raise InputError(f"{heading} {text[:40]!r} {error}{advice}", self._table.path, row[0]) from None

    def _times_ms(self, row: Row, wait_ms: int | None, run_ms: int | None) -> dict[str, int]:
        candidates = {
            field: times_ms
            for field in self._time_fields
            if (times_ms := self.value(row, field, self._dates.candidates_ms)) and times_ms[0] >= 0
        }
        return self._repeated_hour.settle(candidates, wait_ms, run_ms, row[0])

    def record(self, row: Row) -> JobRecord:
        cpus = max(self.value(row, "cpus", cells.quantity) or 0, 0)
        wait_ms, run_ms = self.value(row, "wait", cells.duration_ms), self.value(row, "run", cells.duration_ms)
        times_ms = self.times_ms = self._times_ms(row, wait_ms, run_ms)
        record = JobRecord(self._request(row, cpus or 1), times_ms.get("submit"), machine=self.text(row, "machine"))
        record.notes = () if cpus else (Note.ONE_CORE,)
        start_ms, end_ms = times_ms.get("start"), times_ms.get("end")
        if start_ms == 0 and record.submit_ms:  # Many tools write zero for "never".
            start_ms = None
        if start_ms is None and record.submit_ms is not None and wait_ms is not None and wait_ms >= 0:
            start_ms = record.submit_ms + wait_ms
        if run_ms is None and (cpu_ms := self.value(row, "cpu_time", cells.duration_ms)):
            run_ms = cpu_ms // (cpus or 1)
        if run_ms is None and start_ms is not None and end_ms is not None:
            run_ms = end_ms - start_ms
        record.run_ms = record.wall_ms = run_ms or 0
        record.start_ms, record.end_ms, record.is_divisible = start_ms, end_ms or None, True
        if _DIGIT.search(record.request.id):  # The tasks of an array may share an id, so the whole row must repeat.
            record.key = str(hash(tuple(row[1])))
        return record

    def _request(self, row: Row, cpus: int) -> JobSubmitted:
        amounts = {"memory": self.value(row, "memory", cells.mebibytes), "gpus": self.value(row, "gpus", cells.number)}
        request = JobSubmitted(
            id=self.text(row, "id"),
            owner=self.text(row, "owner"),
            cpus=cpus,
            estimate_ms=max(self.value(row, "estimate", cells.duration_ms) or 0, 0) or FOREVER,
            resources={name: math.ceil(amount) for name, amount in amounts.items() if amount and amount > 0},
            group=self.text(row, "group"),
            priority=round(self.value(row, "priority", cells.number) or 0),
        )
        if not self._for_policies:
            return request
        try:
            texts = {field: row[1][index] for field, index in self._for_policies.items()}
            return with_cells(request, texts, self._numerals.plain)
        except ValueError as error:
            raise InputError(str(error), self._table.path, row[0]) from None
