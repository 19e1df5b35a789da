"""Carrying out matches: which pins each schedd should have, and when to give one up.

A match is in the log before its pin is set, and its claim is requested once the pin has been read back.
It is withdrawn only after the pin is seen to be gone, so that its room is not given away while it could still start.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from matchlog.classad.values import literal
from matchlog.events.model import CLAIMING, MATCHED, STOPPING, Job
from matchlog.events.rules.claims import victims_in_the_way
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimRequested, ClaimWithdrawn, Event
from matchlog.runtime.condor.gate import pin_text
from matchlog.runtime.condor.job_status import Phase, Sighting
from matchlog.runtime.condor.reconcile import vacated
from matchlog.runtime.condor.schedd_poll import Orders

#: HTCondor's default for MachineMaxVacateTime.
_VACATE_SECONDS = 600
#: For how many pin timeouts a job keeps off a slot that it failed to get.
_AVOIDANCE = 3


class Pins:
    def __init__(
        self,
        state: PoolState,
        sightings: Mapping[str, Sighting],
        timeout: float,
        aside: Callable[[str], str],
        account: Callable[[str, Job], str],
    ) -> None:
        """`aside` says why a job cannot be steered at present, and `account` what a slot has against a job."""
        self._state = state
        self._sightings = sightings
        self._timeout = timeout
        self._aside = aside
        self._account = account
        #: When each match first had to wait for its victims, or for its start.
        self._since: dict[str, tuple[object, float]] = {}
        self._avoided: dict[str, dict[str, float]] = {}

    def has_business_with(self, job_id: str) -> bool:
        """Whether time alone, or another job, may change what is to be done about this one."""
        job, seen = self._state.jobs.get(job_id), self._sightings.get(job_id)
        if job is None or job.status not in (MATCHED, CLAIMING):
            self._since.pop(job_id, None)
        if job is None or seen is None:
            self._avoided.pop(job_id, None)
            return False
        return job.status in (MATCHED, CLAIMING, STOPPING) or job_id in self._avoided or self._has_stray_pin(seen)

    def steered(self, seen: Sighting, now: float) -> Sighting:
        """The job as the policy is to see it: kept off the slots where its pin failed, lest it be sent back there."""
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

    def hindrance(self, job: Job | None, seen: Sighting) -> str:
        """A start that fails early does not use up its pin. Until that is cleared, a new match would race with it."""
        return f"its old pin to {seen.pin} is being cleared" if seen.pin and job and not job.shares else ""

    def next_events(self, job: Job, seen: Sighting, now: float) -> list[Event]:
        """For a job about which the log and the schedd already agree."""
        if job.status is STOPPING and seen.phase is Phase.RUNNING and not self._is_worth_evicting(job):
            return vacated(job, "its eviction was called off")  # The next step finds it running again.
        if job.status not in (MATCHED, CLAIMING) or seen.phase is not Phase.IDLE:
            return []
        slot, victims = job.machines[0], victims_in_the_way(self._state, job)
        for victim in victims:
            if why := self._aside(victim):
                return self._withdraw(job, f"job {victim} cannot be evicted: {why}", now)
        if not self._is_overdue(job, now):
            is_confirmed = job.status is MATCHED and seen.pin == slot and not victims
            return [ClaimRequested(job.id, job.attempt)] if is_confirmed else []
        if seen.pin:
            return []
        if victims:
            return self._withdraw(job, f"job {victims[0]} did not leave {slot} when it was told to", now)
        if job.status is MATCHED:
            return self._withdraw(job, f"its schedd did not take its pin to {slot}", now)
        said = f'; the negotiator said "{seen.reason}"' if seen.reason else ""
        cause = f"{self._account(slot, job)}{said}"
        return self._withdraw(job, f"its pin to {slot} did not start within {self._timeout:g} s: {cause}", now)

    def orders(self, job_ids: Iterable[str], now: float) -> Orders:
        """What one schedd must do so that those jobs of its own are as the log has them."""
        orders = Orders()
        for job_id in job_ids:
            job, seen = self._state.jobs.get(job_id), self._sightings.get(job_id)
            if job is None or seen is None or seen.exclusion:
                continue
            key = job_id.rpartition("#")[2]
            if job.status is STOPPING and seen.phase is Phase.RUNNING:
                # The count of starts is written late, so a job that has only just begun could use its pin again.
                orders.pins.update({key: pin_text("", 0)} if seen.pin else {})
                orders.vacate.append(key)
            elif seen.phase in (Phase.IDLE, Phase.HELD):
                if (slot := self._wanted_slot(job, now)) != seen.pin:
                    orders.pins[key] = pin_text(slot, seen.starts)
                elif slot:
                    orders.watch.append(key)
        return orders

    def _wanted_slot(self, job: Job, now: float) -> str:
        is_ready = job.status in (MATCHED, CLAIMING) and not victims_in_the_way(self._state, job)
        return job.machines[0] if is_ready and not self._is_overdue(job, now) else ""

    def _is_overdue(self, job: Job, now: float) -> bool:
        has_victims = bool(victims_in_the_way(self._state, job))
        wait = (job.attempt, has_victims)
        if self._since.get(job.id, (None, 0))[0] != wait:
            self._since[job.id] = (wait, now)
        return now >= self._since[job.id][1] + self._timeout + _VACATE_SECONDS * has_victims

    def _is_worth_evicting(self, victim: Job) -> bool:
        """Only while its successor still waits, and only if it is ours to evict."""
        others = (self._state.jobs[other] for machine in victim.machines for other in self._state.holders[machine])
        is_awaited = any(
            other.status is MATCHED and other.match and victim.id in other.match.victims for other in others
        )
        return is_awaited and not self._aside(victim.id)

    def _has_stray_pin(self, seen: Sighting) -> bool:
        return bool(seen.pin) and not seen.exclusion and seen.phase in (Phase.IDLE, Phase.HELD)

    def _withdraw(self, job: Job, reason: str, now: float) -> list[Event]:
        self._avoided.setdefault(job.id, {})[job.machines[0]] = now + _AVOIDANCE * self._timeout
        return [ClaimWithdrawn(job.id, job.attempt, reason)]
