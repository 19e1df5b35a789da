"""The dates of an HTCondor event log, which may lack both their year and their zone."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property

from matchlog.errors import InputError
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.tables.repeated_hour import UNSETTLED
from matchlog.textfile import FilePath, read_lines, read_start

_WITHOUT_YEAR = re.compile(r"(\d\d?)/(\d\d?)(?:/(\d\d|\d{4}))?[ T](.*)")
#: A log's header and its terminate events also give their time in UTC.
_IN_UTC = re.compile(r"ctime=(\d{9,10})\b|accord at (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)", re.IGNORECASE)
#: Several processes write one log, so its time can step back by this much.
_DISORDER_MS = 120_000
_HOUR_MS = 3_600_000
#: Summer time ends in one of these months, north or south, on a Sunday before this hour.
_AUTUMN_MONTHS, _SUNDAY, _LAST_HOUR = (4, 10, 11), 6, 4


def needs_year(date: str, start: str) -> bool:
    """Whether neither a log's first date nor the text that it starts with gives the year."""
    parts = _WITHOUT_YEAR.fullmatch(date)
    return bool(parts and not parts[3] and not _IN_UTC.search(start))


def _stated_utc(text: str) -> datetime | None:
    if not (found := _IN_UTC.search(text)):
        return None
    return datetime.fromtimestamp(int(found[1]), UTC) if found[1] else datetime.fromisoformat(f"{found[2]}Z")


def _ms(date: datetime) -> int:
    return round(date.timestamp() * 1000)


def _may_repeat(date: datetime) -> bool:
    return date.month in _AUTUMN_MONTHS and date.weekday() == _SUNDAY and date.hour < _LAST_HOUR


class LogClock:
    """A log's dates. One without a year is put in the year that brings it nearest to the date before."""

    def __init__(self, path: FilePath, context: ReadContext) -> None:
        self._path = path
        self._context = context
        self._last: datetime | None = None
        self._last_text, self._last_ms = "", 0
        #: The days on which the log shows where the clocks went back.
        self._settled_days: set[object] = set()

    def ms(self, text: str, line: int, event: Iterable[str] = ()) -> int:
        """The time of the next event, given its date and its lines."""
        if text != self._last_text:
            try:
                parts = _WITHOUT_YEAR.fullmatch(text)
                date = self._dated(parts) if parts else datetime.fromisoformat(text.replace("/", "-"))
                self._last_ms = _ms(date) if date.tzinfo else self._local_ms(date, line, event)
            except (ValueError, OverflowError):
                raise InputError(f"{text[:40]!r} is not a date", self._path, line) from None
            self._last_text = text
            if self._context.around_ms is None:
                self._context.around_ms = self._last_ms
        return self._last_ms

    def _local_ms(self, date: datetime, line: int, event: Iterable[str]) -> int:
        """In the hour that repeats in autumn, a date is the first of its two times that keeps the log in order."""
        first_ms = _ms(date.replace(tzinfo=self._zone))
        second_ms = _ms(date.replace(tzinfo=self._zone, fold=1))
        back_ms = self._last_ms - first_ms
        if second_ms <= first_ms:
            if _DISORDER_MS < back_ms < _HOUR_MS and self._context.options.timezone is None and _may_repeat(date):
                cause = "the clock goes back here, as it does when summer time ends: give --timezone"
                raise InputError(cause, self._path, line)
            return first_ms
        if stated := _stated_utc("\n".join(event)):
            time_ms = min(first_ms, second_ms, key=lambda each: abs(each - _ms(stated)))
        else:
            time_ms = second_ms if _DISORDER_MS < back_ms <= second_ms - first_ms + _DISORDER_MS else first_ms
        if time_ms == second_ms or stated:
            self._settled_days.add(date.date())
            self._context.ambiguities.pop(date.date(), None)
        elif date.date() not in self._settled_days:
            self._context.ambiguities.setdefault(date.date(), InputError(UNSETTLED, self._path, line))
        return time_ms

    @cached_property
    def _zone(self) -> tzinfo:
        return self._context.zone()

    def _dated(self, parts: re.Match[str]) -> datetime:
        month, day = int(parts[1]), int(parts[2])
        if parts[3]:
            year = int(parts[3]) if len(parts[3]) == 4 else 2000 + int(parts[3])
        else:
            last = self._last or self._first_guess(month)
            # Time can step back a little, but a log may also lie idle for most of a year.
            back, ahead = (1, 10) if self._last else (6, 6)
            year = last.year + (last.month - month > back) - (month - last.month > ahead)
        self._last = datetime.fromisoformat(f"{year}-{month:02}-{day:02} {parts[4].zfill(8)}")
        return self._last

    def _first_guess(self, month: int) -> datetime:
        if stated := _stated_utc(read_start(self._path)):
            date = stated
        elif self._context.around_ms is not None:
            date = datetime(1970, 1, 1) + timedelta(milliseconds=self._context.around_ms)
        else:
            leap_day = any(") 02/29 " in line for line in read_lines(self._path))
            date = datetime(2004 - (month > 2) if leap_day else 2001, month, 1)
            self._context.assume(f"The log's dates have no year, so it is taken to start in {date.year}.")
        return date
