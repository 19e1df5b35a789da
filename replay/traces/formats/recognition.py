"""Finds a file's format, from `--format` or from its content, and the reader for it."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

from matchlog import plugins
from matchlog.classad import Ad, ParseError, adfiles
from matchlog.errors import InputError, MatchlogError
from matchlog.events.logs import is_log
from matchlog.replay.traces.formats import batsim, external, gridengine, json_rows, matchlog_log, pbs, swf, swf_records
from matchlog.replay.traces.formats.htcondor import eventlog, history
from matchlog.replay.traces.formats.json_members import LEADING_COMMENTS
from matchlog.replay.traces.formats.slurm import sacct, sacct_json
from matchlog.replay.traces.machines import files as machine_files
from matchlog.replay.traces.options import ReadOptions
from matchlog.replay.traces.reader import ReadContext, ReadFunction, TraceReader
from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.tables import rows
from matchlog.replay.traces.tables.columns import FIELDS, field_headed, parse_columns, plain
from matchlog.replay.traces.tables.layout import MAX_COLUMNS, SEPARATOR_HINT, Table, find_table
from matchlog.textfile import FilePath, read_lines, read_start
from matchlog.words import suggestion

OWN_LOG, EVENT_LOG, QUEUE = "matchlog", "htcondor-event-log", "htcondor-queue"
STATUS, LAPIS_POOL = "htcondor-status", "lapis-pool"
USERPRIO, CONFIG, SUBMIT = "htcondor-userprio", "htcondor-config", "htcondor-submit"
SACCT, HTCONDOR_TABLE, TABLE = "sacct", "htcondor-table", "table"

_BATSIM = re.compile(LEADING_COMMENTS + r'\{(?s:.*?)"(?:nb_res"\s*:|subtime"\s*:|profiles"\s*:\s*\{)', re.IGNORECASE)
#: The formats that can be told from the start of a file.
_READERS = {
    reader.name: reader
    for reader in (
        TraceReader("swf", swf_records.read, swf.recognise),
        TraceReader("pbs", pbs.read, pbs.recognise),
        TraceReader("grid-engine", gridengine.read, gridengine.recognise),
        TraceReader("sacct-json", sacct_json.read, sacct_json.recognise),
        TraceReader("batsim", batsim.read, _BATSIM.match),
        TraceReader(EVENT_LOG, eventlog.read, eventlog.HEADING.search),
    )
}
WITHOUT_COLUMNS = frozenset(_READERS)
_OF_JOB_ADS = ("htcondor-history", "htcondor-epochs", "lapis")
OF_HTCONDOR = frozenset({*_OF_JOB_ADS, EVENT_LOG, QUEUE, HTCONDOR_TABLE})
_NAMES = sorted([*_READERS, *_OF_JOB_ADS, SACCT, HTCONDOR_TABLE, TABLE, CONFIG, SUBMIT, OWN_LOG])
_UNKNOWN = "this is not in a known format: {} --format, or for a table --separator"
_FENCE = re.compile(r"\s*+```.*+\n")
_QUEUE_STATEMENT = re.compile(r"\s*queue\b(?!\s*=)", re.IGNORECASE)
_STATEMENT = re.compile(r"^[ \t]*+(?:[\w.+]++\s*@?=|(?:use\s+\w+|include[\w ]*+)\s*:)", re.IGNORECASE | re.MULTILINE)
_COMMENTS = re.compile(r"(?:\s*+#.*+)*+\s*+")
_CONDITION = re.compile(r"if\s", re.IGNORECASE)
#: The headings of what each tool prints by default.
_SUMMARIES = {
    "condor_history -long": re.compile(r"^ *ID\s+OWNER\s+SUBMITTED\s+RUN_TIME\s+ST\s+COMPLETED", re.MULTILINE),
    "condor_q -long": re.compile(r"^ *(OWNER\s+BATCH_NAME|ID\s+OWNER)\s+SUBMITTED\s", re.MULTILINE),
    "condor_status -long": re.compile(r"^ *(Name\s+OpSys\s+Arch|Machine\s+Platform\s+Slots)\s", re.MULTILINE),
}
_DAEMON_MARKS = frozenset({"mytype", "myaddress"})
_TIMES = frozenset({"submit", "start", "end", "wait", "run"})
_SLOT_COLUMNS = frozenset({"memory", "slottype", "totalslotcpus", "totalslotmemory"})
_KNOWN_COLUMNS = history.MARKS | sacct.NAMES | _SLOT_COLUMNS | {*FIELDS.values(), "count", "name"}


class Format(NamedTuple):
    """A file's format. `jobs` reads a file of jobs, and `pool` reads a file of machines."""

    name: str
    jobs: Callable[[ReadContext], Iterable[JobRecord]] | None = None
    pool: Callable[[], machine_files.MachineFile] | None = None
    #: Nothing ruled this format out, but nothing showed it either, so an installed reader may know better.
    is_guess: bool = False
    is_external: bool = False
    #: Reads a status dump's ads, to join them with those of other dumps.
    slots: Callable[[], Iterable[machine_files.SlotAd]] | None = None

    @classmethod
    def of_slots(cls, slots: Callable[[], Iterable[machine_files.SlotAd]], path: FilePath) -> "Format":
        return cls(STATUS, pool=lambda: machine_files.read_dumps(slots(), path), slots=slots)


