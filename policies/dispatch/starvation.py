"""Two rules that keep a large job from starving, although fair shares change while machines drain for it.

A job is *overdue* if it has a reservation and still waits after another job has exited. It is then offered first in
every cycle. Otherwise another user could take the room that was kept for it.

The *senior* job is the oldest that other jobs have overtaken. It gets an extra reservation. Otherwise a user who always
goes first and always waits, say for a GPU, would hold all the reservations for ever.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter

from matchlog.events import CycleCompleted, Fact, Job, JobExited, JobVacated, PolicyChosen, Status
from matchlog.policies import Fold, History
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.dispatch.user_queue import UserQueue


class ReservationWaits(Fold):
    """Which reservations are overdue, and which one belongs to the senior job."""

    #: For each job that has a reservation, oldest first, whether room has come free since and it still has to wait.
    overdue: dict[str, bool] = {}
    #: The positions of the last exit, and of the last event that a cycle read. In a live log, an exit can come
    #: after what a cycle read and before the cycle's own event.
    last_freed: int = 0
    last_read: int = 0
    #: How many reservations the last cycle left, and the job whose reservation brought the count to that number.
    count: int = 0
    last: str = ""

    def update(self, fact: Fact) -> None:
        if self.overdue:
            for job in fact.jobs:
                if job.status is not Status.IDLE:
                    self.overdue.pop(job.id, None)
        if isinstance(fact.event, CycleCompleted):
            self._apply_cycle(fact.event)
        elif isinstance(fact.event, (JobExited, JobVacated)):
            self.last_freed = fact.position
        elif isinstance(fact.event, PolicyChosen):
            self.overdue = {}

    def _apply_cycle(self, cycle: CycleCompleted) -> None:
        has_freed, self.last_read = self.last_freed > self.last_read, cycle.read
        kept = {job: was or has_freed for job, was in self.overdue.items() if job not in cycle.unreserved}
        new = [reservation.job for reservation in cycle.reserved if reservation.job not in kept]
        self.overdue = kept | dict.fromkeys(new, False)
        if self.count != len(self.overdue) or self.last not in kept:
            self.count, self.last = len(self.overdue), next(reversed(self.overdue), "")


def rounds_without_starvation(
    history: History, backfiller: Backfiller, queue_of: Callable[[Job], UserQueue]
) -> Iterator[None]:
    """The backfiller's rounds, with the overdue jobs offered first in each. Afterwards a job may become senior."""
    plan, waits = backfiller.plan, history.fold(ReservationWaits)
    reserved = {job.id: job for job in filter(None, map(history.job, history.reservations))}
    senior = backfiller.senior = reserved.get(waits.last) if len(reserved) > backfiller.reservations else None
    overdue = [reserved[job_id] for job_id, is_overdue in waits.overdue.items() if is_overdue and job_id in reserved]
    for _ in backfiller.rounds():
        backfiller.skips = False  # A job that an overdue one overtakes must be offered, to count as overtaken.
        for job in overdue:
            _offer_unless_displaced(backfiller, job, queue_of(job))
        backfiller.skips = True
        backfiller.tracks_overtaken = plan.free_cpus > 0 and _can_choose_senior(backfiller)
        yield
        if senior is not None:  # Its turn may not have come.
            backfiller.offer(senior)
    if _can_choose_senior(backfiller):
        _reserve_for_oldest_overtaken(history, backfiller)


def _can_choose_senior(backfiller: Backfiller) -> bool:
    senior = backfiller.senior
    return backfiller.reservations > 0 and not (senior and senior.id in backfiller.plan.reservations)


def _offer_unless_displaced(backfiller: Backfiller, job: Job, owners_queue: UserQueue) -> None:
    """Offer an overdue job, unless a job that its owner has put ahead of it starts or gets a reservation."""
    while (head := owners_queue.head) and owners_queue.puts_ahead(head, job):
        owners_queue.offer_head()
        if backfiller.has_served(head):
            return
    backfiller.offer(job)


def _reserve_for_oldest_overtaken(history: History, backfiller: Backfiller) -> None:
    plan = backfiller.plan
    if overtaken := sorted(backfiller.overtaken, key=attrgetter("position")):
        covered_shapes = {plan.shape(job) for job in filter(None, map(history.job, plan.reservations))}
        for job in overtaken:
            if plan.shape(job) not in covered_shapes and backfiller.reserve(job):
                return
            covered_shapes.add(plan.shape(job))
