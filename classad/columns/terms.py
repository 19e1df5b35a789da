"""Parts of expressions, specialised to a job, that keep their value for every row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from matchlog.classad.columns.rowwise import Context, RowEvaluator
from matchlog.classad.columns.store import ALL_ROWS, Column, Rows
from matchlog.classad.columns.vectors import GIVES_CONDITION, Cell, Vector, from_cells, operation, where


class Term(ABC):
    bits = 0  # of the columns that it reads
    reads_time = False
    height = 0
    bytes_per_row = 0  # at most

    @abstractmethod
    def at(self, rows: Rows) -> Vector:
        """Its present value in these rows. The arrays must be neither changed nor kept."""

    def _inherit(self, parts: Iterable["Term"]) -> None:
        for part in parts:
            self.bits |= part.bits
            self.height = max(self.height, part.height + 1)
            self.reads_time |= part.reads_time


class Constant(Term):
    def __init__(self, cell: Cell) -> None:
        self.kind = cell[0]
        self._vector = from_cells([cell])

    def at(self, rows: Rows) -> Vector:
        return self._vector


class Stored(Term):
    """A column that holds only constants."""

    def __init__(self, column: Column) -> None:
        self.bits = column.bit
        self._column = column

    def at(self, rows: Rows) -> Vector:
        return self._column.constants.at(rows)


class StaleRows:
    """Tracks which rows of a cached result are out of date."""

    bits: int
    reads_time: bool

    def __init__(self, context: Context) -> None:
        self._context = context
        self._version: int | None = None
        self._now = 0

    def _stale_rows(self) -> Rows | None:
        if self._version is None or (self.reads_time and self._now != self._context.now):
            return ALL_ROWS
        if self._version == self._context.store.version:
            return None
        return self._context.store.rows_changed(self.bits, self._version)

    def _is_quicker_alone(self, rows: Rows, stale: Rows) -> bool:
        """Whether to compute only the rows that are asked for, as for the few vacant slots of a busy pool."""
        if self._version is None or isinstance(rows, slice):
            return False
        return 2 * len(rows) < len(self._context.store.rows if isinstance(stale, slice) else stale)

    def _mark_fresh(self) -> None:
        self._version, self._now = self._context.store.version, self._context.now


class Computed(Term, StaleRows):
    def __init__(self, context: Context, is_condition: bool) -> None:
        super().__init__(context)
        self.bytes_per_row = 1 if is_condition else 9
        self._values = Vector(np.zeros(len(context.store.rows), np.uint8))

    @abstractmethod
    def _compute(self, rows: Rows) -> Vector: ...

    def at(self, rows: Rows) -> Vector:
        if (stale := self._stale_rows()) is not None:
            if self._is_quicker_alone(rows, stale):
                return self._compute(rows)
            self._values = self._values.updated(stale, self._compute(stale))
        self._mark_fresh()
        return self._values.at(rows)


class Operator(Computed):
    def __init__(self, context: Context, symbol: str, operands: Sequence[Term]) -> None:
        super().__init__(context, symbol in GIVES_CONDITION)
        self._inherit(operands)
        self._apply = operation(symbol)
        self._operands = operands

    def _compute(self, rows: Rows) -> Vector:
        return self._apply(*[operand.at(rows) for operand in self._operands])


class Mixed(Computed):
    """A column in which rows with certain codes take their value from another term."""

    def __init__(self, context: Context, column: Column, choices: Sequence[tuple[int, Term]]) -> None:
        super().__init__(context, is_condition=False)
        self.bits = column.bit
        self._inherit(term for _, term in choices)
        self._column = column
        self._choices = choices

    def _compute(self, rows: Rows) -> Vector:
        codes, values = self._column.codes[rows], self._column.constants.at(rows)
        for code, term in self._choices:
            if (chosen := codes == code).any():
                values = where(chosen, term.at(rows), values)
        return values


class Plain(Computed):
    """A part that NumPy cannot do, such as a call."""

    def __init__(self, context: Context, evaluator: RowEvaluator[Cell]) -> None:
        super().__init__(context, is_condition=False)
        self.bits, self.reads_time = evaluator.bits, evaluator.reads_time
        self._evaluator = evaluator

    def _compute(self, rows: Rows) -> Vector:
        cells, positions = self._evaluator.many(rows)
        return from_cells(cells).at(positions)
