"""Jobs on disk, sorted by submission. A trace of any length and order replays in the same memory."""

import heapq
import os
import tempfile
import weakref
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

import msgspec

from matchlog.events.model import FOREVER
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
    #: Whether a hold cut it short. Only a simulation that takes up a log sets this.
    is_held: bool = False


class DagNode(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A job's place in a DAG."""

    #: Names the DAG within the trace.
    dag: str
    #: The ids of the jobs that it waited for, and how long after the last of them it was submitted.
    parents: tuple[str, ...] = ()
    delay_ms: int = 0
    #: How many jobs waited for it.
    children: int = 0


class Factory(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Under late materialization, the most jobs of a cluster that may be idle or held, and be in the queue at all."""

    max_idle: int = FOREVER
    max_materialize: int = FOREVER


class HoldCommand(msgspec.Struct, frozen=True, gc=False):
    """A `condor_hold` of one cluster, or else of all that an owner has in one schedd, and the release that undid it."""

    start_ms: int
    end_ms: int
    schedd: str
    owner: str
    cluster: str = ""

    def covers(self, job: "TraceJob") -> bool:
        if self.cluster:
            return job.cluster == self.cluster
        return job.request.owner == self.owner and job.schedd == self.schedd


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
    #: The part of `run_ms` before its program was executing.
    setup_ms: int = 0
    node: DagNode | None = None
    #: If a factory made it, `submit_ms` is its cluster's, and it joins the queue when there is room.
    factory: Factory | None = None
    #: Its periodic expressions, and the attributes that they read.
    periodic: dict[str, str] | None = None
    #: Its place in the trace, where jobs may arrive in another order.
    number: int | None = None
    #: Whether it lies outside `--since` and `--until`, or in the warm-up, and so takes cores but is not measured.
    is_background: bool = False
    #: Its run that began before `--since`. That run starts as it was recorded, whatever the policy.
    observed: RecordedRun | None = None

    def recorded_runs(self) -> tuple[RecordedRun, ...]:
        """Its runs as they really were, in order. It has none if the trace records no start."""
        if self.recorded_wait_ms is None:
            return ()
        start_ms = self.submit_ms + self.recorded_wait_ms
        if self.recorded_end_ms is None:
            return (RecordedRun(start_ms, start_ms + (self.recorded_run_ms or self.run_ms), self.recorded_machine),)
        start_ms = max(start_ms, self.recorded_end_ms - self.run_ms)
        return *self.recorded_earlier, RecordedRun(start_ms, max(start_ms, self.recorded_end_ms), self.recorded_machine)

    @property
    def end_ms(self) -> int:
        """When it ended in the recording, or else the soonest that it can have."""
        return runs[-1].end_ms if (runs := self.recorded_runs()) else self.submit_ms + self.run_ms

    @property
    def cluster(self) -> str:
        """`12` for the job `12.0`, and `SCHEDD#12` for `SCHEDD#12.0`."""
        return self.request.id.rpartition(".")[0]

    @property
    def schedd(self) -> str:
        """Empty unless the trace has several."""
        return self.cluster.rpartition("#")[0]

    def submitted_at(self, submit_ms: int) -> "TraceJob":
        """The job submitted at another time, with its holds moved along."""
        actions = tuple((time_ms + submit_ms - self.submit_ms, action) for time_ms, action in self.actions)
        return msgspec.structs.replace(self, submit_ms=submit_ms, actions=actions)


class SortedJobs:
    """An external merge sort. Jobs submitted at the same time keep the order in which they were added."""

    def __init__(self) -> None:
        self._open()
        self._unwritten: list[TraceJob] = []
        self._written = 0
        #: Each sorted run, as the offset and size of each of its blocks.
        self._runs: list[list[tuple[int, int]]] = []
        self._last_ms = 0

    def _open(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close, or once no trace has these jobs)
        weakref.finalize(self, self._file.close)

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

    def __getstate__(self) -> tuple[dict[str, object], bytes]:
        """A copy for another process takes the file's content, since that process may be on another host."""
        if self._unwritten:  # msgspec would take a pickled default for another value, and the log would then differ.
            self._write()
        self._file.seek(0)
        return vars(self) | {"_file": None}, self._file.read()

    def __setstate__(self, state: tuple[dict[str, object], bytes]) -> None:
        vars(self).update(state[0])
        self._open()
        self._file.write(state[1])
        self._file.flush()

    def close(self) -> None:
        self._file.close()


_decoder = msgspec.msgpack.Decoder(list[TraceJob])
