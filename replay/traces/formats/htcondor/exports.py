"""Restores a job's ad from an export that renamed its attributes or lost their types."""

import re
from collections.abc import Callable

from matchlog.classad.values import literal
from matchlog.errors import InputError
from matchlog.replay.traces.formats.htcondor.requests import Texts
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.columns import FIELDS, Columns
from matchlog.replay.traces.tables.layout import as_expression
from matchlog.textfile import FilePath

#: The ID column of `-af:j`, from which a table has already dropped any `.0`.
_JOB_NUMBER = re.compile(r"([0-9]+)(?:\.([0-9]+))?")
_TEXTS = ("owner", "acctgroup", "accountinggroup")
#: HTCondor writes these as bare digits.
COUNTS = ("clusterid", "procid", "jobstatus", "jobuniverse", "numjobstarts", "numjobcompletions", "numholds")
_NUMBERS = (
    *(*COUNTS, "lastjobstatus", "jobprio", "estimatedruntime"),
    *("requestcpus", "requestgpus", "requestmemory", "requestdisk", "requestwalltime"),
)
#: These may also be spelled as dates and durations.
_TIMES = tuple(FIELDS[field] for field in ("submit", "start", "end", "wait", "run", "cpu_time"))


def renamed(texts: Texts, columns: Columns) -> Texts:
    """The ad with each attribute that `--columns` names moved to where HTCondor keeps that field."""
    names = columns.names
    if not names:
        return texts
    moved = {FIELDS[field]: texts[name] for field, name in names.items() if name in texts}
    gone = {*names.values(), *(FIELDS[field] for field in names)}
    if any(FIELDS[field] in moved and names[field] != FIELDS[field] for field in names.keys() & {"run", "end"}):
        gone |= {"remotewallclocktime", "lastremotewallclocktime", "committedtime", "jobstatus"}
    if "cpu_time" in names:
        gone |= {"remotewallclocktime", "committedtime", "completiondate"}
    return {name: text for name, text in texts.items() if name not in gone} | moved


def typed(texts: Texts, plain: Callable[[str], str], columns: Columns, path: FilePath, line: int) -> Texts:
    """The ad with its numbers and strings given their proper types. `plain` normalises a number's spelling."""
    if "clusterid" not in texts and (parts := _JOB_NUMBER.fullmatch(texts.get("id", ""))):
        texts["clusterid"], texts["procid"] = parts[1], parts[2] or "0"
        del texts["id"]
    for name in _TEXTS:
        if name in texts and texts[name][0] != '"':
            texts[name] = literal(texts[name])
    scales = {FIELDS[field]: scale for field, scale in columns.scales.items()}
    for name in (*_NUMBERS, *_TIMES):
        text = texts.get(name, "")
        if cells.is_missing(cell := text.strip('" ')):
            texts.pop(name, None)
        elif text[0] == '"' or name in scales or text.replace(".", "", 1).isdecimal():  # Else it is an expression.
            try:
                cell = cells.scaled(plain(cell), scales[name]) if name in scales else plain(cell)
                number = cells.mebibytes if name == "requestmemory" else cells.number
                texts[name] = as_expression(cell if name in _TIMES else repr(float(number(cell))))
            except ValueError as error:
                raise InputError(f"{name} {text[:40]} {error}", path, line) from None
    return texts
