"""Batchactive scheduling: spare room goes to jobs that users have disclosed but do not need yet.

It uses only public names, so you can copy this file and change it.
"""

from math import prod
from operator import attrgetter

from msgspec import Struct

from matchlog.events import Fact, Job, JobNeeded, Match, Status
from matchlog.policies import Dispatcher, Fill, Fold, History, Placer, Plan, Reason

#: Of the finished jobs that nobody has needed, only this many are remembered.
MAX_UNNEEDED = 10_000
#: At most this many of a user's started but unneeded jobs lower the chance of their next.
MAX_AHEAD = 200


is_speculative, arrival = attrgetter("speculative"), attrgetter("position")


def speculative(history: History, *, preempt: bool = True, fill: Fill | None = None, reservations: int = 1) -> Plan:
    """Batchactive scheduling: needed jobs in order of arrival, and then the disclosed jobs most likely to be needed.

    With `preempt`, a needed job evicts speculative ones rather than wait for them.
    """
    plan = Plan(history)
    queues = history.idle.grouped_by(is_speculative)
    placer = SpeculativePlacer(history, fill)
    if needed := queues.get(False):
        dispatcher = Dispatcher(history, plan, needed, NeededPlacer(history, preempt, fill), reservations=reservations)
        dispatcher.run(arrival, user=None, order=arrival)
    if disclosed := queues.get(True):
        Dispatcher(history, plan, disclosed, placer, reservations=0).run(lambda job: -placer.chance(job.owner))
    plan.explain_with(placer.why_behind)
    return plan


class NeedRate(Struct):
    """How often one user has gone on to need the jobs that they disclosed."""

    #: How many disclosed jobs have been needed, cancelled or finished, and how many of those were needed.
    settled: int = 0
    needed: int = 0
    #: The positions of the jobs that are running or done, and that come after the last one that the user needed.
    ahead: list[int] = []

    @property
    def rate(self) -> float:
        """The share of jobs that were needed, by Laplace's rule of succession, so that a new user has one half."""
        return (self.needed + 1) / (self.settled + 2)

    def chance_of_next(self) -> float:
        return prod([self.rate] * (len(self.ahead) + 1))

    def drop_through(self, position: int) -> None:
        """The user has needed or cancelled that job, so it and the earlier ones are no longer ahead of them."""
        self.ahead = [each for each in self.ahead if each > position]


class NeedRates(Fold):
    """Each user's need rate, from the log."""

    users: dict[str, NeedRate] = {}
    #: The speculative jobs that hold resources, with their positions.
    running: dict[str, int] = {}
    #: The speculative jobs that have finished, with their owners and positions.
    unneeded: dict[str, tuple[str, int]] = {}

    def of(self, user: str) -> NeedRate:
        return self.users.get(user) or NeedRate()

    def update(self, fact: Fact) -> None:
        if isinstance(fact.event, JobNeeded):
            self._mark_needed(fact.event.job, next(iter(fact.jobs), None))
            return
        for job in fact.jobs:
            if job.speculative or job.id in self.running:
                self._track(job)

    def _mark_needed(self, job_id: str, job: Job | None) -> None:
        self.running.pop(job_id, None)
        finished = self.unneeded.pop(job_id, None)
        if known := (job.owner, job.position) if job else finished:
            record = self.users.setdefault(known[0], NeedRate())
            record.needed += 1
            record.settled += job is not None
            record.drop_through(known[1])

    def _track(self, job: Job) -> None:
        record = self.users.setdefault(job.owner, NeedRate())
        if job.shares:
            if job.id not in self.running:
                self.running[job.id] = job.position
                record.ahead = [*record.ahead[-MAX_AHEAD:], job.position]
            return
        self.running.pop(job.id, None)
        if job.status is Status.COMPLETED:
            record.settled += 1
            self.unneeded[job.id] = (job.owner, job.position)
            if len(self.unneeded) > MAX_UNNEEDED:
                del self.unneeded[next(iter(self.unneeded))]
        elif job.status is Status.REMOVED:
            record.settled += 1
            record.drop_through(job.position)
        elif job.position in record.ahead:
            record.ahead.remove(job.position)


class NeededPlacer(Placer):
    """Starts needed jobs, evicting speculative ones if there is no free room."""

    def __init__(self, history: History, preempt: bool, fill: Fill | None) -> None:
        super().__init__(fill)
        self._history = history
        self._speculative = history.fold(NeedRates).running
        self._evicted: set[str] = set()
        self.preempts = preempt and bool(self._speculative)

    def start(self, plan: Plan, job: Job) -> Match | None:
        return super().start(plan, job) or (self._evict_for(plan, job) if self.preempts and not job.members else None)

    def _evict_for(self, plan: Plan, job: Job) -> Match | None:
        """Evict first the jobs that are stopping anyway, and then those with the least work to lose."""
        running = filter(None, map(self._history.job, self._speculative))
        chosen: dict[str, list[Job]] = {}
        for victim in sorted(running, key=lambda each: (self._is_leaving(each), each.started_ms, each.position))[::-1]:
            for machine in victim.machines if plan.may_evict(job, victim) else ():
                chosen.setdefault(machine, []).append(victim)
                if match := self.preempt(plan, job, machine, chosen[machine]):
                    self._evicted.update(match.victims)
                    return match
        return None

    def _is_leaving(self, job: Job) -> bool:
        return job.status is Status.STOPPING or job.id in self._evicted


class SpeculativePlacer(Placer):
    """Starts speculative jobs. Each start lowers the chance that its owner needs their next job."""

    def __init__(self, history: History, fill: Fill | None) -> None:
        super().__init__(fill)
        self._rates = history.fold(NeedRates)
        self._chances: dict[str, float] = {}

    def chance(self, user: str) -> float:
        """The chance that the user will need their next job, and all those that have already been started for them."""
        if user not in self._chances:
            self._chances[user] = self._rates.of(user).chance_of_next()
        return self._chances[user]

    def start(self, plan: Plan, job: Job) -> Match | None:
        if match := super().start(plan, job):
            self._chances[job.owner] = self.chance(job.owner) * self._rates.of(job.owner).rate
        return match

    def why_behind(self, job: Job) -> Reason | None:
        if not job.speculative:
            return None
        record = self._rates.of(job.owner)
        text = (
            f"It was not needed yet, so needed jobs and likelier ones went first. {job.owner} had needed "
            f"{record.needed:,} of {record.settled:,} disclosed jobs, giving their next a chance of "
            f"{self.chance(job.owner):.0%}."
        )
        return Reason("speculative", text)
