"""`sacct --json`, from Slurm 20.11 on. Later versions wrap numbers in objects and make the state a list."""

import re
from collections.abc import Iterator

from msgspec import Struct, field

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.formats.accounting import allocate, hold_until_eligible
from matchlog.replay.traces.formats.json_members import LEADING_COMMENTS, converted, members
from matchlog.replay.traces.formats.slurm import fields
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.tables import cells
from matchlog.textfile import FilePath

_SIGN = re.compile(
    LEADING_COMMENTS + r'\{(?=(?s:.*?)"jobs"\s*:\s*\[)'
    r'(?s:.*?)"(?:(?:allocation_nodes|derived_exit_code|submission)"\s*:|openapi/(?:slurm|dbv)|data_parser)'
)
#: Slurm's NO_VAL and INFINITE, of 32 and 64 bits, which early versions print as they are.
_NO_VALUES = frozenset({2**32 - 2, 2**32 - 1, 2**64 - 2, 2**64 - 1})


class _Wrapped(Struct):
    number: float = 0
    set: bool = True
    infinite: bool = False


_Number = int | float | _Wrapped | None


class _Time(Struct):
    submission: _Number
    eligible: _Number = None
    start: _Number = None
    end: _Number = None
    elapsed: _Number = None
    suspended: _Number = None
    #: In minutes.
    limit: _Number = None


class _Tres(Struct):
    type: str
    name: str | None = None
    count: _Number = None


class _Trackable(Struct):
    allocated: list[_Tres] | None = None
    requested: list[_Tres] | None = None


class _Required(Struct):
    cpus: _Number = field(default=None, name="CPUs")
    memory: _Number = None
    memory_per_cpu: _Number = None
    memory_per_node: _Number = None


class _Parent(Struct):
    """The array or heterogeneous job that a job is part of."""

    job_id: _Number = None
    task_id: _Number = None
    job_offset: _Number = None


class _State(Struct):
    current: str | list[str] | None = None


class _Job(Struct):
    job_id: int
    time: _Time
    user: str | None = None
    account: str | None = None
    nodes: str | None = None
    allocation_nodes: _Number = None
    array: _Parent = field(default_factory=_Parent)
    het: _Parent = field(default_factory=_Parent)
    required: _Required = field(default_factory=_Required)
    state: _State = field(default_factory=_State)
    tres: _Trackable = field(default_factory=_Trackable)


def recognise(start: str) -> bool:
    return _SIGN.match(start) is not None


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    context.assume("Slurm's partitions, QOS, priorities, constraints and reservations are not replayed.")
    return fields.with_components_joined(_records(path, context))


def _records(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    for position, (key, _, value, line) in enumerate(members(path, ["jobs"])):
        if key == "jobs":
            job = converted(_Job, value, "this is not a job as sacct --json prints it", path, line)
            try:
                yield _record(job, position, context)
            except ValueError as error:
                raise InputError(f"job {job.job_id}: a time or a size {error}", path, line) from None


def _record(job: _Job, position: int, context: ReadContext) -> JobRecord:
    time = job.time
    request = JobSubmitted(
        _id(job), job.user or "", estimate_ms=60 * (_ms(time.limit) or 0) or FOREVER, group=job.account or ""
    )
    record = JobRecord(request, _ms(time.submission), start_ms=_ms(time.start), end_ms=_ms(time.end))
    if record.start_ms and record.end_ms and record.start_ms == _ms(time.eligible) and time.elapsed is not None:
        # The early JSON plugins print the eligible time in place of the start.
        record.start_ms = max(record.start_ms, record.end_ms - (_ms(time.elapsed) or 0) - (_ms(time.suspended) or 0))
    if time.elapsed is None and record.start_ms and record.end_ms:
        record.run_ms = record.wall_ms = record.end_ms - record.start_ms
    else:
        record.run_ms = record.wall_ms = _ms(time.elapsed) or 0
    record.machine = job.nodes or ""
    amounts = {
        f"{each.type}/{each.name or ''}".rstrip("/").lower(): amount
        for each in (*(job.tres.requested or ()), *(job.tres.allocated or ()))
        if (amount := _value(each.count)) is not None
    }
    cpus = int(amounts.get("cpu") or _value(job.required.cpus) or 0)
    nodes = int(amounts.get("node") or _value(job.allocation_nodes) or 0)
    if "mem" not in amounts:
        amounts["mem"] = _memory(job.required, cpus or 1, nodes or 1)
    allocate(record, cpus, nodes, fields.resources(amounts, context))
    hold_until_eligible(record, _ms(time.eligible))
    state = job.state.current or ""
    fields.finish(record, state if isinstance(state, str) else state[0], position)
    return record


def _id(job: _Job) -> str:
    """The job's id as sacct's table prints it, so that a job in both kinds of file counts once."""
    for parent, mark, index in (job.het, "+", job.het.job_offset), (job.array, "_", job.array.task_id):
        if (parent_id := _value(parent.job_id)) and (number := _value(index)) is not None:
            return f"{parent_id:.0f}{mark}{number:.0f}"
    return str(job.job_id)


def _memory(required: _Required, cpus: int, nodes: int) -> float:
    if per_cpu := _value(required.memory_per_cpu):
        return per_cpu * cpus
    return fields.memory(_value(required.memory_per_node) or _value(required.memory) or 0, cpus, nodes)


def _value(number: _Number) -> float | None:
    if isinstance(number, _Wrapped):
        number = number.number if number.set and not number.infinite else None
    if number is None or number in _NO_VALUES:
        return None
    if not abs(number) < 2**64:
        raise ValueError("is too large")
    return number


def _ms(seconds: _Number) -> int | None:
    """A time in milliseconds. Slurm writes zero for a time that is not set."""
    return max(round(cells.bounded(_value(seconds) or 0) * 1000), 0) or None
