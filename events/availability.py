"""The availability profile: free cores over future time. It is stored as its steps, so a booking is two small edits."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate

from matchlog.events.model import FOREVER


class AvailabilityProfile:
    __slots__ = ("_changes", "free", "now_ms", "times_ms")

    def __init__(self, now_ms: int, free: int, times_ms: list[int], changes: list[int]) -> None:
        self.now_ms = now_ms
        self.free = free
        self.times_ms = times_ms
        self._changes = changes

    def is_overdue(self, now_ms: int) -> bool:
        return bool(self.times_ms) and self.times_ms[0] <= now_ms

    def seen_from(self, now_ms: int) -> "AvailabilityProfile":
        """A copy that starts at `now_ms`. What should have been free by then is expected at any moment."""
        if not self.is_overdue(now_ms):
            return AvailabilityProfile(now_ms, self.free, self.times_ms[:], self._changes[:])
        overdue = bisect_right(self.times_ms, now_ms + 1)
        times_ms = [now_ms + 1, *self.times_ms[overdue:]]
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

    def shift(self, old_ms: int, new_ms: int, duration_ms: int, cpus: int) -> None:
        """Move a booking from one start after now to another."""
        change_at = self.change_at
        change_at(old_ms, cpus)
        change_at(new_ms, -cpus)
        if old_ms + duration_ms < FOREVER:
            change_at(old_ms + duration_ms, -cpus)
        if new_ms + duration_ms < FOREVER:
            change_at(new_ms + duration_ms, cpus)

    def change_at(self, time_ms: int, change: int) -> None:
        times_ms, changes = self.times_ms, self._changes
        index = bisect_left(times_ms, time_ms)
        if index == len(times_ms) or times_ms[index] != time_ms:
            times_ms.insert(index, time_ms)
            changes.insert(index, change)
        elif changes[index] == -change:
            del times_ms[index], changes[index]
        else:
            changes[index] += change

    def change_all(self, changes: defaultdict[int, int]) -> None:
        """As `change_at` for each time, in one sort. It uses up `changes`."""
        for time_ms, change in zip(self.times_ms, self._changes):  # noqa: B905 (strict= is slow)
            changes[time_ms] += change
        times_ms = sorted(changes)
        self.times_ms = times_ms[: bisect_left(times_ms, FOREVER)]
        self._changes = list(map(changes.__getitem__, self.times_ms))

    def steps(self) -> set[tuple[int, int]]:
        """Each time with its change."""
        return set(zip(self.times_ms, self._changes))  # noqa: B905

    def moved_on(self, now_ms: int, free: int, steps: list[tuple[int, int]]) -> "AvailabilityProfile":
        """A copy with more steps, that starts at `now_ms` with `free` cores and the steps up to then."""
        later = AvailabilityProfile(now_ms, free, self.times_ms[:], self._changes[:])
        for time_ms, change in steps:
            later.change_at(time_ms, change)
        if past := bisect_right(later.times_ms, now_ms):
            later.free += sum(later._changes[:past])
            del later.times_ms[:past], later._changes[:past]
        return later

    def levels(self) -> list[int]:
        """The cores that are free just before each of `times_ms`, and then after the last."""
        return list(accumulate(self._changes, initial=self.free))

    def first_rise_to(self, cpus: int) -> tuple[int, int] | None:
        """The first time after now at which `cpus` are free, and how many are free then."""
        free = self.free
        for index, change in enumerate(self._changes):
            free += change
            if free >= cpus:
                return self.times_ms[index], free
        return None

    def earliest(self, cpus: int, duration_ms: int, from_ms: int = 0) -> int | None:
        """When `cpus` are first free for a whole `duration_ms`, from that time on. None if no estimate says."""
        if from_ms > self.now_ms:
            return self.moved_on(from_ms, self.free, []).earliest(cpus, duration_ms)
        free = self.free
        start_ms = self.now_ms if free >= cpus else None
        for time_ms, change in zip(self.times_ms, self._changes):  # noqa: B905 (strict= slows the hottest loop)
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
        for change in self._changes[: bisect_left(self.times_ms, until_ms)]:
            if free < cpus:
                break
            free += change
        return free < cpus

    def low_point(self, until_ms: int) -> tuple[int, int]:
        """The fewest cores free at any time before `until_ms`, and how long from now that is first so."""
        levels = list(accumulate(self._changes[: bisect_left(self.times_ms, until_ms)], initial=self.free))
        fewest = min(levels)
        index = levels.index(fewest)
        return fewest, self.times_ms[index - 1] - self.now_ms if index else 0