def recognise(path: FilePath, options: ReadOptions) -> Format:
    name = options.format.lower() if isinstance(options.format, str) else ""
    if options.format and name not in _NAMES:
        return _external(_load_reader(options.format), path)
    if is_log(path):
        return Format(OWN_LOG, partial(matchlog_log.read, path))
    start = read_start(path)
    if not start.strip():
        raise InputError("the file is empty", path)
    if name:
        found = _as_named(name, path, start, options)
    elif options.separator or (SEPARATOR_HINT.match(start) and not pbs.recognise(start)):
        found = _of_table(path, start, options)
    else:
        return _built_in_or_installed(path, start, options)
    if found is None:
        advice = "check" if options.format or options.separator else "give"
        raise InputError(_UNKNOWN.format(advice), path, 1)
    return found


def _load_reader(source: str | ReadFunction) -> TraceReader:
    if reader := external.load_reader(source):
        return reader
    names = sorted({*_NAMES, *plugins.registered_names(plugins.READERS)})
    guess = suggestion(str(source), names)
    raise MatchlogError(f"--format takes {', '.join(names)} or file.py:reader, not {source!r}{guess}")


def _external(reader: TraceReader, path: FilePath) -> Format:
    return Format(reader.name, partial(external.read, reader, path), is_external=True)


def _built_in_or_installed(path: FilePath, start: str, options: ReadOptions) -> Format:
    """Installed readers are imported only if no built-in reader is sure of the file."""
    problem = InputError(_UNKNOWN.format("give"), path, 1)
    try:
        found = _by_content(path, start, options)
    except InputError as error:
        found, problem = None, error
    if found and (options.columns or not found.is_guess):
        return found
    failures: list[str] = []
    if reader := external.recognise_installed(path, start, failures):
        return _external(reader, path)
    if found:
        return found
    if failures:
        raise InputError("\n".join([problem.cause, *failures]), problem.path, problem.line)
    raise problem


def _as_named(name: str, path: FilePath, start: str, options: ReadOptions) -> Format | None:
    if name == OWN_LOG:
        return None
    if name in (CONFIG, SUBMIT):
        return Format(name)
    if name == EVENT_LOG and adfiles.recognise(start):
        return Format(name, partial(eventlog.read_ads, path))
    if name in _OF_JOB_ADS and adfiles.recognise(start):
        return Format(name, partial(history.read, path))
    if name in _READERS:
        return Format(name, partial(_READERS[name], path))
    if (table := _table_in(path, start, options)) is None:
        return None
    if name == SACCT and table.header:
        return Format(name, partial(sacct.read, table))
    return Format(name, partial(rows.read if name in (TABLE, SACCT) else history.read_table, table))


def _by_content(path: FilePath, start: str, options: ReadOptions) -> Format | None:
    for name, reader in _READERS.items():
        if reader.recognise(start) and not (name == "swf" and options.columns):
            return Format(name, partial(reader, path))
    if (fence := _FENCE.match(start)) and any(
        form(start[fence.end() :]) for form in (adfiles.recognise, swf.recognise)
    ):
        raise InputError("this is inside a Markdown code fence: delete the lines of ```", path, fence[0].count("\n"))
    if adfiles.is_userprio_table(start):
        return Format(USERPRIO)
    form = adfiles.recognise(start)
    if form and (found := _of_ads(path, form, options)):
        return found
    for command, heading in _SUMMARIES.items():
        if heading.search(start):
            raise InputError(f"this summary leaves out what is needed: save the output of {command}", path)
    body = _COMMENTS.sub("", start, count=1)
    if body and not (form == "long" or _STATEMENT.match(body) or _CONDITION.match(body)):
        return _of_table(path, start, options)
    return Format(SUBMIT if any(map(_QUEUE_STATEMENT.match, read_lines(path))) else CONFIG, is_guess=True)


