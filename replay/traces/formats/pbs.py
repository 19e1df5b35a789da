"""The accounting logs of PBS Professional, OpenPBS and Torque: lines of `date;type;job;name=value name=value ...`."""

import re
from collections import Counter
from collections.abc import Iterator

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.formats.accounting import allocate, hold_until_eligible, name_unused
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import NEVER_STARTED, UNFINISHED, JobRecord
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.dates import epoch_ms
from matchlog.textfile import FilePath, read_lines

#: A spreadsheet may have saved the four fields with quotes, or with another separator.
_LINE = re.compile(
    r'^[ \t"]*+\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?"? *+(?P<mark>[;,\t])[ "]*+(?P<kind>[A-Za-z])[ "]*+(?P=mark)'
    r'[ "]*+(?P<job>[^;,\t"\n]*+)"?(?P=mark) *+(?P<message>.*)',
    re.MULTILINE,
)
_SIGN = re.compile(r'"?(?:[\w.]+=|floating license)')
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w.-]++)=("[^"]*+"|'[^']*+'|\S*+)""")
_QUEUED, _STARTED, _RERUN, _ENDED, _DELETED, _ABORTED = "Q", "S", "R", "E", "D", "A"
_REQUEST = "resource_list."
_GPUS = ("ngpus", "gpus", "gpu")
#: The resources that are replayed, and those that only repeat them.
_USED = frozenset(
    {"ncpus", "nodes", "neednodes", "nodect", "procs", "select", "mpiprocs", "mem", "pmem", "walltime", *_GPUS}
)
_DEFAULT_PROJECT = "_pbs_project_default"
_SIZE = re.compile(r"([\d.]+)([kmgtp]?)([bw]?)")
_WORD_BYTES = 8

Attributes = dict[str, str]


def recognise(start: str) -> bool:
    return any(_SIGN.match(found["message"]) for found in _LINE.finditer(start))


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    """A record for each run that ended, and one for each job that the file shows only as started or deleted."""
    context.assume("PBS's queues and priorities are not replayed.")
    queued, unended, requests = set[str](), dict[str, JobRecord](), set[str]()
    for line, kind, job_id, message in _lines(path):
        if kind == _QUEUED:
            queued.add(job_id)
        elif kind in (_DELETED, _ABORTED) and job_id in queued:
            queued.remove(job_id)
            unended[job_id] = JobRecord.unusable(NEVER_STARTED)
        elif kind in (_STARTED, _RERUN, _ENDED) and message.strip():
            attributes = {name.lower(): value.strip("\"'") for name, value in _ATTRIBUTE.findall(message)}
            requests.update(name.removeprefix(_REQUEST) for name in attributes if name.startswith(_REQUEST))
            if kind == _ENDED and "start" in attributes and "end" not in attributes:
                raise InputError("this record of a job's end has no end time: it is cut off", path, line)
            try:
                record = _record(job_id, attributes)
            except ValueError as error:
                raise InputError(f"job {job_id[:40]}: a time or a size {error}", path, line) from None
            queued.discard(job_id)
            unended.pop(job_id, None)
            record.drop_reason = "" if kind == _ENDED else UNFINISHED
            if kind == _STARTED:
                unended[job_id] = record
            else:
                yield record
    yield from unended.values()
    name_unused(requests - _USED, context)


def _lines(path: FilePath) -> Iterator[tuple[int, str, str, str]]:
    for line, text in enumerate(read_lines(path), 1):
        if found := _LINE.match(text):
            message = found["message"].rstrip(found["mark"] + " ")
            if quoted := _QUOTED.match(message):
                message = quoted[1].replace('""', '"')
            if "[]" not in found["job"]:  # An array has records beside those of its jobs.
                yield line, found["kind"], found["job"].strip(), message
        elif "=" in text[4:] or text[:2].isdecimal():  # Any other line is a title, or Excel's `sep=;`.
            raise InputError("a PBS record is `MM/DD/YYYY hh:mm:ss;type;job;text`, and this line is not", path, line)


