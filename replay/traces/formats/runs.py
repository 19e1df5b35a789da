"""Derives a job's runs, and the holds between them, from its steps."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from matchlog.events.types import Restarts
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun, RecordedRun
from matchlog.replay.traces.record import BY_USER, NEVER_STARTED, UNFINISHED, JobRecord, Note, Step, StepKind

#: HTCondor logs an eviction when it stops a job to hold or remove it, and the cause at most this much later.
_SAME_CAUSE_MS = 2000
_ENDINGS = (StepKind.TERMINATE, StepKind.REMOVE)


@dataclass
class _Run:
    start_ms: int
    end_ms: int
    #: EVICT, RETRY, HOLD, TERMINATE or REMOVE.
    cause: StepKind
    machine: str
    #: How long the hold that ended it lasted.
    held_ms: int = 0

    @property
    def length_ms(self) -> int:
        return max(self.end_ms - self.start_ms, 0)


def derive_runs(record: JobRecord) -> None:
    """Fill in a record from its steps. Only the holds that found the job waiting remain as steps."""
    runs: list[_Run] = []
    holds: list[Step] = []
    running_since_ms = transfer_ms = held_since_ms = held_run = None
    is_by_user = False
    record.drop_reason = UNFINISHED
    for time_ms, action, machine in _until_the_end(record.steps):
        if action is StepKind.TRANSFER:
            transfer_ms = time_ms
        elif action is StepKind.EXECUTE:
            running_since_ms, record.machine = time_ms, machine
            if record.start_ms is None:
                record.start_ms = time_ms
                record.startup_ms = None if transfer_ms is None else max(time_ms - transfer_ms, 0)
        elif action is StepKind.RELEASE:
            if held_since_ms is not None and is_by_user:
                record.user_holds += ((held_since_ms, max(time_ms, held_since_ms)),)
            if held_since_ms is not None and held_run is not None:
                held_run.held_ms = max(time_ms - held_since_ms, 0)
            elif held_since_ms is not None:
                holds += (held_since_ms, StepKind.HOLD, ""), (time_ms, StepKind.RELEASE, "")
            held_since_ms = None
        else:
            stopped = None
            if running_since_ms is not None:
                runs.append(stopped := _Run(running_since_ms, time_ms, action, record.machine))
            elif runs and runs[-1].cause is StepKind.EVICT and time_ms - runs[-1].end_ms <= _SAME_CAUSE_MS:
                stopped = runs[-1]
                stopped.cause = action
            running_since_ms = transfer_ms = None
            if action is StepKind.HOLD and held_since_ms is None:
                held_since_ms, held_run, is_by_user = time_ms, stopped, machine == BY_USER
            elif action in _ENDINGS:
                record.is_removed = action is StepKind.REMOVE
                record.drop_reason = NEVER_STARTED if record.is_removed and not runs else ""
    record.steps = tuple(holds)
    _add_runs(record, runs)


def count_work(record: JobRecord, restarts: Restarts) -> None:
    """Make the run times of a simulated job its work: with what its checkpoints kept, and without its restarts."""
    if not record.recorded_earlier:
        return
    runs = [(run.end_ms - run.start_ms, run.is_evicted) for run in record.recorded_earlier] + [(record.run_ms, False)]
    works_ms, saved_ms = [], 0
    for index, (length_ms, is_evicted) in enumerate(runs):
        restart_ms = min(length_ms, restarts.cost_ms) if index else 0
        if not is_evicted:
            works_ms.append(saved_ms + length_ms - restart_ms)
            saved_ms = 0
        elif restarts.checkpoint:
            saved_ms += length_ms - restart_ms
    record.run_ms = works_ms.pop()
    if restarts.checkpoint:
        record.notes = tuple(note for note in record.notes if note is not Note.RESTARTED)
    record.earlier_runs = tuple(replace(run, run_ms=ms) for run, ms in zip(record.earlier_runs, works_ms, strict=True))
    retried_ms = sum(run.run_ms for run in record.earlier_runs if run.held_ms is None)
    record.lost_ms = record.wall_ms - record.run_ms - retried_ms


def join_epochs(epochs: list[JobRecord]) -> JobRecord:
    """Join the records of a job's runs into one. The change in its counters between runs shows how each ended."""
    distinct = {record.steps[0]: record for record in epochs}
    runs = [distinct[start] for start in sorted(distinct)]
    counts = [record.epoch for record in runs if record.epoch]
    steps: list[Step] = []
    for index, record in enumerate(runs):
        start, (end_ms, action, _) = record.steps
        if index and counts[index - 1].completions == counts[index].completions is not None:
            action = StepKind.EVICT
        if record is runs[-1]:
            steps += start, (end_ms, action if record.drop_reason else StepKind.TERMINATE, "")
        elif action is StepKind.EVICT and counts[index + 1].holds > counts[index].holds:
            steps += start, (end_ms, StepKind.HOLD, ""), (end_ms, StepKind.RELEASE, "")
        else:
            steps += start, (end_ms, action, "")
    derive_runs(job := replace(runs[-1], steps=tuple(steps)))
    return job


