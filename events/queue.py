"""The idle jobs in order of arrival, with indexes that spare a policy from scanning them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import Any, Generic, Protocol, TypeVar, overload

from matchlog.events.model import FOREVER, Job

Key = TypeVar("Key", bound=Hashable)

_position = attrgetter("position")
_cpus = attrgetter("cpus")
_estimate_ms = attrgetter("estimate_ms")

#: Up to this many jobs, a scan is quicker than keeping an index.
_MAX_SCAN = 256
#: A key defined inside a policy is a new function each cycle, so old indexes must be dropped.
_MAX_INDEXES = 12


class _Index(Protocol):
    def track(self, job: Job) -> object: ...
    def untrack(self, job: Job) -> object: ...


Index = TypeVar("Index", bound=_Index)


class Jobs(Sequence[Job]):
    """A read-only sequence of jobs."""

    __slots__ = ("_jobs",)
    _jobs: list[Job]

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | slice) -> Job | list[Job]:
        return self._jobs[index]

    def __repr__(self) -> str:
        return f"<{len(self)} jobs: {', '.join(job.id for job in self[:10])}>"


class Queue(Jobs):
    """Jobs in order of arrival. A job that comes back returns to its old place.

    An index is built on first use and then kept up to date, so its `key` must read nothing but the job.
    Define the key once, outside the policy: the index is found again by the key's identity.
    """

    __slots__ = ("_indexes", "_widths")

    def __init__(self) -> None:
        self._jobs = []
        self._indexes: dict[Hashable, Any] = {}
        self._widths: _Groups[int] | None = None

    def sorted_by(self, key: Callable[[Job], Any]) -> Sequence[Job]:
        """The jobs in order of `key`, then of arrival."""
        return index_of(self, SortedJobs, key)

    def grouped_by(self, key: Callable[[Job], Key]) -> Mapping[Key, "Queue"]:
        """A queue for each value of `key`, in order of the first arrival in each."""
        queues = index_of(self, _Groups, key).queues
        return MappingProxyType(dict(sorted(queues.items(), key=_first_arrival)) if len(queues) > 1 else queues.copy())

    def first(self, after: int, max_cpus: int, spare_cpus: int = 0, max_estimate_ms: int = FOREVER) -> Job | None:
        """The first job after position `after` within `max_cpus`, and within `spare_cpus` or `max_estimate_ms`."""
        jobs = self._jobs
        if len(jobs) > _MAX_SCAN:
            return self._first_by_width(after, max_cpus, spare_cpus, max_estimate_ms)
        if self._widths is not None and len(jobs) < _MAX_SCAN // 4:
            self._widths = None
        for job in jobs:
            if (
                job.cpus <= max_cpus
                and (job.estimate_ms <= max_estimate_ms or job.cpus <= spare_cpus)
                and job.position > after
            ):
                return job
        return None

    def _first_by_width(self, after: int, max_cpus: int, spare_cpus: int, max_estimate_ms: int) -> Job | None:
        if self._widths is None:
            self._widths = _Groups(_cpus, self._jobs)
        firsts = [
            job
            for cpus, queue in self._widths.queues.items()
            if cpus <= max_cpus
            and (job := queue.first_short(after, FOREVER if cpus <= spare_cpus else max_estimate_ms))
        ]
        return min(firsts, key=_position) if firsts else None


def _first_arrival(group: tuple[Hashable, Queue]) -> int:
    return group[1]._jobs[0].position  # noqa: SLF001


def index_of(queue: Queue, kind: Callable[[Any, list[Job]], Index], key: Hashable) -> Index:
    """The queue's `kind(key, jobs)`. It is built on first use, and then told of each job that comes or goes."""
    indexes = queue._indexes  # noqa: SLF001 (a method would be part of what policies see)
    index: Index | None = indexes.get((kind, key))
    if index is None:
        if len(indexes) == _MAX_INDEXES:
            del indexes[next(iter(indexes))]
        index = indexes[kind, key] = kind(key, queue._jobs)  # noqa: SLF001
    return index


