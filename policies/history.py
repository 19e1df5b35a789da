"""What a policy sees: the log up to one position, and nothing of the future."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from random import Random
from types import MappingProxyType
from typing import Any, Protocol, TypeVar

import msgspec

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.model import Job, Machine, Reservation
from matchlog.events.queue import Queue
from matchlog.events.state import PoolState
from matchlog.events.types import UserAdjusted
from matchlog.policies.fold_options import with_options
from matchlog.policies.running_job import as_of

F = TypeVar("F", bound="Fold")
T = TypeVar("T")


class Fold(msgspec.Struct):
    """A policy's memory. Subclass it, give every field a default, and read it with `history.fold(TheClass)`."""

    def update(self, fact: Fact) -> None:
        """Take in the next event, by changing this object's fields. Refused events never come here."""
        raise NotImplementedError(f"{type(self).__name__} must define update(self, fact)")


class Past(Protocol):
    """Where a `History` gets what is not in the pool's state."""

    def accepted_facts(self) -> Iterator[Fact]: ...
    def fold(self, kind: type[Fold]) -> Fold: ...


class StaleHistory(MatchlogError):
    """A `History` was used after its cycle."""


class History(msgspec.Struct, eq=False):
    """A read-only view of the pool and its past at one cycle. It raises `StaleHistory` once the pool has moved on.

    Only a `PolicyRunner` makes one. It is a struct because those are the quickest to make.
    """

    _pool: PoolState
    _position: int
    _past: Past
    _caches: dict[object, Any]
    #: The job that `why` is asking about, while a cycle is re-run for it.
    _watched: str | None = None
    _random: Random | None = None

    def __repr__(self) -> str:
        return f"<History at position {self._position}>"

    @property
    def _state(self) -> PoolState:
        if self._pool.position != self._position:
            raise self._stale()
        return self._pool

    def _stale(self) -> StaleHistory:
        return StaleHistory(
            f"this History is of the cycle at position {self._position}, and the pool is now at {self._pool.position}: "
            "copy what you need during the cycle, keep it in a Fold, or get the cycle again with history_at"
        )

    @property
    def idle(self) -> Queue:
        """The jobs that wait for a match, in order of arrival."""
        if self._pool.position != self._position:  # As `_state`, without a second call in every cycle.
            raise self._stale()
        return self._pool.idle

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
        state = self._state
        ids = {job_id for holders in state.holders.values() for job_id in holders}
        return sorted((as_of(state.jobs[job_id], state.now_ms) for job_id in ids), key=lambda job: job.position)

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
        state = self._state
        return None if (job := state.jobs.get(job_id)) is None else as_of(job, state.now_ms)

    def children(self, job: Job) -> Sequence[Job]:
        """The jobs that wait for this one to succeed, in order of arrival. A job's parents are in `job.after`."""
        return [self._state.jobs[job_id] for job_id in self._state.graph.children.get(job.id, ())]

    @property
    def random(self) -> Random:
        """A random source that gives the same numbers whenever this cycle is run."""
        if self._pool.position != self._position:
            raise self._stale()
        if self._random is None:
            self._random = Random(self._seed)
        return self._random

    @property
    def _seed(self) -> str:
        return f"{self._pool.policy.seed if self._pool.policy else 0}:{self._position}"

    def _call_with_own_draws(self, function: Callable[[Job], T], job: Job) -> T:
        """`function(job)`, with `random` giving numbers that are the job's own.

        Which jobs a plan asks about depends on what is cached, so one call must not change the draws of the next.
        """
        if self._random is None:  # Most policies draw nothing, and seeding is slow.
            result = function(job)
            if self._random is None:
                return result
            self.random.seed(self._seed)
        random = self.random
        before = random.getstate()
        random.seed(f"{self._seed}:{job.position}")
        try:
            return function(job)
        finally:
            random.setstate(before)

    @property
    def events(self) -> Iterator[Fact]:
        """Every accepted event so far, oldest first. Each call reads the whole log: prefer a `Fold`."""
        if self._pool.position != self._position:
            raise self._stale()
        return self._past.accepted_facts()

    def fold(self, kind: type[F], /, **options: Hashable) -> F:
        """The fold of that class over every event so far. Only its own `update` may change it.

        `options` replace the defaults of its fields. Each set of them is a fold of its own.
        """
        if not (isinstance(kind, type) and issubclass(kind, Fold)):
            raise TypeError(f"history.fold takes a subclass of Fold, not {kind!r:.60}")
        if self._pool.position != self._position:
            raise self._stale()
        fold = self._past.fold(with_options(kind, options) if options else kind)
        assert isinstance(fold, kind)
        return fold

    def cache(self, make: Callable[[], T]) -> T:
        """The object that `make` built, kept between cycles. It may be lost at any time, so use it only for speed."""
        if make not in self._caches:
            self._caches[make] = make()
        cached: T = self._caches[make]
        return cached