def join_requeued(records: list[JobRecord]) -> JobRecord:
    """One job from Slurm's record of each of its runs, in order. Slurm gives each a new submit time."""
    first, last = records[0], records[-1]
    runs = [record for record in records if record.run_ms > 0]
    if len(records) == 1 or not runs:
        return last
    steps = list(first.steps)
    for run in runs:
        start_ms = run.start_ms or run.submit_ms or 0
        ending = StepKind.TERMINATE if run is runs[-1] else run.requeued_by or StepKind.RETRY
        steps += (start_ms, StepKind.EXECUTE, run.machine), (start_ms + run.run_ms, ending, "")
    job = replace(runs[-1], submit_ms=first.submit_ms, start_ms=None, steps=tuple(steps), notes=runs[0].notes)
    derive_runs(job)
    return replace(job, start_ms=runs[0].start_ms, drop_reason=last.drop_reason)


def _until_the_end(steps: tuple[Step, ...]) -> Iterator[Step]:
    """The steps up to the one that ends the job. An exit that another start follows is a retry."""
    last_start_ms = max((time_ms for time_ms, action, _ in steps if action is StepKind.EXECUTE), default=0)
    starts_left = sum(action is StepKind.EXECUTE for _, action, _ in steps)
    for time_ms, action, machine in steps:
        starts_left -= action is StepKind.EXECUTE
        is_retry = action is StepKind.TERMINATE and starts_left and last_start_ms >= time_ms
        yield time_ms, StepKind.RETRY if is_retry else action, machine
        if action in _ENDINGS and not is_retry:
            return


def _add_runs(record: JobRecord, runs: list[_Run]) -> None:
    """Add the runs to the record. Evicted runs are not replayed, since eviction is up to the policy."""
    record.evictions = sum(run.cause is StepKind.EVICT for run in runs)
    if not runs:
        return
    *earlier, last = runs
    record.run_ms, record.end_ms = last.length_ms, last.end_ms
    record.wall_ms = sum(run.length_ms for run in runs)
    record.lost_ms = sum(run.length_ms for run in earlier if run.cause is not StepKind.RETRY)
    record.recorded_earlier = tuple(
        RecordedRun(run.start_ms, run.start_ms + run.length_ms, run.machine, run.cause is StepKind.EVICT)
        for run in earlier
    )
    record.earlier_runs = tuple(
        EarlierRun(run.length_ms, run.held_ms if run.cause is StepKind.HOLD else None)
        for run in earlier
        if run.cause is not StepKind.EVICT
    )
    if any(run.cause is StepKind.EVICT for run in earlier):
        record.notes += (Note.RESTARTED,)
