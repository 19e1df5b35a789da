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
    waiting = [state.jobs[job_id] for job_id in state.graph.waits]
    lenders = dict.fromkeys(share.machine for job in waiting for share in job.shares if share.resources)
    if not lenders:
        return []
    claims: dict[str, ClaimReused] = {}
    for job in filter(None, (_first_needed(state, awaited) for awaited in state.graph.waits.values())):
        if _is_deadlocked(state, job):
            machines = (lent_to(state, job, name) for name in lenders if name not in claims)
            if machine := next((each for each in machines if not each.draining and _fits(state, job, each)), None):
                claims[machine.name] = ClaimReused(job.id, job.attempt + 1, machine.name)
    return list(claims.values())


def _first_needed(state: PoolState, awaited: Iterable[str]) -> Job | None:
    """The first of those jobs that is in the pool, or the first that it depends on, if that is idle."""
    job = next(filter(None, map(state.jobs.get, awaited)), None)
    while job is not None and job.status is BLOCKED:
        job = next(filter(None, map(state.jobs.get, job.after)), None)
    return job if job is not None and job.status is IDLE else None


def _is_deadlocked(state: PoolState, job: Job) -> bool:
    """Whether it would fit no machine even if every job that does not wait had ended."""
    if _needs_negotiator(job):
        return False
    for machine in state.machines.values():
        for holder, share in state.holders[machine.name].items():
            if holder not in state.graph.waits:
                machine = machine.taking(share, -1)
        if not machine.draining and _fits(state, job, machine):
            return False
    return True


def _needs_negotiator(job: Job) -> bool:
    """Only a cycle places a gang, counts concurrency limits and keeps jobs apart."""
    return bool(job.members or job.spread or job.attrs.keys() & {"concurrencylimits", "concurrencylimitsexpr", "apart"})


def _fits(state: PoolState, job: Job, machine: Machine) -> bool:
    return machine.has_room(job.cpus, job.resources) and is_match(job, machine, state.now_ms)
