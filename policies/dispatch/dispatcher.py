"""Turns among users, in the order of a key that the policy supplies."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from heapq import heapify, heappop, heapreplace
from operator import attrgetter
from typing import Any

from matchlog.events import Job
from matchlog.events.queue import Queue
from matchlog.policies import History, Plan, Reason
from matchlog.policies.accounting import job_order_key
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.dispatch.placer import Placer
from matchlog.policies.dispatch.starvation import rounds_without_starvation
from matchlog.policies.dispatch.user_queue import UserQueue

_owner = attrgetter("owner")


class Dispatcher:
    """Offers `jobs` to a placer in turn. The first that lack only room get `reservations`, and the rest backfill.

    `jobs` is `history.idle`, or one of the queues that its `grouped_by` gives.
    """

    def __init__(self, history: History, plan: Plan, jobs: Queue, placer: Placer, *, reservations: int = 1) -> None:
        self._history = history
        self._jobs = jobs
        self._backfiller = Backfiller(history, plan, jobs, placer, reservations)

    def run(
        self,
        key: Callable[[Job], Any],
        *,
        user: Callable[[Job], Hashable] | None = _owner,
        order: Callable[[Job], Any] = job_order_key,
        prevent_starvation: bool = False,
    ) -> None:
        """Offer jobs until no more can start or be reserved. Each turn goes to the user with the lowest key.

        `key` is given the user's next job. It may rise as jobs start, but must not fall.
        `user` says whose job it is, and None puts all jobs in one queue. `order` sorts each user's jobs, by default as
        HTCondor does. Both are cached, so define them outside the policy and let them read only the job.
        `prevent_starvation` lets a job keep its reservation when later cycles' keys would give it to another.
        """
        if not self._jobs:
            return
        backfiller = self._backfiller
        by_user: Mapping[Hashable, Queue] = {None: self._jobs} if user is None else self._jobs.grouped_by(user)

        def queue_of(job: Job) -> UserQueue:
            return UserQueue(backfiller, by_user[None if user is None else user(job)], order)

        rounds = (
            rounds_without_starvation(self._history, backfiller, queue_of)
            if prevent_starvation
            else backfiller.rounds()
        )
        for _ in rounds:
            self._take_turns((UserQueue(backfiller, jobs, order) for jobs in by_user.values()), key)

    def why_held_back(self, job: Job) -> Reason | None:
        """The reason if the job is a gang that waits behind an older one, for use in `Plan.explain_with`."""
        return self._backfiller.why_held_back(job)

    def _take_turns(self, queues: Iterable[UserQueue], key: Callable[[Job], Any]) -> None:
        if self._backfiller.is_done:
            return
        heap = [(key(queue.oldest), queue.oldest.position, queue) for queue in queues]
        heapify(heap)
        while heap:
            last_key, position, queue = heap[0]
            if (job := queue.head) is None:
                heappop(heap)
            elif (key(job), job.position) != (last_key, position):
                heapreplace(heap, (key(job), job.position, queue))
            else:
                queue.offer_head()
                if self._backfiller.is_done:
                    return
                if self._backfiller.has_served(job):  # The user's next job is sought only when their turn comes.
                    heapreplace(heap, (key(queue.oldest), queue.oldest.position, queue))
