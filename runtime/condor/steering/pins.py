"""Carries out matches and successions by pinning jobs to slots, and withdraws a match whose pin fails.

A match is in the log before its pin is set, and its claim is requested once the pin has been read back.
It is withdrawn only after the pin is seen to be gone, so that its slot is not given away while it could still start.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from matchlog.classad.values import literal
from matchlog.events.model import CLAIMING, IDLE, MATCHED, RUNNING, STOPPING, Job
from matchlog.events.rules.claims import victims_in_the_way
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimRequested, ClaimWithdrawn, Event
from matchlog.runtime.condor.gate import Pin
from matchlog.runtime.condor.job_status import JobStatusReport, Phase
from matchlog.runtime.condor.reconcile import vacated
from matchlog.runtime.condor.schedd_poll import ScheddCommands
from matchlog.runtime.condor.steering.evictions import EvictionBudget
from matchlog.runtime.condor.steering.successors import TOP_RANK, SuccessorTracker

#: HTCondor's default for MachineMaxVacateTime.
_VACATE_SECONDS = 600
#: A job avoids a slot that it failed to get for this many pin timeouts.
_AVOID_TIMEOUTS = 3


class PinTracker:
    def __init__(
        self,
        state: PoolState,
        statuses: Mapping[str, JobStatusReport],
        successors: SuccessorTracker,
        evictions: EvictionBudget,
        timeout: float,
        why_unsteerable: Callable[[str], str],
        why_rejected: Callable[[str, Job], str],
    ) -> None:
        """The callbacks say why a job cannot be steered at present, and why a slot rejects a job."""
        self._state = state
        self._statuses = statuses
        self._successors = successors
        self._evictions = evictions
        self._timeout = timeout
        self._why_unsteerable = why_unsteerable
        self._why_rejected = why_rejected
        #: When each match first had to wait for its victims, or for its start.
        self._since: dict[str, tuple[object, float]] = {}
        #: By the time at which they began to wait, when one of several matches last started.
        self._progress: dict[float, float] = {}
        self._avoided: dict[str, dict[str, float]] = {}

    def needs_attention(self, job_id: str, now: float) -> bool:
        """Whether the job must be checked again even if its own status does not change."""
        job, seen = self._state.jobs.get(job_id), self._statuses.get(job_id)
        if job is None or job.status not in (MATCHED, CLAIMING):
            wait = self._since.pop(job_id, None)
            if wait and job and job.status is RUNNING:
                self._progress[wait[1]] = now
        if job is None or job.status is not IDLE:
            self._successors.forget(job_id)
        if job is None or job.status is not STOPPING:
            self._evictions.forget(job_id)
        if job is None or seen is None:
            self._avoided.pop(job_id, None)
            return False
        is_unsettled = job.status in (MATCHED, CLAIMING, STOPPING) or job_id in self._avoided
        return is_unsettled or (_is_waiting(seen) and seen.pin != self._wanted_pin(job, now))

    def with_failed_slots(self, seen: JobStatusReport, now: float) -> JobStatusReport:
        """The job as the policy should see it, with Requirements that exclude the slots where its pin failed."""
        job, attrs = self._state.jobs.get(seen.request.id), seen.request.attrs
        if job is None or not (avoided := self._avoided.get(job.id)):
            return seen
        if not job.shares:
            avoided = self._avoided[job.id] = {slot: until for slot, until in avoided.items() if until > now}
        if not avoided:
            del self._avoided[job.id]
            return seen
        requirements = f"({attrs.get('requirements', 'true')}) && !member(TARGET.Name, MY.MatchlogFailedSlots)"
        attrs = attrs | {"requirements": requirements, "matchlogfailedslots": literal(sorted(avoided))}
        return replace(seen, request=replace(seen.request, attrs=attrs))

    def why_blocked(self, job: Job | None, seen: JobStatusReport) -> str:
        """A start that fails early does not use up its pin. Until that is cleared, a new match would race with it."""
        is_stray = seen.pin.slots and job and not job.shares and job.id not in self._successors.offered
        return f"its old pin to {seen.pin.slots[0]} is being cleared" if is_stray else ""

    def next_events(self, job: Job, seen: JobStatusReport, now: float) -> list[Event]:
        """The claim or withdrawal that is due for a job on which the log and the schedd already agree."""
        if job.status is STOPPING and seen.phase is Phase.RUNNING:
            if not self._is_worth_evicting(job):
                return vacated(job, "its eviction was called off")  # The next step finds it running again.
            self._evictions.ask(job, now)
        if job.status not in (MATCHED, CLAIMING) or seen.phase is not Phase.IDLE:
            return []
        slot, victims = job.machines[0], victims_in_the_way(self._state, job)
        for victim in victims:
            if why := self._why_not_evicted(victim):
                return self._withdraw(job, f"job {victim} cannot be evicted: {why}", now)
        if why := self._why_pointless(job):
            return [] if seen.pin.slots else [ClaimWithdrawn(job.id, job.attempt, why)]
        if not self._is_overdue(job, now):
            is_confirmed = job.status is MATCHED and seen.pin.slots == (slot,) and not victims
            return [ClaimRequested(job.id, job.attempt)] if is_confirmed else []
        if seen.pin.slots:
            return []
        if victims:
            return self._withdraw(job, f"job {victims[0]} did not leave {slot} when it was told to", now)
        if job.status is MATCHED:
            return self._withdraw(job, f"its schedd did not take its pin to {slot}", now)
        said = f'; the negotiator said "{seen.reason}"' if seen.reason else ""
        cause = f"{self._why_rejected(slot, job)}{said}"
        return self._withdraw(job, f"its pin to {slot} did not start within {self._timeout:g} s: {cause}", now)

    def commands(self, job_ids: Iterable[str], now: float) -> ScheddCommands:
        """The pins and evictions that one schedd must apply so that these jobs match the log."""
        commands = ScheddCommands()
        for job_id in job_ids:
            job, seen = self._state.jobs.get(job_id), self._statuses.get(job_id)
            if job is None or seen is None or seen.exclusion:
                continue
            key = job_id.rpartition("#")[2]
            if job.status is STOPPING and seen.phase is Phase.RUNNING and self._evictions.allows(job):
                # The count of starts is written late, so a job that has only just begun could use its pin again.
                commands.pins.update({key: Pin().texts(seen.starts, seen.own_rank)} if seen.pin.slots else {})
                commands.vacate.append(key)
            elif _is_waiting(seen):
                if (pin := self._wanted_pin(job, now)) != seen.pin:
                    commands.pins[key] = pin.texts(seen.starts, seen.own_rank)
                if pin.slots and job.shares:
                    commands.unmatched.append(key)
        if self._progress:
            self._progress = {since: self._progress.get(since, since) for _, since in self._since.values()}
        return commands

    def _wanted_pin(self, job: Job, now: float) -> Pin:
        if job.status is IDLE:
            return self._successors.pin(job.id)
        is_ready = job.status in (MATCHED, CLAIMING) and not victims_in_the_way(self._state, job)
        if not is_ready or self._why_pointless(job) or self._is_overdue(job, now):
            return Pin()
        # A schedd may offer the negotiator only 20 of a submitter's jobs. One for each machine brings the leftovers.
        waiting = (other for other in self._holders(job.machines[0]) if other.status in (MATCHED, CLAIMING))
        own = (other.position for other in waiting if (other.schedd, other.owner) == (job.schedd, job.owner))
        return Pin(job.machines, TOP_RANK + (job.position == min(own)))

    def _why_pointless(self, job: Job) -> str:
        """Why a match can no longer start, however long it waits."""
        machine = self._state.machines[job.machines[0]]
        if machine.draining:
            return f"{machine.name} is draining, or has gone"
        if machine.free_cpus < 0 or machine.free("memory") < 0:
            leaving = [other for other in self._holders(machine.name) if other.status is STOPPING]
            return "" if leaving else f"HTCondor has given its room on {machine.name} to another job"
        return ""

    def _is_overdue(self, job: Job, now: float) -> bool:
        has_victims = bool(victims_in_the_way(self._state, job))
        wait = (job.attempt, has_victims)
        if self._since.get(job.id, (None, 0))[0] != wait:
            self._since[job.id] = (wait, now)
        # A negotiation serves one submitter on each machine, so matches that were made together start in turn.
        since = self._since[job.id][1]
        return now >= self._progress.get(since, since) + self._timeout + _VACATE_SECONDS * has_victims

    def _is_worth_evicting(self, victim: Job) -> bool:
        """Whether the preempting job still waits, and the victim is one that we steer."""
        others = (other for machine in victim.machines for other in self._holders(machine))
        is_awaited = any(
            other.status is MATCHED and other.match and victim.id in other.match.victims for other in others
        )
        return is_awaited and not self._why_not_evicted(victim.id)

    def _why_not_evicted(self, job_id: str) -> str:
        return self._why_unsteerable(job_id) if self._evictions.per_minute else "evictions are switched off"

    def _holders(self, machine: str) -> list[Job]:
        return [self._state.jobs[job_id] for job_id in self._state.holders[machine]]

    def _withdraw(self, job: Job, reason: str, now: float) -> list[Event]:
        self._avoided.setdefault(job.id, {})[job.machines[0]] = now + _AVOID_TIMEOUTS * self._timeout
        return [ClaimWithdrawn(job.id, job.attempt, reason)]


def _is_waiting(seen: JobStatusReport) -> bool:
    return not seen.exclusion and seen.phase in (Phase.IDLE, Phase.HELD)
