"""Jobs on disk, sorted by submission. A trace of any length and order replays in the same memory."""

import heapq
import os
import tempfile
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

import msgspec

from matchlog.events.types import JobHeld, JobReleased, JobSubmitted

_RUN_JOBS = 8192
_BLOCK_JOBS = 128
_submit_ms = attrgetter("submit_ms")


class EarlierRun(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An earlier run that would happen under any policy: the job exited and was retried, or it was held."""

    run_ms: int
    #: How long it then sat on hold. None if it exited.
    held_ms: int | None = None


class RecordedRun(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """When and where a job really ran. The machine is empty if the trace does not say."""

    start_ms: int
    end_ms: int
    machine: str = ""
    is_evicted: bool = False


class TraceJob(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One job of a trace. Only `request` reaches the log, so no policy can see the rest."""

    submit_ms: int
    #: The length of its last run.
    run_ms: int
    request: JobSubmitted
    #: What the trace itself records: the wait until the first start (None if it never started or does not say),
    #: the run time before any cut to the estimate, and the machine.
    recorded_wait_ms: int | None = None
    recorded_run_ms: int = 0
    recorded_machine: str = ""
    #: The holds placed while it was idle, and their releases, each with its time.
    actions: tuple[tuple[int, JobHeld | JobReleased], ...] = ()
    #: When it last stopped, how often it was evicted, and the part of `recorded_run_ms` in runs that were cut short.
    recorded_end_ms: int | None = None
    recorded_evictions: int | None = None
    recorded_lost_ms: int = 0
    earlier_runs: tuple[EarlierRun, ...] = ()
    #: Whether its last run ends with its removal.
    is_removed: bool = False
    #: Its runs before the last, as far as the trace dates them.
    recorded_earlier: tuple[RecordedRun, ...] = ()

    def recorded_runs(self) -> tuple[RecordedRun, ...]:
        """Its runs as they really were, in order. It has none if the trace records no start."""
        if self.recorded_wait_ms is None:
            return ()
        start_ms = self.submit_ms + self.recorded_wait_ms
        if self.recorded_end_ms is None:
            return (RecordedRun(start_ms, start_ms + (self.recorded_run_ms or self.run_ms), self.recorded_machine),)
        start_ms = max(start_ms, self.recorded_end_ms - self.run_ms)
        return *self.recorded_earlier, RecordedRun(start_ms, max(start_ms, self.recorded_end_ms), self.recorded_machine)


class SortedJobs:
    """An external merge sort. Jobs submitted at the same time keep the order in which they were added."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)
        self._unwritten: list[TraceJob] = []
        self._written = 0
        #: Each sorted run, as the offset and size of each of its blocks.
        self._runs: list[list[tuple[int, int]]] = []
        self._last_ms = 0

    def add(self, job: TraceJob) -> None:
        self._unwritten.append(job)
        if len(self._unwritten) == _RUN_JOBS:
            self._write()

    def _write(self) -> None:
        jobs = sorted(self._unwritten, key=_submit_ms)
        if not self._runs or jobs[0].submit_ms < self._last_ms:  # A file that is already in order makes one run.
            self._runs.append([])
        for start in range(0, len(jobs), _BLOCK_JOBS):
            offset = self._file.tell()
            self._runs[-1].append((offset, self._file.write(msgspec.msgpack.encode(jobs[start : start + _BLOCK_JOBS]))))
        self._file.flush()
        self._last_ms = jobs[-1].submit_ms
        self._written += len(jobs)
        self._unwritten = []

    def __len__(self) -> int:
        return self._written + len(self._unwritten)

    def __iter__(self) -> Iterator[TraceJob]:
        if self._unwritten:
            self._write()
        runs = [chain.from_iterable(map(self._read, blocks)) for blocks in self._runs]
        return runs[0] if len(runs) == 1 else heapq.merge(*runs, key=_submit_ms)

    def _read(self, block: tuple[int, int]) -> list[TraceJob]:
        offset, size = block
        return _decoder.decode(os.pread(self._file.fileno(), size, offset))

    def close(self) -> None:
        self._file.close()


_decoder = msgspec.msgpack.Decoder(list[TraceJob])
