"""Computes the events that make the log agree with a job's status in HTCondor.

It compares the two states and keeps no history, so it can resume any log after any gap.
"""

from typing import Any

from msgspec.structs import astuple, replace

from matchlog.events import types as events
from matchlog.events.ads.slots import parent_name
from matchlog.events.model import HELD, REQUEST_FIELDS, RUNNING, STOPPING, Job, JobRequest, Share, tally
from matchlog.events.state import PoolState
from matchlog.policies.placement.fit import share_of
from matchlog.runtime.condor.job_status import JobStatusReport, ObservedRun, Phase
from matchlog.runtime.condor.settings import SET_ASIDE

_HELD = "held in HTCondor"
_NO_RECORD = "it left the queue, and the schedd's history does not say how"


def is_running(job: Job) -> bool:
    return job.status in (RUNNING, STOPPING)


def request_of(job: JobRequest) -> JobRequest:
    fields: tuple[Any, ...] = astuple(job)[:REQUEST_FIELDS]
    return JobRequest(*fields)


def next_events(
    state: PoolState, seen: JobStatusReport, *, is_same_run: bool = True, hold_reason: str = "", may_start: bool = True
) -> list[events.Event]:
    """The next events that bring the log closer to `seen`. Fold them and call again until there are none.

    With a `hold_reason`, a waiting job is held in the log only, which hides it from the policy.
    """
    job = state.jobs.get(seen.request.id)
    if job is None and seen.phase is Phase.HELD:  # At one instant, or its schedd would seem to have had an idle job.
        return [seen.request, events.JobHeld(seen.request.id, seen.reason or _HELD)]
    if job is None:
        return [] if seen.phase is Phase.VANISHED else [seen.request]
    if not seen.is_of(job):
        return _removal(job, "its schedd has given its id to another job")
    if seen.phase is Phase.REMOVED:
        return _removal(job, seen.reason)
    if seen.phase is Phase.STARTING:
        return []
    if job.priority != seen.request.priority:
        return [events.JobReprioritised(job.id, seen.request.priority)]
    shares = shares_of(state, seen.run) if seen.run else ()
    if is_running(job):
        is_same_place = not shares or {share.machine for share in shares} == set(job.machines)
        return _from_running(job, seen, is_same_run and is_same_place)
    if seen.run and shares:
        if job.status is HELD:
            return [events.JobReleased(job.id)]
        # HTCondor counts whole seconds, which could put a start before its match.
        started_ms = max(seen.run.started_ms, job.started_ms if job.shares else 0)
        limits = job.match.limits if job.match else seen.run.limits
        return [events.JobObserved(job.id, shares, limits, started_ms)] if may_start else []
    where = f"on {seen.run.slots[0].machine}, which the collector does not list" if seen.run else "without a slot"
    if seen.phase.is_over:
        return _removal(job, _NO_RECORD if seen.phase is Phase.VANISHED else f"it finished {where}")
    if seen.phase is Phase.HELD:
        return _from_waiting(job, seen, seen.reason or _HELD)
    hold_reason = f"it runs {where}" if seen.phase is Phase.RUNNING else hold_reason
    return _from_waiting(job, seen, hold_reason and SET_ASIDE + hold_reason)


def vacated(job: Job, reason: str = "") -> list[events.Event]:
    return [events.JobVacated(job.id, job.attempt, machine, reason) for machine in job.machines]


def _removal(job: Job, reason: str) -> list[events.Event]:
    return [events.JobRemoved(job.id, reason), *(vacated(job) if is_running(job) else ())]


def _from_running(job: Job, seen: JobStatusReport, is_same_run: bool) -> list[events.Event]:
    if seen.phase is Phase.RUNNING and is_same_run:
        return []
    if seen.phase is Phase.HELD:
        return [events.JobHeld(job.id, seen.reason), *vacated(job)]
    if seen.phase is Phase.IDLE or not is_same_run:
        return vacated(job, "" if job.status is STOPPING else "HTCondor took it off its slot")
    reason = _NO_RECORD if seen.phase is Phase.VANISHED else ""
    ended_ms = seen.ended_ms and max(seen.ended_ms, job.started_ms)
    return [
        events.JobExited(job.id, job.attempt, machine, seen.exit_code, seen.signal, reason, ended_ms)
        for machine in job.machines
    ]


def _from_waiting(job: Job, seen: JobStatusReport, hold_reason: str) -> list[events.Event]:
    if job.status is HELD and job.reason != hold_reason:
        return [events.JobReleased(job.id), *([events.JobHeld(job.id, hold_reason)] if hold_reason else ())]
    if hold_reason and job.status is not HELD:
        return [events.JobHeld(job.id, hold_reason)]
    if (request := replace(request_of(seen.request), owner=job.owner)) == request_of(job):
        return []
    if not job.shares:
        return [events.JobEdited(job.id, request)]
    if _demands(request) == _demands(job):  # The schedd's own edits to the ad must not cancel a match.
        return []
    return [events.ClaimWithdrawn(job.id, job.attempt, "the job was edited after its match")]


def _demands(job: JobRequest) -> object:
    return job.cpus, job.resources, job.attrs.get("requirements"), job.attrs.get("concurrencylimits")


def shares_of(state: PoolState, run: ObservedRun) -> tuple[Share, ...]:
    """The run's shares, on those of its machines that are in the log."""
    held: dict[str, tuple[int, dict[str, int]]] = {}
    for slot in run.slots:
        name = slot.machine if slot.machine in state.machines else parent_name(slot.machine)
        cpus, resources = held.get(name, (0, {}))
        held[name] = cpus + slot.cpus, tally(resources, slot.resources)
    return tuple(share_of(state.machines[name], *amounts) for name, amounts in held.items() if name in state.machines)
