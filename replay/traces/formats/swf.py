"""The Standard Workload Format: a header of `;` comments, then 18 numbers for each job, with -1 for unknown."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import floor
from typing import Annotated, Any

import msgspec

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.machines.sizes import identical_machines
from matchlog.replay.traces.tables.cells import LARGEST
from matchlog.replay.traces.trace import Trace, TraceJob
from matchlog.textfile import FilePath, read_lines
from matchlog.words import count

_FIELDS = 18
_HEADER = re.compile(r"\s*;\s*(\w+)\s*:\s*(\S+)")
#: A `;` header that is not a table with semicolons, or a line with more numbers than a table starts with.
_START = re.compile(r"(\s*+;.*+)++(?!\s*+[^\s;]*+;)|\s*+(-?[\d.]++[ \t]++){11}")
_PARTS_OF_A_JOB = (2, 3, 4)
_BLOCK_LINES = 256

Lines = Iterator[tuple[int, str]]
Number = Annotated[float, msgspec.Meta(gt=-LARGEST, lt=LARGEST)]
Count = Annotated[int, msgspec.Meta(gt=-LARGEST, lt=LARGEST)]


class Row(msgspec.Struct, array_like=True, gc=False):
    """A job's line. Times are in seconds, and memory is for each processor."""

    job: Number
    submit: Number
    wait: Number
    run: Number
    allocated: Count
    cpu_time: Number
    used_memory_kb: Number
    requested: Count
    estimate: Number
    memory_kb: Number
    status: Number
    user: Number
    group: Number
    executable: Number
    queue: Number
    partition: Number
    preceding_job: Number
    think_time: Number


def recognise(start: str) -> bool:
    return _START.match(start) is not None


def read(path: FilePath, trace: Trace) -> None:
    header, lines = _split_header(enumerate(read_lines(path), 1))
    if not trace.machines:
        _take_machine_from(header, path, trace)
    processors = sum(machine.cpus for machine in trace.machines) or math.inf
    epoch = header.get("unixstarttime", (0, ""))[1]
    trace.epoch_ms = int(epoch) * 1000 if re.fullmatch(r"[0-9]{1,11}", epoch) else 0
    has_summaries = header.get("preemption", (0, ""))[1].lower() == "double"
    add, drop = trace.jobs.add, trace.drop
    cut_short = 0
    for fields, row in _records(path, lines):
        cpus = row.requested if row.requested > 0 else row.allocated
        owner = fields[11] if row.user >= 0 else ""
        trace.records += 1
        if row.submit < 0:
            drop("no submit time", owner)
        elif row.run <= 0:
            drop("no run time", owner)
        elif cpus <= 0:
            drop("no processors", owner)
        elif row.allocated > processors or cpus > processors:
            drop("wider than the machine", owner)
        elif has_summaries and row.status in _PARTS_OF_A_JOB:
            drop("part of a job that has its own line", owner)
        else:
            run_ms = recorded_run_ms = floor(row.run * 1000 + 0.5) or 1
            wait_ms = floor(row.wait * 1000 + 0.5) if row.wait >= 0 else None
            estimate_ms = (floor(row.estimate * 1000 + 0.5) or 1) if row.estimate > 0 else FOREVER
            if run_ms > estimate_ms:
                run_ms = estimate_ms
                cut_short += 1
            resources = {"memory": math.ceil(row.memory_kb * cpus / 1024)} if row.memory_kb > 0 else {}
            if resources and resources["memory"] >= LARGEST:
                raise InputError(f"the memory of job {fields[0][:40]} is past the limit of {LARGEST:.0e} MiB", path)
            group = fields[12] if row.group >= 0 else ""
            application, queue = fields[13] if row.executable >= 0 else "", fields[14] if row.queue >= 0 else ""
            request = JobSubmitted(
                fields[0], owner, cpus, estimate_ms, True, resources, group, application=application, queue=queue
            )
            add(TraceJob(floor(row.submit * 1000 + 0.5), run_ms, request, wait_ms, recorded_run_ms))
    if cut_short:
        trace.assumptions.append(f"{count(cut_short, 'job')} ran past the estimate, and here end when it runs out.")
    if not trace.machines:
        trace.machines_hint = _suggest_machine(path)


def _split_header(lines: Lines) -> tuple[dict[str, tuple[int, str]], Lines]:
    header: dict[str, tuple[int, str]] = {}
    for number, line in lines:
        if entry := _HEADER.match(line):
            header.setdefault(entry[1].lower(), (number, entry[2]))
        elif line.strip() and not line.lstrip().startswith(";"):
            return header, chain([(number, line)], lines)
    return header, lines


def _take_machine_from(header: dict[str, tuple[int, str]], path: FilePath, trace: Trace) -> None:
    for key in ("MaxProcs", "MaxNodes"):
        line, text = header.get(key.lower(), (0, "-1"))
        if text == "-1":
            continue
        if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
            raise InputError(f"{key} must be a number of processors, not {text[:40]!r}; or give --machines", path, line)
        trace.machines = identical_machines(1, int(text))
        if key == "MaxNodes":
            trace.assumptions.append(f"The header has no MaxProcs, so each of its {text} nodes is one processor.")
        return


def _records(path: FilePath, lines: Lines) -> Iterator[tuple[list[str], Row]]:
    return chain.from_iterable(_parse(path, block) for block in iter(lambda: list(islice(lines, _BLOCK_LINES)), []))


def _parse(path: FilePath, block: list[tuple[int, str]]) -> Iterable[tuple[list[str], Row]]:
    """Parse a block of lines at once, or field by field if it has a comment or an unusual number."""
    jobs = [line.split() for _, line in block]
    try:
        return zip(jobs, msgspec.convert(jobs, list[Row], strict=False), strict=True)
    except msgspec.ValidationError:
        numbered = ((line, fields) for (line, _), fields in zip(block, jobs, strict=True) if fields)
        return [(fields, _parse_row(fields, path, line)) for line, fields in numbered if fields[0][0] != ";"]


def _parse_row(fields: list[str], path: FilePath, line: int) -> Row:
    numbers: list[Any] = []
    for index, text in enumerate(fields[:_FIELDS], 1):
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"field {index} must be a number, not {text[:40]!r}", path, line)
        if index in (2, 3, 4, 5, 8, 9, 10) and abs(number) >= LARGEST:
            raise InputError(f"field {index} is {text[:40]}, past the limit of {LARGEST:.0e}", path, line)
        if index in (5, 8) and number % 1:
            raise InputError(f"field {index} must be a whole number of processors, not {text[:40]}", path, line)
        numbers.append(int(number) if index in (5, 8) else number)
    if len(fields) < _FIELDS:
        raise InputError(f"an SWF job has {_FIELDS} fields, but this line is cut off after {len(fields)}", path, line)
    return Row(*numbers)


def _suggest_machine(path: FilePath) -> str:
    """Suggest a size when the header gives none: the most processors that the recorded schedule used at once."""
    ends: list[tuple[float, float]] = []
    spans = (
        (row.submit + max(row.wait, 0), row.run, max(row.allocated, row.requested))
        for _, row in _records(path, enumerate(read_lines(path), 1))
    )
    used = peak = 0.0
    for start, run, width in sorted(span for span in spans if min(span[1:]) > 0):
        while ends and ends[0][0] <= start:
            used -= heapq.heappop(ends)[1]
        heapq.heappush(ends, (start + run, width))
        used += width
        peak = max(peak, used)
    return (
        f"such as --machines 1x{peak:.0f}, the most processors that its jobs used at once (it has no MaxProcs header)"
    )
