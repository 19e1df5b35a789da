"""A whole expression's result for every row, in the form that the caller wants."""

import math
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.columns.attributes_read import Footprint
from matchlog.classad.columns.rowwise import Context, RowEvaluator
from matchlog.classad.columns.single_row import Side, evaluate_whole
from matchlog.classad.columns.store import Indexes, Rows, Texts
from matchlog.classad.columns.terms import StaleRows, Term
from matchlog.classad.columns.vectors import TRUE, UNSURE, conditions, numbers_or_nan
from matchlog.classad.compiler import EXPRESSIONS
from matchlog.classad.operators import truth

_FEW = 4  # rows, for which the plain evaluator beats NumPy's overhead
_MIXED_TIMES = -(2**62)  # the rows are no longer all of one instant


class Query(NamedTuple):
    expression: str
    side: Side
    as_numbers: bool


class _Outcome(NamedTuple):
    result: float
    is_random: bool  # if so the result is a placeholder, because it needs the caller's seed


def _are_few(rows: Rows) -> TypeGuard[Indexes]:
    return not isinstance(rows, slice) and len(rows) <= _FEW


class QueryResult(StaleRows):
    def __init__(self, context: Context, query: Query, footprint: Footprint, job: Texts, term: Term) -> None:
        super().__init__(context)
        self._query = query
        self._program = EXPRESSIONS[query.expression]
        self._term = term
        self._plain = RowEvaluator(context, footprint, job, self._evaluate)
        self.bits, self.reads_time = self._plain.bits, self._plain.reads_time
        self._results: NDArray[Any] = np.empty(len(context.store.rows), float if query.as_numbers else bool)
        self._random_rows: NDArray[np.bool_] | None = None
        self.bytes_per_row = self._results.itemsize + 1

    def _evaluate(self, slot: Texts, job: Texts, now: int, seed: int | None = None) -> _Outcome:
        my, target = (slot, job) if self._query.side == "slot" else (job, slot)
        if (value := evaluate_whole(self._program, my, target, now, seed)) is None:
            return _Outcome(0.0, is_random=True)
        if self._query.as_numbers:
            return _Outcome(float(value) if isinstance(value, (int, float)) else math.nan, is_random=False)
        return _Outcome(truth(value) is True, is_random=False)

    def read(self, rows: Rows, job: Texts, seed: int) -> NDArray[Any]:
        stale = self._stale_rows()
        if stale is not None and (_are_few(rows) or self._is_quicker_alone(rows, stale)):
            self._compute(rows)  # the other rows can wait until they are asked for
        else:
            if stale is not None:
                self._compute(stale)
            self._mark_fresh()
        results = self._results[rows].copy() if isinstance(rows, slice) else self._results[rows]
        if self._random_rows is not None:
            for position in np.flatnonzero(self._random_rows[rows]).tolist():
                row = position if isinstance(rows, slice) else int(rows[position])
                slot = self._context.store.rows[row]
                results[position] = self._evaluate(slot, job, self._context.now, (seed << 32) + row).result
        return results

    def _compute(self, rows: Rows) -> None:
        if self.reads_time and self._now != self._context.now:
            self._now = _MIXED_TIMES
        if _are_few(rows):
            self._compute_few(rows)
        else:
            self._compute_many(rows)

    def _compute_few(self, rows: Indexes) -> None:
        for row in rows.tolist():
            self._results[row], is_random = self._plain.one(row)
            self._mark_random(row, is_random)

    def _compute_many(self, rows: Rows) -> None:
        with np.errstate(all="ignore"):
            vector = self._term.at(rows)
        self._results[rows] = numbers_or_nan(vector) if self._query.as_numbers else conditions(vector) == TRUE
        self._mark_random(rows, False)
        if (unsure := vector.kinds == UNSURE).any():
            indexes = np.arange(len(self._results)) if isinstance(rows, slice) else rows
            indexes = indexes[np.broadcast_to(unsure, indexes.shape)]
            outcomes, positions = self._plain.many(indexes)
            self._results[indexes] = np.array([outcome.result for outcome in outcomes])[positions]
            self._mark_random(indexes[np.array([outcome.is_random for outcome in outcomes])[positions]], True)

    def _mark_random(self, rows: Rows | int, is_random: bool) -> None:
        if self._random_rows is None and is_random and np.size(self._results[rows]):
            self._random_rows = np.zeros(len(self._results), bool)
        if self._random_rows is not None:
            self._random_rows[rows] = is_random
