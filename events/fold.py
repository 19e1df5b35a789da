"""Folds events into the pool's state. An event that the fold refuses changes nothing."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.batch import Entry
from matchlog.events.identity import Request, check_identity
from matchlog.events.model import Job
from matchlog.events.permissions import REPLAY, check_writer
from matchlog.events.private import WithReason
from matchlog.events.rules import RULES, Refused
from matchlog.events.rules.blocking import with_dependents
from matchlog.events.state import PoolState
from matchlog.events.types import Event, JobExited


class Fact(Struct, frozen=True, gc=False):
    """An event, and the result of folding it."""

    position: int
    time_ms: int
    event: Event
    #: The new record of each job that the event changed. A finished job appears here for the last time.
    jobs: Sequence[Job] = ()
    #: Why the event changed nothing, if it was refused.
    refusal: str = ""

    @property
    def time(self) -> float:
        return self.time_ms / 1000

    @property
    def ended_ms(self) -> int:
        """When the run that this fact ends really ended. An exit can reach the log long after."""
        stated_ms = self.event.ended_ms if isinstance(self.event, JobExited) else None
        return self.time_ms if stated_ms is None else min(max(stated_ms, 0), self.time_ms)


def apply(state: PoolState, entry: Entry) -> Fact:
    """Move the state on by one entry."""
    assert entry.position == state.position + 1, f"the fold is at {state.position}, and was given {entry.position}"
    event = entry.event
    state.position, state.batch_position, state.private = entry.position, entry.batch_position, entry.private
    if entry.time_ms > state.now_ms:
        state.now_ms = entry.time_ms
    try:
        if entry.writer != REPLAY:
            check_writer(state, entry.writer, event)
            # Format 1 took a job's attributes and group on trust.
            if isinstance(event, Request) and entry.format_version > 1:
                check_identity(state, entry.writer, event)
        jobs = RULES[type(event)](state, event)
    except Refused as refusal:
        return Fact(entry.position, state.now_ms, event, (), str(refusal))
    if entry.private is not None and isinstance(event, WithReason) and event.reason:
        jobs = [_with_private_reason(state, job) if job.reason is event.reason else job for job in jobs]
    if state.graph.children:
        jobs = with_dependents(state, jobs)
    return Fact(entry.position, state.now_ms, event, jobs)


def _with_private_reason(state: PoolState, job: Job) -> Job:
    """Record in a job where its reason is stored, so that a snapshot can lead to it."""
    job = replace(job, private_reason=state.private)
    if job.id in state.jobs:
        state.replace_job(job)
    return job


def facts(entries: Iterable[Entry], state: PoolState | None = None) -> Iterator[Fact]:
    """Fold entries into `state`, or into a new one, giving each fact as the state reaches it."""
    state = PoolState() if state is None else state
    for entry in entries:
        yield apply(state, entry)
