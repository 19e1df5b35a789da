"""Parses dates in files. An ambiguous date is resolved by the rest of its file, or refused."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from zoneinfo import ZoneInfo

from matchlog.errors import MatchlogError
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.tables import cells
from matchlog.textfile import FilePath, read_lines

#: As seconds this is the year 5138, so a larger number counts a smaller unit.
_LARGEST_SECONDS = 10**11
#: From 1990 to 2100.
_LIKELY_MS = 631 * 10**9, 4102 * 10**9
_COMPACT = re.compile(r"(?:19[7-9]|20\d)\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])((?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?")
_MAX_DATE_CHARS = 100
_DAYS, _SECONDS = "spreadsheet", "seconds"
#: A spreadsheet counts days from 1899, so these are the years 1990 and 2050.
_LIKELY_DAYS = 32_874, 54_789
_DAY_AND_MONTH = re.compile(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)(?=[ T,]+\d\d?:|$)")


class _UnknownZone(ValueError):
    pass


def epoch_ms(count: float) -> int:
    """From seconds, or from the milli-, micro- or nanoseconds since 1970 that make a date. Raises `ValueError`."""
    if count < _LARGEST_SECONDS:
        return round(cells.bounded(count) * 1000)
    for per_ms in 1, 10**3, 10**6:
        if _LIKELY_MS[0] * per_ms < count < _LIKELY_MS[1] * per_ms:
            return round(count / per_ms)
    raise ValueError("is too large for seconds, and is no date: give its unit, as in --columns submit=NAME:us")


class Dates:
    """The times of one file. `zone` is the one that the file states, if it does."""

    def __init__(self, path: FilePath, context: ReadContext, zone: tzinfo | None = None) -> None:
        self._path = path
        self._context = context
        self._stated_zone = zone
        self._format = context.options.date_format or ""
        if "%" not in self._format and self._format not in ("", _DAYS, _SECONDS):
            raise MatchlogError(f"--date-format {self._format!r}: give one like '%d/%m/%Y', or {_DAYS} or {_SECONDS}")
        self._could_be_days = self._could_be_compact = not self._format

    def ms(self, text: str) -> int:
        """A date, or a number of seconds. Raises `ValueError`."""
        return self.candidates_ms(text)[0]

    def candidates_ms(self, text: str) -> tuple[int, ...]:
        """As `ms`, but a time in the hour that repeats in autumn has two meanings, the earlier first."""
        if "%" in self._format:
            date = self._formatted(text)
        elif not cells.is_number(text):
            date = self._date(text)
        elif self._format == _DAYS:
            date = _spreadsheet_date(cells.number(text))
        elif self._format != _SECONDS and (compact := _COMPACT.fullmatch(text)) and compact[1]:
            date = self._date(f"{text[:8]}T{compact[1]}")
        else:
            return (self._number_ms(text),)
        if date.tzinfo:
            return (round(date.timestamp() * 1000),)
        first_ms = round(date.replace(tzinfo=self._zone).timestamp() * 1000)
        if isinstance(self._zone, ZoneInfo):
            second_ms = round(date.replace(tzinfo=self._zone, fold=1).timestamp() * 1000)
            if second_ms > first_ms:
                return first_ms, second_ms
        return (first_ms,)

    def _number_ms(self, text: str) -> int:
        value = cells.number(text, _LIKELY_MS[1] * 10**6)
        self._could_be_days = self._could_be_days and _LIKELY_DAYS[0] < value < _LIKELY_DAYS[1]
        if self._could_be_days and value % 1:
            raise ValueError(f"may be a spreadsheet's date: give --date-format {_DAYS} or --date-format {_SECONDS}")
        if self._could_be_compact and _COMPACT.fullmatch(text):
            raise ValueError(f"may be a date: give --date-format %Y%m%d or --date-format {_SECONDS}")
        self._could_be_compact = False
        return epoch_ms(value)

    @cached_property
    def _zone(self) -> tzinfo:
        return self._stated_zone or self._context.zone()

    def _formatted(self, text: str) -> datetime:
        try:
            return datetime.strptime(text, self._format)
        except (ValueError, re.error):
            if text.isdecimal() and len(text) < 12:  # Another file of the trace may be the one with dates.
                return datetime.fromtimestamp(int(text), UTC)
            raise ValueError(f"does not fit --date-format {self._format!r}") from None

    def _date(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return self._spelled(text)

    def _spelled(self, text: str) -> datetime:
        from dateutil import parser

        if len(text) > _MAX_DATE_CHARS:
            raise ValueError("is too long to be a date")
        start = _DAY_AND_MONTH.match(text)
        is_day_first = start is not None and (start[2] == "." or self._is_day_first)
        if is_day_first is None:
            raise ValueError("may have its day or its month first: say which, as in --date-format '%d/%m/%Y %H:%M:%S'")
        try:
            # The parser fills in what a date lacks. Two different fillings show whether it had to.
            one, other = (
                parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=self._offset_of)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
            if one == other:
                return one
        except _UnknownZone:
            raise
        except (ValueError, ArithmeticError):
            pass
        raise ValueError("is neither seconds nor a whole date: --date-format says how dates are spelled")

    def _offset_of(self, name: str | None, offset: int | None) -> int | None:
        """An abbreviation such as CST may be one of several zones, so it counts only if it is `--timezone`'s."""
        if not name or offset is not None:
            return offset
        for month in 1, 7:
            if (date := datetime(2025, month, 1, tzinfo=self._zone)).tzname() == name:
                return round((date.utcoffset() or timedelta()).total_seconds())
        raise _UnknownZone(f"has the zone {name}, which may be one of several: give it as --timezone Area/City")

    @cached_property
    def _is_day_first(self) -> bool | None:
        """None if no date in the file has a day past the 12th, or if dates disagree."""
        dates = (date for line in read_lines(self._path) for date in _DAY_AND_MONTH.finditer(line))
        orders = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[3])) > 12}
        return orders.pop() if len(orders) == 1 else None


def _spreadsheet_date(days: float) -> datetime:
    if not 0 <= days < 10**6:
        raise ValueError("is not a spreadsheet's date")
    return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))
