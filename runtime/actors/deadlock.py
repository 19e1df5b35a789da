"""Starts a job that could never start, because the jobs that wait for it hold what it needs.

A waiting job lends its cores to anyone. It still uses its memory and GPUs, so those go only to the job that it waits
for, and only if that job fits nowhere else. Were they free for all, every queued parent would start before any child.
"""

from collections.abc import Iterable

from matchlog.events.model import BLOCKED, IDLE, Job, Machine
from matchlog.events.rules.claims import lent_to
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimReused
from matchlog.runtime.actors.elsewhere import is_match


def claims_to_reuse(state: PoolState) -> list[ClaimReused]:
    """At most one for each machine."""
    waits = state.graph.waits
    names = dict.fromkeys(share.machine for job_id in waits for share in state.jobs[job_id].shares if share.resources)
    if not names:
        return []
    needed = (_first_needed(state, awaited) for awaited in waits.values())
    jobs = [job for job in needed if job is not None and not _needs_negotiator(job)]
    claims = []
    for name in names:
        at_best = _with_only_waiting_jobs(state, name)
        for job in jobs:
            is_kept_off = not at_best.has_room(job.cpus, job.resources)
            if is_kept_off and _fits(state, job, lent_to(state, job, name)) and _is_deadlocked(state, job):
                claims.append(ClaimReused(job.id, job.attempt + 1, name))
                break
    return claims


def _first_needed(state: PoolState, awaited: Iterable[str]) -> Job | None:
    """The first of those jobs that is in the pool, or the first that it depends on, if that is idle."""
    job = next(filter(None, map(state.jobs.get, awaited)), None)
    while job is not None and job.status is BLOCKED:
        job = next(filter(None, map(state.jobs.get, job.after)), None)
    return job if job is not None and job.status is IDLE else None


def _is_deadlocked(state: PoolState, job: Job) -> bool:
    """Whether it would fit no machine even if every job that does not wait had ended."""
    return not any(_fits(state, job, _with_only_waiting_jobs(state, name)) for name in state.machines)


def _with_only_waiting_jobs(state: PoolState, name: str) -> Machine:
    machine = state.machines[name]
    for holder, share in state.holders[name].items():
        if holder not in state.graph.waits:
            machine = machine.taking(share, -1)
    return machine


def _needs_negotiator(job: Job) -> bool:
    """Only a cycle places a gang, counts concurrency limits and keeps jobs apart."""
    return bool(job.members or job.spread or job.attrs.keys() & {"concurrencylimits", "concurrencylimitsexpr", "apart"})


def _fits(state: PoolState, job: Job, machine: Machine) -> bool:
    return not machine.draining and machine.has_room(job.cpus, job.resources) and is_match(job, machine, state.now_ms)
