"""What the log says of how often each user goes on to need the jobs that they disclose."""

from math import prod
from operator import attrgetter

from msgspec import Struct

from matchlog.events import Fact, Job, JobNeeded, Match, Status
from matchlog.policies import Fold, History, Plan, Reason
from matchlog.policies.accounting import job_order_key
from matchlog.policies.dispatch.dispatcher import Dispatcher, Terms
from matchlog.policies.dispatch.user_queue import Line, take_turns
from matchlog.policies.dispatch.victims import sufficient
from matchlog.policies.placement.fit import Fill

#: Of the finished jobs that nobody has needed, only this many are remembered.
MOST_UNCLAIMED = 10_000
#: Being further ahead of a user than this many jobs counts as no worse.
MOST_LEAD = 200


class Habit(Struct):
    #: How many disclosed jobs have been needed, cancelled or finished, and how many of those were needed.
    settled: int = 0
    needed: int = 0
    #: The positions of the jobs that are running or done, and that the user has yet to reach.
    lead: list[int] = []

    @property
    def rate(self) -> float:
        """By Laplace's rule, so that a newcomer has one half."""
        return (self.needed + 1) / (self.settled + 2)

    def chance_of_next(self) -> float:
        return prod([self.rate] * (len(self.lead) + 1))

    def reach(self, position: int) -> None:
        self.lead = [each for each in self.lead if each > position]


class Habits(Fold):
    users: dict[str, Habit] = {}
    #: The speculative jobs that hold resources, with their positions.
    running: dict[str, int] = {}
    #: The speculative jobs that have finished, with their owners and positions.
    unclaimed: dict[str, tuple[str, int]] = {}

    def of(self, user: str) -> Habit:
        return self.users.get(user) or Habit()

    def update(self, fact: Fact) -> None:
        if isinstance(fact.event, JobNeeded):
            self._need(fact.event.job, next(iter(fact.jobs), None))
            return
        for job in fact.jobs:
            if job.speculative or job.id in self.running:
                self._follow(job)

    def _need(self, job_id: str, job: Job | None) -> None:
        self.running.pop(job_id, None)
        finished = self.unclaimed.pop(job_id, None)
        if known := (job.owner, job.position) if job else finished:
            habit = self.users.setdefault(known[0], Habit())
            habit.needed += 1
            habit.settled += job is not None
            habit.reach(known[1])

    def _follow(self, job: Job) -> None:
        habit = self.users.setdefault(job.owner, Habit())
        if job.shares:
            if job.id not in self.running:
                self.running[job.id] = job.position
                habit.lead = [*habit.lead[-MOST_LEAD:], job.position]
            return
        self.running.pop(job.id, None)
        if job.status is Status.COMPLETED:
            habit.settled += 1
            self.unclaimed[job.id] = (job.owner, job.position)
            if len(self.unclaimed) > MOST_UNCLAIMED:
                del self.unclaimed[next(iter(self.unclaimed))]
        elif job.status is Status.REMOVED:
            habit.settled += 1
            habit.reach(job.position)
        elif job.position in habit.lead:
            habit.lead.remove(job.position)


is_speculative, owner, arrival = attrgetter("speculative"), attrgetter("owner"), attrgetter("position")


def speculative(history: History, *, preempt: bool = True, fill: Fill | None = None, reservations: int = 1) -> Plan:
    """Batchactive scheduling: needed jobs in order of arrival, and then the disclosed jobs most likely to be needed.

    With `preempt`, a needed job evicts speculative ones rather than wait for them.
    """
    plan = Plan(history)
    queues = history.idle.grouped_by(is_speculative)
    guesses = Guesses(history, fill)
    if needed := queues.get(False):
        dispatcher = Dispatcher(history, plan, needed, Needs(history, preempt, fill), reservations)
        for _ in dispatcher.rounds():
            take_turns(dispatcher, [Line(dispatcher, needed, arrival)], arrival)
    if disclosed := queues.get(True):
        dispatcher = Dispatcher(history, plan, disclosed, guesses, reservations=0)
        for _ in dispatcher.rounds():
            lines = (Line(dispatcher, queue, job_order_key) for queue in disclosed.grouped_by(owner).values())
            take_turns(dispatcher, lines, lambda job: -guesses.chance(job.owner))
    plan.explain_with(guesses.why_behind)
    return plan


class Needs(Terms):
    def __init__(self, history: History, preempt: bool, fill: Fill | None) -> None:
        super().__init__(fill)
        self._history = history
        self._guesses = history.fold(Habits).running
        self._evicted: set[str] = set()
        self.preempts = preempt and bool(self._guesses)

    def start(self, plan: Plan, job: Job) -> Match | None:
        return super().start(plan, job) or (self._evict_for(plan, job) if self.preempts and not job.members else None)

    def _evict_for(self, plan: Plan, job: Job) -> Match | None:
        """Those that are leaving anyway go first, and then those with the least work to lose."""
        running = filter(None, map(self._history.job, self._guesses))
        chosen: dict[str, list[Job]] = {}
        for guess in sorted(running, key=lambda each: (self._is_leaving(each), each.started_ms, each.position))[::-1]:
            for machine in guess.machines if plan.may_evict(job, guess) else ():
                chosen.setdefault(machine, []).append(guess)
                for victims in sufficient(plan, job, machine, chosen[machine]):
                    if match := plan.place(job, machine, evict=victims):
                        self._evicted.update(match.victims)
                        return match
        return None

    def _is_leaving(self, job: Job) -> bool:
        return job.status is Status.STOPPING or job.id in self._evicted


class Guesses(Terms):
    def __init__(self, history: History, fill: Fill | None) -> None:
        super().__init__(fill)
        self._habits = history.fold(Habits)
        self._chances: dict[str, float] = {}

    def chance(self, user: str) -> float:
        """That the user will need their next job, as well as all that have already been started for them."""
        if user not in self._chances:
            self._chances[user] = self._habits.of(user).chance_of_next()
        return self._chances[user]

    def start(self, plan: Plan, job: Job) -> Match | None:
        if match := super().start(plan, job):
            self._chances[job.owner] = self.chance(job.owner) * self._habits.of(job.owner).rate
        return match

    def why_behind(self, job: Job) -> Reason | None:
        if not job.speculative:
            return None
        habit = self._habits.of(job.owner)
        text = (
            f"It was not needed yet, so needed jobs and likelier ones went first. {job.owner} had needed "
            f"{habit.needed:,} of {habit.settled:,} disclosed jobs, giving their next a chance of "
            f"{self.chance(job.owner):.0%}."
        )
        return Reason("speculative", text)
