"""Interprets the fields that `sacct`'s tables and its JSON share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from msgspec.structs import replace

from matchlog.events.model import FOREVER
from matchlog.replay.traces.gangs import as_gang
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import UNFINISHED, JobRecord, Note, StepKind
from matchlog.replay.traces.tables import cells

_UNFINISHED_STATES = ("pending", "running", "suspended")
_REQUEUED_BY = {"requeued": StepKind.RETRY, "preempted": StepKind.EVICT, "node_fail": StepKind.EVICT}
#: Some versions print the flag that means "for each core" as part of the number, in its bit 31 or 63.
_PER_CORE_FLAG = 2**31
#: These are measurements, although they are listed as generic resources.
_USAGE = ("gpumem", "gpuutil")
_COMPONENT = re.compile(r"(\d+)\+(\d{1,9})")


def count(text: str) -> float:
    """An amount, which Slurm may shorten to 2K or 1.5G. Raises `ValueError`."""
    return cells.mebibytes(text) * 2**20 if text[-1].isalpha() else cells.number(text, FOREVER)


def memory(size: float, cpus: int, times: int) -> float:
    """A job's memory in MiB: the request multiplied by `times`, or by its cores if it has the per-core flag."""
    return cells.bounded(size % _PER_CORE_FLAG * (cpus if size >= _PER_CORE_FLAG else times))


def resources(amounts: dict[str, float], context: ReadContext) -> dict[str, float]:
    """From trackable resources such as `mem` and `gres/gpu:a100`. A typed one may be listed again without its type."""
    typed, untyped = defaultdict[str, float](float), {"memory": amounts.get("mem", 0)}
    for key, amount in amounts.items():
        kind, _, rest = key.partition("/")
        name, _, model = rest.partition(":")
        name = "gpus" if name == "gpu" else name
        if kind in ("license", "bb") and amount:
            context.assume("Requests for licenses and burst buffers are not replayed.")
        elif kind == "gres" and model:
            typed[name] += amount
            context.assume("The types of GPUs and other generic resources are ignored: any will do.")
        elif kind == "gres" and name not in _USAGE:
            untyped[name] = amount
    return typed | untyped


def finish(record: JobRecord, state: str, line: int) -> None:
    if re.search(r"[\[, ]", record.machine):  # A list of nodes, or "None assigned".
        record.machine = ""
    if state.lower().startswith(_UNFINISHED_STATES):
        record.drop_reason = UNFINISHED
    record.requeued_by = _REQUEUED_BY.get(state.lower())
    record.position = line


def with_components_joined(records: Iterable[JobRecord]) -> Iterator[JobRecord]:
    """The components of a heterogeneous job, such as 11+0 and 11+1, become one gang."""
    #: By job, offset and submit time. A job that was requeued has several of those.
    components = defaultdict[str, dict[int, dict[int, JobRecord]]](dict)
    for record in records:
        if record.submit_ms is not None and (found := _COMPONENT.fullmatch(record.request.id)):
            runs = components[found[1]].setdefault(int(found[2]), {})
            # Overlapping exports repeat a component, and one of them may predate its end.
            runs[record.submit_ms] = max(
                record, runs.get(record.submit_ms, record), key=lambda r: (not r.drop_reason, r.run_ms)
            )
        else:
            yield record
    for job_id, by_offset in components.items():
        in_order = ([runs[key] for key in sorted(runs)] for _, runs in sorted(by_offset.items()))
        for parts in zip_longest(*in_order):
            yield _joined(job_id, [part for part in parts if part is not None])


def _joined(job_id: str, parts: list[JobRecord]) -> JobRecord:
    first = parts[0]
    request = as_gang([(part.request, part.nodes) for part in parts])
    run_ms = max(part.run_ms for part in parts)
    return replace(
        first,
        request=replace(request, id=job_id, estimate_ms=max(part.request.estimate_ms for part in parts)),
        run_ms=run_ms,
        wall_ms=run_ms,
        end_ms=max(part.end_ms or 0 for part in parts) or None,
        machine="",
        drop_reason=max(part.drop_reason for part in parts),
        notes=(*first.notes, Note.HETEROGENEOUS),
        is_divisible=False,
    )
