"""What a policy sees: the log up to one position, and nothing of the future."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from types import MappingProxyType
from typing import Any, TypeVar

import msgspec

from matchlog.events.fold import Fact
from matchlog.events.model import Job, Machine, Reservation
from matchlog.events.queue import Queue
from matchlog.events.state import PoolState
from matchlog.events.types import UserAdjusted

F = TypeVar("F", bound="Fold")
T = TypeVar("T")


class Fold(msgspec.Struct):
    """A policy's memory. Subclass it, give every field a default, and read it with `history.fold(TheClass)`."""

    def update(self, fact: Fact) -> None:
        """Take in the next event, by changing this object's fields. Refused events never come here."""
        raise NotImplementedError(f"{type(self).__name__} must define update(self, fact)")


class History:
    """A read-only view of the pool and its past, valid during one call of the policy."""

    __slots__ = ("_caches", "_get_fold", "_random", "_read_facts", "_state", "_watched", "idle")

    def __init__(
        self, state: PoolState, read_facts: Callable[[], Iterator[Fact]], get_fold: Callable[[type[Fold]], Fold]
    ) -> None:
        """Only a `PolicyRunner` makes one."""
        self._state = state
        self._read_facts = read_facts
        self._get_fold = get_fold
        self._caches: dict[object, Any] = {}
        self._random: tuple[int, Random] | None = None
        #: The job that `why` is asking about, while a cycle is re-run for it.
        self._watched: str | None = None
        #: The jobs that wait for a match, in order of arrival.
        self.idle: Queue = state.idle

    @property
    def now(self) -> float:
        """Log time, in seconds."""
        return self._state.now_ms / 1000

    @property
    def now_ms(self) -> int:
        return self._state.now_ms

    @property
    def position(self) -> int:
        """How many events the log has so far."""
        return self._state.position

    @property
    def running(self) -> Sequence[Job]:
        """The jobs that hold resources, from their match to their exit, in order of arrival."""
        ids = {job_id for holders in self._state.holders.values() for job_id in holders}
        return sorted((self._state.jobs[job_id] for job_id in ids), key=lambda job: job.position)

    @property
    def machines(self) -> Sequence[Machine]:
        """The machines as the cycle finds them, in order of name."""
        machines = self._state.machines
        return [machines[name] for name in sorted(machines)]

    @property
    def reservations(self) -> Mapping[str, Reservation]:
        """The reservations in force after the last cycle, by job id."""
        return MappingProxyType(self._state.reservations)

    @property
    def config(self) -> Mapping[str, str]:
        """The pool's knobs, by upper-case name."""
        return MappingProxyType(self._state.knobs)

    @property
    def users(self) -> Mapping[str, UserAdjusted]:
        """The priority factors, floors and ceilings that admins have set, by user."""
        return MappingProxyType(self._state.users)

    def job(self, job_id: str) -> Job | None:
        """A job that is still in the pool, whatever it is doing."""
        return self._state.jobs.get(job_id)

    def children(self, job: Job) -> Sequence[Job]:
        """The jobs that wait for this one to succeed, in order of arrival. A job's parents are in `job.after`."""
        return [self._state.jobs[job_id] for job_id in self._state.graph.children.get(job.id, ())]

    @property
    def random(self) -> Random:
        """A random source that gives the same numbers whenever this cycle is run."""
        state = self._state
        if self._random is None or self._random[0] != state.position:
            self._random = (state.position, Random(f"{state.policy.seed if state.policy else 0}:{state.position}"))
        return self._random[1]

    @property
    def events(self) -> Iterator[Fact]:
        """Every accepted event so far, oldest first. Each call reads the whole log: prefer a `Fold`."""
        return self._read_facts()

    def fold(self, kind: type[F]) -> F:
        """The fold of that class over every event so far. Only its own `update` may change it."""
        if not (isinstance(kind, type) and issubclass(kind, Fold)):
            raise TypeError(f"history.fold takes a subclass of Fold, not {kind!r:.60}")
        fold = self._get_fold(kind)
        assert isinstance(fold, kind)
        return fold

    def cache(self, make: Callable[[], T]) -> T:
        """The object that `make` built, kept between cycles. It may be lost at any time, so use it only for speed."""
        if make not in self._caches:
            self._caches[make] = make()
        cached: T = self._caches[make]
        return cached
