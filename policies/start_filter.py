"""Tells quickly that a job cannot start, so that a cycle need not try each job in a deep queue."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from matchlog.events.model import Job
from matchlog.events.queue import Queue, index_of
from matchlog.policies.placement.backlog import NEVER, Backlog, Refusals
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.fit import is_available
from matchlog.policies.placement.shapes import Shapes
from matchlog.policies.placement.vacancies import Amounts, Request, Vacancies, amounts_of, covers, free_amounts

if TYPE_CHECKING:
    from matchlog.policies.working_copy import WorkingCopy


class StartFilter:
    """One plan's view of what was kept between cycles. If it refuses a job, so would `place`, on any machine.

    Its answers are about shapes, so they are not for a job that has a reservation of its own.
    """

    def __init__(self, working: WorkingCopy) -> None:
        self._working = working
        self._estimate_ms = working.overlay.estimate_ms
        self._vacancies = working.history.cache(Vacancies)
        self.shapes = shapes = index_of(working.overlay.state.idle, Shapes, self._vacancies)
        key = working.autocluster_key() if shapes.autocluster_key or working.shapes_need_matcher else None
        if key != shapes.autocluster_key:
            shapes.forget(key)
        #: What has been found since the plan last changed.
        self.refusals: Refusals = {}
        #: The reserved machines that have a free core, with what is free. None until the next question.
        self._reserved: dict[str, Amounts] | None = None
        self._windows: dict[str, list[tuple[int, Amounts]]] = {}
        self._cpus: int | None = None
        self._backfill_limits: tuple[int, int] | None = None

    def forget(self) -> None:
        """The plan has changed."""
        self.refusals.clear()
        self._reserved = None

    def shape(self, job: Job) -> Request:
        shapes = self.shapes
        shape = shapes.of_job.get(job.position)
        if shape is None:
            key = self._working.shape(job), job.attempt == 0  # A policy may let only a first attempt preempt.
            if (shape := shapes.by_key.get(key)) is None:
                shape = shapes.by_key[key] = self._new_shape(job)
            shapes.of_job[job.position] = shape
        return shape

    def _new_shape(self, job: Job) -> Request:
        working = self._working
        least, reads_clock = amounts_of(job.cpus, job.resources), False
        if working.needs_matcher(job):
            self.shapes.autocluster_key = working.autocluster_key()
            ads = working.matcher().ads
            least, reads_clock = ads.autocluster(job).amounts, ads.reads_clock(job)
        if job.spread or job.members:
            least = (min(1, *(part.cpus for part in job.members or (job,))), 0, 0, 0)
        return Request(least, reads_clock)

    # One job

    def may_start(self, job: Job, *, evaluates: bool = True) -> bool:
        """False if the job is sure to be refused. Its shape is then in `refusals`.

        Unless it `evaluates` Requirements, the answer depends on what earlier cycles happened to find out.
        """
        shape = self.shape(job)
        if job.estimate_ms >= self.refusals.get(shape, NEVER):
            return False
        estimate_ms = self._estimate_ms(job)
        limit_ms = self._room_limit_ms(shape, estimate_ms)
        if estimate_ms < limit_ms and not shape.reads_clock:
            limit_ms = self._rule_limit_ms(job, estimate_ms)
            if evaluates and estimate_ms < limit_ms:
                limit_ms = self._requirements_limit_ms(job, shape)
        if estimate_ms < limit_ms:
            return True
        self.remember(self.refusals, shape, limit_ms)
        return False

    def note_refusal(self, job: Job) -> None:
        """`place` has refused the job on every machine."""
        shape, working = self.shape(job), self._working
        if not (shape.reads_clock or working.anti_affinity_conflict(job)) and self.may_start(job):
            self.remember(self.refusals, shape, job.estimate_ms if working.has_reservations else 0)

    def remember(self, refusals: Refusals, shape: Request, from_ms: int) -> None:
        """Note that a shape is refused from that estimate on. The queue's index has only the declared estimates."""
        if not from_ms or self._estimate_ms is DECLARED:
            refusals[shape] = from_ms

    def has_room(self, request: Request, declared_ms: int) -> bool:
        """Whether some machine may have the amounts free for a job that declares that estimate."""
        estimate_ms = declared_ms if self._estimate_ms is DECLARED else 0
        return estimate_ms < self._room_limit_ms(request, estimate_ms)

    def has_reserved_room(self, job: Job) -> bool:
        """Whether a job that has a reservation may be able to start on what it has reserved."""
        overlay, least = self._working.overlay, self.shape(job).least
        shares = self._working.reserved()[job.id].shares
        if not shares:
            return job.cpus <= overlay.free_cpus
        return any(covers(free_amounts(overlay.machine(share.machine)), least) for share in shares)

    # Each of these gives the shortest estimate that is refused, or else any time longer than the job's estimate.

    def _room_limit_ms(self, request: Request, estimate_ms: int) -> int:
        reserved = self._catch_up()
        if self._vacancies.may_take(request) or request.least[0] <= 0:
            return NEVER
        limit_ms = 0
        for name, free in reserved.items():
            if covers(free, request.least):
                # `place` must see a job that waits for the clock, since it asks for the cycle that will start it.
                limit_ms = NEVER if request.reads_clock else max(limit_ms, self._window_limit_ms(name, request))
                if limit_ms > estimate_ms:
                    break
        return limit_ms

    def _rule_limit_ms(self, job: Job, estimate_ms: int) -> int:
        """By the cores of the whole pool, the reservations that name no machine, and the caps."""
        working = self._working
        if (job.spread or job.members) and job.cpus > working.overlay.free_cpus and job.cpus > self._vacant_cpus():
            return 0
        if self._backfill_limits is not None:
            spare_cpus, window_ms = self._backfill_limits
            if job.cpus > spare_cpus and estimate_ms > window_ms:
                return window_ms + 1
        if working.is_capped(job):
            return estimate_ms if working.has_reservations else 0
        return NEVER

    def _vacant_cpus(self) -> int:
        """Unlike the pool's count, it is not lowered by a machine that is overcommitted until its victims leave."""
        if self._cpus is None:
            self._cpus = sum(max(0, machine.free_cpus) for machine in self._working.overlay.vacant())
        return self._cpus

    def _requirements_limit_ms(self, job: Job, shape: Request) -> int:
        working, reserved = self._working, self._catch_up()
        if job.spread or job.members or shape.least[0] <= 0 or not working.needs_matcher(job):
            return NEVER
        matcher, limit_ms = working.matcher(), 0
        if matcher.offers.blocking_limits(job):
            return 0
        if not matcher.ads.reads_only_the_pair(job):
            return NEVER
        ranking = matcher.search.ranking(job, None)
        for name in ranking.names():
            if name not in reserved:
                return NEVER
            limit_ms = max(limit_ms, self._window_limit_ms(name, shape))
        if not ranking.has_dropped_matches:
            self._vacancies.all_refuse(shape)
        return limit_ms

    def _window_limit_ms(self, name: str, request: Request) -> int:
        if name not in self._windows:
            rooms = self._working.reservations().rooms_now(self._working.overlay.machine(name))
            self._windows[name] = [(estimate_ms, free_amounts(room)) for estimate_ms, room in rooms]
        return next(
            (estimate_ms for estimate_ms, free in self._windows[name] if not covers(free, request.least)), NEVER
        )

    def _catch_up(self) -> dict[str, Amounts]:
        working = self._working
        overlay = working.overlay
        if self._reserved is None or self._vacancies.overlay is not overlay:
            booked = working.all_reservations.booked if working.all_reservations else {}
            machines = [overlay.machine(name) for name, bookings in booked.items() if bookings]
            self._reserved = {
                each.name: free_amounts(each) for each in machines if each.free_cpus > 0 and is_available(each)
            }
            self._vacancies.follow(overlay, self._reserved.keys())
            self._windows, self._cpus = {}, None
            self._backfill_limits = working.pool_wide_limits()
        return self._reserved

    # A queue

    def startable(self) -> Iterator[Job]:
        """The idle jobs that `may_start`, or that have reserved room, in order of arrival."""
        working = self._working
        overlay, state = working.overlay, working.overlay.state
        backlog, job = backlog_of(state.idle, _arrival), None
        while overlay.free_cpus > 0:
            position = job.position if job else 0
            reserved = (each for job_id in working.reserved() if (each := state.jobs[job_id]).position > position)
            firsts = [each for each in reserved if self.has_reserved_room(each) or self.may_start(each)]
            firsts += islice(filter(self.may_start, backlog.search(self, self.refusals, self.has_room, job)), 1)
            if (job := min(firsts, key=_arrival, default=None)) is None:
                return
            if job.id not in overlay.matches and job.cpus <= overlay.free_cpus and not working.is_capped(job):
                yield job

    def any_that_may_start(self, queue: Queue, *, evaluates: bool) -> Job | None:
        """Some job of a shape that `may_start`, or None if no job in the queue can."""
        backlog = backlog_of(queue, _arrival)
        search = backlog.samples if self._estimate_ms is DECLARED else backlog.search
        jobs = search(self, self.refusals, self.has_room)
        return next((job for job in jobs if self.may_start(job, evaluates=evaluates)), None)


def backlog_of(queue: Queue, order: Callable[[Job], Any]) -> Backlog:
    return index_of(queue, Backlog, order)


def _arrival(job: Job) -> int:
    return job.position
