"""The rows, the columns that have been asked for, and a record of what has changed."""

from collections.abc import Mapping
from itertools import compress
from operator import ne
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.analysis import NO_REFERENCES, References, references
from matchlog.classad.columns.single_row import Budget, evaluate_part
from matchlog.classad.columns.vectors import UNDEFINED, UNSURE, Cell, Encoder, from_cells
from matchlog.classad.compiler import ATTRIBUTES, simple_literal, simple_strings
from matchlog.classad.errors import ParseError
from matchlog.classad.scope import OTHER_ALIASES, OWN_ALIASES

Texts: TypeAlias = Mapping[str, str]
Indexes: TypeAlias = NDArray[np.intp]
Rows: TypeAlias = Indexes | slice

ALL_ROWS = slice(None)
ANY_COLUMN = 1  # the bit that every change sets
MISSING = 0  # the code of a row that lacks the attribute
SIDE_NAMES = tuple(sorted(OWN_ALIASES | OTHER_ALIASES))
# What reading a constant may cost. The longest simple literal is within it.
CONSTANT_BUDGET = Budget(steps=300, depth=20)

_MAX_EXPRESSIONS = 64  # distinct ones in a column, beyond which the rest go to the plain evaluator


def attribute_references(text: str) -> References:
    try:
        return references(text)
    except ParseError:
        return NO_REFERENCES


class Column:
    """One attribute of every row: a code for its text, and its value if that is a constant."""

    def __init__(self, name: str, bit: int, rows: list[Texts], encoder: Encoder) -> None:
        self.bit = bit
        self.expressions: dict[int, str] = {}  # by code: the texts that read something
        self.overflowed = False
        self._encoder = encoder
        self._codes: dict[str | None, int] = {None: MISSING}
        self.texts = [""]  # by code
        self._cells: list[Cell] = [(UNDEFINED, 0.0)]
        texts = [row.get(name) for row in rows]
        distinct = [self._code(text) for text in dict.fromkeys(texts)]
        self.codes = np.fromiter(map(self._codes.__getitem__, texts), np.intp, len(texts))
        self.constants = from_cells(self._cells).at(self.codes)
        self.shared_expression = self.expressions.get(distinct[0]) if len(distinct) == 1 else None

    def _code(self, text: str | None) -> int:
        if text not in self._codes:
            assert text is not None
            self._cells.append(self._cell(text))
            self.texts.append(text)
            self._codes[text] = len(self._cells) - 1
        return self._codes[text]

    def _cell(self, text: str) -> Cell:
        if (literal := simple_literal(text)) is not None:
            return self._encoder.cell(literal)
        if simple_strings(text) is not None:
            return self._encoder.cell([])
        if attribute_references(text) == NO_REFERENCES:
            value = evaluate_part(ATTRIBUTES[text], {}, {}, 0, CONSTANT_BUDGET)
            return (UNSURE, 0.0) if value is None else self._encoder.cell(value)
        if len(self.expressions) < _MAX_EXPRESSIONS:
            self.expressions[len(self._cells)] = text
        else:
            self.overflowed = True
        return UNSURE, 0.0

    def set(self, row: int, text: str | None) -> bool:
        """Change one row. True if plans that were made from this column no longer hold."""
        is_reshaped = self.shared_expression is not None and text != self.shared_expression
        if is_reshaped:
            self.shared_expression = None
        if (code := self._codes.get(text)) is None:
            before = len(self.expressions), self.overflowed
            code = self._code(text)
            is_reshaped |= before != (len(self.expressions), self.overflowed)
        self.codes[row] = code
        if self.constants.payload is None:
            self.constants = self.constants.updated(slice(row, row + 1), from_cells([self._cells[code]]))
        else:
            self.constants.kinds[row], self.constants.payload[row] = self._cells[code]
        return is_reshaped


class Store:
    """A fixed number of rows. `version` counts their replacements."""

    def __init__(self, rows: list[Texts]) -> None:
        self.rows = rows
        self.encoder = Encoder()
        self.version = 0
        self.shadows_scope_name = not all(row.keys().isdisjoint(SIDE_NAMES) for row in rows)
        self._columns: dict[str, Column] = {}
        self._new_texts = 0
        #: The version at which each row was last replaced, and at which each column's bit last changed.
        self._row_versions = np.zeros(len(rows), np.int64)
        self._bit_versions: dict[int, int] = {}
        self._changes_since: dict[int, tuple[int, Rows]] = {}

    @property
    def needs_rebuild(self) -> bool:
        """Whether so many replaced texts have built up that the store should be rebuilt."""
        room = 50_000 + 8 * len(self.rows)
        return self._new_texts > room or len(self.encoder.strings) > 2 * room or len(self._columns) > 1000

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column(name, 2 << len(self._columns), self.rows, self.encoder)
        return self._columns[name]

    def replace(self, row: int, texts: Texts) -> bool:
        """Replace one row. True if plans that were made from these columns no longer hold."""
        old, self.rows[row] = self.rows[row], texts
        self.version += 1
        self._row_versions[row] = self._bit_versions[ANY_COLUMN] = self.version
        self._changes_since.clear()
        reshaped = False
        names = self._columns.keys()
        for name in names if old is texts else compress(names, map(ne, map(texts.get, names), map(old.get, names))):
            column = self._columns[name]
            self._bit_versions[column.bit] = self.version
            self._new_texts -= len(column.texts)
            reshaped |= column.set(row, texts.get(name))
            self._new_texts += len(column.texts)
        if not self.shadows_scope_name and not texts.keys().isdisjoint(SIDE_NAMES):
            self.shadows_scope_name = reshaped = True
        return reshaped

    def rows_changed(self, bits: int, version: int) -> Rows | None:
        """The rows that were replaced after that version. None if that changed none of those columns."""
        if version not in self._changes_since:
            rows = (self._row_versions > version).nonzero()[0]
            changed = sum(bit for bit, last in self._bit_versions.items() if last > version)
            self._changes_since[version] = changed, rows if 4 * len(rows) < 256 + len(self.rows) else ALL_ROWS
        changed, stale = self._changes_since[version]
        return stale if changed & bits else None
