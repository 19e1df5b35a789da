"""The two rules by which no large job starves, though fair shares change as machines drain for it.

A job is overdue once its reservation has waited through an exit. It then goes first, or the room kept would be lost.
The senior job is the oldest that later turns have passed. It has a reservation of its own, since a user who is always
first and always waiting, as for a GPU, would hold the others for ever.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter

from matchlog.events import CycleCompleted, Fact, Job, JobExited, JobVacated, PolicyChosen, Status
from matchlog.policies import Fold, History
from matchlog.policies.dispatch.dispatcher import Dispatcher
from matchlog.policies.dispatch.user_queue import Line


class Waits(Fold):
    #: For each job that has a reservation, oldest first, whether room has come free since and it still has to wait.
    overdue: dict[str, bool] = {}
    #: Positions. In a live log an exit can fall between what a cycle read and the cycle itself.
    last_freed: int = 0
    last_read: int = 0
    #: How many reservations the last cycle left, and the job whose own made up that number.
    count: int = 0
    last: str = ""

    def update(self, fact: Fact) -> None:
        if self.overdue:
            for job in fact.jobs:
                if job.status is not Status.IDLE:
                    self.overdue.pop(job.id, None)
        if isinstance(fact.event, CycleCompleted):
            self._follow(fact.event)
        elif isinstance(fact.event, (JobExited, JobVacated)):
            self.last_freed = fact.position
        elif isinstance(fact.event, PolicyChosen):
            self.overdue = {}

    def _follow(self, cycle: CycleCompleted) -> None:
        has_freed, self.last_read = self.last_freed > self.last_read, cycle.read
        kept = {job: was or has_freed for job, was in self.overdue.items() if job not in cycle.unreserved}
        new = [reservation.job for reservation in cycle.reserved if reservation.job not in kept]
        self.overdue = kept | dict.fromkeys(new, False)
        if self.count != len(self.overdue) or self.last not in kept:
            self.count, self.last = len(self.overdue), next(reversed(self.overdue), "")


def patient_rounds(history: History, dispatcher: Dispatcher, line_of: Callable[[Job], Line]) -> Iterator[None]:
    """The dispatcher's rounds, each opened by the overdue jobs. At the end the oldest passed job may become senior."""
    plan, waits = dispatcher.plan, history.fold(Waits)
    standing = {job.id: job for job in filter(None, map(history.job, history.reservations))}
    senior = dispatcher.senior = standing.get(waits.last) if len(standing) > dispatcher.reservations else None
    overdue = [standing[job_id] for job_id, is_overdue in waits.overdue.items() if is_overdue and job_id in standing]
    for _ in dispatcher.rounds():
        for job in overdue:
            _offer_unless_displaced(dispatcher, job, line_of(job))
        dispatcher.notes_passed = plan.free_cpus > 0 and _is_seniority_open(dispatcher)
        yield
        if senior is not None:  # Its turn may not have come.
            dispatcher.offer(senior)
    if _is_seniority_open(dispatcher):
        _reserve_for_oldest_passed(history, dispatcher)


def _is_seniority_open(dispatcher: Dispatcher) -> bool:
    senior = dispatcher.senior
    return dispatcher.reservations > 0 and not (senior and senior.id in dispatcher.plan.reservations)


def _offer_unless_displaced(dispatcher: Dispatcher, job: Job, owners_line: Line) -> None:
    """A job gives way only to one that its own owner has put ahead of it."""
    while (head := owners_line.head) and owners_line.puts_ahead(head, job):
        owners_line.offer_head()
        if dispatcher.has_served(head):
            return
    dispatcher.offer(job)


def _reserve_for_oldest_passed(history: History, dispatcher: Dispatcher) -> None:
    plan = dispatcher.plan
    if passed := sorted(dispatcher.passed, key=attrgetter("position")):
        provided_for = {plan.shape(job) for job in filter(None, map(history.job, plan.reservations))}
        for job in passed:
            if plan.shape(job) not in provided_for and dispatcher.reserve(job):
                return
            provided_for.add(plan.shape(job))
