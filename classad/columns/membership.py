"""`member("tag", Tags)` for many slots. Each job has its own tag, so the lists are indexed once, by their items."""

from collections import defaultdict

import numpy as np

from matchlog.classad.columns.rowwise import Context
from matchlog.classad.columns.store import Column, Rows
from matchlog.classad.columns.terms import Computed
from matchlog.classad.columns.vectors import FALSE, TRUE, UNDEFINED, UNSURE, Vector
from matchlog.classad.compiler import simple_strings
from matchlog.classad.values import fold


class ListIndex:
    """Maps each string to the codes of the column's lists that contain it."""

    bytes_per_row = 1

    def __init__(self, column: Column) -> None:
        self.column = column
        #: For each code, the result if its text lacks the string.
        self._without = bytearray([UNDEFINED])
        self._with: dict[str, list[int]] = defaultdict(list)

    def results(self, wanted: str) -> Vector:
        """The result for each code. Anything but a list of plain strings is left to the plain evaluator."""
        for text in self.column.texts[len(self._without) :]:
            items = simple_strings(text)
            for item in items or ():
                self._with[fold(item)].append(len(self._without))
            self._without.append(UNSURE if items is None else FALSE)
        kinds = np.array(self._without, np.uint8)
        kinds[self._with.get(fold(wanted), [])] = TRUE
        return Vector(kinds)


class Membership(Computed):
    def __init__(self, context: Context, index: ListIndex, wanted: str) -> None:
        super().__init__(context, is_condition=True)
        self.bits = index.column.bit
        self._index = index
        self._wanted = wanted

    def _compute(self, rows: Rows) -> Vector:
        return self._index.results(self._wanted).at(self._index.column.codes[rows])
