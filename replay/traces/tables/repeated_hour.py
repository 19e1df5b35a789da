"""Resolves times in the hour that repeats when summer time ends, by the rest of the row or the rows' order."""

from collections import deque
from collections.abc import Callable
from itertools import product

from matchlog.errors import InputError
from matchlog.replay.traces.reader import ReadContext
from matchlog.textfile import FilePath

#: In the order in which they happen to a job.
TIME_FIELDS = ("submit", "eligible", "start", "end")
#: Less than any change of the clocks.
_TOLERANCE_MS = 15 * 60_000
_ROWS_THAT_SHOW_ORDER = 20
_WEEK_MS = 7 * 86_400_000
UNSETTLED = (
    "this time is in the hour that repeats in autumn, and nothing says which is meant: add its UTC offset, "
    "or give --timezone as a fixed offset such as +01:00"
)

Times = dict[str, int]
Candidates = dict[str, tuple[int, ...]]


class RepeatedHour:
    """Settles the times of one file's rows, which it must be given in order."""

    def __init__(self, path: FilePath, context: ReadContext) -> None:
        self._path = path
        self._context = context
        self._recent = deque[Times](maxlen=_ROWS_THAT_SHOW_ORDER)

    def settle(self, candidates: Candidates, wait_ms: int | None, run_ms: int | None, line: int) -> Times:
        """One time for each field, from the one or two that it could mean."""
        settled = {field: times[0] for field, times in candidates.items() if len(times) == 1}
        if len(settled) < len(candidates):
            settled = self._choose(candidates, wait_ms, run_ms, line)
        self._recent.append(settled)
        return settled

    def _choose(self, candidates: Candidates, wait_ms: int | None, run_ms: int | None, line: int) -> Times:
        week = next(times[0] for times in candidates.values() if len(times) > 1) // _WEEK_MS  # One for each autumn.
        choices = [dict(zip(candidates, times, strict=True)) for times in product(*candidates.values())]
        choices = _narrowed(choices, lambda times: _lasts(times, "start", "end", run_ms))
        choices = _narrowed(choices, lambda times: _lasts(times, "submit", "start", wait_ms))
        choices = _narrowed(choices, lambda times: list(times.values()) == sorted(times.values()))
        if len(choices) > 1:
            choices = self._in_order(choices, week)
        if len(choices) > 1:
            self._context.ambiguities.setdefault(week, InputError(UNSETTLED, self._path, line))
        return choices[0]

    def _in_order(self, choices: list[Times], week: int) -> list[Times]:
        """The candidates that continue the order of the earlier rows, nearest first."""
        for field in choices[0]:
            before = [times[field] for times in self._recent if field in times]
            sign = -1 if before and before[-1] < before[0] else 1
            before = [sign * time_ms for time_ms in before]
            kept = [times for times in choices if before and sign * times[field] >= before[-1]]
            if kept and before == sorted(before):
                if len(kept) < len(choices):  # The clock went back here, which settles the rows before too.
                    self._context.ambiguities.pop(week, None)
                return sorted(kept, key=lambda times: sign * times[field])
        return choices


def _narrowed(choices: list[Times], holds: Callable[[Times], bool]) -> list[Times]:
    return list(filter(holds, choices)) or choices


def _lasts(times: Times, first: str, last: str, duration_ms: int | None) -> bool:
    if duration_ms is None or first not in times or last not in times:
        return True
    return abs(times[last] - times[first] - duration_ms) < _TOLERANCE_MS
