"""Grid Engine's `accounting` file: a line for each run, with colons between its fields or as a JSON object."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.formats.accounting import allocate, name_unused
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import UNFINISHED, JobRecord
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.dates import epoch_ms
from matchlog.textfile import FilePath, read_lines

#: The fields of accounting(5). Only the category can hold a colon, and later versions add fields at the end.
_COLONS = re.compile(
    r"^[^:\n]*:(?P<hostname>[^:\n]*):(?P<group>[^:\n]*):(?P<owner>[^:\n]*):[^:\n]*:(?P<job_number>\d+):[^:\n]*:-?\d+:"
    r"(?P<submission_time>\d+):(?P<start_time>\d+):(?P<end_time>\d+):(?P<failed>\d+):(?:[-+.\de]*+:){19}"
    r"(?P<project>[^:\n]*):[^:\n]*:[^:\n]*:(?P<slots>\d+):(?P<task_number>-?\d+):(?:[^:\n]*:){3}"
    r"(?P<category>.*?):[\d.]+:(?P<pe_taskid>NONE|\d+\.[\d.-]*+[a-z][^:\n]*|):[\d.]+(?::|\s*$)",
    re.MULTILINE | re.IGNORECASE,
)
_JSON = re.compile(r'^[ \t]*+\{(?=.*"job_number"\s*:)(?=.*"submission_time"\s*:)', re.MULTILINE)
_HARD_REQUESTS = re.compile(r"(?:^|\s)-l\s+(\S+)")
_TIME_LIMITS = ("h_rt", "s_rt")
#: Each is for one slot. Sites differ in which they schedule by.
_MEMORY = ("m_mem_free", "mem_free", "h_rss", "virtual_free", "h_vmem", "s_vmem")
_GPUS = ("gpu", "gpus", "ngpus", "gpu_card", "num_gpu")
#: The codes of `failed` for a run after which the job went back to the queue.
_MIGRATED, _RESCHEDULED = 24, 25
_NONE = "NONE"


class _Run(Struct, gc=False):
    job_number: int
    submission_time: float
    start_time: float
    end_time: float
    slots: int = 0
    task_number: int = 0
    failed: int = 0
    owner: str = ""
    group: str = ""
    project: str | None = None
    hostname: str | None = None
    category: str | None = None
    #: The manual and the daemon spell it differently.
    pe_taskid: str | None = None
    pe_task_id: str | None = None


def recognise(start: str) -> bool:
    return bool(_COLONS.search(start) or _JSON.search(start))


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    context.assume("Grid Engine's queues, priorities and parallel environments are not replayed.")
    requested = set[str]()
    for line, text in enumerate(map(str.strip, read_lines(path)), 1):
        if len(text) <= 1 or text.startswith("#"):
            continue
        try:
            run = _parse(text)
            if (run.pe_taskid or run.pe_task_id or _NONE).upper() != _NONE:  # Its parallel job has a line too.
                continue
            requests = _requests(run.category or "")
            requested.update(requests)
            yield _record(run, requests, context)
        except (ValueError, RecursionError) as error:
            raise InputError(f"this Grid Engine record cannot be read: {error}", path, line) from None
    name_unused(requested.difference(_TIME_LIMITS, _MEMORY, _GPUS), context)


def _parse(text: str) -> _Run:
    if text.startswith("{"):
        return msgspec.json.decode(text, type=_Run, strict=False)
    if not (found := _COLONS.match(text)):
        raise ValueError("it is cut off, or its fields are not those of accounting(5)")
    return msgspec.convert(found.groupdict(), _Run, strict=False)


def _requests(category: str) -> dict[str, str]:
    """From `-U staff -l h_rt=3600,h_vmem=4G -soft -l fast=true`. Univa writes the byte 0xFF for a colon."""
    hard = ",".join(_HARD_REQUESTS.findall(category.partition("-soft ")[0])).replace(r"\xff", ":")
    return {name.lower(): value for name, _, value in (item.partition("=") for item in hard.split(",")) if name}


def _record(run: _Run, requests: dict[str, str], context: ReadContext) -> JobRecord:
    def first_of(names: tuple[str, ...]) -> str:
        return next((requests[name] for name in names if requests.get(name, "").upper() not in ("", "INFINITY")), "0")

    request = JobSubmitted(
        f"{run.job_number}.{run.task_number}" if run.task_number > 0 else str(run.job_number),
        run.owner,
        estimate_ms=max(_duration_ms(first_of(_TIME_LIMITS)), 0) or FOREVER,
        group=run.project if run.project and run.project.upper() != _NONE else run.group,
    )
    times = run.submission_time, run.start_time, run.end_time
    submit_ms, start_ms, end_ms = (max(epoch_ms(time), 0) or None for time in times)
    record = JobRecord(request, submit_ms, start_ms=start_ms, end_ms=end_ms)
    record.run_ms = record.wall_ms = max(end_ms - start_ms, 0) if start_ms and end_ms else 0
    record.drop_reason = UNFINISHED if run.failed in (_MIGRATED, _RESCHEDULED) else ""
    gpus = _gpus(first_of(_GPUS))
    if is_per_slot := gpus % 1 > 0:  # Only a share for each slot can be a fraction, which may have been rounded up.
        gpus = round(gpus * max(run.slots, 1), 2)
    allocate(record, run.slots, 1, {"gpus": gpus, "memory": _mebibytes(first_of(_MEMORY)) * max(run.slots, 1)})
    if run.slots <= 1:  # A parallel job's line names only the first of its hosts.
        record.machine = run.hostname or ""
    elif gpus and not is_per_slot:
        context.assume("A parallel job's GPUs count once, as for a JOB consumable, and not for each of its slots.")
    return record


def _duration_ms(text: str) -> int:
    """Seconds, or `hours:minutes:seconds`, any of which may be left out."""
    parts = reversed(text.rsplit(":", 2))
    return round(sum(cells.number(part or "0") * unit for part, unit in zip(parts, (1, 60, 3600), strict=False)) * 1000)


def _gpus(text: str) -> float:
    """A count, a Boolean, or a count with ids such as `2(gpu0)`."""
    return cells.number({"true": "1", "false": "0"}.get(text.lower(), text.partition("(")[0]))


def _mebibytes(text: str) -> float:
    """A suffix in upper case counts in 1,024s, and one in lower case in thousands."""
    power = "kmgt".find(text[-1].lower()) + 1
    base: int = 1000 if text[-1].islower() else 1024
    return cells.number(text[:-1] if power else text, FOREVER) * float(base**power) / 2**20