def _record(job_id: str, attributes: Attributes) -> JobRecord:
    def time_ms(name: str) -> int | None:
        return max(epoch_ms(cells.number(attributes.get(name) or "0")), 0) or None

    def duration_ms(name: str) -> int:
        return max(cells.duration_ms(attributes.get(name) or "0") or 0, 0)

    project = attributes.get("project", "").replace(_DEFAULT_PROJECT, "")
    request = JobSubmitted(
        job_id,
        attributes.get("user", ""),
        estimate_ms=duration_ms("resource_list.walltime") or FOREVER,
        group=attributes.get("account") or project or attributes.get("group", ""),
    )
    submit_ms = min(filter(None, map(time_ms, ("ctime", "qtime"))), default=None)
    record = JobRecord(request, submit_ms, start_ms=time_ms("start"), end_ms=time_ms("end"))
    if record.start_ms and record.end_ms:
        # The walltime leaves out time spent suspended, but may include earlier runs.
        span_ms = max(record.end_ms - record.start_ms, 0)
        record.run_ms = record.wall_ms = min(duration_ms("resources_used.walltime") or span_ms, span_ms)
    _allocate(record, attributes)
    hold_until_eligible(record, time_ms("etime"))
    return record


def _allocate(record: JobRecord, attributes: Attributes) -> None:
    """Set the job's size. Each version states it in its own field, and a site's defaults set the others to 1."""

    def requested(name: str) -> str:
        return attributes.get(_REQUEST + name, "").lower()

    hosts = _slots(attributes.get("exec_host", ""))
    chunks = _chunks(requested("select") or requested("nodes") or requested("nodect"))
    stated_cpus = (cells.whole(requested(name) or "0") for name in ("ncpus", "procs"))
    cpus = max(hosts.total(), chunks["ncpus"], chunks["ppn"], *stated_cpus)
    stated_gpus = (max(cells.whole(requested(name) or "0"), chunks[name]) for name in _GPUS)
    gpus = max(_slots(attributes.get("exec_gpus", "")).total(), *stated_gpus)
    memory = _mebibytes(requested("mem")) or _mebibytes(requested("pmem")) * max(cpus, 1) or chunks["mem"]
    nodes = len(hosts) or chunks["chunks"]
    allocate(record, cpus, nodes, {"gpus": gpus, "memory": memory})
    record.machine = next(iter(hosts)) if len(hosts) == 1 else ""


def _slots(text: str) -> Counter[str]:
    """The slots on each host, from PBS's `a/0*4+b/0*4`, or Torque's `a/0+a/1` or `a/0-3,8`."""
    slots = Counter[str]()
    for item in filter(None, text.split("+")):
        host, _, indexes = item.partition("/")
        indexes, _, times = indexes.partition("*")
        spans = [span.split("-") for span in (indexes or "0").split(",")]
        slots[host] += cells.whole(times) if times else sum(cells.whole(s[-1]) - cells.whole(s[0]) + 1 for s in spans)
    return slots


def _chunks(text: str) -> Counter[str]:
    """The totals of `2:ncpus=4:ngpus=1+1:mem=8gb`, or of Torque's `2:ppn=4:gpus=1+node7`."""
    totals = Counter[str]()
    for chunk in filter(None, text.split("+")):
        parts = chunk.partition("#")[0].split(":")
        times = cells.whole(parts[0]) if parts[0].isdecimal() else 1
        totals["chunks"] += times
        for name, _, amount in (part.partition("=") for part in parts):
            if amount and name in ("ncpus", "ppn", "mem", *_GPUS):  # Without one, it is a property of the node.
                totals[name] += times * (round(_mebibytes(amount)) if name == "mem" else cells.whole(amount))
    return totals


def _mebibytes(text: str) -> float:
    """From bytes or words, as in `4gb` or `512mw`."""
    if not (size := _SIZE.fullmatch(text or "0")):
        raise ValueError("is not a size such as 4gb")
    amount = cells.mebibytes(size[1] + size[2]) if size[2] else cells.number(size[1], FOREVER) / 2**20
    return amount * (_WORD_BYTES if size[3] == "w" else 1)
