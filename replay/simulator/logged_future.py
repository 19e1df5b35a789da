"""What a log says came after a moment: how its jobs ran, which came later, and what users and admins did."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from heapq import merge
from operator import attrgetter
from statistics import median_low

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER, HELD, RUNNING, Job
from matchlog.events.reader import StateReader
from matchlog.events.types import (
    Event,
    JobHeld,
    JobNeeded,
    JobReleased,
    JobRemoved,
    JobReprioritised,
    JobSubmitted,
    PoolConfigured,
    UserAdjusted,
)
from matchlog.replay.simulator.resume import as_arrival, is_recorded
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.formats.matchlog_log import request_of
from matchlog.runtime.condor.settings import SET_ASIDE


class LoggedFuture:
    """`trace` is the whole log, which has only the jobs that finished. `reader` is at the moment, and is read on."""

    def __init__(self, trace: Trace, reader: StateReader, now_ms: int) -> None:
        self.trace, self._now_ms = trace, now_ms
        self._jobs: Mapping[str, Job] = dict(reader.state.jobs)
        #: A trace of one HTCondor schedd leaves its name out of the ids, which the pool's jobs still have.
        self._prefix = next((f"{job.schedd}#" for job in self._jobs.values() if is_recorded(job)), "")
        self._finished = {job.request.id for job in trace if not self._has_left(job)}
        #: The commands that the trace's jobs do not repeat by themselves, each with its time.
        self.commands: list[tuple[int, Event]] = []
        #: The later jobs that never finished, as they were submitted.
        self._unfinished: list[Job] = []
        for fact in reader.advance():
            if not fact.refusal:
                self._note(fact)
        end = reader.state
        #: How long each job that is running at the log's end has run by then.
        self._seen_ms = {job.id: end.now_ms - job.started_ms for job in end.jobs.values() if job.status is RUNNING}

    def _note(self, fact: Fact) -> None:
        match event := fact.event:
            case JobSubmitted():
                self._unfinished += (job for job in fact.jobs[:1] if not self._finishes(job.id))
            case PoolConfigured() | UserAdjusted() | JobReprioritised() | JobNeeded():
                self.commands.append((fact.time_ms, event))
            case JobHeld(reason=reason) if reason.startswith(SET_ASIDE):
                pass  # It only keeps a job from the steering policy.
            case JobHeld(job_id) | JobReleased(job_id) | JobRemoved(job_id) if not self._finishes(job_id):
                self.commands.append((fact.time_ms, event))

    def left(self) -> Iterator[TraceJob]:
        return (job for job in self.trace if self._has_left(job))

    def in_pool(self) -> dict[str, TraceJob]:
        """What remains of each, by id."""
        known = {id_: self._remaining(job, self._jobs[id_]) for job in self.trace if (id_ := self._id_in_pool(job))}
        unknown = (job for job in self._jobs.values() if job.id not in known)
        return known | {job.id: as_arrival(job, self._guess_ms(job)) for job in unknown}

    def to_come(self) -> Iterator[TraceJob]:
        """A recording may see a job only some time after its submission. It then arrives now."""
        finished = (
            replace(job, submit_ms=max(job.submit_ms, self._now_ms), request=replace(job.request, id=self._id(job)))
            for job in self.trace
            if not (self._has_left(job) or self._id_in_pool(job))
        )
        unfinished = [TraceJob(job.submitted_ms, self._guess_ms(job), request_of(job)) for job in self._unfinished]
        return merge(finished, unfinished, key=attrgetter("submit_ms"))

    def _guess_ms(self, job: Job) -> int:
        """For a job that the log never sees end: its estimate or else the median, but no less than it has run."""
        if job.estimate_ms >= FOREVER and not len(self.trace):
            cause = f"job {job.id} has no estimate, and the log has no finished job to take one from"
            raise MatchlogError(f"{cause}: give future=Future(run_time=...)")
        return max(job.estimate_ms if job.estimate_ms < FOREVER else self._median_ms, self._seen_ms.get(job.id, 0))

    @cached_property
    def _median_ms(self) -> int:
        return median_low(job.run_ms for job in self.trace)

    def _finishes(self, job_id: str) -> bool:
        return job_id in self._finished or job_id.partition("#")[2] in self._finished

    def _id(self, job: TraceJob) -> str:
        return job.request.id if "#" in job.request.id else self._prefix + job.request.id

    def _id_in_pool(self, job: TraceJob) -> str | None:
        job_id = self._id(job)
        return job_id if job_id in self._jobs and job.submit_ms <= self._now_ms and not self._has_left(job) else None

    def _has_left(self, job: TraceJob) -> bool:
        return bool(runs := job.recorded_runs()) and runs[-1].end_ms <= self._now_ms

    def _remaining(self, job: TraceJob, present: Job) -> TraceJob:
        now_ms = self._now_ms
        done = [run for run in job.recorded_earlier if not run.is_evicted and run.end_ms <= now_ms]
        actions = tuple(action for action in job.actions if action[0] > now_ms)
        if present.status is HELD and 0 < len(done) <= len(job.earlier_runs):
            held_ms = job.earlier_runs[len(done) - 1].held_ms
            if held_ms is not None and done[-1].end_ms + held_ms > now_ms:
                actions = ((done[-1].end_ms + held_ms, JobReleased(present.id)), *actions)
        held = [run for run, earlier in zip(done, job.earlier_runs, strict=False) if earlier.held_ms is not None]
        recorded = tuple(replace(run, is_held=run in held) for run in job.recorded_earlier)
        return replace(job, earlier_runs=job.earlier_runs[len(done) :], recorded_earlier=recorded, actions=actions)
