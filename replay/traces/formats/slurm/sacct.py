"""Slurm's `sacct`. It quotes nothing, so a job's name can hold the separator or a line break."""

import re
from collections.abc import Iterator
from functools import cache, partial

from msgspec.structs import replace

from matchlog.errors import InputError
from matchlog.replay.traces.formats.accounting import allocate, hold_until_eligible
from matchlog.replay.traces.formats.slurm import fields
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import NO_RUN_TIME, NO_SUBMIT_TIME, JobRecord, Note
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.layout import Row, Table
from matchlog.replay.traces.tables.rows import ColumnMap, fields_in
from matchlog.textfile import FilePath

COMMAND = (
    "sacct --allusers --parsable2 --starttime YYYY-MM-DD "
    "--format JobID,User,Account,Submit,Start,Elapsed,Timelimit,AllocTRES,State"
)

#: The columns that can hold each field, best first.
_COLUMNS = {
    "id": ("jobid", "jobidraw"),
    "submit": ("submit",),
    "eligible": ("eligible",),
    "start": ("start",),
    "end": ("end",),
    "run": ("elapsedraw", "elapsed"),
    "cpus": ("ncpus", "alloccpus", "reqcpus"),
    "nodes": ("nnodes", "allocnodes", "reqnodes"),
    "estimate": ("timelimit",),
    "minutes": ("timelimitraw",),
    "owner": ("user", "uid"),
    "group": ("account",),
    "machine": ("nodelist",),
    "state": ("state",),
    "reqmem": ("reqmem",),
    "alloctres": ("alloctres",),
    "reqtres": ("reqtres",),
    "allocgres": ("allocgres",),
    "reqgres": ("reqgres",),
    "partition": ("partition",),
}
NAMES = frozenset(name for names in _COLUMNS.values() for name in names) | {"jobname", "cputimeraw"}
#: Only Slurm has these names.
_OWN_NAMES = re.compile(r"(jobid|elapsed|timelimit|cputime)raw|(alloc|req)[tg]res|alloccpus|allocnodes")
_OWN_STEP = re.compile(r"(?<![\w./-])\d[\d_+]*+\.(?:batch|extern)(?![\w.-])", re.IGNORECASE)
#: sacct's other fields.
_OTHER_NAMES = re.compile(
    r"(ave|max|min|tresusage|reqcpufreq|consumedenergy|qos|wckey|planned|resvcpu|std)\w*|\w*(comment|exitcode|sluid)|"
    r"(total|user|system)cpu|(req)?reservation(id)?|associd|blockid|cluster|constraints|container|cputime|dbindex|"
    r"exclusive|extra|failednode|flags|gid|group|layout|licenses|mcslabel|ntasks|oversubscribe|priority|reason|"
    r"reserved|restarts|segmentsize|submitline|suspended|workdir"
)
#: Any table might have these, so they do not show that it is Slurm's.
_COMMON_NAMES = frozenset({"jobname", "submit", "start", "end", "user", "uid", "account", "state", "partition"})
#: These decide in Slurm where or when a job may run, and not in a replay.
_UNUSED_NAMES = ("cluster", "partition", "qos", "priority", "constraints", "reservation", "licenses", "exclusive")

#: What Open XDMoD tells its users to ask for, with `--noheader`. Before version 10 it had no QOS.
_XDMOD = (
    "JobID JobIDRaw Cluster Partition QOS Account Group GID User UID Submit Eligible Start End Elapsed ExitCode State "
    "NNodes NCPUS ReqCPUS ReqMem ReqTRES AllocTRES Timelimit NodeList JobName"
)

