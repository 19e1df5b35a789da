"""Each idle job's shape, kept between cycles: one `Request` for all the jobs that a plan treats alike."""

from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from matchlog.events.model import Job
from matchlog.policies.placement.vacancies import Amounts, Request, Vacancies


class Shapes:
    """An index of the idle jobs that is filled in on demand. A shape is forgotten once nothing refers to it."""

    def __init__(self, vacancies: Vacancies, jobs: list[Job]) -> None:
        self.forget(None)

    def forget(self, autocluster_key: Callable[[Job], Hashable] | None) -> None:
        """Start again, since the pool now tells jobs apart in another way."""
        #: The matcher's part in the keys, if it has any.
        self.autocluster_key = autocluster_key
        #: By the job's position.
        self.of_job: dict[int, Request] = {}
        self.by_key = WeakValueDictionary[Hashable, Request]()
        self._by_amounts = WeakValueDictionary[Hashable, Request]()

    def of_amounts(self, least: Amounts, reads_clock: bool) -> Request:
        """The request for those amounts with no Requirements, which stands for several shapes."""
        return self._by_amounts.setdefault((least, reads_clock), Request(least, reads_clock))

    def untrack(self, job: Job) -> None:
        self.of_job.pop(job.position, None)

    track = untrack  # A job may have been edited while it was out of the queue.
