"""Decides from the rest of a table whether a number such as 4,096 or 1.200 is a fraction or thousands."""

import re
from functools import cached_property

from matchlog.replay.traces.tables.layout import Table

_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"-?\d[\d.,]*([.,])\d+")
_OTHER_MARK = {",": ".", ".": ","}


class NumberFormat:
    def __init__(self, table: Table, decimal_mark: str | None) -> None:
        self._table = table
        self._given = decimal_mark
        # Spreadsheets that group with points separate with semicolons.
        self._ambiguous_marks = ",." if table.separator == ";" or decimal_mark == "," else ","

    def plain(self, text: str) -> str:
        """The cell, in a spelling that has only one meaning. Raises `ValueError`."""
        if text.isdecimal() or not (found := _AMBIGUOUS.fullmatch(text)) or found[1] not in self._ambiguous_marks:
            return text
        decimal_mark = self._given or self._shown
        if decimal_mark is None:
            raise ValueError("may be a fraction or thousands: say which with --columns decimal=point or decimal=comma")
        return text.replace(found[1], "." if found[1] == decimal_mark else "")

    @cached_property
    def _shown(self) -> str | None:
        """The decimal mark that the table's other numbers show, if they agree."""
        marks = set()
        for _, cells in self._table.cells():
            for found in filter(None, map(_FRACTION.fullmatch, cells)):
                text, last = found[0], found[1]
                if re.fullmatch(r"-?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})+", text):
                    marks.add(_OTHER_MARK[last])
                elif text.count(last) == 1 and not _AMBIGUOUS.fullmatch(text):
                    marks.add(last)
        return marks.pop() if len(marks) == 1 else None