_FREE_TEXT = re.compile(r"jobname|\w*comment|constraints|submitline|workdir|extra|container|wckey|std(in|out|err)")
_LISTS = re.compile(r"(alloc|req|)[tg]res\w*|nodelist|flags|partition")
_COUNT = r"[\d.]*(?:[km]|e\+?\d+)?"
_PATTERNS = {
    "jobid|jobidraw": r"\d[-\w.+\[\],%]*",
    "submit|eligible|start|end": r"\d.*\d[ap mz]*|[a-z]{3,9},? \D*+\d.*|unknown|none|",
    "elapsed|timelimit|timelimitraw|cputime": r"\d[-\d:.]*|unlimited|partition_limit|invalid|",
    "suspended|totalcpu|usercpu|systemcpu|planned|plannedcpu|reserved|resvcpu": r"\d[-\d:.]*|invalid|",
    "ncpus|alloccpus|reqcpus|nnodes|allocnodes|elapsedraw|cputimeraw|uid|gid|consumedenergyraw": _COUNT,
    "exitcode|derivedexitcode": r"\d+:\d+|",
    "state": r"[a-z_]+\+?(?: by? ?\d*\+?)?",
    "reqmem": r"[\d.]*[kmgtp]?[nc?]?",
}
_SHAPES = {name: re.compile(text, re.IGNORECASE) for names, text in _PATTERNS.items() for name in names.split("|")}
#: Aligned output ends a cell that is too wide with a plus. At the usual widths, that costs a duration its seconds.
_CUT_SHORT = re.compile(r"(\d+-\d\d:\d\d):?\d?\+|partition_?l?\+", re.IGNORECASE)
_OFTEN_CUT = ("owner", "group", "alloctres", "reqtres", "allocgres", "reqgres")
_STEP = re.compile(r"[^.]*\.(?:\d[\d.+]*|batch|extern|interactive|tbd|\w*\+)", re.IGNORECASE)
_GENERIC = re.compile(r"(?:per_(\w+):)?(?:gres[:/])?(\w+(?::[\w.-]+?)??)(?:[:=](\d+[kmg]?))?")
#: Some versions print this in place of `gpu`.
_GPU_PLUGIN_ID = "7696487"
_MAX_SURPLUS_CELLS = 500
#: Above the number of fields in sacct, and low enough to repair a row by recursion.
_MAX_COLUMNS = 200
_BROKEN = "a row that is broken or ambiguous"


def recognise(table: Table, start: str) -> bool:
    """Whether the table has a heading or a job step that only Slurm has, or all its headings are sacct's."""
    names = {name.lower() for name in table.header}
    if table.width > _MAX_COLUMNS or not {"jobid", "jobidraw", "submit"}.intersection(table.names):
        return False
    if any(map(_OWN_NAMES.fullmatch, table.names)) or ("jobid" in table.names and _OWN_STEP.search(start)):
        return True
    return all(map(_is_field, names if table.separator != "|" else table.names)) and bool(
        NAMES.intersection(table.names) - _COMMON_NAMES - {"jobid"}
    )


def _is_field(name: str) -> bool:
    return name in NAMES or _OTHER_NAMES.fullmatch(name) is not None


def xdmod_table(path: FilePath, start: str) -> Table | None:
    """Open XDMoD's export, with the header that it lacks."""
    first = start.lstrip().partition("\n")[0].split("|")
    for header in (_XDMOD.split(), _XDMOD.replace(" QOS", "").split()):
        table = Table(path, "|", len(header), header, 1, quote="")
        if len(first) >= len(header) and _could_start(first, table.names):
            return table
    return None


def read(table: Table, context: ReadContext) -> Iterator[JobRecord]:
    if table.width > _MAX_COLUMNS:
        raise InputError(f"sacct has no {table.width:,} columns: give --format table", table.path, table.first_line)
    names = table.names
    added = {index: heading for index, heading in enumerate(table.header) if not _is_field(names[index])}
    standard = {
        field: names.index(name) for field, options in _COLUMNS.items() for name in reversed(options) if name in names
    }
    layout = ColumnMap(table, fields_in(added) | standard, context, standard)
    layout.name_unused(index for index, name in enumerate(names) if name in _UNUSED_NAMES or index in added)
    if "submit" not in layout.places:
        context.remedies[NO_SUBMIT_TIME] = f"save the output of {COMMAND}"
    if NO_RUN_TIME in context.remedies:
        otherwise = " cpu_time=CPUTimeRAW to divide that by the cores" if "cputimeraw" in names else " run=NAME"
        context.remedies[NO_RUN_TIME] = f"run sacct with Elapsed, or Start and End; or give --columns{otherwise}"
    return fields.with_components_joined(_records(table, layout, context))


