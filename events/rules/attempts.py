"""How one attempt to run a job takes its resources and gives them back. The other rules share these steps."""

from bisect import bisect_left

from msgspec.structs import replace

from matchlog.events.model import (
    BLOCKED,
    COMPLETED,
    FAILED_MACHINES,
    FOREVER,
    HELD,
    IDLE,
    RUNNING,
    STOPPING,
    SUCCESS_EXIT_CODE,
    Exit,
    HoldCode,
    Job,
    Match,
    Status,
    Verdict,
    host_of,
)
from matchlog.events.state import PoolState
from matchlog.events.user_logs import UserLogEvent

#: As Slurm's `MaxBatchRequeue`.
MAX_LOSSES = 5
_KEEPS_LOSING_MACHINES = Verdict(
    HELD, f"its machine went down under it {MAX_LOSSES} times, so it may be the cause", HoldCode.SYSTEM_POLICY.value
)


def begin(state: PoolState, job: Job, match: Match, status: Status, started_ms: int) -> Job:
    """Take a job from the queue. It holds its match from here on, so no later cycle sees a stale machine."""
    state.withdraw(job)
    state.jobs[job.id] = job = replace(
        job, status=status, attempt=match.attempt, match=match, shares=match.shares, started_ms=started_ms
    )
    for share in match.shares:
        state.hold(job, share)
    if match.limits:
        state.count_limits(match, 1)
    return job


def stop(state: PoolState, job: Job, fate: Status, reason: str) -> Job:
    """Stop a job and give it the status `fate`. A running job is STOPPING until its machines report that it ended."""
    job_was = job
    job = replace(job, fate=fate, reason=reason)
    if job.status in (RUNNING, STOPPING) and job.shares:
        state.jobs[job.id] = job = replace(job, status=STOPPING)
        state.touch_machines(job)
        return job
    state.withdraw(job_was)
    for share in job.shares:
        state.hold(job, share, -1)
    return end(state, job)


def enforce(state: PoolState, job: Job, verdict: Verdict, reason: str = "") -> Job:
    """Stop a job as a verdict says. A hold is counted, and kept for the job's expressions to read."""
    if verdict.fate is HELD:
        job = replace(job, counters=replace(job.counters, holds=job.counters.holds + 1, hold=verdict))
    return stop(state, job, verdict.fate, reason or verdict.reason)


def leave(state: PoolState, job: Job, machine: str) -> Job:
    """Give back a job's share of one machine. The last share ends the attempt."""
    state.hold(job, state.holders[machine][job.id], -1)
    if len(job.shares) == 1:
        return end(state, job)
    state.changed_position = state.position
    state.jobs[job.id] = job = replace(job, shares=tuple(share for share in job.shares if share.machine != machine))
    state.touch_machines(job)
    return job


def end(state: PoolState, job: Job) -> Job:
    """End the attempt of a job that holds no machine, and give it the status in `job.fate`."""
    state.changed_position = state.position
    if job.match is not None and job.match.limits:
        state.count_limits(job.match, -1)
    if state.graph.waits:
        state.graph.waits.pop(job.id, None)
    if state.user_logs.paths:
        _log_end(state, job)
    if job.fate is IDLE or job.fate is HELD:
        job = _counted(job, state.now_ms)
        status = BLOCKED if job.fate is IDLE and state.is_blocked(job) else job.fate
        job = replace(job, status=status, match=None, shares=(), awaited=(), fate=COMPLETED, exit_code=0, signal=0)
        if job.result is not None:
            job = replace(job, result=None, private_result=None)
        state.admit(job)
        return job
    del state.jobs[job.id]
    if state.failed_launches:
        state.failed_launches.pop(job.id, None)
    job = replace(job, status=job.fate, shares=())
    if state.timers or job.after:
        _stop_waiting(state, job)
    may_have_failed = job.exit_code or job.signal or job.fate is not COMPLETED or SUCCESS_EXIT_CODE in job.attrs
    if job.key or (may_have_failed and job.failure):
        state.recent.remember(job, state.position)
    return job


def _stop_waiting(state: PoolState, job: Job) -> None:
    state.graph.drop(job)
    drop_timer(state, job.not_before_ms, job.id)
    drop_timer(state, job.deadline_ms, job.id)


def drop_timer(state: PoolState, time_ms: int, job_id: str) -> None:
    if 0 < time_ms < FOREVER:
        index = bisect_left(state.timers, timer := (time_ms, job_id))
        if state.timers[index : index + 1] == [timer]:
            del state.timers[index]


def _counted(job: Job, now_ms: int) -> Job:
    """Add an attempt, or a change between idle and held, to the counters of a job that stays in the pool."""
    counters = job.counters
    if job.match and job.status in (RUNNING, STOPPING):
        counters = replace(
            counters,
            runs=counters.runs + 1,
            starts=counters.starts + (counters.unstarted_attempt != job.attempt),
            wall_ms=counters.wall_ms + now_ms - job.started_ms,
            started_ms=job.started_ms,
            machine=job.match.machine,
        )
        return replace(job, counters=replace(counters, entered_ms=now_ms, last_status=RUNNING))
    status = HELD if job.status is HELD else IDLE
    if job.fate is status:
        return job
    return replace(job, counters=replace(counters, entered_ms=now_ms, last_status=status))


def _log_end(state: PoolState, job: Job) -> None:
    logs, now_ms = state.user_logs, state.now_ms
    if job.fate is COMPLETED:
        logs.add(UserLogEvent.TERMINATED, job, now_ms, Exit(job.exit_code, job.signal))
    elif job.fate is HELD:
        logs.add(UserLogEvent.HELD, job, now_ms)
    elif job.fate is not IDLE:
        logs.add(UserLogEvent.ABORTED, job, now_ms)
    elif job.status is HELD:
        logs.add(UserLogEvent.RELEASED, job, now_ms)
    elif job.status in (RUNNING, STOPPING):
        logs.add(UserLogEvent.EVICTED, job, now_ms, job.counters.exit if job.has_exited else None)


def interrupt(state: PoolState, job: Job, reason: str) -> Job:
    """Send a job back to the queue, unless it is already stopping."""
    return job if job.status is STOPPING else stop(state, job, IDLE, reason)


def lose(state: PoolState, job: Job, reason: str) -> Job:
    """Like `interrupt`, when its machine or watchdog died. A job that keeps losing them may be the cause."""
    if job.status is not RUNNING:
        return interrupt(state, job, reason)
    losses = (job.counters.losses + 1) % MAX_LOSSES
    job = replace(job, counters=replace(job.counters, losses=losses))
    return stop(state, job, IDLE, reason) if losses else enforce(state, job, _KEEPS_LOSING_MACHINES)


def with_failed_machine(job: Job, slot: str) -> Job:
    """The job, with that slot's computer among the machines that it is kept off."""
    from matchlog.classad.values import literal  # Work without expressions never loads the language.

    earlier, name = job.attrs.get(FAILED_MACHINES, ""), literal(host_of(slot))
    names = f"{earlier[:-1]}, {name}}}" if earlier.endswith('"}') else f"{{{name}}}"
    return replace(job, attrs=job.attrs | {FAILED_MACHINES: names})
