"""Helpers that the readers of Slurm, PBS and Grid Engine accounting share."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord, Note, StepKind
from matchlog.replay.traces.tables import cells
from matchlog.words import listed

_MAX_NAMED = 20


def allocate(record: JobRecord, cpus: int, nodes: int, amounts: Mapping[str, float]) -> None:
    """Give the job its size. Zero cores or nodes means that the file does not say. Raises `ValueError`."""
    resources = {name: math.ceil(cells.bounded(amount)) for name, amount in sorted(amounts.items()) if amount > 0}
    cpus = int(cells.bounded(cpus))
    record.request = replace(record.request, cpus=max(cpus, 1), spread=nodes != 1 and cpus > 1, resources=resources)
    record.notes = () if cpus > 0 else (Note.ONE_CORE,)
    record.nodes, record.is_divisible = nodes, True
    record.key = "" if record.request.id.endswith("+") else record.request.id  # A trailing plus marks a truncated id.


def hold_until_eligible(record: JobRecord, eligible_ms: int | None) -> None:
    submit_ms = record.submit_ms
    if submit_ms is not None and eligible_ms is not None and submit_ms < eligible_ms <= (record.start_ms or 0):
        record.steps = ((submit_ms, StepKind.HOLD, ""), (eligible_ms, StepKind.RELEASE, ""))
        record.notes += (Note.NOT_ELIGIBLE,)


def name_unused(requests: Iterable[str], context: ReadContext) -> None:
    if names := sorted(requests):
        context.assume(f"Requests that are not replayed: {listed(names, _MAX_NAMED)}.")
