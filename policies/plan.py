"""A cycle's working copy of the pool. It refuses whatever would break a rule, so no policy can overcommit."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from matchlog.events.model import FOREVER, IDLE, Job, Machine, Match, Reservation, Share
from matchlog.events.queue import Queue
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted
from matchlog.policies.history import History
from matchlog.policies.placement.fit import Choice, Fill, best_fit
from matchlog.policies.placement.overlay import Board
from matchlog.policies.placement.reservations import Calendar, Fit
from matchlog.policies.placement.shadow_time import Shadow, cast_shadow, takes_any_cores

if TYPE_CHECKING:
    from matchlog.classad.values import Value
    from matchlog.policies.matching.candidates import Candidates
    from matchlog.policies.matching.matcher import Matching
    from matchlog.policies.reasons import Notes, Reason
    from matchlog.policies.rules.caps import Caps


class Plan:
    """The decisions of one cycle. Each placement and reservation changes what the next one sees.

    A plan starts with no reservations, unless `keep_reservations` carries over those that have a start time.
    """

    __slots__ = (
        "_board", "_calendar", "_caps", "_explainer", "_history", "_matching", "_notes", "_shadow", "_spared",
        "_wake_ms",
    )  # fmt: skip

    def __init__(self, history: History, *, keep_reservations: bool = False) -> None:
        state = history._state
        self._history = history
        self._board = Board(state, state.cores.free)
        # Each of these is made only if the cycle turns out to need it.
        self._calendar: Calendar | None = None
        self._shadow: Shadow | None = None
        self._matching: Matching | None = None
        self._notes: Notes | None = None
        self._explainer: Callable[[Job], Reason | None] | None = None
        self._wake_ms: int | None = None
        #: For each job that a retirement time has kept from preempting, when that ends for each of its victims.
        self._spared: dict[Job, dict[str, int]] | None = None
        self._caps: Caps | None = None
        if (state.knobs or state.users) and _has_caps(state):
            from matchlog.policies.rules.caps import Caps

            self._caps = Caps(history, self._board, lambda job, shares: self._matcher().limits_of(job, shares))
        if history._watched is not None:
            from matchlog.policies.reasons import Notes

            self._notes = Notes(history._watched)
        if keep_reservations and state.reservations:
            self._full_calendar().carry_over()

    # Deciding

    def place(
        self,
        job: Job,
        on: Machine | str | None = None,
        *,
        evict: Iterable[Job] = (),
        fill: Fill | None = None,
        where: Callable[[Machine], object] | None = None,
        rank: Callable[[Machine], Any] | None = None,
        accept: Callable[[Match], object] | None = None,
    ) -> Match | None:
        """Start a job now, on the best machine that it fits. Returns the match, or None if the plan refuses.

        `on` names the machine, and `evict` the jobs there to preempt. `where` filters the machines, `rank` orders
        them (highest first) ahead of all other ranks, and `fill` is "breadth" or "depth".
        `accept` has the last word on the match, which may hold more than the job asked for.
        """
        board = self._board
        state = board.state
        if job.status is not IDLE or state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in board.matches:
            return None
        if (
            (job.attrs or job.members or state.machines_with_attrs or state.knobs or self._notes or self._caps)
            or (on is not None or evict or fill or where or rank or accept)
        ):  # fmt: skip
            return self._place_with_care(job, self._choice(on, evict, fill, where, rank, accept))
        if job.cpus > board.free_cpus:
            return None
        if self._calendar is not None:
            return self._place_with_care(job, _ANYWHERE) if self._calendar.has_cores(job) else None
        # What is left is a matter of amounts, and at most one reservation. Long replays live here.
        shadow = self._shadow
        outlasts = shadow is not None and job.estimate_ms > shadow.window_ms
        if shadow is not None and outlasts and job.cpus > shadow.spare_cpus:
            return None
        shares = best_fit(job, board.vacant())
        if shares is None:
            return None
        if shadow is not None and outlasts:
            shadow.spare_cpus -= job.cpus
        match = board.matches[job.id] = Match(job.id, job.attempt + 1, shares)
        for share in shares:
            board.step(job, share, 1)
        return match

    def reuse(self, job: Job, claim: Share) -> Match | None:
        """Start a job in the room that another has left. It must fit there, and holds all of it, as in HTCondor."""
        if job.status is not IDLE or self._board.state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in self._board.matches:
            return None
        return self._place_with_care(job, Choice(self.machine(claim.machine).name, within=claim))

    def _place_with_care(self, job: Job, choice: Choice) -> Match | None:
        board = self._board
        calendar = self._full_calendar() if self._shadow else self._calendar
        own = calendar.lift(job) if calendar else None
        match = None
        if choice.victims:
            if all(self.may_evict(job, board.state.jobs[victim]) for victim in choice.victims):
                match = self._match(job, choice, calendar)
        elif calendar is None or calendar.has_cores(job):
            match = self._match(job, choice, calendar)
        if match is not None and choice.accept is not None and not choice.accept(match):
            match = None
        if self._notes is not None:
            self._notes.tried(self, job, choice, match)
        if match is None:
            if calendar and own:
                calendar.add(job, own)
            if choice.on is None and self._matching is not None and self._matching.may_match_later(job):
                self._look_again(job)
            return None
        self._record(job, match)
        return match

    def _match(self, job: Job, choice: Choice, calendar: Calendar | None) -> Match | None:
        if (caps := self._caps) is not None and caps.binds(job):
            if caps.blocking(job, caps.demand(job), choice.victims):
                return None
            affords = partial(caps.allows, job, choice.victims)
            match = self._matcher().match(job, choice._replace(affords=affords), calendar)
            return match if match and affords(match.shares, match.limits) else None
        if choice is not _ANYWHERE or self._needs_matching(job):
            return self._matcher().match(job, choice, calendar)
        shares = best_fit(job, calendar.rooms_now(job) if calendar else self._board.vacant())
        return Match(job.id, job.attempt + 1, shares) if shares else None

    def _look_again(self, job: Job) -> None:
        """Only the time may have to change. The longer the job has waited, the less often it is tried."""
        now_ms = self._board.state.now_ms
        if (waited_ms := now_ms - job.submitted_ms) < _CLOCK_PATIENCE_MS:
            self.wake_at((now_ms + max(_CLOCK_INTERVAL_MS, waited_ms // 16)) / 1000)

    def _record(self, job: Job, match: Match) -> None:
        self._board.matches[job.id] = match
        for share in match.shares:
            self._board.step(job, share, 1)
        if match.limits:
            self._matcher().count(match.limits)
        if self._caps is not None:
            self._caps.start(job, match)
        if self._calendar is not None:
            self._calendar.start(job, match)

    def may_evict(self, job: Job, victim: Job) -> bool:
        """Whether the victim's MaxJobRetirementTime is up. If not, the plan asks for a cycle when it will be."""
        state = self._board.state
        if not (state.machines_with_attrs or state.knobs):
            return True
        from matchlog.policies.rules.retirement import retirement_end_ms

        end_ms = retirement_end_ms(state, victim)
        if end_ms <= state.now_ms:
            return True
        self._spared = self._spared or {}
        self._spared.setdefault(job, {})[victim.id] = end_ms
        if end_ms < FOREVER:
            self._wake_ms = min(end_ms, self._wake_ms or end_ms)
        return False

    def _round_as_negotiator(self, rounds_up: bool) -> None:
        """For `htcondor`, which has the negotiator's own count of quotas and ceilings: a whole slot may pass one."""
        if self._caps is not None:
            self._caps.round_up(rounds_up)

    def reserve(self, job: Job, *, where: Callable[[Machine], object] | None = None) -> Reservation | None:
        """Promise a job the earliest start that the estimates and the other reservations allow.

        `where` filters the machines. A job that has a reservation gives it up first.
        The reservation also keeps the job's part of each quota, ceiling and concurrency limit.
        Returns None if no wait would help.
        """
        board = self._board
        state = board.state
        if job.status is not IDLE or state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in board.matches:
            return None
        caps = self._caps if self._caps is not None and self._caps.binds(job) else None
        if not (self._calendar or self._shadow or self._notes or where or caps) and takes_any_cores(state, job):
            shadow = self._shadow = cast_shadow(board, job)
            if shadow is not None:
                return shadow.reservation
        calendar = self._calendar or self._full_calendar()
        if not (where or caps) and (own := calendar.unimprovable(job)) and takes_any_cores(state, job):
            return own
        calendar.lift(job)
        if caps is not None and caps.is_too_large(job):
            return None
        fits: Fit = best_fit
        if self._needs_matching(job):
            from matchlog.policies.matching.future_fit import Foresight

            foresight = Foresight(self._matcher())
            if foresight.is_hopeless(job):
                return None
            fits = foresight.fit
        if caps is None:
            reservation = calendar.earliest(job, fits, where)
        else:
            from matchlog.policies.rules.reserving import earliest_within

            reservation = earliest_within(caps, calendar, job, fits, where, state.now_ms)
        if reservation is not None:
            calendar.add(job, reservation)
        return reservation

    def unreserve(self, job: Job) -> None:
        """Take back this plan's reservation for a job, if it has one."""
        if job.id in self._reservations():
            self._full_calendar().lift(job)

    def withhold(self, limits: dict[str, int]) -> None:
        """Count concurrency limits, in thousandths, as taken in this plan although no job holds them."""
        self._matcher().count(limits)

    def wake_at(self, time: float) -> None:
        """Ask for another cycle at that log time, in seconds, even if nothing changes. The earliest request counts."""
        if time * 1000 < FOREVER:
            time_ms = max(math.ceil(time * 1000), self._board.state.now_ms + 1)
            self._wake_ms = min(time_ms, self._wake_ms or time_ms)

    # Looking

    def startable(self) -> Iterator[Job]:
        """The idle jobs in order, skipping by index those that lack the cores or would delay a reservation.

        It also skips those that a quota, ceiling or limit refuses, and follows the plan as that changes.
        `place` may still refuse a job for another reason.
        """
        board, queue, caps = self._board, self._history.idle, self._caps
        position = 0
        while board.free_cpus > 0:
            if (shadow := self._shadow) is not None:
                job = queue.first(position, board.free_cpus, shadow.spare_cpus, shadow.window_ms)
            elif self._calendar is None:
                job = queue.first(position, board.free_cpus)
            else:
                job = queue.first(position, board.free_cpus, *self._calendar.leeway())
            if job is None:
                return
            position = job.position
            if job.id not in board.matches and (caps is None or not self._is_capped(job)):
                yield job

    def candidates(self, job: Job, *, opening: bool = False, occupied: bool = False, ranked: bool = True) -> Candidates:
        """The machines that have room for the job and whose Requirements agree with its own, best first.

        `opening` judges by the ads as the cycle found them, as HTCondor does. `occupied` also admits machines that
        would have room but for their jobs. Limits, reservations and uncommon resources are left to `place`.
        """
        return self._matcher().candidates(job, opening, occupied, ranked)

    def slots(self, *, opening: bool = False) -> Candidates:
        """Every machine, to ask about in bulk: alone, or `against` a job. `opening` is as for `candidates`."""
        return self._matcher().slots(opening)

    def blocking_limits(self, job: Job) -> list[str]:
        """The concurrency limits that would refuse the job on any machine."""
        return self._matcher().blocking_limits(job)

    def by_shape(self, jobs: Queue) -> Mapping[Hashable, Queue]:
        """Those idle jobs, in a queue for each shape. The index outlives the cycle, so this does not scan them."""
        shapes = self._matcher().views.shapes
        return jobs.grouped_by(shapes.kind_by_account if self._tells_accounts_apart else shapes.kind_of)

    def shape(self, job: Job) -> Hashable:
        """Equal, within a cycle, for jobs that ask the same and that no expression, quota or ceiling tells apart."""
        if self._tells_accounts_apart:
            return self._matcher().views.shapes.kind_by_account(job)
        if not self._needs_matching(job):
            return job.cpus, job.spread, *job.resources.items()
        return self._matcher().views.shapes.kind_of(job)

    def evaluate(
        self,
        expression: str,
        job: Job | None,
        machine: Machine | str,
        *,
        my: Literal["slot", "job"] = "slot",
        holder: Job | None = None,
        job_attrs: Mapping[str, str] | None = None,
        slot_attrs: Mapping[str, str] | None = None,
    ) -> Value:
        """An expression's value between a job and a machine as the plan has left it.

        With `holder`, the slot is the part of the machine that this job holds. The `attrs` are added to either ad.
        """
        pair = self._matcher().whole_pair(expression, job, self.machine(machine).name, holder)
        pair.job = {**pair.job, **job_attrs} if job_attrs else pair.job
        pair.slot = {**pair.slot, **slot_attrs} if slot_attrs else pair.slot
        return pair.of_slot(expression) if my == "slot" else pair.of_job(expression)

    def machine(self, machine: Machine | str) -> Machine:
        """A machine as the plan has left it so far."""
        name = machine if isinstance(machine, str) else machine.name
        if name not in self._board.state.machines:
            raise ValueError(f"the pool has no machine named {name!r}")
        return self._board.machine(name)

    @property
    def machines(self) -> Sequence[Machine]:
        """Every machine as the plan has left it so far, in order of name."""
        return self._board.machines()

    def jobs_on(self, machine: Machine | str) -> Sequence[Job]:
        """The jobs that hold some of a machine, this plan's placements included."""
        return [job for job, _ in self._board.holders(self.machine(machine).name)]

    @property
    def free_cpus(self) -> int:
        """How many cores are still free in the whole pool."""
        return self._board.free_cpus

    @property
    def matches(self) -> Mapping[str, Match]:
        """The placements so far, by job id and in order."""
        return MappingProxyType(self._board.matches)

    @property
    def reservations(self) -> Mapping[str, Reservation]:
        """This plan's reservations, by job id."""
        return MappingProxyType(self._reservations())

    # Explaining

    def explain_with(self, explainer: Callable[[Job], Reason | None]) -> None:
        """Give the policy's own reason, such as a quota, for leaving a job. It is called only when somebody asks."""
        self._explainer = explainer

    def why_not(self, job: Job) -> list[Reason]:
        """What keeps a job waiting, as the plan stands: the policy's own reason, and whatever `place` would refuse."""
        from matchlog.policies.reasons import why_waiting

        return why_waiting(self, job)

    def _choice(
        self,
        on: Machine | str | None,
        evict: Iterable[Job],
        fill: Fill | None,
        where: Callable[[Machine], object] | None,
        rank: Callable[[Machine], Any] | None,
        accept: Callable[[Match], object] | None,
    ) -> Choice:
        if on is None and not (evict or fill or where or rank or accept):
            return _ANYWHERE
        if fill not in (None, "breadth", "depth"):
            raise ValueError(f'fill must be "breadth" or "depth", not {fill!r}')
        victims = {victim.id: victim for victim in evict}
        name = None if on is None else self.machine(on).name
        for victim in victims.values():
            name = name or next(iter(victim.machines), None)
            if name is None or victim.id not in self._board.state.holders[name]:
                raise ValueError(f"job {victim.id} cannot be evicted: it is not running{f' on {name}' * bool(name)}")
        return Choice(name, tuple(victims), fill, where, rank, accept)

    def _is_capped(self, job: Job) -> bool:
        return self._caps is not None and bool(self._caps.blocking(job, self._caps.demand(job)))

    @property
    def _tells_accounts_apart(self) -> bool:
        return self._caps is not None and self._caps.tells_accounts_apart

    def _needs_matching(self, job: Job) -> bool:
        state = self._board.state
        return bool(job.attrs or job.members or state.machines_with_attrs or state.knobs)

    def _matcher(self) -> Matching:
        if self._matching is None:
            from matchlog.policies.matching.matcher import Matching

            self._matching = Matching(self._history, self._board)
        return self._matching

    def _full_calendar(self) -> Calendar:
        if self._calendar is None:
            self._calendar = Calendar(self._board, self._caps)
            if (shadow := self._shadow) is not None:
                self._calendar.add(self._board.state.jobs[shadow.reservation.job], shadow.reservation)
                self._shadow = None
        return self._calendar

    def _reservations(self) -> dict[str, Reservation]:
        if (shadow := self._shadow) is not None:
            return {shadow.reservation.job: shadow.reservation}
        return {} if self._calendar is None else self._calendar.reservations

    def _decisions(self) -> CycleCompleted:
        """The plan as an event. Only changes to the standing reservations are logged."""
        state, matches = self._board.state, self._board.matches
        standing, mine = state.reservations, self._reservations()
        placed = tuple(matches.values()) if matches else ()
        if mine == standing:
            return CycleCompleted(state.position, placed, (), (), self._wake_ms)
        return CycleCompleted(state.position, placed, *_changes(standing, mine, matches), self._wake_ms)


Policy = Callable[[History], Plan]

_ANYWHERE = Choice()
#: How often at most, and for how long, a job is tried again because Requirements read the clock.
_CLOCK_INTERVAL_MS = 60_000
_CLOCK_PATIENCE_MS = 30 * 86_400_000


def _has_caps(state: PoolState) -> bool:
    """Whether any knob or admin sets a quota, a concurrency limit or a ceiling."""
    if any(name == "GROUP_NAMES" or "_LIMIT" in name for name in state.knobs):
        return True
    return any(terms.ceiling is not None for terms in state.users.values())


def _changes(
    standing: dict[str, Reservation], made: dict[str, Reservation], matches: dict[str, Match]
) -> tuple[tuple[Reservation, ...], tuple[str, ...]]:
    """The reservations that are new or have moved, and the jobs that still wait but have lost theirs."""
    reserved = [reservation for job, reservation in made.items() if reservation != standing.get(job)]
    return tuple(reserved), tuple([job for job in standing if job not in made and job not in matches])


def _not_idle(job: Job) -> ValueError:
    return ValueError(f"job {job.id} is not one of this cycle's history.idle")
