"""From what happened to a job, step by step, to its runs and the holds between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from matchlog.replay.traces.assembly.spool import EarlierRun
from matchlog.replay.traces.record import NEVER_STARTED, UNFINISHED, Act, JobRecord, Note, Step

#: HTCondor logs an eviction when it stops a job to hold or remove it, and the cause at most this much later.
_SAME_CAUSE_MS = 2000
_ENDINGS = (Act.TERMINATE, Act.REMOVE)


@dataclass
class _Run:
    start_ms: int
    end_ms: int
    #: EVICT, RETRY, HOLD, TERMINATE or REMOVE.
    cause: Act
    #: How long the hold that ended it lasted.
    held_ms: int = 0

    @property
    def length_ms(self) -> int:
        return max(self.end_ms - self.start_ms, 0)


def follow(record: JobRecord) -> None:
    """Fill in a record from its steps. Only the holds that found the job waiting remain as steps."""
    runs: list[_Run] = []
    holds: list[Step] = []
    running_since_ms = transfer_ms = held_since_ms = held_run = None
    record.flaw = UNFINISHED
    for time_ms, act, machine in _until_the_end(record.steps):
        if act is Act.TRANSFER:
            transfer_ms = time_ms
        elif act is Act.EXECUTE:
            running_since_ms, record.machine = time_ms, machine
            if record.start_ms is None:
                record.start_ms = time_ms
                record.startup_ms = None if transfer_ms is None else max(time_ms - transfer_ms, 0)
        elif act is Act.RELEASE:
            if held_since_ms is not None and held_run is not None:
                held_run.held_ms = max(time_ms - held_since_ms, 0)
            elif held_since_ms is not None:
                holds += (held_since_ms, Act.HOLD, ""), (time_ms, Act.RELEASE, "")
            held_since_ms = None
        else:
            stopped = None
            if running_since_ms is not None:
                runs.append(stopped := _Run(running_since_ms, time_ms, act))
            elif runs and runs[-1].cause is Act.EVICT and time_ms - runs[-1].end_ms <= _SAME_CAUSE_MS:
                stopped = runs[-1]
                stopped.cause = act
            running_since_ms = transfer_ms = None
            if act is Act.HOLD and held_since_ms is None:
                held_since_ms, held_run = time_ms, stopped
            elif act in _ENDINGS:
                record.is_removed = act is Act.REMOVE
                record.flaw = NEVER_STARTED if record.is_removed and not runs else ""
    record.steps = tuple(holds)
    _add_runs(record, runs)


def join_epochs(epochs: list[JobRecord]) -> JobRecord:
    """One job from the records of its runs. Its counts from one run to the next say how each ended."""
    distinct = {record.steps[0]: record for record in epochs}
    runs = [distinct[start] for start in sorted(distinct)]
    counts = [record.epoch for record in runs if record.epoch]
    steps: list[Step] = []
    for index, record in enumerate(runs):
        start, (end_ms, act, _) = record.steps
        if index and counts[index - 1].completions == counts[index].completions is not None:
            act = Act.EVICT
        if record is runs[-1]:
            steps += start, (end_ms, act if record.flaw else Act.TERMINATE, "")
        elif act is Act.EVICT and counts[index + 1].holds > counts[index].holds:
            steps += start, (end_ms, Act.HOLD, ""), (end_ms, Act.RELEASE, "")
        else:
            steps += start, (end_ms, act, "")
    follow(job := replace(runs[-1], steps=tuple(steps)))
    return job


def _until_the_end(steps: tuple[Step, ...]) -> Iterator[Step]:
    """The steps up to the one that ends the job. An exit that another start follows is a retry."""
    last_start_ms = max((time_ms for time_ms, act, _ in steps if act is Act.EXECUTE), default=0)
    starts_left = sum(act is Act.EXECUTE for _, act, _ in steps)
    for time_ms, act, machine in steps:
        starts_left -= act is Act.EXECUTE
        is_retry = act is Act.TERMINATE and starts_left and last_start_ms >= time_ms
        yield time_ms, Act.RETRY if is_retry else act, machine
        if act in _ENDINGS and not is_retry:
            return


def _add_runs(record: JobRecord, runs: list[_Run]) -> None:
    """An eviction is the scheduler's doing, so the run that it cut short is not replayed. Every other run is."""
    record.evictions = sum(run.cause is Act.EVICT for run in runs)
    if not runs:
        return
    *earlier, last = runs
    record.run_ms, record.end_ms = last.length_ms, last.end_ms
    record.wall_ms = sum(run.length_ms for run in runs)
    record.lost_ms = sum(run.length_ms for run in earlier if run.cause is not Act.RETRY)
    record.earlier_runs = tuple(
        EarlierRun(run.length_ms, run.held_ms if run.cause is Act.HOLD else None)
        for run in earlier
        if run.cause is not Act.EVICT
    )
    if any(run.cause is Act.EVICT for run in earlier):
        record.notes += (Note.RESTARTED,)
