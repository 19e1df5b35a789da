"""What a policy returns: one cycle's decisions. A plan refuses whatever breaks a rule, so no policy can overcommit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from matchlog.events.model import FAILED_MACHINES, IDLE, Job, Machine, Match, Reservation, Share
from matchlog.events.queue import Queue
from matchlog.events.types import CycleCompleted
from matchlog.policies.history import History
from matchlog.policies.placement import compression
from matchlog.policies.placement.calendar import Calendar
from matchlog.policies.placement.estimates import DECLARED, Estimate, predicted
from matchlog.policies.placement.fit import ANYWHERE, Fill, PlacementOptions, best_fit
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.running_job import as_of
from matchlog.policies.working_copy import WorkingCopy

if TYPE_CHECKING:
    from matchlog.classad.values import Value
    from matchlog.policies.matching.candidates import Candidates
    from matchlog.policies.placement.shapes import Shape
    from matchlog.policies.reasons import Reason, WatchedJob


class Plan:
    """The decisions of one cycle. Each placement and reservation changes what the next one sees.

    A plan starts with no reservations, unless `keep_reservations` carries over those that have a start time.
    With `estimate`, reservations and backfilling take each job's run time from that function, in seconds.
    """

    __slots__ = ("_explainer", "_history", "_refused", "_shapes", "_watched", "_working")

    def __init__(self, history: History, *, keep_reservations: bool = False, estimate: Estimate | None = None) -> None:
        state = history._pool
        if state.position != history._position:  # As `history._state`, without a call in every cycle.
            raise history._stale()
        self._history = history
        free_cpus = state.cores.free + sum(state.overcommitted.values()) if state.overcommitted else state.cores.free
        self._working = WorkingCopy(history, PoolOverlay(state, free_cpus))
        self._explainer: Callable[[Job], Reason | None] | None = None
        #: The start filter's `refused_shapes`. Once that is set, `_shapes` has each job's shape by its position.
        self._refused: set[Shape] | None = None
        self._shapes: dict[int, Shape]
        #: Set only while `why` re-runs the cycle for one job.
        self._watched: WatchedJob | None = None
        if state.knobs or state.users:
            self._working.load_caps()
        if estimate is not None:
            self._working.overlay.estimate_ms = predicted(partial(history._call_with_own_draws, estimate), state)
            self._working.reservations()  # That turns off the shadow time, which reads the declared estimates.
        if history._watched is not None:
            from matchlog.policies.reasons import WatchedJob

            self._watched = WatchedJob(self._working, history._watched)
        if keep_reservations and state.reservations:
            if self._working.caps is None and estimate is None:
                history.cache(Calendar).carry_over(self._working.reservations())
            else:
                self._working.reservations().book_standing()

    # Deciding

    def place(
        self,
        job: Job,
        on: Machine | str | None = None,
        # CPython takes twice as long to call a function with keyword-only parameters.
        evict: Iterable[Job] = (),
        fill: Fill | None = None,
        where: Callable[[Machine], object] | None = None,
        rank: Callable[[Machine], Any] | None = None,
        accept: Callable[[Match], object] | None = None,
    ) -> Match | None:
        """Start a job now, on the best machine that it fits. Returns the match, or None if the plan refuses.

        `on` names the machine, and `evict` the jobs there to preempt. `where` filters the machines, `rank` orders
        them (highest first) ahead of all other ranks, and `fill` is "breadth" or "depth".
        `accept` may refuse the match, which may hold more than the job asked for.
        """
        # A policy that tries every job spends most of its time in these two tests.
        if self._working.refuses_all and on is None and not (evict or fill) and job.status is IDLE:
            return None
        if self._refused and self._shapes.get(job.position) in self._refused and on is None and not evict and not fill:
            return None
        working = self._working
        overlay = working.overlay
        state = overlay.state
        if job.status is not IDLE or state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in overlay.matches:
            return None
        if (
            working.filter
            and on is None
            and not (evict or fill or self._watched)
            # `where` and `rank` may draw random numbers, so what is cached must not decide whether they are called.
            and working.filter.refuses(job, evaluates=bool(where or rank))
        ):
            self._refused, self._shapes = working.filter.refused_shapes, working.filter.shapes.of_job
            return None
        if (
            (job.attrs or job.members or state.machines_with_attrs or state.knobs or self._watched or working.caps)
            or (on is not None or evict or fill or where or rank or accept)
        ):  # fmt: skip
            return self._place(job, self._options(on, evict, fill, where, rank, accept))
        if job.cpus > overlay.free_cpus:
            return None
        if working.all_reservations is not None:
            return self._place(job, ANYWHERE) if working.all_reservations.has_cores(job) else None
        # The fast path, where long replays spend their time: only amounts matter, and at most one reservation.
        shadow = working.shadow
        outlasts = shadow is not None and job.estimate_ms > shadow.window_ms
        if shadow is not None and outlasts and job.cpus > shadow.spare_cpus:
            return None
        shares = best_fit(job, overlay.vacant())
        if shares is None:
            working.note_refusal(job)
            return None
        if shadow is not None and outlasts:
            shadow.spare_cpus -= job.cpus
        match = overlay.matches[job.id] = Match(job.id, job.attempt + 1, shares)
        for share in shares:
            overlay.step(job, share, 1)
        if working.filter is not None:
            working.filter.plan_changed()
        return match

    def reuse(self, job: Job, claim: Share) -> Match | None:
        """Start a job on a claim that another has left. It must fit, and takes the whole claim, as in HTCondor."""
        if job.status is not IDLE or self._working.overlay.state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in self._working.overlay.matches:
            return None
        return self._place(job, PlacementOptions(self.machine(claim.machine).name, within=claim))

    def evict(self, victim: Job) -> bool:
        """Send a running job back to the queue, and free all of its machines for this plan's later placements.

        Returns False if its MaxJobRetirementTime is not up. The plan then asks for a cycle when it will be.
        """
        working = self._working
        job = working.overlay.state.jobs.get(victim.id)
        if job is None or not job.shares:
            raise ValueError(f"job {victim.id} cannot be evicted: it is not running")
        if job.id not in (working.overlay.evicted or ()):
            if not working.may_evict(job, job):
                return False
            working.evict(job)
        return True

    def may_evict(self, job: Job, victim: Job) -> bool:
        """Whether the victim's MaxJobRetirementTime is up. If not, the plan asks for a cycle when it will be."""
        return self._working.may_evict(job, victim)

    def reserve(self, job: Job, *, where: Callable[[Machine], object] | None = None) -> Reservation | None:
        """Promise a job the earliest start that the estimates and the other reservations allow.

        `where` filters the machines. A job that has a reservation gives it up first.
        The reservation also keeps the job's part of each quota, ceiling and concurrency limit.
        Returns None if no wait would help.
        """
        overlay = self._working.overlay
        if job.status is not IDLE or overlay.state.jobs.get(job.id) is not job:
            raise _not_idle(job)
        if job.id in overlay.matches:
            return None
        return self._working.reserve(job, where, may_use_shadow=self._watched is None)

    def compress(self) -> Iterator[Job]:
        """The idle jobs in order, for the policy to place or reserve again, without those that the plan can settle.

        It settles a job whose reservation is already the earliest possible, or need only be brought forward.
        """
        working = self._working
        state, reservations = working.overlay.state, working.all_reservations
        if (
            reservations is None
            or (reservations.booked or state.non_plain_machines or state.overcommitted or working.caps or self._watched)
            or working.overlay.estimate_ms is not DECLARED
        ):
            return iter(state.idle)
        return compression.compress(state, reservations, working.changed)

    def set_aside(self, job: Job) -> bool:
        """Whether a job that was refused need not hold up the queue. If so, later jobs cannot take what it waits for.

        That is so if it waits for a quota, ceiling or concurrency limit, or for a machine other than those that could
        not start it. Only the first of the latter gets a reservation.
        """
        working = self._working
        if not working.overlay.free_cpus:
            return False
        if working.caps is not None and working.caps.keep_for(job):
            return True
        has_failed = FAILED_MACHINES in job.attrs
        if has_failed and not working.reserved():
            self.reserve(job)
        return has_failed

    def unreserve(self, job: Job) -> None:
        """Take back this plan's reservation for a job, if it has one."""
        self._working.lift_reservation(job)

    def withhold(self, limits: dict[str, int]) -> None:
        """Count concurrency limits, in thousandths, as taken in this plan although no job holds them."""
        self._working.matcher().offers.count_limits(limits)

    def wake_at(self, time: float) -> None:
        """Ask for another cycle at that log time, in seconds, even if nothing changes. The earliest request counts."""
        self._working.wake_at(time)

    # Queries

    def startable(self, order: Callable[[Job], Any] | None = None) -> Iterator[Job]:
        """The idle jobs in order, without those that lack room, would delay a reservation or exceed a cap.

        It uses an index, so it does not scan, and it sees each placement made while it runs. A cap is a quota,
        ceiling or concurrency limit. `place` may still refuse a job for another reason.
        `order` sorts the jobs ahead of their arrival. Define it once, outside the policy, as for `sorted_by`.
        """
        working = self._working
        overlay, queue = working.overlay, working.overlay.state.idle
        machines_differ = overlay.state.non_plain_machines or overlay.state.overcommitted
        if order or machines_differ or working.caps or overlay.estimate_ms is not DECLARED:
            yield from working.start_filter().startable(order)
            return
        position = 0
        while overlay.free_cpus > 0:  # Only cores and estimates matter.
            if (shadow := working.shadow) is not None:
                job = queue.first(position, overlay.free_cpus, shadow.spare_cpus, shadow.window_ms)
            elif working.all_reservations is None:
                job = queue.first(position, overlay.free_cpus)
            else:
                job = queue.first(position, overlay.free_cpus, *working.all_reservations.backfill_limits())
            if job is None:
                return
            position = job.position
            if job.id not in overlay.matches:
                yield job

    def candidates(self, job: Job, *, opening: bool = False, occupied: bool = False, ranked: bool = True) -> Candidates:
        """The machines that have room for the job and whose Requirements agree with its own, best first.

        `opening` uses the ads from the start of the cycle, as HTCondor does. `occupied` also includes machines that
        would suit it if they were empty. Limits, reservations and custom resources are left to `place`.
        """
        return self._working.matcher().search.candidates(job, opening, occupied, ranked)

    def slots(self, *, opening: bool = False) -> Candidates:
        """Every machine, for evaluating an expression on all at once. `opening` is as for `candidates`."""
        return self._working.matcher().slots(opening)

    def blocking_limits(self, job: Job) -> list[str]:
        """The concurrency limits that would refuse the job on any machine."""
        return self._working.matcher().offers.blocking_limits(job)

    def by_shape(self, jobs: Queue) -> Mapping[Hashable, Queue]:
        """Those idle jobs, in one queue for each `shape`. The index is kept between cycles, so this does not scan."""
        return jobs.grouped_by(self._working.autocluster_key())

    def shape(self, job: Job) -> Hashable:
        """A key like HTCondor's autocluster id, valid for this cycle.

        It is equal for jobs with the same requests that no expression, quota or ceiling tells apart.
        """
        return self._working.shape(job)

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
        pair = self._working.matcher().ads.full_pair(expression, job, self.machine(machine).name, holder)
        pair.job = {**pair.job, **job_attrs} if job_attrs else pair.job
        pair.slot = {**pair.slot, **slot_attrs} if slot_attrs else pair.slot
        return pair.of_slot(expression) if my == "slot" else pair.of_job(expression)

    def machine(self, machine: Machine | str) -> Machine:
        """A machine as the plan has left it so far."""
        return self._working.machine(machine)

    @property
    def machines(self) -> Sequence[Machine]:
        """Every machine as the plan has left it so far, in order of name."""
        return self._working.overlay.machines()

    def jobs_on(self, machine: Machine | str) -> Sequence[Job]:
        """The jobs that hold some of a machine, this plan's placements included."""
        overlay = self._working.overlay
        return [as_of(job, overlay.state.now_ms) for job, _ in overlay.holders(self.machine(machine).name)]

    @property
    def free_cpus(self) -> int:
        """How many cores are still free in the whole pool."""
        return self._working.overlay.free_cpus

    @property
    def matches(self) -> Mapping[str, Match]:
        """The placements so far, by job id and in order."""
        return MappingProxyType(self._working.overlay.matches)

    @property
    def reservations(self) -> Mapping[str, Reservation]:
        """This plan's reservations, by job id."""
        return MappingProxyType(self._working.reserved())

    # Explaining

    def explain_with(self, explainer: Callable[[Job], Reason | None]) -> None:
        """Give the policy's own reason, such as a quota, for leaving a job. It is called only when somebody asks."""
        self._explainer = explainer

    def why_not(self, job: Job) -> list[Reason]:
        """What keeps a job waiting, as the plan stands: the policy's own reason, and whatever `place` would refuse."""
        from matchlog.policies.reasons import why_waiting

        return why_waiting(self._working, job, self._explainer)

    # The general path of `place`

    def _place(self, job: Job, options: PlacementOptions) -> Match | None:
        working = self._working
        reservations = working.reservations_if_any()
        own = working.lift_reservation(job)  # A job's own reservation must not block it.
        match = working.propose(job, options, reservations)
        if self._watched is not None:
            self._watched.tried(job, options, match)
        if match is not None:
            working.record(job, match)
            return match
        if options.on is None:
            working.retry_if_time_matters(job)
        if own:
            working.restore_reservation(job, own)
        elif options is ANYWHERE:
            working.note_refusal(job)
        return None

    def _options(
        self,
        on: Machine | str | None,
        evict: Iterable[Job],
        fill: Fill | None,
        where: Callable[[Machine], object] | None,
        rank: Callable[[Machine], Any] | None,
        accept: Callable[[Match], object] | None,
    ) -> PlacementOptions:
        if on is None and not (evict or fill or where or rank or accept):
            return ANYWHERE
        if fill not in (None, "breadth", "depth"):
            raise ValueError(f'fill must be "breadth" or "depth", not {fill!r}')
        name = None if on is None else self._working.machine(on).name
        if not evict:
            return PlacementOptions(name, (), fill, where, rank, accept)
        victims = {victim.id: victim for victim in evict}
        for victim in victims.values():
            name = name or next(iter(victim.machines), None)
            if name is None or victim.id not in self._working.overlay.state.holders[name]:
                raise ValueError(f"job {victim.id} cannot be evicted: it is not running{f' on {name}' * bool(name)}")
        evicted = self._working.overlay.evicted or ()
        return PlacementOptions(name, tuple(each for each in victims if each not in evicted), fill, where, rank, accept)

    # For the policy runner, and not for policies

    def _decisions(self) -> CycleCompleted:
        """The plan as an event. Reservations are logged only when they change."""
        working = self._working
        state, matches = working.overlay.state, working.overlay.matches
        standing, mine = state.reservations, working.reserved()
        if evicted := working.overlay.evicted:
            placed, changes = tuple(working.overlay.matches_with_victims()), _changes(standing, mine, matches)
            return CycleCompleted(state.position, placed, *changes, working.wake_ms, evicted=tuple(evicted))
        placed = tuple(matches.values()) if matches else ()
        if mine == standing:
            return CycleCompleted(state.position, placed, (), (), working.wake_ms)
        return CycleCompleted(state.position, placed, *_changes(standing, mine, matches), working.wake_ms)

    def _adopt(self, job: Job, decision: Match | Reservation) -> None:
        """Add a decision that an earlier cycle made, without checking it."""
        if isinstance(decision, Match):
            self._working.record(job, decision)
        else:
            self._working.reservations().add(job, decision)
            self._working.changed()

    def _explain(self, job_id: str) -> list[Reason]:
        """Why the finished plan did or did not start the job that `why` asks about."""
        from matchlog.policies.reasons import WatchedJob

        return (self._watched or WatchedJob(self._working, job_id)).conclude(self._explainer)

    def _why_not_each(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, list[Reason]]]:
        """`why_not` for each of those jobs that has no match."""
        from matchlog.policies.reasons import why_each_waits

        return why_each_waits(self._working, jobs, self._explainer)


Policy = Callable[[History], Plan]


def working_copy_of(plan: Plan) -> WorkingCopy:
    """The plan's working copy, for the dispatcher and the built-in policies. It is not part of the public API."""
    return plan._working


def _changes(
    standing: dict[str, Reservation], made: dict[str, Reservation], matches: dict[str, Match]
) -> tuple[tuple[Reservation, ...], tuple[str, ...]]:
    """The reservations that are new or have moved, and the jobs that still wait but have lost theirs."""
    reserved = [each for job, each in made.items() if each is not (old := standing.get(job)) and each != old]
    return tuple(reserved), tuple([job for job in standing if job not in made and job not in matches])


def _not_idle(job: Job) -> ValueError:
    return ValueError(f"job {job.id} is not one of this cycle's history.idle")
