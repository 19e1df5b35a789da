"""Maps a table's columns, or an ad's attributes, to a job's fields, by `--columns` or by their headings."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.tables import cells
from matchlog.words import suggestion

#: Each field, and the attribute that HTCondor keeps it in.
FIELDS = {
    "id": "globaljobid",
    "submit": "qdate",
    "start": "jobstartdate",
    "end": "completiondate",
    "wait": "initialwaitduration",
    "run": "remotewallclocktime",
    "cpu_time": "cumulativeslottime",
    "cpus": "requestcpus",
    "memory": "requestmemory",
    "gpus": "requestgpus",
    "estimate": "estimatedruntime",
    "owner": "owner",
    "group": "acctgroup",
    "priority": "jobprio",
    "machine": "lastremotehost",
}
_LABELS = ("application", "queue")
#: Digits that would not survive as a number.
_CODE = re.compile(r"0\d+|\d{16,}")
_OTHER_NAMES = {
    "job": "id",
    "submitted": "submit",
    "submittime": "submit",
    "starttime": "start",
    "endtime": "end",
    "waittime": "wait",
    "runtime": "run",
    "duration": "run",
    "cores": "cpus",
    "user": "owner",
    "host": "machine",
}
_NAMES = {field.replace("_", ""): field for field in FIELDS} | _OTHER_NAMES

#: Headings that other tools write, once their unit and any of `_FILLERS` are taken out.
_SYNONYMS = {
    "submit": "submission submissiontime submitdate submittedat submittedtime arrival arrivaltime",
    "start": "started startdate startedat",
    "end": "ended enddate endedat finish finishtime finished finishedat",
    "run": "elapsed elapsedtime executiontime",
    "cpus": "cpu core cpucores ncpu ncpus ncores procs nprocs processors slots vcpus",
    "memory": "mem ram",
    "gpus": "gpu ngpu ngpus",
    "estimate": "timelimit",
    "owner": "username userid",
    "machine": "hostname",
}
_HEADINGS = _NAMES | {name: field for field, names in _SYNONYMS.items() for name in names.split()}
_COUNTED = frozenset({"n", "num", "number", "of", "count"})
_REQUESTED = frozenset({"req", "request", "requested", "alloc", "allocated"})
_FILLERS = _COUNTED | _REQUESTED | {"job", "in", "utc"}
#: `submit_hour` is the hour of the day, and not a time in hours.
_PARTS_OF_DATES = frozenset({"day", "hour", "hr"})
_WORD = re.compile(r"(?i:h?h:mm(?!:))|[kKMGT]i?B|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

_TIME_UNITS = {
    "ns nanoseconds": 1e-9,
    "us usec microseconds": 1e-6,
    "ms msec millis milliseconds": 1e-3,
    "s sec secs seconds": 1,
    "m min mins minutes": 60,
    "h hr hrs hour hours h:mm hh:mm": 3600,
    "d day days": 86_400,
    "weeks": 604_800,
}
_SIZE_UNITS = {
    "b bytes": 2**-20,
    "k kb kib kbytes kilobytes": 2**-10,
    "m mb mib mbytes megabytes": 1,
    "g gb gib gbytes gigabytes": 2**10,
    "t tb tib terabytes": 2**20,
}
_SECONDS, _MEBIBYTES = (
    {name: scale for names, scale in units.items() for name in names.split()} for units in (_TIME_UNITS, _SIZE_UNITS)
)
#: For each field that has units, the factor from each unit to seconds or MiB.
UNITS = dict.fromkeys(("submit", "start", "end", "wait", "run", "cpu_time", "estimate"), _SECONDS) | {
    "memory": _MEBIBYTES
}
_DECIMAL_MARKS = {"point": ".", "comma": ","}


class Columns(Struct):
    #: For each field, its column's name or number, or nothing if no column is to be used.
    names: dict[str, str] = {}
    #: For each field that was given a unit, the factor from its numbers to seconds or MiB.
    scales: dict[str, float] = {}
    decimal_mark: str | None = None
    #: The columns that only policies read, by `application`, `queue` or `extra.NAME`. No heading gives these by itself,
    #: since a column may tell the future.
    for_policies: dict[str, str] = {}


def plain(name: str) -> str:
    """A column's name, normalised so that its different spellings compare equal."""
    return "".join(filter(str.isalnum, name.lower()))


def field_named(name: str) -> str | None:
    return _NAMES.get(plain(name))


