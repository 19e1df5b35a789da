"""The rules for submitting and controlling jobs, and for their periodic expressions."""

from typing import Any

from msgspec.structs import astuple, replace

from matchlog.events.model import (
    COMPLETED,
    FAILED_MACHINES,
    FOREVER,
    HELD,
    IDLE,
    REMOVED,
    REQUEST_FIELDS,
    STOPPING,
    HoldCode,
    Job,
    JobCounters,
    JobRequest,
    Verdict,
    tally,
)
from matchlog.events.rules import attempts, blocking
from matchlog.events.rules.refusal import Refused, check_amounts, check_verdict, known_job
from matchlog.events.state import PoolState
from matchlog.events.types import (
    ClusterReserved,
    FailedMachinesCleared,
    JobEdited,
    JobHeld,
    JobNeeded,
    JobPolicyFired,
    JobReleased,
    JobRemoved,
    JobReprioritised,
    JobSubmitted,
    UserLogWritten,
)
from matchlog.events.user_logs import UserLogEvent

_KEPT_BY_EDITS = ("id", "owner", "after", "key", "not_before_ms", "deadline_ms")
_SUBMITTED_ON_HOLD = Verdict(HELD, "submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD.value)
_ON_HOLD = JobCounters(holds=1, hold=_SUBMITTED_ON_HOLD)


def submit(state: PoolState, event: JobSubmitted) -> tuple[Job]:
    _check_request(event)
    if event.id in state.jobs:
        raise Refused(f"job {event.id} is already in the pool")
    has_conditions = event.key or event.after or event.not_before_ms or event.deadline_ms < FOREVER
    if has_conditions:
        blocking.check_submission(state, event)
    fields: tuple[Any, ...] = astuple(event)[:REQUEST_FIELDS] + (state.position, state.now_ms)  # noqa: RUF005
    job = replace(Job(*fields), status=HELD, counters=_ON_HOLD) if event.held else Job(*fields)
    if not job.id or state.private:
        job = replace(job, id=job.id or _next_id(state), private_request=state.private)
    if job.id in state.recent.ended:  # A trace may use an id again.
        state.recent.forget(job.id)
    if event.user_log:
        state.user_logs.paths[job.id] = event.user_log
        state.user_logs.add(UserLogEvent.SUBMIT, job, state.now_ms)
    if event.noop is not None:
        state.user_logs.add(UserLogEvent.TERMINATED, job, state.now_ms, event.noop)
        job = replace(job, status=COMPLETED, exit_code=event.noop.code, signal=event.noop.signal)
        if job.failure:
            state.recent.remember(job, state.position)
        return (job,)
    state.changed_position = state.position
    if has_conditions:
        return (blocking.enter(state, job, event.failed_ancestor),)
    state.admit(job)
    return (job,)


def _check_request(request: JobRequest) -> None:
    if request.cpus < 1:
        raise Refused("a job needs at least one core")
    if not 0 < request.estimate_ms <= FOREVER:
        raise Refused("an estimate must be above zero")
    if request.resources:
        check_amounts(request.cpus, request.resources)
    if request.members:
        totals: dict[str, int] = {}
        for member in request.members:
            check_amounts(member.cpus - 1, member.resources)
            totals = tally(totals, member.resources)
        if (request.cpus, tally({}, request.resources)) != (sum(member.cpus for member in request.members), totals):
            raise Refused("a gang's cpus and resources must be the totals of its members")


def _next_id(state: PoolState) -> str:
    batch, cluster, proc = state.cluster
    if batch != state.batch_position or not cluster:
        cluster, proc = cluster + 1, 0
    while f"{cluster}.{proc}" in state.jobs:
        cluster, proc = cluster + 1, 0
    state.cluster = (state.batch_position, cluster, proc + 1)
    return f"{cluster}.{proc}"


def reserve_cluster(state: PoolState, event: ClusterReserved) -> tuple[()]:
    state.cluster = (state.batch_position, state.cluster[1] + 1, 0)
    return ()


def hold(state: PoolState, event: JobHeld) -> tuple[Job]:
    job = _job_not_being_removed(state, event.job)
    if HELD in (job.status, job.fate):
        raise Refused(f"job {job.id} is already held")
    return (attempts.enforce(state, job, Verdict(HELD, event.reason, HoldCode.USER_REQUEST.value)),)


def release(state: PoolState, event: JobReleased) -> tuple[Job]:
    job = known_job(state, event.job)
    if HELD not in (job.status, job.fate):
        raise Refused(f"job {job.id} is not held")
    return (attempts.stop(state, job, IDLE, ""),)


def remove(state: PoolState, event: JobRemoved) -> tuple[Job]:
    return (attempts.stop(state, _job_not_being_removed(state, event.job), REMOVED, event.reason),)


def apply_policy(state: PoolState, event: JobPolicyFired) -> tuple[Job]:
    job = known_job(state, event.job)
    check_verdict(event.verdict)
    if (job.attempt, job.status, job.counters.holds) != (event.attempt, event.status, event.holds):
        raise Refused(f"job {job.id} has changed since its expressions were evaluated")
    if job.status is STOPPING or job.status is event.verdict.fate:
        raise Refused(f"job {job.id} is already {job.status.value}")
    return (attempts.enforce(state, job, event.verdict),)


def acknowledge_user_log(state: PoolState, event: UserLogWritten) -> list[Job]:
    """As in HTCondor, a job is held if the first entry of its user log cannot be written."""
    if not (entries := state.user_logs.take(event.owner, event.path, event.through)):
        raise Refused("those entries of the user log have been acknowledged already")
    if not event.error:
        return []
    reason = f"its log cannot be written: {event.path}: {event.error}"
    verdict = Verdict(HELD, reason, HoldCode.UNABLE_TO_INIT_USER_LOG.value, event.errno)
    ids = dict.fromkeys(entry.job for entry in entries if entry.kind is UserLogEvent.SUBMIT)
    jobs = [job for job in map(state.jobs.get, ids) if job and job.status is not HELD and job.status is not STOPPING]
    return [attempts.enforce(state, job, verdict) for job in jobs]


def reprioritise(state: PoolState, event: JobReprioritised) -> tuple[Job]:
    job = known_job(state, event.job)
    return (_amend(state, job, replace(job, priority=event.priority)),)


def need(state: PoolState, event: JobNeeded) -> tuple[Job] | tuple[()]:
    job = state.jobs.get(event.job)
    if job is None:
        return ()  # The job has already finished. This is not refused, since policies learn from it.
    if not job.speculative:
        raise Refused(f"job {job.id} is already needed")
    return (_amend(state, job, replace(job, speculative=False)),)


def clear_failed_machines(state: PoolState, event: FailedMachinesCleared) -> tuple[Job]:
    job = known_job(state, event.job)
    if job.shares or FAILED_MACHINES not in job.attrs:
        raise Refused(f"job {job.id} is not waiting for another machine")
    attrs = {name: text for name, text in job.attrs.items() if name != FAILED_MACHINES}
    return (_amend(state, job, replace(job, attrs=attrs)),)


def edit(state: PoolState, event: JobEdited) -> tuple[Job]:
    job = known_job(state, event.job)
    if job.shares:
        raise Refused(f"job {job.id} is {job.status.value}, so its request cannot change")
    _check_request(event.request)
    request = replace(event.request, **{name: getattr(job, name) for name in _KEPT_BY_EDITS})
    fields = (*astuple(request)[:REQUEST_FIELDS], *astuple(job)[REQUEST_FIELDS:])
    state.reservations.pop(job.id, None)
    if state.policy is None or next(iter(state.edits.values()), 0) < state.last_cycle_position:
        state.edits.clear()  # Every cycle that can still be accepted has seen these.
    state.edits[job.id] = state.position
    return (_amend(state, job, replace(Job(*fields), private_request=state.private or job.private_request)),)


def _job_not_being_removed(state: PoolState, job_id: str) -> Job:
    job = known_job(state, job_id)
    if job.status is STOPPING and job.fate is REMOVED:
        raise Refused(f"job {job.id} is already being removed")
    return job


def _amend(state: PoolState, old: Job, new: Job) -> Job:
    reservation = state.reservations.get(old.id)
    state.withdraw(old)
    state.admit(new)
    state.touch_machines(new)
    if reservation is not None:
        state.reservations[new.id] = reservation
    state.changed_position = state.position
    return new
