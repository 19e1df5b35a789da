"""An SWF file as one of several. Alone, it takes a faster way that skips merging."""

import re
from collections.abc import Iterator

from matchlog.replay.traces.formats import swf
from matchlog.replay.traces.record import Reading, Record
from matchlog.replay.traces.trace import Trace
from matchlog.textfile import FilePath, read_start

_EPOCH = re.compile(r"^\s*;\s*UnixStartTime\s*:\s*(\d{1,11})\b", re.IGNORECASE | re.MULTILINE)


def read(path: FilePath, reading: Reading) -> Iterator[Record]:
    epoch = _EPOCH.search(read_start(path))
    epoch_ms = int(epoch[1]) * 1000 if epoch else 0
    with Trace(reading.machines) as part:
        swf.read(path, part)
        reading.state_machines(part.machines)
        reading.assumptions |= dict.fromkeys(part.assumptions)
        for job in part:
            submit_ms = epoch_ms + job.submit_ms
            start_ms = None if job.recorded_wait_ms is None else submit_ms + job.recorded_wait_ms
            yield Record(job.request, submit_ms, job.run_ms, start_ms, wall_ms=job.recorded_run_ms)
        yield from map(Record.unusable, part.dropped.elements())
