"""Plain evaluation for many rows: once for each distinct combination of the texts that are read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from matchlog.classad.columns.attributes_read import Footprint
from matchlog.classad.columns.memo import ReadMemo, RecordingTexts
from matchlog.classad.columns.store import ANY_COLUMN, Indexes, Rows, Store, Texts

Result = TypeVar("Result")

_WORTH_GROUPING = 32  # rows


@dataclass(eq=False)
class Context:
    """What all the terms of a table share."""

    store: Store
    now: int = 0
    results: ReadMemo[Any] = field(default_factory=ReadMemo)
    # The job attributes that expressions with no static footprint have been seen to read.
    watched_job_names: dict[str, None] = field(default_factory=dict)


class RowEvaluator(Generic[Result]):
    def __init__(
        self, context: Context, footprint: Footprint, job: Texts, evaluate: Callable[[Texts, Texts, int], Result]
    ) -> None:
        """`evaluate` takes a slot, the job and the time."""
        self._context = context
        self._names = footprint.columns
        self._job = dict(job if self._names is None else footprint.job)
        self._evaluate = evaluate
        self._columns = [context.store.column(name) for name in self._names or ()]
        self.bits = ANY_COLUMN if self._names is None else sum(column.bit for column in self._columns)
        self.reads_time = footprint.reads_time

    def one(self, row: int) -> Result:
        context = self._context
        slot = context.store.rows[row]
        computation = (self, context.now) if self.reads_time else self
        result: Result | None = context.results.get(computation, slot.get)
        if result is not None:
            return result
        if self._names is not None:
            result = self._evaluate(slot, self._job, context.now)
            context.results.put(computation, self._names, slot, result)
        else:
            watched_slot, watched_job = RecordingTexts(slot), RecordingTexts(self._job)
            result = self._evaluate(watched_slot, watched_job, context.now)
            context.results.put(computation, watched_slot.names, slot, result)
            context.watched_job_names.update(dict.fromkeys(watched_job.names))
        return result

    def many(self, rows: Rows) -> tuple[list[Result], Indexes]:
        """The distinct results, and for each row the index of its result among them."""
        indexes = np.arange(len(self._context.store.rows)) if isinstance(rows, slice) else rows
        if self._names is None or len(indexes) < _WORTH_GROUPING:
            return [self.one(row) for row in indexes.tolist()], np.arange(len(indexes))
        keys, bound = np.zeros(len(indexes), np.int64), 1
        for column in self._columns:
            if bound * len(column.texts) >= 1 << 62:
                keys, bound = np.unique(keys, return_inverse=True)[1], len(indexes)
            keys, bound = keys * len(column.texts) + column.codes[rows], bound * len(column.texts)
        _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
        return [self.one(row) for row in indexes[firsts].tolist()], positions
