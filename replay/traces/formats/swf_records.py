"""Reads an SWF file that is merged with other files. A single SWF file is read directly, which is faster."""

from collections.abc import Iterator

from matchlog.replay.traces.formats import swf
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.trace import Trace
from matchlog.textfile import FilePath


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    with Trace(context.machines) as part:
        swf.read(path, part)
        context.state_machines(part.machines)
        context.assumptions |= dict.fromkeys(part.assumptions)
        for job in part:
            submit_ms = part.epoch_ms + job.submit_ms
            start_ms = None if job.recorded_wait_ms is None else submit_ms + job.recorded_wait_ms
            yield JobRecord(job.request, submit_ms, job.run_ms, start_ms, wall_ms=job.recorded_run_ms)
        yield from map(JobRecord.unusable, part.dropped.elements())
