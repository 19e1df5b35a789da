"""The state of one plan: the pool with the plan's placements, its reservations, its matcher and the pool's rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import FOREVER, Job, Machine, Match, Reservation, Share
from matchlog.events.state import PoolState
from matchlog.policies.history import History
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.fit import ANYWHERE, PlacementOptions, best_fit
from matchlog.policies.placement.future_machines import FutureMachines
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.past_searches import MAX_CHANGED, PastSearches
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.shadow_time import ShadowTime, find_shadow_time, takes_any_cores
from matchlog.policies.placement.start_search import Fit, StartSearch, Where
from matchlog.policies.start_filter import StartFilter

if TYPE_CHECKING:  # These load the ClassAd evaluator and NumPy, which many pools never need.
    from matchlog.policies.matching.matcher import Matcher
    from matchlog.policies.rules.caps import Caps

_FEW_JOBS = 32
#: A job whose Requirements read the clock is retried at most this often, and for this long.
_CLOCK_RETRY_INTERVAL_MS = 60_000
_CLOCK_RETRY_LIMIT_MS = 30 * 86_400_000


class WorkingCopy(Struct, eq=False):
    """What `Plan` changes and `reasons` reads. Every cycle makes one, so the optional parts are made on first use."""

    history: History
    overlay: PoolOverlay
    #: Stands in for `all_reservations` while the only reservation is one that takes any cores.
    shadow: ShadowTime | None = None
    #: Made by `reservations()`.
    all_reservations: Reservations | None = None
    _matcher: Matcher | None = None
    #: Made by `start_filter()`.
    filter: StartFilter | None = None
    #: Whether the filter has refused every idle job since the plan last changed.
    refuses_all: bool = False
    #: None if the pool has no quota, ceiling or concurrency limit.
    caps: Caps | None = None
    #: When the plan wants another cycle, even if nothing changes.
    wake_ms: int | None = None
    #: For each job that MaxJobRetirementTime kept from preempting, when that time ends for each victim.
    retiring_victims: dict[Job, dict[str, int]] | None = None
    _retirement_ends_ms: dict[str, int] | None = None

    # The parts

    def matcher(self) -> Matcher:
        if self._matcher is None:
            from matchlog.policies.matching.matcher import Matcher

            self._matcher = Matcher(self.history, self.overlay)
        return self._matcher

    def reservations(self) -> Reservations:
        """The full record of reservations. It takes over from the shadow time, if there is one."""
        if self.all_reservations is None:
            self.all_reservations = Reservations(self.overlay, self.caps, self.history.cache(FutureMachines))
            if (shadow := self.shadow) is not None:
                self.all_reservations.add(self.overlay.state.jobs[shadow.reservation.job], shadow.reservation)
                self.shadow = None
        return self.all_reservations

    def reservations_if_any(self) -> Reservations | None:
        return self.reservations() if self.shadow else self.all_reservations

    def start_filter(self) -> StartFilter:
        if self.filter is None:
            self.filter = StartFilter(self)
        return self.filter

    def changed(self) -> None:
        """Call this after any change to the machines, the reservations or the caps."""
        if self.filter is not None:
            self.filter.plan_changed()

    def load_caps(self) -> None:
        """Start counting quotas, ceilings and concurrency limits, if the pool has any."""
        if _has_caps(self.overlay.state):
            from matchlog.policies.rules.caps import Caps

            self.caps = Caps(
                self.history, self.overlay, lambda job, shares: self.matcher().offers.limits_of(job, shares)
            )

    # Placing

    def propose(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        """The match that the job would get now, if every rule and the policy's `accept` allow it."""
        if options.victims:
            jobs = self.overlay.state.jobs
            is_allowed = all(self.may_evict(job, jobs[victim]) for victim in options.victims)
        else:
            is_allowed = reservations is None or reservations.has_cores(job)
        match = self.match(job, options, reservations) if is_allowed else None
        return match if match is None or options.accept is None or options.accept(match) else None

    def match(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        """The best match that stays within the caps and off reserved machines. It is not recorded."""
        if (caps := self.caps) is not None and caps.binds(job):
            if caps.blocking(job, caps.demand(job), options.victims):
                return None
            affords = partial(caps.allows, job, options.victims)
            match = self._match_by_ads(job, replace(options, affords=affords), reservations)
            return match if match and affords(match.shares, match.limits) else None
        if options is not ANYWHERE or self.needs_matcher(job):
            return self._match_by_ads(job, options, reservations)
        shares = best_fit(job, reservations.free_now(job) if reservations else self.overlay.vacant())
        return Match(job.id, job.attempt + 1, shares) if shares else None

    def _match_by_ads(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        if options.on is None and reservations is self.all_reservations:
            options = replace(options, shortlist=self.start_filter().shortlist(job, options.fill))
        return self.matcher().match(job, options, reservations)

    def note_refusal(self, job: Job) -> None:
        """No machine took the job, so refuse those like it at once. With few jobs waiting it is quicker to try each."""
        if self.filter is not None or len(self.overlay.state.idle) > _FEW_JOBS:
            self.start_filter().note_refusal(job)

    def record(self, job: Job, match: Match) -> None:
        """Count a match in every part."""
        self.overlay.matches[job.id] = match
        for share in match.shares:
            self.overlay.step(job, share, 1)
        if match.limits:
            self.matcher().offers.count_limits(match.limits)
        if self.caps is not None:
            self.caps.start(job, match)
        if self.all_reservations is not None:
            self.all_reservations.start(job, match)
        self.changed()

    def evict(self, victim: Job) -> None:
        """Free a running job's machines. Its caps and concurrency limits stay taken until it has left."""
        self.reservations().evict(victim)  # From here on the shadow time and the state's profile would be wrong.
        self.overlay.evict(victim)
        self.changed()
        if self._matcher is not None:
            self._matcher.search.forget_rankings()

    def withhold_share(self, job: Job, share: Share) -> bool:
        """Count a share that the job has left as still taken, unless the machine no longer has its cores free."""
        if has_room := self.overlay.machine(share.machine).free_cpus >= share.cpus:
            self.overlay.step(job, share, 1)
            self.changed()
        return has_room

    def may_evict(self, job: Job, victim: Job) -> bool:
        """Whether the victim's retirement time is over. If not, note when it will be and ask for a cycle then."""
        state = self.overlay.state
        if not (state.machines_with_attrs or state.knobs):
            return True
        from matchlog.policies.rules.retirement import retirement_end_ms

        ends_ms = self._retirement_ends_ms = self._retirement_ends_ms or {}
        if (end_ms := ends_ms.get(victim.id)) is None:
            end_ms = ends_ms[victim.id] = retirement_end_ms(state, victim)
        if end_ms <= state.now_ms:
            return True
        self.retiring_victims = self.retiring_victims or {}
        self.retiring_victims.setdefault(job, {})[victim.id] = end_ms
        if end_ms < FOREVER:
            self.wake_ms = min(end_ms, self.wake_ms or end_ms)
        return False

    def round_as_negotiator(self, rounds_up: bool) -> None:
        """Let a whole slot exceed a quota or ceiling, as HTCondor does. The `htcondor` policy counts these itself."""
        if self.caps is not None:
            self.caps.round_up(rounds_up)
            self.changed()
            self.filter = None  # It may now tell other jobs apart.

    # Reserving

    def reserve(self, job: Job, where: Where | None, may_use_shadow: bool) -> Reservation | None:
        """Replace the job's reservation with the earliest that is possible. None if no wait would help."""
        state = self.overlay.state
        if self.filter is not None:
            self.filter.plan_changed()
        caps = self.caps if self.caps is not None and self.caps.binds(job) else None
        if (
            may_use_shadow
            and not (self.all_reservations or self.shadow or where or caps)
            and takes_any_cores(state, job)
        ):
            shadow = self.shadow = find_shadow_time(self.overlay, job)
            if shadow is not None:
                return shadow.reservation
        reservations = self.all_reservations or self.reservations()
        if (
            not (where or caps or reservations.booked)
            and takes_any_cores(state, job)
            and (moved := reservations.move(job))
        ):
            return moved
        reservations.remove(job)
        if caps is not None and caps.is_too_large(job):
            return None
        fit = Fit(best_fit, job.resources)
        if self.needs_matcher(job) and not takes_any_cores(state, job):
            from matchlog.policies.matching.future_fit import FutureFit

            future = FutureFit(self.matcher())
            if future.can_never_run(job):
                return None
            fit = Fit(future.fit, self.matcher().ads.autocluster(job).fixed_resources)
        if caps is None:
            reservation = self._earliest(job, fit, where)
        else:
            from matchlog.policies.rules.capped_reservation import earliest_within

            reservation = earliest_within(caps, job, partial(self._earliest, job, fit), where, state.now_ms)
        if reservation is not None:
            reservations.add(job, reservation)
        return reservation

    def _earliest(self, job: Job, fit: Fit, where: Where | None, from_ms: int = 0) -> Reservation | None:
        reservations = self.reservations()
        if where is None and self._search_can_be_kept(job, reservations):
            return self.history.cache(PastSearches).earliest(reservations, job, self.shape(job), fit, from_ms)
        return StartSearch(reservations).earliest(job, fit, where, from_ms)

    def _search_can_be_kept(self, job: Job, reservations: Reservations) -> bool:
        if job.spread or job.members or reservations.has_pool_wide or len(reservations.booked) > MAX_CHANGED:
            return False
        if self.overlay.estimate_ms is not DECLARED:
            return False
        return not self.needs_matcher(job) or self.matcher().ads.reads_only_the_pair(job)

    def lift_reservation(self, job: Job) -> Reservation | None:
        """Take back the job's reservation, if it has one."""
        if job.id not in self.reserved():
            return None
        self.changed()
        return self.reservations().remove(job)

    def restore_reservation(self, job: Job, reservation: Reservation) -> None:
        """Undo the latest `lift_reservation`."""
        self.changed()
        self.reservations().put_back(job, reservation)

    def reserved(self) -> dict[str, Reservation]:
        """The reservations by job id, whichever part holds them."""
        if (shadow := self.shadow) is not None:
            return {shadow.reservation.job: shadow.reservation}
        return {} if self.all_reservations is None else self.all_reservations.by_job

    def with_reservations(self) -> Collection[str]:
        """The ids of the jobs that have a reservation, even if it is only of a cap."""
        return self.reserved().keys() | self.caps.set_aside if self.caps and self.caps.set_aside else self.reserved()

    @property
    def has_reservations(self) -> bool:
        """Whether a job's estimate may decide if it can start. Reserving a cap counts too."""
        return bool(self.shadow or self.all_reservations or (self.caps and self.caps.set_aside))

    def pool_wide_limits(self) -> tuple[int, int] | None:
        """If a reservation names no machines: a job must need at most this many cores, or end within this time."""
        if (shadow := self.shadow) is not None:
            return shadow.spare_cpus, shadow.window_ms
        reservations = self.all_reservations
        return reservations.backfill_limits() if reservations and reservations.has_pool_wide else None

    # Asking for another cycle

    def wake_at(self, time: float) -> None:
        if time * 1000 < FOREVER:
            time_ms = max(math.ceil(time * 1000), self.overlay.state.now_ms + 1)
            self.wake_ms = min(time_ms, self.wake_ms or time_ms)

    def retry_if_time_matters(self, job: Job) -> None:
        """Ask for a cycle if the refused job could match just by waiting. Older jobs are retried less often."""
        if self._matcher is not None and self._matcher.ads.may_match_later(job):
            now_ms = self.overlay.state.now_ms
            if (waited_ms := now_ms - job.submitted_ms) < _CLOCK_RETRY_LIMIT_MS:
                self.wake_at((now_ms + max(_CLOCK_RETRY_INTERVAL_MS, waited_ms // 16)) / 1000)

    # Queries

    def machine(self, machine: Machine | str) -> Machine:
        name = machine if isinstance(machine, str) else machine.name
        if name not in self.overlay.state.machines:
            raise ValueError(f"the pool has no machine named {name!r}")
        return self.overlay.machine(name)

    def needs_matcher(self, job: Job) -> bool:
        """False if amounts alone decide where the job fits."""
        state = self.overlay.state
        return bool(job.attrs or job.members or state.machines_with_attrs or state.knobs)

    def shape(self, job: Job) -> Hashable:
        if self.tells_accounts_apart or self.needs_matcher(job):
            return self.autocluster_key()(job)
        return job.cpus, job.spread, *job.resources.items()

    @property
    def shapes_need_matcher(self) -> bool:
        """Whether even a job with no attributes takes its shape from the matcher."""
        state = self.overlay.state
        return bool(state.machines_with_attrs or state.knobs or self.tells_accounts_apart)

    def autocluster_key(self) -> Callable[[Job], Hashable]:
        """A function whose value is equal for jobs that the matcher and the caps treat alike."""
        autoclusters = self.matcher().ads.columns.autoclusters
        return autoclusters.kind_by_account if self.tells_accounts_apart else autoclusters.kind_of

    @property
    def tells_accounts_apart(self) -> bool:
        """Whether a quota or ceiling may refuse one user's job and allow the same job from another."""
        return self.caps is not None and self.caps.tells_accounts_apart

    def is_capped(self, job: Job) -> bool:
        """Whether a quota, ceiling or concurrency limit refuses the job now."""
        return self.caps is not None and bool(self.caps.blocking(job, self.caps.demand(job)))

    def anti_affinity_conflict(self, job: Job) -> Reservation | None:
        """The reservation, if any, whose job's anti-affinity kept this job off a machine."""
        return None if self._matcher is None else self._matcher.anti_affinity.conflicts.get(job.id)


def _has_caps(state: PoolState) -> bool:
    """Whether any knob or admin sets a quota, a concurrency limit or a ceiling."""
    if any(name == "GROUP_NAMES" or "_LIMIT" in name for name in state.knobs):
        return True
    return any(adjusted.ceiling is not None for adjusted in state.users.values())
