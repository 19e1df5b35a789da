"""The `History` for a caller who steps a pool, and so can easily keep a part of it past its cycle."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, TypeVar, cast

from matchlog.events.model import FOREVER, Job, Reservation
from matchlog.events.queue import Jobs, Key, Queue
from matchlog.events.types import UserAdjusted
from matchlog.policies.history import History

Own = TypeVar("Own", bound=Jobs)


class SteppedHistory(History):
    """Its queues raise `StaleHistory` as it does, and its mappings are copies. A plain replay is spared that cost."""

    #: Whatever keeps the log open, if nothing else does.
    _owner: object = None

    @property
    def idle(self) -> Queue:
        return _CycleQueue(self, self._state.idle)

    @property
    def reservations(self) -> Mapping[str, Reservation]:
        return MappingProxyType(dict(self._state.reservations))

    @property
    def users(self) -> Mapping[str, UserAdjusted]:
        return MappingProxyType(dict(self._state.users))


class _CycleJobs(Jobs, Generic[Own]):
    """One of the pool's own sequences, which move on with it, for as long as the cycle lasts."""

    def __init__(self, history: History, own: Own) -> None:
        self._history, self._unchecked = history, own

    @property
    def _own(self) -> Own:
        history = self._history
        if history._pool.position != history._position:
            raise history._stale()
        return self._unchecked

    @property
    def _jobs(self) -> list[Job]:  # type: ignore[override]
        return self._own._jobs


class _CycleQueue(_CycleJobs[Queue], Queue):
    @property
    def _indexes(self) -> dict[Hashable, Any]:  # type: ignore[override]
        return self._own._indexes

    def sorted_by(self, key: Callable[[Job], Any]) -> Sequence[Job]:
        return _CycleJobs(self._history, cast(Jobs, self._own.sorted_by(key)))

    def grouped_by(self, key: Callable[[Job], Key]) -> Mapping[Key, Queue]:
        groups = self._own.grouped_by(key)
        return MappingProxyType({value: _CycleQueue(self._history, queue) for value, queue in groups.items()})

    def first(self, after: int, max_cpus: int, spare_cpus: int = 0, max_estimate_ms: int = FOREVER) -> Job | None:
        return self._own.first(after, max_cpus, spare_cpus, max_estimate_ms)
