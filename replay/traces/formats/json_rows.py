"""Reads JSON objects that are not job ads, treating their keys as a table's headings."""

from collections.abc import Iterator
from dataclasses import replace as with_fields

from msgspec.structs import replace

from matchlog.replay.traces.formats.htcondor import history
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.tables.columns import FIELDS, parse_columns, stated_unit
from matchlog.replay.traces.tables.rows import fields_in, name_inferred, name_unused, overruled_by
from matchlog.textfile import FilePath


def read(path: FilePath, keys: list[str], context: ReadContext) -> Iterator[JobRecord]:
    """`keys` are those of the first object."""
    columns = parse_columns(context.options.columns)
    given = {name.lower() for name in columns.names.values()}
    shown = {name.lower() for name in columns.for_policies.values()}
    free = [key for key in keys if key not in given and key not in FIELDS.values()]
    taken = overruled_by(columns) | {field for field, attribute in FIELDS.items() if attribute in keys}
    found = {field: free[index] for field, index in fields_in(dict(enumerate(free))).items() if field not in taken}
    name_inferred(found, {field for field, key in found.items() if stated_unit(key, field)}, context)
    name_unused(
        [key for key in free if key not in found.values() and key not in shown and not key.startswith("request")],
        context,
    )
    items = [f"{field}={key}:{stated_unit(key, field)}".rstrip(":") for field, key in found.items()]
    options = replace(context.options, columns=",".join([context.options.columns or "", *items]))
    return history.read(path, with_fields(context, options=options))