def field_headed(heading: str) -> str | None:
    """The field that a heading such as `num_gpu` or `Runtime (h)` stands for."""
    if field := field_named(heading):
        return field
    words = words_of(heading)
    field = _field_without_unit("".join(word for word in words if word not in _FILLERS), heading)
    if field in ("cpus", "gpus"):
        return field
    if _COUNTED.intersection(words) or (field in ("submit", "start", "end") and _PARTS_OF_DATES.intersection(words)):
        return None
    if _REQUESTED.intersection(words) and field not in ("memory", "estimate"):
        return "estimate" if field == "run" else None
    return field


def _field_without_unit(name: str, heading: str) -> str | None:
    if field := _HEADINGS.get(name):
        return field
    for units in _SECONDS, _MEBIBYTES:
        if unit := _unit(heading, units):
            before, _, after = name.rpartition(unit)
            if (field := _HEADINGS.get(before + after)) and UNITS.get(field) is units:
                return field
    return None


def stated_scale(heading: str, field: str) -> float | None:
    """The factor from the column's numbers to seconds or MiB, if its heading has a unit."""
    return UNITS.get(field, {}).get(stated_unit(heading, field))


def stated_unit(heading: str, field: str) -> str:
    return _unit(heading, UNITS.get(field, {}))


def words_of(heading: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(re.sub("[\u00b5\u03bc]", "u", heading))]


def _unit(heading: str, units: dict[str, float]) -> str:
    """The heading's unit: its last word, or any word that is too long to be there by chance."""
    if (last := "".join(words_of(heading)[-1:])) in units:
        return last
    return max((unit for unit in units if len(unit) > 4 and unit in plain(heading)), key=len, default="")


def parse_columns(text: str | None) -> Columns:
    """From `submit=Queued,run=3:min`. Names alone, as in `submit,,run`, go by position."""
    columns = Columns()
    for position, item in enumerate((text or "").split(","), 1):
        name, equals, column = map(str.strip, item.partition("="))
        if not equals and name in ("", "_", "-"):
            continue
        if name.lower() == "decimal":
            if column.lower() not in _DECIMAL_MARKS:
                raise MatchlogError("--columns: write decimal=point or decimal=comma")
            columns.decimal_mark = _DECIMAL_MARKS[column.lower()]
        elif (field := _field_for_policies(name)) is not None:
            if field in columns.for_policies or (equals and not column):
                raise MatchlogError(f"--columns must name one column for {field}")
            columns.for_policies[field] = column if equals else str(position)
        else:
            _add(columns, _field(name), column if equals else str(position))
    return columns


def _field_for_policies(name: str) -> str | None:
    kind, _, key = name.partition(".")
    if kind.lower() == "extra" and key:
        return f"extra.{key}"
    return name.lower() if name.lower() in _LABELS else None


def with_cells(request: JobSubmitted, texts: Mapping[str, str], respell: Callable[[str], str]) -> JobSubmitted:
    """The request with its cell in each of `Columns.for_policies`. An extra one is a number if it reads as one.

    `respell` normalises a number's spelling. Raises `ValueError`.
    """
    given = {field: text for field, text in texts.items() if not cells.is_missing(text)}
    extra = {field.partition(".")[2]: _typed(text, respell) for field, text in given.items() if field not in _LABELS}
    return replace(request, extra=extra, **{field: given[field] for field in _LABELS if field in given})


def _typed(text: str, respell: Callable[[str], str]) -> int | float | str:
    digits = unicodedata.normalize("NFKC", text)
    if not cells.is_number(digits) or _CODE.fullmatch(digits):
        return text
    try:
        value = cells.number(respell(digits), math.inf)
    except ValueError as error:
        raise ValueError(f"{text[:40]!r} {error}") from None
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _field(name: str) -> str:
    found = field_named(name) or next((field for field, known in FIELDS.items() if known == name.lower()), None)
    if found is None:
        fields = [*FIELDS, *_LABELS]
        raise MatchlogError(
            f"--columns: there is no field {name!r}{suggestion(name, fields)}; the fields are {', '.join(fields)}. "
            "For policies to read any other column, write extra.NAME=COLUMN"
        )
    return found


def _add(columns: Columns, field: str, column: str) -> None:
    if field in columns.names:
        raise MatchlogError(f"--columns names {field} twice")
    name, _, unit = column.rpartition(":")
    if name and (scale := UNITS.get(field, {}).get(unit.strip().lower())):
        column, columns.scales[field] = name.strip(), scale
    columns.names[field] = column