def _of_ads(path: FilePath, form: adfiles.Form, options: ReadOptions) -> Format | None:
    """The format of a file of ads. None if its `NAME = value` lines are a configuration or a submit file."""
    try:
        with closing(ad.ad for ad in adfiles.stream_ads(path)) as ads:
            first = next(ads, None)
    except ParseError:
        if form != "long" or re.search(r'(?im)^(MyType = "|(QDate|ClusterId|Cpus) = \d+$)', read_start(path)):
            raise
        return None
    if first is None:
        raise InputError("the file holds no ads", path)
    names = first.texts.keys()
    if "eventtypenumber" in names:
        return Format(EVENT_LOG, partial(eventlog.read_ads, path))
    if _is_userprio(first):
        return Format(USERPRIO)
    if machine_files.is_slot(first) or (names & _DAEMON_MARKS and not _is_job(first)):
        return Format.of_slots(partial(machine_files.ads_of_dump, path), path)
    if not _is_job(first) and form not in ("long", "history"):
        return Format(
            _name_of_jobs(first), partial(json_rows.read, path, list(names)), is_guess=not _has_job_times(names)
        )
    if _is_job(first) or (options.columns and form != "long"):
        return Format(_name_of_jobs(first), partial(history.read, path))
    return None


def _is_job(ad: Ad) -> bool:
    if {"qdate", "clusterid"} <= ad.texts.keys():
        return True
    return str(ad.get("mytype", "job")).lower() == "job" and not history.MARKS.isdisjoint(ad.texts)


def _is_userprio(ad: Ad) -> bool:
    names = ad.texts.keys()
    is_accounting = str(ad.get("mytype", "accounting")).lower() == "accounting"
    return is_accounting and bool(names & {"numsubmittors", "priority1", "priorityfactor", "isaccountinggroup"})


def _name_of_jobs(first: Ad) -> str:
    if "epochwritedate" in first:
        return "htcondor-epochs"
    if "servertime" in first or first.get("jobstatus") in (1, 2, 5):
        return QUEUE
    return "lapis" if _is_lapis(set(first.texts)) else "htcondor-history"


def _is_lapis(names: set[str]) -> bool:
    return "requestwalltime" in names and names.isdisjoint(("clusterid", "globaljobid"))


def _table_in(path: FilePath, start: str, options: ReadOptions) -> Table | None:
    columns = parse_columns(options.columns)
    known = _KNOWN_COLUMNS | {plain(name) for name in (columns.names | columns.for_policies).values() if plain(name)}
    table = find_table(path, start, lambda name: plain(name) in known or bool(field_headed(name)), options.separator)
    if table is not None and table.width > MAX_COLUMNS:
        raise InputError(f"the table has {table.width:,} columns: the limit is {MAX_COLUMNS:,}", path, table.first_line)
    return table


def _of_table(path: FilePath, start: str, options: ReadOptions) -> Format | None:
    if (table := sacct.xdmod_table(path, start) or _table_in(path, start, options)) is None:
        return None
    names = set(table.names)
    if not options.columns and names.isdisjoint(history.MARKS) and _TIMES.isdisjoint(map(field_headed, table.header)):
        if "cpus" in names and names & {"name", "machine"} and names & _SLOT_COLUMNS:
            return Format.of_slots(partial(machine_files.ads_of_table, table), table.path)
        if "totalslotcpus" in names:
            return Format(LAPIS_POOL, pool=partial(machine_files.read_sizes, table))
    if names & {"qdate", "globaljobid"}:
        return Format("lapis" if _is_lapis(names) else HTCONDOR_TABLE, partial(history.read_table, table))
    if sacct.recognise(table, start):
        return Format(SACCT, partial(sacct.read, table))
    return Format(TABLE, partial(rows.read, table), is_guess=not _has_job_times(table.header))


def _has_job_times(headings: Iterable[str]) -> bool:
    fields = set(map(field_headed, headings))
    return "submit" in fields and not fields.isdisjoint(("run", "end", "cpu_time"))


def read_pool(paths: Sequence[FilePath]) -> machine_files.MachineFile:
    """One file of machines, or several status dumps."""
    dumps = []
    for path in paths:
        found = recognise(path, ReadOptions())
        if found.slots is not None:
            dumps.append(found.slots)
        elif found.pool is not None and len(paths) == 1:
            return found.pool()
        else:
            kinds = "a condor_status dump or a LAPIS pool" if len(paths) == 1 else "several condor_status dumps"
            raise InputError(f"--machines takes {kinds}, but this is {found.name}", path)
    return machine_files.read_dumps(chain.from_iterable(slots() for slots in dumps), paths[0])
