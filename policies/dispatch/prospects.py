"""Whether any waiting job could still start, so that a dispatch can end without giving every user a turn."""

from functools import partial

from matchlog.events import Job
from matchlog.events.queue import Queue
from matchlog.policies import Plan
from matchlog.policies.dispatch.placer import Placer
from matchlog.policies.plan import working_copy_of

#: At first only amounts are compared. After this many offers in vain, it is worth evaluating Requirements too.
_MANY_REFUSED = 6


class Prospects:
    """It may wrongly say that a job could start, which costs only time."""

    def __init__(self, plan: Plan, jobs: Queue, placer: Placer) -> None:
        self._plan = plan
        self._jobs = jobs
        self._placer = placer
        self._working = working_copy_of(plan)
        self._filter = self._working.start_filter()
        #: A job that may start, and one that may preempt. They are tried first, since the answer seldom changes.
        self._starter: Job | None = None
        self._preemptor: Job | None = None
        #: The last answer, the filter's count of changes then, and how often it has been asked for again since.
        self._answer = True
        self._asked_at = -1
        self._repeats = 0

    def exist(self) -> bool:
        self._repeats = self._repeats + 1 if self._asked_at == self._filter.changes else 0
        if self._repeats == 0 or (self._repeats == _MANY_REFUSED and self._answer):
            self._asked_at = self._filter.changes
            self._answer = (self._plan.free_cpus > 0 and self._may_start()) or self._may_preempt()
        return self._answer

    def _may_start(self) -> bool:
        working, start_filter = self._working, self._filter
        # Offering a gang gives machines to a reservation that names none, so the answer must then be exact.
        reservations = working.all_reservations
        evaluates = bool(self._repeats or working.shadow or (reservations and reservations.has_pool_wide))
        if self._starter is None or not start_filter.may_start(self._starter, evaluates=evaluates):
            self._starter = start_filter.any_that_may_start(self._jobs, evaluates=evaluates)
        reserved = map(working.overlay.state.jobs.__getitem__, working.reserved())
        return self._starter is not None or any(map(start_filter.has_reserved_room, reserved))

    def _may_preempt(self) -> bool:
        if not self._placer.preempts:
            return False
        may_preempt = partial(self._placer.may_preempt, self._plan)
        if self._preemptor is None or not may_preempt(self._preemptor):
            self._preemptor = next(filter(may_preempt, self._filter.one_of_each_shape(self._jobs)), None)
        return self._preemptor is not None