class MutableQueue(Queue):
    """A queue as the fold keeps it. Policies get it as a `Queue`, and must not change it."""

    __slots__ = ()

    def first_short(self, after: int, max_estimate_ms: int) -> Job | None:
        jobs, by_estimate = self._jobs, index_of(self, SortedJobs, _estimate_ms)
        short = bisect_left(by_estimate.keys, (max_estimate_ms + 1,))
        if not short:
            return None
        # Look through the short jobs if they are few. If they are many, a scan soon meets one.
        if short * short <= 4 * len(jobs):
            return min((job for job in by_estimate[:short] if job.position > after), key=_position, default=None)
        for index in range(bisect_right(jobs, after, key=_position), len(jobs)):
            if jobs[index].estimate_ms <= max_estimate_ms:
                return jobs[index]
        return None

    def track(self, job: Job) -> None:
        jobs = self._jobs
        if not jobs or jobs[-1].position < job.position:
            jobs.append(job)
        else:
            insort(jobs, job, key=_position)
        if self._widths is not None:
            self._widths.track(job)
        if self._indexes:
            for name, index in self._indexes.items():
                try:
                    index.track(job)
                except (Exception, SystemExit):
                    # A user's key must not break the fold. It will raise again, inside the policy, on next use.
                    self._indexes = {other: each for other, each in self._indexes.items() if other is not name}

    def untrack(self, job: Job) -> None:
        jobs = self._jobs
        del jobs[0 if jobs[0] is job else -1 if jobs[-1] is job else bisect_left(jobs, job.position, key=_position)]
        if self._widths is not None:
            self._widths.untrack(job)
        if self._indexes:
            for index in self._indexes.values():
                index.untrack(job)


class SortedJobs(Jobs):
    """Jobs in order of a key, and then of arrival. `track` and `untrack` return the job's index."""

    __slots__ = ("_key", "_key_of", "keys")

    def __init__(self, key: Callable[[Job], Any], jobs: list[Job]) -> None:
        self._key = key
        self._key_of = {job.position: (key(job), job.position) for job in jobs}
        self._jobs = sorted(jobs, key=lambda job: self._key_of[job.position])
        self.keys = [self._key_of[job.position] for job in self._jobs]

    def track(self, job: Job) -> int:
        key = self._key_of[job.position] = (self._key(job), job.position)
        index = bisect_left(self.keys, key)
        self.keys.insert(index, key)
        self._jobs.insert(index, job)
        return index

    def untrack(self, job: Job) -> int:
        index = self.find(job)
        del self._key_of[job.position], self.keys[index], self._jobs[index]
        return index

    def find(self, job: Job) -> int:
        """The job's index."""
        key = self._key_of[job.position]
        index = bisect_left(self.keys, key)
        # Keys such as NaN have no order to search by.
        return index if self.keys[index : index + 1] == [key] else self.keys.index(key)


class _Groups(Generic[Key]):
    __slots__ = ("_key", "_key_of", "queues")

    def __init__(self, key: Callable[[Job], Key], jobs: list[Job]) -> None:
        self._key = key
        self._key_of: dict[int, Key] = {}
        self.queues: dict[Key, MutableQueue] = {}
        for job in jobs:
            self.track(job)

    def track(self, job: Job) -> None:
        key = self._key_of[job.position] = self._key(job)
        queue = self.queues.get(key)
        if queue is None:
            queue = self.queues[key] = MutableQueue()
        queue.track(job)

    def untrack(self, job: Job) -> None:
        key = self._key_of.pop(job.position)
        queue = self.queues[key]
        queue.untrack(job)
        if not queue._jobs:  # noqa: SLF001 (a call to __len__ is slow)
            del self.queues[key]


#: A job after its sort key and its position.
Keyed = tuple[Any, int, Job]


class SortedGroups:
    """As `grouped_by` one key and then `sorted_by` another, in a single index. The groups are in no order."""

    __slots__ = ("_group", "_order", "_places", "groups")

    def __init__(self, keys: tuple[Callable[[Job], Hashable], Callable[[Job], Any]], jobs: list[Job]) -> None:
        self._group, self._order = keys
        self._places: dict[int, tuple[Hashable, Keyed]] = {}
        self.groups: dict[Hashable, list[Keyed]] = {}
        for job in jobs:
            self.track(job)

    def track(self, job: Job) -> None:
        group, keyed = self._places[job.position] = self._group(job), (self._order(job), job.position, job)
        insort(self.groups.setdefault(group, []), keyed)

    def untrack(self, job: Job) -> Hashable:
        """Returns the job's group."""
        group, keyed = self._places.pop(job.position)
        members = self.groups[group]
        index = 0 if members[0] is keyed else bisect_left(members, keyed)
        if index == len(members) or members[index] is not keyed:  # Keys such as NaN have no order to search by.
            index = members.index(keyed)
        del members[index]
        if not members:
            del self.groups[group]
        return group
