"""The availability profile: free cores over future time. It is stored as its steps, so a booking is two small edits."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from matchlog.events.model import FOREVER


class AvailabilityProfile:
    __slots__ = ("_changes", "_times_ms", "free", "now_ms")

    def __init__(self, now_ms: int, free: int, times_ms: list[int], changes: list[int]) -> None:
        self.now_ms = now_ms
        self.free = free
        self._times_ms = times_ms
        self._changes = changes

    def is_overdue(self, now_ms: int) -> bool:
        return bool(self._times_ms) and self._times_ms[0] <= now_ms

    def seen_from(self, now_ms: int) -> "AvailabilityProfile":
        """A copy that starts at `now_ms`. What should have been free by then is expected at any moment."""
        if not self.is_overdue(now_ms):
            return AvailabilityProfile(now_ms, self.free, self._times_ms[:], self._changes[:])
        overdue = bisect_right(self._times_ms, now_ms + 1)
        times_ms = [now_ms + 1, *self._times_ms[overdue:]]
        return AvailabilityProfile(
            now_ms, self.free, times_ms, [sum(self._changes[:overdue]), *self._changes[overdue:]]
        )

    def book(self, start_ms: int, end_ms: int, cpus: int) -> None:
        """Take cores for a span of time. A negative number gives them back."""
        if start_ms <= self.now_ms:
            self.free -= cpus
        else:
            self.change_at(start_ms, -cpus)
        if end_ms < FOREVER:
            self.change_at(end_ms, cpus)

    def change_at(self, time_ms: int, change: int) -> None:
        times_ms, changes = self._times_ms, self._changes
        index = bisect_left(times_ms, time_ms)
        if index == len(times_ms) or times_ms[index] != time_ms:
            times_ms.insert(index, time_ms)
            changes.insert(index, change)
        elif changes[index] == -change:
            del times_ms[index], changes[index]
        else:
            changes[index] += change

    def book_all(self, spans: Iterable[tuple[int, int, int]]) -> None:
        """As `book` for each, in one sort."""
        changes = defaultdict(int, zip(self._times_ms, self._changes, strict=True))
        for start_ms, end_ms, cpus in spans:
            changes[start_ms] -= cpus
            changes[end_ms] += cpus
        self.free += changes.pop(self.now_ms, 0)
        self._times_ms = sorted([time_ms for time_ms, change in changes.items() if change and time_ms < FOREVER])
        self._changes = list(map(changes.__getitem__, self._times_ms))

    def first_rise_to(self, cpus: int) -> tuple[int, int] | None:
        """The first time after now at which `cpus` are free, and how many are free then."""
        free = self.free
        for index, change in enumerate(self._changes):
            free += change
            if free >= cpus:
                return self._times_ms[index], free
        return None

    def earliest(self, cpus: int, duration_ms: int, until_ms: int = FOREVER) -> int | None:
        """When `cpus` are first free for a whole `duration_ms`, or right up to `until_ms`. None if no estimate says."""
        free = self.free
        start_ms = self.now_ms if free >= cpus else None
        changes = self._changes[: bisect_left(self._times_ms, until_ms)]
        for time_ms, change in zip(self._times_ms, changes):  # noqa: B905 (strict= slows the hottest loop)
            if start_ms is None:
                free += change
                if free >= cpus:
                    start_ms = time_ms
            elif time_ms - start_ms >= duration_ms:
                break
            else:
                free += change
                if free < cpus:
                    start_ms = None
        return start_ms

    def dips_below(self, cpus: int, until_ms: int) -> bool:
        free = self.free
        for change in self._changes[: bisect_left(self._times_ms, until_ms)]:
            if free < cpus:
                break
            free += change
        return free < cpus

    def low_point(self, until_ms: int) -> tuple[int, int]:
        """The fewest cores free at any time before `until_ms`, and how long from now that is first so."""
        levels = list(accumulate(self._changes[: bisect_left(self._times_ms, until_ms)], initial=self.free))
        fewest = min(levels)
        index = levels.index(fewest)
        return fewest, self._times_ms[index - 1] - self.now_ms if index else 0
