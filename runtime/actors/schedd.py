"""The schedd: it claims the machines of each match.

A live schedd also applies periodic job policy, ticks for jobs' times and deadlines, ends deadlocks, and takes jobs back
from machines that are dead or keep failing.
"""

from matchlog.events.fold import Fact
from matchlog.events.model import CLAIMING, MATCHED, Job, Match
from matchlog.events.permissions import may_serve
from matchlog.events.rules.claims import victims_in_the_way
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimRequested, ClaimWithdrawn, Event
from matchlog.runtime.actors.backoff import BackoffTracker
from matchlog.runtime.actors.deadlock import claims_to_reuse
from matchlog.runtime.actors.elsewhere import StrandedJobs
from matchlog.runtime.actors.job_policy import on_period
from matchlog.runtime.actors.leases import Identity, LeaseHolder, LeaseMonitor, expiry_ms
from matchlog.runtime.actors.log_clock import LogClock
from matchlog.runtime.actors.periodic import PeriodicTimer
from matchlog.runtime.actors.step import Step

_CLAIM_TIMEOUT_MS = 30_000


def claim_for(state: PoolState, job: Job, match: Match | None = None) -> ClaimRequested | None:
    """Claim a matched job's machines, unless a job that it preempts is still on them.

    Give `match` if its cycle is not in the state yet.
    """
    if match is not None:
        return None if match.victims else ClaimRequested(job.id, match.attempt)
    if job.match is not None and job.match.victims and victims_in_the_way(state, job):
        return None
    return ClaimRequested(job.id, job.attempt)


def claims_waiting_for(state: PoolState, machine: str) -> list[ClaimRequested]:
    """The claims that can go ahead now that a stopped job has left this machine."""
    holders = (state.jobs[job_id] for job_id in state.holders.get(machine, ()))
    matched = sorted((job for job in holders if job.status is MATCHED), key=lambda job: job.position)
    return [claim for job in matched if (claim := claim_for(state, job))]


class Schedd:
    """Several may run at once. Leases only divide the work between them, since the fold refuses a repeated event."""

    def __init__(self, state: PoolState, name: str, identity: Identity) -> None:
        self.lease_holder = LeaseHolder(state, f"schedd:{name}", identity)
        self._state = state
        self._name = name
        self._identity = identity
        self._monitor = LeaseMonitor(identity)
        self._backoff = BackoffTracker(state)
        self._stranded = StrandedJobs(state)
        self._periodic = PeriodicTimer(state)
        self._clock = LogClock(state)
        self._next_check_ms = 0
        self._schedds: list[str] = []
        #: The jobs between a match and a start, and when each was first seen at its present stage.
        self._pending: dict[str, int | None] = {job.id: None for job in state.jobs.values() if _is_pending(job)}

    def observe(self, fact: Fact) -> None:
        if fact.refusal:
            return
        self._backoff.observe(fact)
        self._stranded.observe(fact)
        self._periodic.observe(fact)
        for job in fact.jobs:
            if _is_pending(job):
                self._pending[job.id] = None
            else:
                self._pending.pop(job.id, None)

    def step(self, now_ms: int) -> Step:
        own = self.lease_holder.step(now_ms)
        if self.lease_holder.is_retiring:
            return own
        confirmed_ms = self.lease_holder.confirmed_ms
        if confirmed_ms is not None and now_ms - confirmed_ms >= self._identity.timeout_ms:
            self._monitor.allow_for_outage(now_ms)
            self._pending = dict.fromkeys(self._pending)
        events = [*own.events, *self._backoff.step(now_ms), *self._stranded.take()]
        if now_ms >= self._next_check_ms or own.events or self._identity.gone:
            events += self._check_leases(now_ms)
        events += self._apply_job_policy(now_ms)
        reused = claims_to_reuse(self._state)
        events += (claim for claim in reused if may_serve(self._state, self._name, self._state.jobs[claim.job]))
        for job_id, since_ms in self._pending.items():
            if since_ms is None:
                since_ms = self._pending[job_id] = now_ms
            if event := self._advance(self._state.jobs[job_id], now_ms - since_ms):
                events.append(event)
        tick = self._clock.tick_at(self._state.timers[0][0] if self._state.timers else None, now_ms)
        return Step(
            [*tick.events, *events],
            min(own.wake_ms, tick.wake_ms, self._next_check_ms, self._periodic.wake_ms, *self._backoff.wakes_ms),
        )

    def _check_leases(self, now_ms: int) -> list[Event]:
        leases = self._state.leases
        self._next_check_ms = now_ms + self._identity.check_interval_ms
        self._schedds = sorted({self.lease_holder.actor, *(actor for actor in leases if actor.startswith("schedd:"))})
        self._monitor.forget_ended(self._state)
        others = (actor for actor in leases if actor != self.lease_holder.actor)
        return [event for actor in others for event in self._monitor.check(actor, leases[actor], now_ms)]

    def _apply_job_policy(self, now_ms: int) -> list[Event]:
        log_time_ms = self._clock.log_time_ms(now_ms)
        jobs = (job for job in self._periodic.take_due(now_ms) if may_serve(self._state, self._name, job))
        return [event for job in jobs if (event := on_period(job, log_time_ms))]

    def _advance(self, job: Job, waited_ms: int) -> Event | None:
        if not may_serve(self._state, self._name, job):
            return None
        if job.status is MATCHED:
            is_late = waited_ms >= self._identity.check_interval_ms
            return claim_for(self._state, job) if is_late or self._is_responsible_for(job) else None
        if waited_ms < expiry_ms(min(self._identity.lease_ms, _CLAIM_TIMEOUT_MS)):
            return None
        for machine in job.awaited:
            self._backoff.note_failed_claim(machine, job.id, "it keeps ignoring claims")
        return ClaimWithdrawn(job.id, job.attempt, f"{job.awaited[0]} did not answer the claim")

    def _is_responsible_for(self, job: Job) -> bool:
        if not self.lease_holder.is_held:
            return False
        return job.schedd == self._name or self._schedds[job.position % len(self._schedds)] == self.lease_holder.actor


def _is_pending(job: Job) -> bool:
    return job.status is MATCHED or job.status is CLAIMING
