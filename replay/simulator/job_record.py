"""What the simulator knows about a job that the log does not, and the outcome that this adds up to."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import COMPLETED, HELD, IDLE, Job, Share
from matchlog.replay.results.outcomes import UNSUBMITTED, Outcome, RunSpan, length_ms
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import RecordedRun


class JobRecord(Struct, gc=False):
    """One job in the pool. Every field's value is immutable, so a shallow copy is independent."""

    #: Its place in the trace.
    number: int
    arrival: TraceJob
    #: How many of the trace's `earlier_runs` it has been through.
    runs_done: int = 0
    #: The job as it was when its current run began, or None if it is not running.
    running: Job | None = None
    preemptions: int = 0
    lost_spans: tuple[RunSpan, ...] = ()
    retried_spans: tuple[RunSpan, ...] = ()
    #: Whether one of its arrival's `actions` holds it.
    is_held_waiting: bool = False
    #: Whether its current run would pass its time limit, and whether that has happened.
    overruns: bool = False
    is_timed_out: bool = False

    def lose_run(self, job: Job, now_ms: int) -> None:
        """The job is now idle or held. If it was running, that work is lost."""
        if self.running is not None:
            self.lost_spans += (RunSpan(self.running.started_ms, now_ms, self.running.shares),)
            self.preemptions += job.status is IDLE
            self.running = None

    def retry_run(self, job: Job, now_ms: int) -> None:
        """The run went on to its end, and the job will run again."""
        self.retried_spans += (RunSpan(job.started_ms, now_ms, job.shares),)
        self.running = None

    def add_past_run(self, job: Job, run: RecordedRun) -> None:
        """Count a run that ended before the simulation began."""
        shares = (Share(run.machine, job.cpus, job.resources),)
        self.running = past = replace(job, status=IDLE, started_ms=run.start_ms, shares=shares)
        if run.is_held:  # That is no preemption, and no checkpoint keeps its work.
            JobRecord.lose_run(self, replace(past, status=HELD), run.end_ms)
        else:
            (self.lose_run if run.is_evicted else self.retry_run)(past, run.end_ms)

    def fruitless_starts(self, job: Job) -> int:
        """How many of its starts have got it no further."""
        return job.attempt - self.runs_done

    def outcome(self, job: Job, now_ms: int) -> Outcome:
        """What became of a job that has just left the pool, or is still in it when the simulation ends."""
        running, lost, retried = self.running, self.lost_spans, self.retried_spans
        if running is not None:
            end_ms, run_ms, shares = now_ms, now_ms - running.started_ms, running.shares
        else:
            end_ms, run_ms, shares = max((span.end_ms for span in lost + retried), default=now_ms), 0, ()
        if retried:
            run_ms += length_ms(retried)
        fate = "timed out" if self.is_timed_out else "completed" if job.status is COMPLETED else job.status.value
        # A factory's job has waited since its cluster was submitted, which is its QDate.
        submit_ms = self.arrival.submit_ms if self.arrival.factory else job.submitted_ms
        return Outcome(
            self.number, job.id, job.owner, job.group, job.cpus, submit_ms, job.first_started_ms,
            end_ms, run_ms, shares, fate, self.preemptions, length_ms(lost) if lost else 0, lost, retried,
            self.arrival.is_background, job.resources, self.arrival.recorded_wait_ms,
        )  # fmt: skip


def past_runs(job: Job, arrival: TraceJob) -> Sequence[RecordedRun]:
    """The runs that a job has been through. If only their total is known, they are taken to be equally long."""
    counters = job.counters
    if len(arrival.recorded_earlier) >= counters.runs:
        return arrival.recorded_earlier[: counters.runs]
    length_ms, end_ms = counters.wall_ms // counters.runs, counters.entered_ms or 0
    starts_ms = (end_ms - length_ms * left for left in range(counters.runs, 0, -1))
    return [
        RecordedRun(start_ms, start_ms + length_ms, counters.machine, is_evicted=index >= counters.completions)
        for index, start_ms in enumerate(starts_ms)
    ]


def unsubmitted_outcome(arrival: TraceJob, now_ms: int) -> Outcome:
    """For a job that its DAG or its factory had yet to submit when the simulation ended."""
    assert arrival.number is not None
    job, submit_ms = arrival.request, min(arrival.submit_ms, now_ms)
    return Outcome(
        arrival.number, job.id, job.owner, job.group, job.cpus, submit_ms, None, now_ms, 0, (), UNSUBMITTED,
        is_background=arrival.is_background, resources=job.resources,
    )  # fmt: skip
