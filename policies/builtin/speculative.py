from operator import attrgetter

from matchlog.events import Job, Match, Status
from matchlog.policies import History, Plan, Reason
from matchlog.policies.fitting import Fill
from matchlog.policies.sharing import job_order_key
from matchlog.policies.turns.dispatcher import Dispatcher, Terms
from matchlog.policies.turns.eviction import sufficient
from matchlog.policies.turns.habits import Habits
from matchlog.policies.turns.line import Line
from matchlog.policies.turns.rota import take_turns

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
