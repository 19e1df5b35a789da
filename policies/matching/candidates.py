"""A set of machines on which an expression can be evaluated all at once, against one job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.analysis import References
from matchlog.events.model import Job, Machine
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES
from matchlog.policies.matching.columns.claims import ClaimColumns
from matchlog.policies.matching.columns.slots import Rows, Side, SlotColumns
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.pair import Pair
from matchlog.policies.matching.plan_ads import PlanAds

_NEAREST = 16


class Rank(NamedTuple):
    """An expression to sort by, highest first. `otherwise` is used where its value is not a number."""

    expression: str
    my: Side
    otherwise: float

    def of(self, pair: Pair) -> float:
        value = pair.of_slot(self.expression) if self.my == "slot" else pair.of_job(self.expression)
        return float(value) if isinstance(value, int | float) and value == value else self.otherwise


class Candidates(Sequence[Machine]):
    """A sequence of machines with bulk queries. Each answer is a NumPy array in the order of the machines."""

    def __init__(self, ads: PlanAds, view: SlotColumns | ClaimColumns, rows: Rows, job: Job | None, ad: Texts) -> None:
        #: Each machine's index in `history.machines`.
        self.rows = rows
        self._ads = ads
        self._columns = view
        self._job_record = job
        self._job = ad
        self._now = ads.now

    @property
    def _view(self) -> SlotColumns | ClaimColumns:
        """The plan may have changed since this was made, or another plan may have used the columns."""
        return self._ads.current() if self._columns is self._ads.columns.current else self._columns

    @classmethod
    def _among(cls, ads: PlanAds, job: Job, view: SlotColumns, rows: Rows) -> Self:
        """The given rows of `view`, against the job's autocluster."""
        return cls(ads, view, rows, job, ads.autocluster(job).ad)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Machine]:
        return map(self._view.machine_at, self.rows.tolist())

    @overload
    def __getitem__(self, index: int) -> Machine: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> Self: ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> Machine | Self:
        """One machine; or by a slice, a mask or an array of indexes, fewer candidates."""
        if isinstance(index, slice | np.ndarray):
            return self._on(self.rows[index])
        return self._view.machine_at(self.rows[index])

    def name_at(self, index: int) -> str:
        return self._columns.layout.names[int(self.rows[index])]

    def against(self, job: Job) -> Self:
        """The same machines, with that job as the other ad."""
        return type(self)(self._ads, self._columns, self.rows, job, self._ads.full_ad(job))

    def with_job_attrs(self, attrs: Mapping[str, str]) -> Self:
        """The same machines, against a job that has those attributes too: lower-case name to expression text."""
        return type(self)(self._ads, self._columns, self.rows, self._job_record, {**self._job, **attrs})

    def truth(self, expression: str, my: Side = "slot") -> NDArray[np.bool_]:
        """Where the expression is true. `my` says which ad is MY."""
        if not len(self.rows):
            return np.zeros(0, bool)
        self._columns.layout.register(expression)
        table, seed = self._view.table_for(self.rows), self._ads.seed(self._job_record)
        return table.truth(expression, self._job, my=my, rows=self.rows, now=self._now, seed=seed)

    def numbers(self, expression: str, my: Side = "slot") -> NDArray[np.float64]:
        """The expression's values, with booleans as 0 and 1, and NaN for whatever is not a number."""
        if not len(self.rows):
            return np.zeros(0)
        self._columns.layout.register(expression)
        table, seed = self._view.table_for(self.rows), self._ads.seed(self._job_record)
        return table.numbers(expression, self._job, my=my, rows=self.rows, now=self._now, seed=seed)

    def agree(self) -> NDArray[np.bool_]:
        """Where both sides' Requirements hold."""
        if self._job["requirements"] == "true":
            return self.truth("MY.Requirements")
        holds = self.truth("MY.Requirements", "job")
        holds[holds] = self[holds].truth("MY.Requirements")
        return holds

    def free(self, resource: str) -> NDArray[np.int64]:
        """How much of `cpus`, `memory`, `disk` or `gpus` a new job could have; -1 where it could have nothing."""
        return np.take(self._view.free[COMMON_RESOURCES.index(resource)], self.rows)

    def roomy(self) -> Self:
        """Those that have enough of everything that the job asks for."""
        return self[np.asarray(~self._lacks().any(axis=0))]._with_uncommon_room()

    def _with_uncommon_room(self) -> Self:
        """Those that have enough of the resources that have no columns."""
        assert self._job_record is not None
        uncommon = {name: amount for name, amount in self._job_record.resources.items() if name not in COMMON_RESOURCES}
        return self[np.array([machine.has_room(0, uncommon) for machine in self], bool)] if uncommon else self

    def nearest_misses(self) -> Self:
        """A few of those that lack the fewest of the common resources, with the most free cores first."""
        return self[np.lexsort((-self.free("cpus"), self._lacks().sum(axis=0)))[:_NEAREST]]

    def _lacks(self) -> NDArray[np.bool_]:
        """For each common resource and each machine, whether the job asks for more than is free."""
        assert self._job_record is not None
        least: NDArray[np.int64] = self._ads.autocluster(self._job_record).least
        return np.take(self._view.free, self.rows, axis=1) < least

    def having(self, trait: Callable[[Machine], bool]) -> NDArray[np.bool_]:
        """Where `trait` holds of the machine as advertised. Results are cached by `trait`, so define it only once."""
        return self._columns.layout.having(trait)[self.rows]

    def may_read(self, expression: str, test: Callable[[References], bool]) -> bool:
        """Whether `test` holds of anything the expression may read. It is cached by `test`, so define that once."""
        if self._job_record is None:
            return self._columns.layout.may_read(expression, {}, test)
        return self._ads.may_read(self._job_record, expression, test)

    def claims(self) -> Claims:
        """The slots that running jobs held on these machines when the cycle began."""
        view = self._ads.columns.claims
        return Claims(self._ads, view, view.rows_on(self.rows), self._job_record, self._job)

    def _agreeing(self) -> Self:
        return self[self.agree()]

    def _agree_with_room(self) -> NDArray[np.bool_]:
        """`agree`, for slots that all have room for the job's autocluster. Few of them need to be evaluated."""
        ads, job = self._ads, self._job_record
        assert job is not None
        return ads.columns.agreements.on_rows(ads.autocluster(job), self.rows, lambda rows: self._on(rows).agree())

    def _agreeing_with_room(self) -> Self:
        return self[self._agree_with_room()]

    def _on(self, rows: Rows) -> Self:
        return type(self)(self._ads, self._columns, rows, self._job_record, self._job)

    def _sort_key(self, rank: Rank) -> NDArray[np.float64]:
        key = -self.numbers(rank.expression, rank.my)
        key[key != key] = -rank.otherwise
        return key

    def _sort_keys(self, ranks: Sequence[Rank]) -> NDArray[np.float64]:
        """Sort keys, lowest first: one array for each rank, then the tie-breaks of free cores, free memory and name."""
        keys = np.empty((len(ranks) + 3, len(self.rows)))
        for line, rank in zip(keys, ranks, strict=False):
            line[:] = self._sort_key(rank)
        keys[-3:-1] = self._view.free[:2, self.rows]
        keys[-1] = self.rows
        return keys


class Claims(Candidates):
    """The slots that running jobs hold: static slots, or dynamic ones. What a job holds counts as free."""

    _columns: ClaimColumns

    @property
    def holders(self) -> list[Job]:
        return [self._columns.holder_at(row) for row in self.rows.tolist()]

    def name_at(self, index: int) -> str:
        return self[index].name

    def having(self, trait: Callable[[Machine], bool]) -> NDArray[np.bool_]:
        return np.array([trait(machine) for machine in self], bool)

    def with_slot_attrs(self, attrs: Sequence[Mapping[str, str]]) -> Claims:
        """The same claims, each with its own further attributes. This copies their ads."""
        view = self._columns.copy(self.rows, attrs)
        return Claims(self._ads, view, np.arange(len(self.rows)), self._job_record, self._job)
