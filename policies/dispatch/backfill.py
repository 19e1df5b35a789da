"""What happens to a job that is offered: it starts, gets one of the few reservations, or waits."""

from collections import deque
from collections.abc import Iterator

from matchlog.errors import InputError
from matchlog.events import Job
from matchlog.events.queue import Queue
from matchlog.policies import History, Plan, Reason
from matchlog.policies.accounting.pool_summary import summary_of
from matchlog.policies.dispatch.placer import Placer
from matchlog.policies.dispatch.prospects import Prospects
from matchlog.policies.placement.backlog import NEVER, Refusals
from matchlog.policies.placement.fit import ANYWHERE
from matchlog.policies.placement.shapes import Needs
from matchlog.policies.plan import working_copy_of


class Backfiller:
    """Takes jobs in the order that a policy offers them.

    Gangs are the exception. They start in order of arrival, whoever owns them, so offering one offers the older
    ones first.
    """

    def __init__(self, history: History, plan: Plan, jobs: Queue, placer: Placer, reservations: int) -> None:
        if not reservations >= 0:
            raise InputError(f"option reservations must be 0 or more, not {reservations!r}")
        self.plan = plan
        self.working = working_copy_of(plan)
        self.placer = placer
        self.summary = summary_of(history)
        self.reservations = reservations
        #: The one job that may have a reservation beyond that number. See `starvation`.
        self.senior: Job | None = None
        #: Whether jobs that are too large to start should still be offered, so that `overtaken` lists them.
        self.tracks_overtaken = False
        #: Whether jobs that fit no machine may be passed over. It is off while the policy looks at each next job.
        self.skips = True
        self.filter = self.working.start_filter()
        self._prospects = Prospects(plan, jobs, placer)
        self._jobs = jobs
        self._now_ms = history.now_ms
        self._reserved: set[str] = set()
        self._offered: set[str] = set()
        self._refused: list[Job] = []
        #: How many of the refused jobs were refused before the latest start, and how many before this round.
        self._refused_before_start = self._refused_before_round = 0
        #: Whether this round has passed over a job that a start may help, and whether it then started one.
        self._has_skipped = self._has_overtaken_skipped = False
        self._gangs: deque[Job] | None = None
        self._blocking_gang: Job | None = None

    def rounds(self) -> Iterator[None]:
        """Yields once, and again whenever a start may have made a machine suit a job that was refused before it."""
        yield
        while self._should_retry() and not self.is_done:
            self._offered = set(self.plan.matches)
            self._refused_before_round = len(self._refused)
            self._has_skipped = self._has_overtaken_skipped = False
            self._gangs = self._blocking_gang = None
            yield

    def _should_retry(self) -> bool:
        if self._blocking_gang is not None and self.working.is_capped(self._blocking_gang):
            return True  # It now waits for a cap, and so holds back no other gang.
        refused = self._refused[self._refused_before_round : self._refused_before_start]
        return self._has_overtaken_skipped or any(map(self._depends_on_other_jobs, refused))

    def _depends_on_other_jobs(self, job: Job) -> bool:
        return bool(job.attrs) or self.summary.has_expressions or self.placer.tells_jobs_apart

    @property
    def is_done(self) -> bool:
        """Whether no job can start any more, or get a reservation."""
        return not (self._can_reserve() or self._prospects.exist())

    @property
    def admits_gangs(self) -> bool:
        return self._blocking_gang is None

    @property
    def overtaken(self) -> list[Job]:
        """The jobs that still wait without a reservation, although a job that was offered later has started."""
        return [job for job in self._refused[: self._refused_before_start] if not self.has_served(job)]

    def is_worth_offering(self, job: Job, refusals: Refusals) -> bool:
        """False if the job could neither start nor get a reservation. What holds of its shape goes into `refusals`."""
        if job.members and not self.admits_gangs:
            refusals[self.filter.shape(job)] = 0
            return False
        if job.id in self._offered:
            return False
        if self._offers_all():
            return True
        if job.cpus > self.plan.free_cpus:
            refusals[self.filter.shape(job)] = 0
            return False
        if not self._can_skip() or self.filter.may_start(job):
            return True
        shape = self.filter.shape(job)
        refusals[shape] = self.filter.refusals.get(shape, NEVER)
        self._has_skipped |= self._depends_on_other_jobs(job)
        return False

    def is_worth_searching(self, needs: Needs) -> bool:
        """False if none of those jobs is worth offering."""
        if self._offers_all() or not self._can_skip() or self.filter.has_room(needs):
            return True
        # Requirements may be the cause. A round too many costs only time.
        self._has_skipped |= self.filter.shapes.autocluster_key is not None or self.placer.tells_jobs_apart
        return False

    def _offers_all(self) -> bool:
        return self.tracks_overtaken or self.placer.preempts or self._can_reserve()

    def _can_skip(self) -> bool:
        """Whether the start filter speaks for every job that is still to be offered."""
        return self.skips and self._offered.issuperset(self.working.reserved())

    def refusal_covers_shape(self, job: Job) -> bool:
        """Whether jobs of the same shape would be refused too. Anti-affinity or a reservation can single one out."""
        if job.members or self.placer.tells_jobs_apart or self.working.anti_affinity_conflict(job):
            return False
        shape, jobs = self.filter.shape, self.working.overlay.state.jobs
        return all(shape(jobs[other]) is not shape(job) for other in self.working.reserved().keys() - self._offered)

    def has_served(self, job: Job) -> bool:
        """Whether the job has started or has a reservation."""
        return job.id in self._reserved or job.id in self.plan.matches

    def offer(self, job: Job) -> None:
        if job.members:
            self._offer_gangs(job)
        elif job.id not in self._offered and not self._start(job) and self._can_reserve(job):
            self.reserve(job)

    def reserve(self, job: Job) -> bool:
        """Reserve for a job that has been refused. Returns whether it has a reservation."""
        caps = self.working.caps
        if caps is not None and job.id not in self._reserved and caps.lacks_one_unit(job):
            return False  # A group that is always at its quota would always hold one of the few reservations.
        if job.id not in self._reserved and (reservation := self.placer.reserve(self.plan, job)):
            if reservation.start_ms == self._now_ms:
                self.plan.unreserve(job)
            else:
                self._reserved.add(job.id)
        return job.id in self._reserved

    def _can_reserve(self, job: Job | None = None) -> bool:
        if self.senior is None:
            return len(self._reserved) < self.reservations
        return job is self.senior or len(self._reserved) - (self.senior.id in self._reserved) < self.reservations

    def _start(self, job: Job) -> bool:
        self._offered.add(job.id)
        order = list(reserved) if job.id in (reserved := self.working.reserved()) else None
        if self.placer.start(self.plan, job) is None:
            self._refused.append(job)
            if order:  # What is cached may decide whether a job is tried in vain, so that must change nothing.
                self.working.reservations().reorder(order)
            return False
        self._refused_before_start, self._has_overtaken_skipped = len(self._refused), self._has_skipped
        self._reserved.discard(job.id)
        return True

    def _offer_gangs(self, last: Job) -> None:
        if self._gangs is None:
            self._gangs = deque(self._jobs.grouped_by(_is_gang)[True])
        while self._blocking_gang is None and self._gangs and self._gangs[0].position <= last.position:
            gang = self._gangs.popleft()
            if gang.id in self._offered or self._start(gang):
                continue
            # A gang blocks later gangs only if all that it lacks is room. Trying to reserve is the way to find out.
            may_keep = gang.id in self._reserved or self._can_reserve(gang)
            if self.reserve(gang):
                if not self.working.is_capped(gang):
                    self._blocking_gang = gang
                if not may_keep:
                    self._reserved.remove(gang.id)
                    self.plan.unreserve(gang)

    def why_held_back(self, job: Job) -> Reason | None:
        if not job.members:
            return None
        first = self._blocking_gang
        if first is None:  # The dispatch may have passed over every gang.
            gangs = self._jobs.grouped_by(_is_gang).get(True, ())
            first = next((gang for gang in gangs if gang.position < job.position and self._lacks_only_room(gang)), None)
        if first is None or first.position >= job.position:
            return None
        return Reason("gang", f"Gangs start in order of arrival, and job {first.id} was still waiting.", (first.id,))

    def _lacks_only_room(self, gang: Job) -> bool:
        from matchlog.policies.reasons.obstacles import obstacles

        if gang.id in self.plan.matches or self.working.is_capped(gang):
            return False
        reasons = obstacles(self.working, gang, ANYWHERE)
        return bool(reasons) and all(reason.waiting_helps for reason in reasons)


def _is_gang(job: Job) -> bool:
    return bool(job.members)
