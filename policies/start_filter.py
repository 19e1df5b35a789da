"""Tells quickly that a job cannot start, so that a cycle need not try each job in a deep queue."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import filterfalse, islice, starmap
from typing import TYPE_CHECKING, Any

from matchlog.events.model import Job
from matchlog.events.queue import Queue, index_of
from matchlog.policies.placement.amounts import amounts_of, covers, free_amounts
from matchlog.policies.placement.backlog import NEVER, Backlog, Refusals
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.fit import Fill
from matchlog.policies.placement.representatives import Representatives
from matchlog.policies.placement.room import Room
from matchlog.policies.placement.shapes import Needs, Shape, Shapes
from matchlog.policies.placement.vacancies import Vacancies

if TYPE_CHECKING:
    from matchlog.policies.working_copy import WorkingCopy

#: Up to this many machines are evaluated one by one, and not in columns.
_FEW_MACHINES = 6
#: After this many refusals in a row, it is worth asking about every shape at once.
_MANY_REFUSED = 8
_MAX_AGREEMENTS = 1024
#: With more reservations than this, it is not worth finding out whether one is for a job of a refused shape.
_FEW_RESERVATIONS = 4


class StartFilter:
    """Refuses jobs for one plan, by what was kept between cycles. If it refuses a job, so would `place`.

    Its answers are about shapes, so it counts a job's own reservation against the job like any other.
    """

    def __init__(self, working: WorkingCopy) -> None:
        self._working = working
        self._estimate_ms = working.overlay.estimate_ms
        self._vacancies = working.history.cache(Vacancies)
        self.shapes = shapes = index_of(working.overlay.state.idle, Shapes, self._vacancies)
        key = working.autocluster_key() if shapes.autocluster_key or working.shapes_need_matcher else None
        self._caps = None if working.caps is None or working.caps.rounds_up else working.caps
        caps_version = self._caps and self._caps.version
        if key != shapes.autocluster_key or caps_version != shapes.caps_version:
            shapes.reset(key, caps_version)
        #: The refusals since the plan last changed.
        self.refusals: Refusals = {}
        #: Some shapes whose jobs are all refused, whatever their estimates. `place` looks here first.
        self.refused_shapes: set[Shape] = set()
        #: How many times the plan has changed.
        self.changes = 0
        self._room: Room | None = None
        self._cap_limits: dict[Hashable, int] = {}
        self._pool_wide_limits: tuple[int, int] | None = None
        #: The shapes that many machines have accepted in this plan.
        self._widely_accepted: set[Shape] = set()

    def plan_changed(self) -> None:
        """Forget the refusals, since a placement, an eviction or a reservation may have undone them."""
        self.refusals.clear()
        self.refused_shapes.clear()
        self.changes += 1
        self._room = None
        self._cap_limits.clear()
        self._working.refuses_all = False

    def room(self) -> Room:
        working = self._working
        if self._room is None or self._vacancies.changes.overlay is not working.overlay:
            self._room = Room(self._vacancies, working.overlay, working.all_reservations)
            self._pool_wide_limits = working.pool_wide_limits()
        return self._room

    def shape(self, job: Job) -> Shape:
        shapes = self.shapes
        shape = shapes.of_job.get(job.position)
        if shape is None:
            key = self._working.shape(job), job.attempt == 0  # A policy may let only a first attempt preempt.
            if (shape := shapes.by_key.get(key)) is None:
                shape = shapes.by_key[key] = self._new_shape(job)
            shapes.of_job[job.position] = shape
        return shape

    def _new_shape(self, job: Job) -> Shape:
        working = self._working
        least, reads_clock = amounts_of(job.cpus, job.resources), False
        if working.needs_matcher(job):
            self.shapes.autocluster_key = working.autocluster_key()
            ads = working.matcher().ads
            least, reads_clock = ads.autocluster(job).amounts, ads.reads_clock(job)
        if job.spread or job.members:
            least = (min(1, *(part.cpus for part in job.members or (job,))), 0, 0, 0)
        demand = {}
        if self._caps and not reads_clock and (not job.attrs or working.matcher().ads.has_steady_limits(job)):
            demand = self._caps.demand(job)
        return Shape(least, reads_clock, tuple(demand), tuple(demand.values()))

    # One job

    def may_start(self, job: Job, *, evaluates: bool = True) -> bool:
        """False if the job is sure to be refused. What that shows of its shape goes into `refusals`.

        Unless it `evaluates` Requirements, the answer depends on what earlier cycles happened to find out.
        """
        shape = self.shapes.of_job.get(job.position) or self.shape(job)
        if job.estimate_ms >= self.refusals.get(shape, NEVER):
            return False
        estimate_ms = self._estimate_ms(job)
        limit_ms = self._limit_ms(shape, estimate_ms)
        if estimate_ms < limit_ms and not shape.reads_clock:
            limit_ms = self._pool_limit_ms(job, estimate_ms)
            if evaluates and estimate_ms < limit_ms:
                limit_ms = self._requirements_limit_ms(job, shape, estimate_ms)
        if estimate_ms < limit_ms:
            return True
        self.add_refusal(self.refusals, shape, limit_ms)
        return False

    def refuses(self, job: Job, *, evaluates: bool) -> bool:
        """Whether `place` need not try the job. Unlike `may_start`, it lets a job that has a reservation through."""
        working = self._working
        reserved = working.with_reservations()
        if job.id in reserved or self.may_start(job, evaluates=evaluates):
            return False
        shape = self.shapes.of_job[job.position]
        if reserved:
            shapes = (self.shape(working.overlay.state.jobs[each]) for each in reserved)
            if len(reserved) > _FEW_RESERVATIONS or shape in shapes:  # `refused_shapes` must cover no reserved job.
                return True
        if self.refusals.get(shape) == 0:
            self.refused_shapes.add(shape)
            if len(self.refused_shapes) == _MANY_REFUSED and not reserved:
                lacking = filterfalse(self.room().vacancies.may_take, self.shapes.by_key.values())
                self.refused_shapes.update([each for each in lacking if each.least[0] > 0])
            working.refuses_all = self._has_refused_all()
        return True

    def _has_refused_all(self) -> bool:
        """Whether `refused_shapes` has every idle job's shape."""
        shapes = self.shapes
        return (
            len(self.refused_shapes) == len(shapes.by_key)
            and len(shapes.of_job) == len(self._working.overlay.state.idle)
            and self.refused_shapes.issuperset(shapes.by_key.values())
        )

    def note_refusal(self, job: Job) -> None:
        """`place` has refused the job on every machine."""
        shape, working = self.shape(job), self._working
        if not (shape.reads_clock or working.anti_affinity_conflict(job)) and self.may_start(job):
            self.add_refusal(self.refusals, shape, job.estimate_ms if working.has_reservations else 0)

    def add_refusal(self, refusals: Refusals, shape: Shape, from_ms: int) -> None:
        """Note that the shape's jobs are refused if their estimates are at least `from_ms`."""
        if not from_ms or self._estimate_ms is DECLARED:  # A `Backlog` has only the declared estimates.
            refusals[shape] = from_ms

    def has_room(self, needs: Needs) -> bool:
        """Whether some machine may have room for any of those jobs, within the caps."""
        if self._estimate_ms is DECLARED and not self.room().may_take_any(needs):
            self.room().note_refusal(needs)
            return False
        return any(starmap(self._has_room_for, needs.bounds))

    def _has_room_for(self, shape: Shape, declared_ms: int) -> bool:
        if declared_ms >= self.refusals.get(shape, NEVER):
            return False
        estimate_ms = declared_ms if self._estimate_ms is DECLARED else 0
        if estimate_ms < (limit_ms := self._limit_ms(shape, estimate_ms)):
            return True
        self.refusals[shape] = limit_ms
        return False

    def has_reserved_room(self, job: Job) -> bool:
        """Whether a job that has a reservation may be able to start on what it has reserved."""
        working, shape = self._working, self.shape(job)
        overlay, shares = working.overlay, working.reserved()[job.id].shares
        if working.is_capped(job):
            return False
        if not shares:
            return job.cpus <= overlay.free_cpus
        if any(covers(free_amounts(overlay.machine(share.machine)), shape.least) for share in shares):
            return True
        # It may use its part of a cap on any machine.
        estimate_ms = self._estimate_ms(job)
        if not shape.caps or estimate_ms >= self.room().limit_ms(shape, estimate_ms):
            return False
        return estimate_ms < self._requirements_limit_ms(job, shape, estimate_ms)  # `Room` knows only what is cached.

    def _limit_ms(self, shape: Shape, estimate_ms: int) -> int:
        """As `Room.limit_ms`, by the caps as well."""
        if shape.caps and self._caps:
            key = shape.caps, shape.demand
            if (limit_ms := self._cap_limits.get(key)) is None:
                limit_ms = self._cap_limits[key] = min(map(self._caps.limit_ms, *key))
            if estimate_ms >= limit_ms:
                return limit_ms
        return self.room().limit_ms(shape, estimate_ms)

    def _pool_limit_ms(self, job: Job, estimate_ms: int) -> int:
        """As `Room.limit_ms`, by the cores of the whole pool and the reservations that name no machine."""
        if (job.spread or job.members) and job.cpus > self._working.overlay.free_cpus:
            return 0
        if self._pool_wide_limits is not None:
            spare_cpus, window_ms = self._pool_wide_limits
            if job.cpus > spare_cpus and estimate_ms > window_ms:
                return window_ms + 1
        return NEVER

    # Requirements

    def _requirements_limit_ms(self, job: Job, shape: Shape, estimate_ms: int) -> int:
        """As `Room.limit_ms`, by both sides' Requirements and by concurrency limits."""
        if not self._can_keep_agreements(job, shape):
            return NEVER
        matcher, room = self._working.matcher(), self.room()
        if matcher.offers.blocking_limits(job):
            return 0
        shortlist = self.shortlist(job, None)
        if any(self._accepting(job, shape, None) if shortlist is None else shortlist):
            return NEVER
        limits = (room.limit_on(name, shape) for name in room.reserved)
        return max((limit_ms for limit_ms in limits if limit_ms <= estimate_ms), default=0)

    def _can_keep_agreements(self, job: Job, shape: Shape) -> bool:
        """Whether it is a job for one machine, and each machine's answer lasts until that machine changes."""
        if job.spread or job.members or shape.least[0] <= 0 or not self._working.needs_matcher(job):
            return False
        return self._working.matcher().ads.reads_only_the_pair(job)

    def shortlist(self, job: Job, fill: Fill | None) -> list[str] | None:
        """All the machines that accept the job and may have room for it. None if they are many, or cannot be known.

        In a busy pool few machines have room, and evaluating each of them is quicker than using the columns.
        The answer must not depend on what is cached, since a policy's `where` and `rank` are called with it.
        """
        shape = self.shape(job)
        if shape in self._widely_accepted or not self._can_keep_agreements(job, shape):
            return None
        room, estimate_ms = self.room(), self._estimate_ms(job)
        names = self._vacancies.with_room(shape, _FEW_MACHINES + 1)
        names += [name for name in room.reserved if room.limit_on(name, shape) > estimate_ms]
        if len(names) <= _FEW_MACHINES:
            names = [name for name in names if self._agrees(job, shape, name)]
        else:
            names = list(islice(self._accepting(job, shape, fill), _FEW_MACHINES + 1))
            if len(names) > _FEW_MACHINES:
                self._widely_accepted.add(shape)
                return None
        self._vacancies.note_only_takers(shape, names)
        return names

    def _accepting(self, job: Job, shape: Shape, fill: Fill | None) -> Iterator[str]:
        """As `shortlist`, however many they are, by the columns."""
        room, estimate_ms = self.room(), self._estimate_ms(job)
        names = self._working.matcher().search.ranking(job, fill).agreeing()
        return (name for name in names if room.limit_on(name, shape) > estimate_ms)

    def _agrees(self, job: Job, shape: Shape, name: str) -> bool:
        machine = self._working.overlay.machine(name)
        if (agrees := shape.agreement(machine)) is None:
            if len(shape.agreements) == _MAX_AGREEMENTS:
                shape.agreements.clear()
            agrees = self._working.matcher().ads.agree(job, name)
            shape.agreements[name] = machine, agrees
        return agrees

    # A queue

    def startable(self, order: Callable[[Job], Any] | None) -> Iterator[Job]:
        """The idle jobs that `may_start`, or that have reserved room, in that order and then in order of arrival."""
        working = self._working
        overlay, state = working.overlay, working.overlay.state
        backlog, job = backlog_of(state.idle, order or _arrival), None
        find = backlog.jobs.find
        while overlay.free_cpus > 0:
            reserved = map(state.jobs.__getitem__, working.reserved())
            later = (each for each in reserved if job is None or find(each) > find(job))
            firsts = [each for each in later if self.has_reserved_room(each) or self.may_start(each)]
            if first := self._first_that_may_start(backlog.search(self, self.refusals, self.has_room, job)):
                firsts.append(first)
            if (job := min(firsts, key=find, default=None)) is None:
                return
            if job.id not in overlay.matches and job.cpus <= overlay.free_cpus and not working.is_capped(job):
                yield job

    def _first_that_may_start(self, jobs: Iterator[Job]) -> Job | None:
        """A search may have to read every block before it has met every shape, so it gives up if none can start."""
        for refused, job in enumerate(jobs, 1):
            if self.may_start(job):
                return job
            if refused == _MANY_REFUSED and not self.any_that_may_start(self._working.overlay.state.idle):
                break
        return None

    def one_of_each_shape(self, queue: Queue) -> Queue:
        """The shortest job of each shape in the queue."""
        return index_of(queue, Representatives, self.shapes).queue(self)

    def any_that_may_start(self, queue: Queue, *, evaluates: bool = True) -> Job | None:
        """Some job of a shape that `may_start`, or None if no job in the queue can."""
        queue = self.one_of_each_shape(queue) if self._estimate_ms is DECLARED else queue
        jobs = backlog_of(queue, _arrival).search(self, self.refusals, self.has_room)
        return next((job for job in jobs if self.may_start(job, evaluates=evaluates)), None)


def backlog_of(queue: Queue, order: Callable[[Job], Any]) -> Backlog:
    return index_of(queue, Backlog, order)


def _arrival(job: Job) -> int:
    return job.position
