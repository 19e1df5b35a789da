"""Each job's outcome, in one form for both a policy's run and the recorded one."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush, merge
from itertools import chain, pairwise
from operator import attrgetter
from typing import Final

import msgspec

from matchlog.events.model import Share
from matchlog.replay.results.spill import MemoryScratch, Place, Scratch
from matchlog.replay.traces import TraceJob

#: Bounded slowdown treats shorter jobs as this long, so that they do not swamp the mean.
SLOWDOWN_BOUND_MS: Final = 10_000
#: The fate of a job that its DAG or its factory never submitted.
UNSUBMITTED: Final = "unsubmitted"

_number = attrgetter("number")


class RunSpan(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One unbroken run of a job."""

    start_ms: int
    end_ms: int
    shares: tuple[Share, ...]


def length_ms(spans: Iterable[RunSpan]) -> int:
    return sum(span.end_ms - span.start_ms for span in spans)


class Outcome(msgspec.Struct, frozen=True, array_like=True, gc=False):
    #: Its place in the trace, which is the same in every run.
    number: int
    job: str
    owner: str
    group: str
    cpus: int
    submit_ms: int
    #: Its first start, if it had one.
    start_ms: int | None
    #: When it last stopped running. For a job that never started, when it was removed, or the run ended.
    end_ms: int
    #: Its time in runs that were not interrupted, and where its last run was if that ended the job.
    run_ms: int
    shares: tuple[Share, ...]
    #: `completed`, `removed` or `timed out`; or, when the run ended, still `idle`, `held` or `unsubmitted`.
    fate: str
    #: How often it was evicted. None in a recording that does not say.
    preemptions: int | None = 0
    #: The time in runs that an eviction or a hold cut short, and those runs as far as they are known.
    lost_ms: int = 0
    lost_spans: tuple[RunSpan, ...] = ()
    #: The runs that exited and were retried, or ended in a checkpoint, which are part of `run_ms`.
    retried_spans: tuple[RunSpan, ...] = ()
    #: Whether it lies outside `--since` and `--until`, or in the warm-up.
    is_background: bool = False
    #: What it requested besides cores.
    resources: dict[str, int] = {}
    #: In a policy's run, its wait in the recording, if it has one.
    recorded_wait_ms: int | None = None

    @property
    def wait_ms(self) -> int | None:
        return None if self.start_ms is None else self.start_ms - self.submit_ms

    @property
    def bounded_slowdown(self) -> float | None:
        if self.start_ms is None:
            return None
        return max(1.0, (self.end_ms - self.submit_ms) / max(self.run_ms or self.lost_ms, SLOWDOWN_BOUND_MS))

    @property
    def spans(self) -> tuple[RunSpan, ...]:
        earlier = self.lost_spans + self.retried_spans
        last_ms = self.run_ms - length_ms(self.retried_spans)
        return (*earlier, RunSpan(self.end_ms - last_ms, self.end_ms, self.shares)) if last_ms else earlier


def as_recorded(jobs: Iterable[TraceJob], first_number: int) -> list[Outcome]:
    """The outcomes that the trace records for those jobs. A job with no recorded start is left out."""
    outcomes = []
    for number, job in enumerate(jobs, first_number):
        request, submit_ms, wait_ms, lost_ms = job.request, job.submit_ms, job.recorded_wait_ms, job.recorded_lost_ms
        if wait_ms is None:
            continue
        start_ms, run_ms = submit_ms + wait_ms, job.recorded_run_ms - lost_ms
        end_ms = job.recorded_end_ms or start_ms + job.recorded_run_ms
        shares = (Share(job.recorded_machine, request.cpus),) if job.recorded_machine else ()
        fate = "removed" if job.is_removed else "completed"
        outcomes.append(
            Outcome(
                number, request.id, request.owner, request.group, request.cpus, submit_ms,
                start_ms, end_ms, run_ms, shares, fate, job.recorded_evictions, lost_ms, (), (),
                job.is_background, request.resources,
            )
        )  # fmt: skip
    return outcomes


def split_background(outcomes: Sequence[Outcome]) -> tuple[Sequence[Outcome], list[Outcome]]:
    """Those that are measured, and the others."""
    background = [outcome for outcome in outcomes if outcome.is_background]
    return [outcome for outcome in outcomes if not outcome.is_background] if background else outcomes, background


class Outcomes:
    """One run's outcomes, on disk."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        #: The lowest job number in each block, and where the block is.
        self._blocks: list[tuple[int, Place]] = []
        self._count = 0
        self._background: list[Place] = []
        self._owner: object = None

    def copy(self, owner: object = None) -> "Outcomes":
        """The same outcomes, to which more can be added. It keeps `owner`, which keeps the scratch file open."""
        other = Outcomes(self._scratch)
        other._blocks, other._count, other._background = self._blocks.copy(), self._count, self._background.copy()
        other._owner = owner
        return other

    def __len__(self) -> int:
        return self._count

    def extend(self, outcomes: Sequence[Outcome]) -> None:
        outcomes, background = split_background(outcomes)
        if background:
            self._background.append(self._scratch.write(msgspec.msgpack.encode(background)))
        self._count += len(outcomes)
        if outcomes:
            place = self._scratch.write(msgspec.msgpack.encode(outcomes))
            self._blocks.append((min(map(_number, outcomes)), place))

    def in_memory(self) -> "Outcomes":
        """A copy that outlasts the scratch file."""
        other, read = Outcomes(memory := MemoryScratch()), self._scratch.read
        other._blocks = [(first_number, memory.write(read(place))) for first_number, place in self._blocks]
        other._background, other._count = [memory.write(read(place)) for place in self._background], self._count
        return other

    def blocks(self) -> Iterator[list[Outcome]]:
        """In the order in which the jobs ended."""
        return (self._read(place) for _, place in self._blocks)

    def all_blocks(self) -> Iterator[list[Outcome]]:
        """As `blocks`, and then the background."""
        return chain(self.blocks(), map(self._read, self._background))

    def background(self) -> Iterator[Outcome]:
        """The jobs that took cores but are not measured. They are not counted or iterated."""
        return (outcome for place in self._background for outcome in self._read(place))

    def __iter__(self) -> Iterator[Outcome]:
        """In the trace's order. A block is read when its first job is next, so memory grows only with the queue."""
        due: list[tuple[int, Outcome]] = []
        for first_number, place in sorted(self._blocks):
            while due and due[0][0] < first_number:
                yield heappop(due)[1]
            for outcome in self._read(place):
                heappush(due, (outcome.number, outcome))
        yield from (outcome for _, outcome in sorted(due))

    def paired_with(self, other: "Outcomes") -> Iterator[tuple[Outcome, Outcome]]:
        """This run's outcome and the other's, for each job that both have. A recording may have only some."""
        both = merge(self, other, key=_number)
        return ((ours, theirs) for ours, theirs in pairwise(both) if ours.number == theirs.number)

    def _read(self, place: Place) -> list[Outcome]:
        return msgspec.msgpack.decode(self._scratch.read(place), type=list[Outcome])
