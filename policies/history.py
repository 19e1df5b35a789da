"""What a policy sees: the log up to one position, and nothing of the future."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from random import Random
from types import MappingProxyType
from typing import Any, Self, TypeVar

import msgspec

from matchlog.events.batch import Entry
from matchlog.events.fold import Fact, facts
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

    @classmethod
    def _key(cls, source_hash: str) -> str:
        return f"{source_hash}:{cls.__module__}:{cls.__qualname__}"

    @classmethod
    def _decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)


class History:
    """A read-only view of the pool and its past, good for the length of one call to the policy."""

    __slots__ = ("_caches", "_folds", "_random", "_read_entries", "_saved", "_state", "_watched", "idle")

    def __init__(self, state: PoolState, read_entries: Callable[[], Iterable[Entry]]) -> None:
        self._state = state
        self._read_entries = read_entries
        self._folds: dict[type[Fold], Fold] = {}
        #: The folds of the snapshot that the state came from, and the facts that they have missed since.
        self._saved: tuple[Mapping[str, bytes], list[Fact]] | None = None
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
        """The reservations that the last cycle left standing, by job id."""
        return MappingProxyType(self._state.reservations)

    @property
    def config(self) -> Mapping[str, str]:
        """The pool's knobs, by upper-case name."""
        return MappingProxyType(self._state.knobs)

    @property
    def users(self) -> Mapping[str, UserAdjusted]:
        """The fair-share terms that admins have set, by user."""
        return MappingProxyType(self._state.users)

    def job(self, job_id: str) -> Job | None:
        """A job that is still in the pool, whatever it is doing."""
        return self._state.jobs.get(job_id)

    @property
    def random(self) -> Random:
        """A random source that gives the same numbers whenever this cycle is run."""
        state = self._state
        if self._random is None or self._random[0] != state.position:
            self._random = (state.position, Random(f"{state.policy.seed if state.policy else 0}:{state.position}"))
        return self._random[1]

    @property
    def events(self) -> Iterator[Fact]:
        """Every event that has counted so far, oldest first. This reads the whole log: a `Fold` does so only once."""
        return (fact for fact in facts(islice(self._read_entries(), self.position)) if not fact.refusal)

    def fold(self, kind: type[F]) -> F:
        """The fold of that class over every event so far. Read it, but leave changing it to its `update`."""
        if not (isinstance(kind, type) and issubclass(kind, Fold)):
            raise TypeError(f"history.fold takes a subclass of Fold, not {kind!r:.60}")
        fold = self._folds.get(kind)
        if fold is None:
            fold = self._folds[kind] = self._catch_up(kind)
        assert isinstance(fold, kind)
        return fold

    def cache(self, make: Callable[[], T]) -> T:
        """One object from `make` that outlives the cycle. It may be dropped at any time, so it must decide nothing."""
        if make not in self._caches:
            self._caches[make] = make()
        cached: T = self._caches[make]
        return cached

    # The rest is for whoever follows the log, and no part of what a policy may use.

    def _catch_up(self, kind: type[F]) -> F:
        saved, missed = self._saved or ({}, [])
        data = saved.get(kind._key(self._source_hash()))
        fold = kind() if data is None else kind._decode(data)
        for fact in self.events if data is None else missed:
            fold.update(fact)
        return fold

    def _advance(self, fact: Fact) -> None:
        if self._saved is not None:
            self._saved[1].append(fact)
        for kind, fold in tuple(self._folds.items()):
            try:
                fold.update(fact)
            except (Exception, SystemExit):
                # A user's fold must not stop the pool. It will raise again, inside the policy, on next use.
                del self._folds[kind]

    def _encode_folds(self) -> dict[str, bytes]:
        encoded = {}
        keys = [kind._key(self._source_hash()) for kind in self._folds]
        for key, (kind, fold) in zip(keys, self._folds.items(), strict=True):
            # A fold that would not come back as it is, or has a namesake, stays out and is rebuilt from the log.
            with suppress(TypeError, OverflowError, NameError, msgspec.MsgspecError):
                if keys.count(key) == 1 and kind._decode(data := msgspec.msgpack.encode(fold)) == fold:
                    encoded[key] = data
        return encoded

    def _source_hash(self) -> str:
        return self._state.policy.source_hash if self._state.policy else ""