def _records(table: Table, layout: ColumnMap, context: ReadContext) -> Iterator[JobRecord]:
    repairer = _RowRepairer(table, frozenset(layout.places.values()))
    for line, pieces in repairer.joined():
        if (mended := repairer.repair(pieces)) is None:
            context.remedies.setdefault(
                _BROKEN,
                f"the first, on line {line}, has {len(pieces)} cells for {table.width} columns; "
                "run sacct with a --delimiter that no job's name holds",
            )
            yield JobRecord.unusable(_BROKEN)
        elif not _is_step(layout, (line, mended)):
            yield _record(layout, (line, list(map(_uncut, mended)) if table.starts else mended), context)


def _is_step(layout: ColumnMap, row: Row) -> bool:
    """Whether the row is a job step. If its id is truncated, its blank cells show it."""
    job_id = layout.text(row, "id")
    if "." in job_id or not job_id.endswith("+"):
        return _STEP.fullmatch(job_id) is not None
    return any(not layout.text(row, field) for field in layout.places.keys() & {"owner", "partition"})


def _uncut(cell: str) -> str:
    return cut[1] or "" if (cut := _CUT_SHORT.fullmatch(cell)) else cell


def _record(layout: ColumnMap, row: Row, context: ReadContext) -> JobRecord:
    record = layout.record(row)
    amounts: dict[str, float] = {}
    for field in "reqtres", "alloctres":
        amounts |= layout.value(row, field, _trackable) or {}
    if any(layout.text(row, field).endswith("+") for field in layout.places.keys() & _OFTEN_CUT):
        context.assume("sacct cut some names or resources short, and what it cut is missing: run it with --parsable2.")
    tracked_cpus, tracked_nodes = int(amounts.pop("cpu", 0)), int(amounts.pop("node", 0))
    if not tracked_cpus and "cpus" not in layout.places:
        for field in "alloctres", "reqtres":
            layout.value(row, field, _refuse_cut)
    cpus = tracked_cpus if Note.ONE_CORE in record.notes else record.request.cpus
    nodes = layout.value(row, "nodes", _node_count) or tracked_nodes
    requested = layout.value(row, "reqgres", lambda text: _generic(text, cpus or 1, nodes or 1)) or {}
    amounts = requested | (layout.value(row, "allocgres", _generic) or {}) | amounts
    if "mem" not in amounts:
        amounts["mem"] = layout.value(row, "reqmem", lambda text: _memory(text.lower(), cpus or 1, nodes or 1)) or 0
    if estimate_ms := layout.value(row, "minutes", partial(cells.duration_ms, unit_seconds=60)):
        record.request = replace(record.request, estimate_ms=estimate_ms)
    allocate(record, cpus, nodes, fields.resources(amounts, context) | record.request.resources)
    hold_until_eligible(record, layout.times_ms.get("eligible"))
    is_unended = layout.text(row, "end").lower() == "unknown"
    fields.finish(record, layout.text(row, "state") or "running" * is_unended, row[0])
    return record


def _refuse_cut(text: str) -> None:
    if text.endswith("+"):
        raise ValueError("is cut short before its cores: run sacct with --parsable2")


def _node_count(text: str) -> int:
    """The least of a range such as 2-4."""
    return cells.quantity(text.partition("-")[0] or text)


def _trackable(text: str) -> dict[str, float]:
    """From `cpu=8,gres/gpu:a100=2,mem=24000M`."""
    items = (item.strip().partition("=") for item in text.lower().split(",") if not item.endswith("+"))
    return {
        name.replace("gres:", "gres/"): cells.mebibytes(amount) if name == "mem" else fields.count(amount)
        for name, _, amount in items
        if amount
    }


def _generic(text: str, cpus: int = 1, nodes: int = 1) -> dict[str, float]:
    """From `gpu:a100:2`, as Slurm wrote before 20.11. A request is for each node, unless it says otherwise."""
    amounts: dict[str, float] = {}
    for item in re.sub(r"\([^()]*\)", "", text.lower()).split(","):
        if found := _GENERIC.fullmatch(item.strip()):
            each, name, amount = found.groups()
            times = {"job": 1, "task": cpus}.get(each, nodes)
            amounts[f"gres/{name.replace(_GPU_PLUGIN_ID, 'gpu')}"] = fields.count(amount or "1") * times
    return amounts


