"""The rules for claims, starts and exits, which schedds and startds append."""

from bisect import insort

from msgspec.structs import replace

from matchlog.events.model import (
    CALL_RESOURCE,
    CLAIMING,
    COMPLETED,
    FOREVER,
    IDLE,
    MATCHED,
    RUNNING,
    STOPPING,
    Exit,
    Job,
    Machine,
    Match,
    Share,
    Status,
    Verdict,
)
from matchlog.events.rules import attempts
from matchlog.events.rules.refusal import Refused, check_amounts, check_verdict, known_job, known_machine
from matchlog.events.state import PoolState
from matchlog.events.types import (
    ClaimGranted,
    ClaimRefused,
    ClaimRequested,
    ClaimReused,
    ClaimWithdrawn,
    CoresLent,
    JobExited,
    JobObserved,
    JobVacated,
)
from matchlog.events.user_logs import UserLogEvent

AboutAttempt = ClaimRequested | ClaimGranted | ClaimRefused | ClaimWithdrawn | JobExited | JobVacated | CoresLent


def request(state: PoolState, event: ClaimRequested) -> tuple[Job]:
    job = _attempt(state, event, MATCHED)
    if job.match and job.match.victims and (victims := victims_in_the_way(state, job)):
        raise Refused(f"job {victims[0]} has not yet made way for job {job.id}")
    awaited = (job.shares[0].machine,) if len(job.shares) == 1 else job.machines
    state.jobs[job.id] = job = replace(job, status=CLAIMING, awaited=awaited)
    return (job,)


def victims_in_the_way(state: PoolState, job: Job) -> list[str]:
    """The jobs that a matched job preempts and that have not yet left its machines."""
    return [
        victim
        for victim in (job.match.victims if job.match else ())
        if any(victim in state.holders[share.machine] for share in job.shares) and state.jobs[victim].status is STOPPING
    ]


def grant(state: PoolState, event: ClaimGranted) -> tuple[Job] | tuple[()]:
    job = _attempt(state, event, CLAIMING)
    if event.machine not in job.awaited:
        raise Refused(f"job {job.id} awaits no grant from {event.machine}")
    if len(job.awaited) > 1:
        state.jobs[job.id] = replace(job, awaited=tuple(name for name in job.awaited if name != event.machine))
        return ()  # Nobody has anything new to do until the last grant.
    now_ms = state.now_ms
    first_ms = now_ms if job.first_started_ms is None else job.first_started_ms
    state.jobs[job.id] = started = replace(
        job, status=RUNNING, awaited=(), started_ms=now_ms, first_started_ms=first_ms
    )
    if now_ms != job.started_ms:  # Its estimate runs from the start, not from the match.
        for share in job.shares:
            state.hold(job, share, -1)
            state.hold(started, share)
    elif state.changed_machines:
        state.touch_machines(job)
    if state.user_logs.paths:
        state.user_logs.add(UserLogEvent.EXECUTE, started, now_ms)
    return (started,)


def refuse(state: PoolState, event: ClaimRefused) -> tuple[Job]:
    job = _attempt(state, event, CLAIMING)
    if event.machine not in job.awaited:
        raise Refused(f"job {job.id} awaits no answer from {event.machine}")
    return (attempts.stop(state, job, IDLE, f"{event.machine} refused the claim: {event.reason}"),)


def withdraw(state: PoolState, event: ClaimWithdrawn) -> tuple[Job]:
    job = _attempt(state, event, MATCHED, CLAIMING)
    return (attempts.stop(state, job, IDLE, event.reason),)


def observe(state: PoolState, event: JobObserved) -> tuple[Job]:
    job = known_job(state, event.job)
    if job.status in (RUNNING, STOPPING):
        raise Refused(f"job {job.id} is already running")
    if not event.shares or len({share.machine for share in event.shares}) != len(event.shares):
        raise Refused("a start needs one share for each of its machines")
    for share in event.shares:
        known_machine(state, share.machine)
        check_amounts(share.cpus, share.resources)
    attempt = job.attempt if job.shares else job.attempt + 1
    if job.shares:  # Where it really runs replaces where it was meant to.
        job = attempts.stop(state, job, IDLE, job.reason)
    started_ms = state.now_ms if event.started_ms is None else min(max(event.started_ms, 0), state.now_ms)
    job = attempts.begin(state, job, Match(job.id, attempt, event.shares, limits=event.limits), RUNNING, started_ms)
    if job.first_started_ms is None:
        state.jobs[job.id] = job = replace(job, first_started_ms=max(started_ms, job.submitted_ms))
    state.changed_position = state.position
    return (job,)


def finish(state: PoolState, event: JobExited) -> tuple[Job]:
    job = _attempt(state, event, RUNNING, STOPPING)
    if job.id not in state.holders.get(event.machine, ()):
        raise _not_there(job, event.machine)
    if event.verdict is not None:
        check_verdict(event.verdict)
        if not event.started:
            job = replace(job, counters=replace(job.counters, unstarted_attempt=job.attempt))
        if _is_result(job, event):
            return (attempts.leave(state, _stay_after_exit(state, job, event, event.verdict), event.machine),)
    if event.result is not None and not (job.exit_code or job.signal):  # A gang's first failure stays its result.
        job = replace(job, result=event.result, private_result=state.private)
    if (event.exit_code or event.signal or event.reason) and not (job.exit_code or job.signal):
        job = replace(job, exit_code=event.exit_code, signal=event.signal, reason=event.reason)
    if len(job.shares) > 1 and job.status is RUNNING and _ends_gang(event):
        job = replace(job, status=STOPPING)  # The rest of a gang might wait for this member for ever.
    if job.fate is IDLE and job.match and len(job.match.shares) == 1:
        job = replace(job, fate=COMPLETED)  # It finished before the eviction, so it is not run again.
    return (attempts.leave(state, job, event.machine),)


