"""The table of slots."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.columns.memo import ReadMemo
from matchlog.classad.columns.planner import CACHE_BYTES, TermCache
from matchlog.classad.columns.query_result import Query
from matchlog.classad.columns.rowwise import Context
from matchlog.classad.columns.single_row import Side
from matchlog.classad.columns.store import Rows, Store, Texts
from matchlog.classad.limits import with_stack
from matchlog.classad.syntax import parse_expression

Subset = Sequence[int] | NDArray[np.integer[Any]] | None


class Table:
    """Slot ads as rows, against which one job is matched at a time.

    Rows and jobs are `Ad.texts`. A row is not copied, so to change one, call `replace`.
    """

    def __init__(self, rows: Iterable[Texts] = ()) -> None:
        self._store = Store(list(rows))
        self._length = len(self._store.rows)
        self._cache = TermCache(Context(self._store))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Texts:
        return self._store.rows[range(self._length)[row]]

    def replace(self, row: int, texts: Texts) -> None:
        if self._store.replace(range(self._length)[row], texts):
            self._cache.plans = ReadMemo()

    def append(self, texts: Texts) -> int:
        """Add a row, and return its number."""
        self._length += 1
        if self._length <= len(self._store.rows):
            self.replace(self._length - 1, texts)
        else:
            # The spare rows repeat a real one, so they bring nothing new into any column.
            self._start_afresh(self._store.rows + [texts] * (16 + self._length // 4))
        return self._length - 1

    def truth(
        self,
        expression: str,
        job: Texts,
        *,
        my: Side,
        rows: Subset = None,
        now: float = 0,
        seed: int = 0,
    ) -> NDArray[np.bool_]:
        """For every row, or for each of `rows`, whether the expression is true or a number other than 0.

        `my` says which ad is MY. Each result is that of `evaluate` with the seed `(seed << 32) + row`.
        """
        return self._ask(Query(expression, my, as_numbers=False), job, rows, int(now), seed)

    def numbers(
        self,
        expression: str,
        job: Texts,
        *,
        my: Side,
        rows: Subset = None,
        now: float = 0,
        seed: int = 0,
    ) -> NDArray[np.float64]:
        """Like `truth`, for ranks: a boolean is 0 or 1, and whatever else is not a number is NaN."""
        return self._ask(Query(expression, my, as_numbers=True), job, rows, int(now), seed)

    def _start_afresh(self, rows: list[Texts]) -> None:
        self._store = Store(rows)
        self._cache = TermCache(Context(self._store))

    def _forget_terms(self) -> None:
        self._cache = TermCache(Context(self._store, watched_job_names=self._cache.context.watched_job_names))

    def _checked(self, subset: Subset) -> Rows:
        if subset is None:
            return slice(self._length)
        rows = np.asarray(subset)
        if rows.size and (rows.dtype.kind not in "iu" or rows.astype(np.uint64).max() >= self._length):
            raise IndexError(f"rows must be row numbers from 0 to {self._length - 1}")
        return rows.astype(np.intp, copy=False)

    def _ask(self, query: Query, job: Texts, subset: Subset, now: int, seed: int) -> NDArray[Any]:
        if query.side not in ("slot", "job"):
            raise ValueError(f"my must be 'slot' or 'job', not {query.side!r}")
        rows = self._checked(subset)
        if not self._length:
            parse_expression(query.expression)  # bad text is refused even with no rows
            return np.empty(0, float if query.as_numbers else bool)
        if self._store.needs_rebuild:
            self._start_afresh(self._store.rows)
        elif self._cache.bytes > CACHE_BYTES:
            self._forget_terms()
        return with_stack(self._read, query, job, rows, now, seed)

    def _read(self, query: Query, job: Texts, rows: Rows, now: int, seed: int) -> NDArray[Any]:
        watched = self._cache.context.watched_job_names
        while True:
            known = len(watched)
            self._cache.context.now = now
            try:
                results = self._cache.query_result(query, job).read(rows, job, seed)
            finally:
                # Terms were shared between jobs that may differ in an attribute which has only now been read.
                if learned := len(watched) > known:
                    self._forget_terms()
            if not learned:
                return results
