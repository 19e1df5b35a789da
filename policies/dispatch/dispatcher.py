"""What becomes of a job when its turn comes: it starts, or the first few that cannot are given reservations."""

from collections import deque
from collections.abc import Iterator

from matchlog.errors import InputError
from matchlog.events import Job, Match, Reservation
from matchlog.events.queue import Queue
from matchlog.policies import History, Plan, Reason
from matchlog.policies.dispatch.pool_summary import summary_of
from matchlog.policies.placement.fit import Fill


class Terms:
    """How a policy starts a job and reserves for one. These do so wherever the plan allows."""

    #: Whether a job may start without free room, and whether two jobs of one shape may fare differently.
    preempts = False
    tells_jobs_apart = False

    def __init__(self, fill: Fill | None = None) -> None:
        if fill not in (None, "breadth", "depth"):
            raise InputError(f"option fill must be breadth or depth, not {fill!r}")
        self.fill = fill

    def start(self, plan: Plan, job: Job) -> Match | None:
        return plan.place(job, fill=self.fill)

    def reserve(self, plan: Plan, job: Job) -> Reservation | None:
        return plan.reserve(job)


class Dispatcher:
    """Gangs go first in, first out, whoever owns them: a gang's turn passes to the oldest one."""

    def __init__(self, history: History, plan: Plan, jobs: Queue, terms: Terms, reservations: int) -> None:
        if not reservations >= 0:
            raise InputError(f"option reservations must be 0 or more, not {reservations!r}")
        self.plan = plan
        self.terms = terms
        self.survey = summary_of(history)
        self.reservations = reservations
        #: The one job that may have a reservation beyond that number.
        self.senior: Job | None = None
        #: Whether to look out for the jobs that later ones pass, however large they are.
        self.notes_passed = False
        self._jobs = jobs
        self._now_ms = history.now_ms
        self._reserved: set[str] = set()
        self._offered: set[str] = set()
        self._refused: list[Job] = []
        #: How many of those were refused before the latest start, and how many before this round.
        self._passed = self._reconsidered = 0
        self._gangs: deque[Job] | None = None
        self._first_gang: Job | None = None

    def rounds(self) -> Iterator[None]:
        """Once, and again whenever a start may have opened the way for a job that was refused before it."""
        yield
        while not self.is_done and any(map(self._minds_others, self._refused[self._reconsidered : self._passed])):
            self._offered = set(self.plan.matches)
            self._reconsidered = len(self._refused)
            self._gangs = self._first_gang = None
            yield

    def _minds_others(self, job: Job) -> bool:
        return bool(job.attrs) or self.survey.is_described or self.terms.tells_jobs_apart

    @property
    def is_done(self) -> bool:
        return self.plan.free_cpus <= 0 and not (self._can_reserve() or self.terms.preempts)

    @property
    def admits_gangs(self) -> bool:
        return self._first_gang is None

    @property
    def passed(self) -> list[Job]:
        """The jobs that still wait, though their turns came before that of a job which has started."""
        return [job for job in self._refused[: self._passed] if not self.has_served(job)]

    def has_room_for(self, job: Job) -> bool:
        """False if offering the job can come to nothing."""
        return job.cpus <= self.plan.free_cpus or self.notes_passed or self._can_reserve() or self.terms.preempts

    def speaks_for_its_shape(self, job: Job) -> bool:
        """Whether the job's refusal holds for all of its shape. A tag that only other jobs read is no part of that."""
        matching = self.plan._matching
        return not (self.terms.tells_jobs_apart or (matching and job.id in matching.aversions.objections))

    def has_offered(self, job: Job) -> bool:
        return job.id in self._offered

    def has_served(self, job: Job) -> bool:
        return job.id in self._reserved or job.id in self.plan.matches

    def offer(self, job: Job) -> None:
        if job.members:
            self._offer_gangs(job)
        elif job.id not in self._offered and not self._start(job) and self._can_reserve(job):
            self.reserve(job)

    def reserve(self, job: Job) -> bool:
        """For a job that has been refused. False if it gets no reservation."""
        caps = self.plan._caps
        if caps is not None and job.id not in self._reserved and caps.lacks_one_unit(job):
            return False  # A group that is always at its quota would always hold one of the few reservations.
        if job.id not in self._reserved and (reservation := self.terms.reserve(self.plan, job)):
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
        if self.terms.start(self.plan, job) is None:
            self._refused.append(job)
            return False
        self._passed = len(self._refused)
        self._reserved.discard(job.id)
        return True

    def _offer_gangs(self, last: Job) -> None:
        if self._gangs is None:
            self._gangs = deque(self._jobs.grouped_by(_is_gang)[True])
        while self._first_gang is None and self._gangs and self._gangs[0].position <= last.position:
            gang = self._gangs.popleft()
            if gang.id in self._offered or self._start(gang):
                continue
            # A gang holds up the later ones unless room is not what it lacks, and only reserving can tell.
            may_keep = gang.id in self._reserved or self._can_reserve(gang)
            if self.reserve(gang):
                if not self.plan._is_capped(gang):
                    self._first_gang = gang
                if not may_keep:
                    self._reserved.remove(gang.id)
                    self.plan.unreserve(gang)

    def why_held_back(self, job: Job) -> Reason | None:
        first = self._first_gang
        if job.members and first is not None and first.position < job.position:
            return Reason(
                "gang", f"Gangs start in order of arrival, and job {first.id} was still waiting.", (first.id,)
            )
        return None


def _is_gang(job: Job) -> bool:
    return bool(job.members)