def _is_result(job: Job, event: JobExited) -> bool:
    """Whether an exit is the job's result, and nobody has asked meanwhile to hold or remove the job."""
    if job.status is STOPPING:
        return job.fate is IDLE and job.match is not None and len(job.match.shares) == 1
    return _ends_gang(event) or len(job.shares) == 1


def _ends_gang(event: JobExited) -> bool:
    return bool(event.exit_code or event.signal or event.ends_gang)


def _stay_after_exit(state: PoolState, job: Job, event: JobExited, verdict: Verdict) -> Job:
    result, completions = Exit(event.exit_code, event.signal), job.counters.completions + 1
    counters = replace(job.counters, completions=completions, exit=result, exited_attempt=job.attempt)
    job = replace(job, exit_code=result.code, signal=result.signal, counters=counters)
    if verdict.delay_ms > 0:
        attempts.drop_timer(state, job.not_before_ms, job.id)
        job = replace(job, not_before_ms=min(state.now_ms + verdict.delay_ms, FOREVER - 1))
        insort(state.timers, (job.not_before_ms, job.id))
    return attempts.enforce(state, job, verdict)


def lend_cores(state: PoolState, event: CoresLent) -> tuple[Job]:
    """A job takes its cores back at once. If others are using them, the machine gets no work until it has room."""
    job = _attempt(state, event, RUNNING)
    if job.match is None or [share.machine for share in job.match.shares] != [event.machine] or job.members:
        raise Refused(f"job {job.id} is a gang, or is not on {event.machine}")
    if not (event.lent or job.has_lent_cores):
        raise Refused(f"job {job.id} has not lent its cores")
    share = job.match.shares[0]
    state.graph.waits.pop(job.id, None)
    if event.lent:
        state.graph.waits[job.id] = event.awaited
        kept = {name: amount for name, amount in share.resources.items() if not name.startswith(CALL_RESOURCE)}
        share = Share(share.machine, 0, kept)
    state.hold(job, job.shares[0], -1)
    state.jobs[job.id] = job = replace(job, shares=(share,))
    state.hold(job, share)
    state.changed_position = state.position
    return (job,)


def reuse(state: PoolState, event: ClaimReused) -> tuple[Job]:
    job = known_job(state, event.job)
    if job.status is not IDLE or event.attempt != job.attempt + 1:
        raise Refused(f"attempt {event.attempt} of job {job.id} is stale: the job is {job.status.value}")
    machine = lent_to(state, job, known_machine(state, event.machine).name)
    if job.members or machine.draining or not machine.has_room(job.cpus, job.resources):
        raise Refused(f"{machine.name} no longer has room")
    state.changed_position = state.position
    match = Match(job.id, event.attempt, (Share(machine.name, job.cpus, job.resources),))
    return (attempts.begin(state, job, match, MATCHED, state.now_ms),)


def lent_to(state: PoolState, job: Job, name: str) -> Machine:
    """A machine as it would be without those jobs of this job's owner that wait for others."""
    machine = state.machines[name]
    for holder, share in state.holders[name].items():
        if holder in state.graph.waits and state.jobs[holder].owner == job.owner:
            machine = machine.taking(share, -1)
    return machine


def vacate(state: PoolState, event: JobVacated) -> tuple[Job]:
    job = _attempt(state, event, RUNNING, STOPPING)
    if job.id not in state.holders.get(event.machine, ()):
        raise _not_there(job, event.machine)
    if event.verdict is not None:
        check_verdict(event.verdict)
    if event.failed or not event.started:
        job = replace(job, counters=replace(job.counters, unstarted_attempt=job.attempt))
    if event.failed and job.status is RUNNING:  # Once for each attempt, however many members a gang has.
        state.failed_launches[job.id] = state.failed_launches.get(job.id, 0) + 1
    if event.verdict is not None and (job.status is RUNNING or job.fate is IDLE):
        job = attempts.enforce(state, job, event.verdict, event.reason)
    if event.avoid and job.status is RUNNING:
        job = attempts.with_failed_machine(job, event.machine)
    reason = event.reason or f"vacated by {event.machine}"
    job = attempts.lose(state, job, reason) if event.lost else attempts.interrupt(state, job, reason)
    return (attempts.leave(state, job, event.machine),)


def _not_there(job: Job, machine: str) -> Refused:
    return Refused(f"job {job.id} is not on {machine}")


def _attempt(state: PoolState, event: AboutAttempt, status: Status, or_status: Status | None = None) -> Job:
    job = state.jobs.get(event.job) or known_job(state, event.job)
    if job.attempt != event.attempt or (job.status is not status and job.status is not or_status):
        now = f"the job is {job.status.value}, at attempt {job.attempt}"
        raise Refused(f"attempt {event.attempt} of job {job.id} is stale: {now}")
    return job