def _memory(text: str, cpus: int, nodes: int) -> float:
    size = cells.mebibytes(text.rstrip("nc?"))
    return fields.memory(size, cpus, cpus if text.endswith("c") else nodes if text.endswith("n") else 1)


def _fits(name: str, cell: str) -> bool:
    return name not in _SHAPES or _SHAPES[name].fullmatch(cell) is not None


def _could_start(pieces: list[str], names: list[str]) -> bool:
    """Whether these cells could start a row. Only those before the first free-text column can be checked."""
    for name, cell in zip(names, pieces, strict=False):
        if _FREE_TEXT.fullmatch(name):
            break
        if not _fits(name, cell):
            return False
    return True


class _RowRepairer:
    """Repairs rows whose free text holds separators or line breaks, using the patterns of the other columns."""

    def __init__(self, table: Table, used: frozenset[int]) -> None:
        self._table = table
        self._names = table.names
        self._used = used
        self._is_free = [
            bool(_FREE_TEXT.fullmatch(name) or (table.separator == "," and _LISTS.fullmatch(name)))
            for name in self._names
        ]

    def joined(self) -> Iterator[Row]:
        """Each row's pieces, over as many lines as it takes."""
        width, first_line, pending = self._table.width, 0, list[str]()
        for line, pieces in self._table.cells():
            if pending and self._is_whole(pieces):  # This line is a whole row, so the one before it was incomplete.
                if len(pending) > 1 or not self._is_free[-1]:
                    yield first_line, pending
                pending = []
            if pending:
                pending[-1:] = [f"{pending[-1]}\n{pieces[0]}", *pieces[1:]]
            elif len(pieces) < width and self._ends_last_row(pieces):
                continue
            else:
                first_line, pending = line, pieces
            if len(pending) >= width and (line == first_line or self._is_whole(pending) or len(pending) > 2 * width):
                yield first_line, pending
                pending = []
        if pending and all(map(_fits, self._names, pending[:-1])):
            raise InputError(f"this row is cut off after {len(pending)} of {width} cells", self._table.path, first_line)
        if pending:
            yield first_line, pending

    def _is_whole(self, pieces: list[str]) -> bool:
        if len(pieces) > self._table.width + self._table.padding:
            return self.repair(pieces) is not None
        return len(pieces) >= self._table.width and all(map(_fits, self._names, pieces))

    def _ends_last_row(self, pieces: list[str]) -> bool:
        return self._is_free[-1] and len(pieces) < self._table.width / 2 and not _could_start(pieces, self._names)

    def repair(self, pieces: list[str]) -> list[str] | None:
        """One cell for each column, or None unless all ways to join the pieces agree on the cells that are used."""
        width, padding = self._table.width, self._table.padding
        if len(pieces) > width and padding and not any(pieces[-padding:]):
            pieces = pieces[: max(width, len(pieces) - padding)]
        if len(pieces) == width:
            return pieces
        if not 0 < len(pieces) - width <= _MAX_SURPLUS_CELLS:
            return None

        @cache
        def ways(column: int, at: int) -> frozenset[tuple[str, ...]]:
            if column == width:
                return frozenset({()} if at == len(pieces) else ())
            if not _fits(self._names[column], pieces[at]):
                return frozenset()
            rests = last_ends(column) if self._is_free[column] else [(at + 1, way) for way in ways(column + 1, at + 1)]
            join = self._table.separator.join if column in self._used else lambda _: ""
            return frozenset((join(pieces[at:end]), *rest) for end, rest in rests if end > at)

        @cache
        def last_ends(column: int) -> list[tuple[int, tuple[str, ...]]]:
            """The last two places where a free-text cell can end. Two are enough to show an ambiguity."""
            found: dict[object, tuple[int, tuple[str, ...]]] = {}
            for end in range(len(pieces) - width + column + 1, column, -1):
                for rest in ways(column + 1, end):
                    found.setdefault((end, rest) if column in self._used else rest, (end, rest))
                if len(found) >= 2:
                    break
            return list(found.values())[:2]

        if not ways(0, 0) and not pieces[-1]:  # Rows can end in a separator even though the header does not.
            return self.repair(pieces[:-1])
        return list(*ways(0, 0)) if len(ways(0, 0)) == 1 else None
