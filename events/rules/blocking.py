"""The rules that keep a job blocked until its parents succeed and its time comes, and that end it if they never do."""

from bisect import insort
from collections.abc import Sequence

from msgspec.structs import replace

from matchlog.events.model import BLOCKED, COMPLETED, FOREVER, IDLE, REMOVED, STOPPING, Job
from matchlog.events.rules import attempts
from matchlog.events.rules.refusal import Refused
from matchlog.events.state import PoolState
from matchlog.events.types import ClockTicked, JobSubmitted

PAST_DEADLINE = "it passed its deadline"


def check_submission(state: PoolState, event: JobSubmitted) -> None:
    if event.noop is not None:
        raise Refused("a no-op job ends as it is submitted, so it can have no key, parents or times")
    if event.key and (other := state.recent.job_with(event.owner, event.key)):
        raise Refused(f"job {other} already has that key")
    if event.checked_position is not None and event.checked_position < state.recent.forgotten_position:
        raise Refused(f"too many jobs have ended since position {event.checked_position}, where this one was checked")


def enter(state: PoolState, job: Job, failed_ancestor: str) -> Job:
    """Admit a new job that has a key, parents or times."""
    if job.key:
        state.recent.keys.setdefault(job.owner, {})[job.key] = job.id
    parents = [parent for parent in dict.fromkeys(job.after) if parent in state.jobs]
    state.graph.add(job.id, parents)
    for time_ms in (job.not_before_ms, job.deadline_ms):
        if state.now_ms < time_ms < FOREVER:
            insort(state.timers, (time_ms, job.id))
    if job.status is IDLE and state.is_blocked(job):
        job = replace(job, status=BLOCKED)
    state.admit(job)
    if failure := failed_ancestor or next(filter(None, map(state.recent.failure_of, job.after)), ""):
        return _fail(state, job, failure)
    return attempts.stop(state, job, REMOVED, PAST_DEADLINE) if job.deadline_ms <= state.now_ms else job


def tick(state: PoolState, event: ClockTicked) -> list[Job]:
    """Unblock each job whose time has come, and remove each that has passed its deadline."""
    changed = []
    while state.timers and state.timers[0][0] <= state.now_ms:
        job = state.jobs[state.timers.pop(0)[1]]
        if job.deadline_ms > state.now_ms:
            changed += _unblock(state, job)
        elif job.status is not STOPPING or job.fate is not REMOVED:
            changed.append(attempts.stop(state, job, REMOVED, PAST_DEADLINE))
    return changed


def with_dependents(state: PoolState, jobs: Sequence[Job]) -> list[Job]:
    """Pass the end of any of these jobs on to those that wait for it. Returns these jobs, and then the others."""
    graph, changed = state.graph, list(jobs)
    for parent in changed:  # The list grows during the loop.
        if parent.status is not COMPLETED and parent.status is not REMOVED:
            continue
        for child in graph.children.pop(parent.id, ()):
            if failure := parent.failure:
                changed.append(_fail(state, state.jobs[child], failure))
            elif graph.unmet[child] > 1:
                graph.unmet[child] -= 1
            else:
                del graph.unmet[child]
                changed += _unblock(state, state.jobs[child])
    return changed


def _unblock(state: PoolState, job: Job) -> list[Job]:
    if job.status is not BLOCKED or state.is_blocked(job):
        return []
    state.admit(job := replace(job, status=IDLE))
    state.changed_position = state.position
    return [job]


def _fail(state: PoolState, job: Job, ancestor: str) -> Job:
    reason = f"job {ancestor}, which it depends on, did not succeed"
    return attempts.stop(state, replace(job, failed_ancestor=ancestor), REMOVED, reason)
