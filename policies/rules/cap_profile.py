"""How much of one cap will be free over time, given the jobs' estimates and a plan's decisions."""

from collections.abc import Iterator, Sequence

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import FOREVER
from matchlog.policies.placement.backlog import NEVER

#: Amounts are counted in whole numbers of this many to a unit, so that taking one and giving it back is exact.
_SCALE = 2**60


class CapProfile:
    """It reads `releases`, each a time and an amount, soonest first and only as far as an answer needs.

    Every release up to the last booking's start has been read. From there on what is free only rises.
    """

    def __init__(self, now_ms: int, free: float, releases: Iterator[tuple[int, float]]) -> None:
        self._free = AvailabilityProfile(now_ms, round(free * _SCALE), [], [])
        self._releases = releases
        self._next = now_ms + 1, 0.0

    def book(self, start_ms: int, end_ms: int, amount: float) -> None:
        """Take an amount for a span of time. A negative one is given back."""
        self._read_until(start_ms)
        self._free.book(start_ms, end_ms, round(amount * _SCALE))

    def limit_ms(self, amount: float, without: Sequence[tuple[int, int, float]] = ()) -> int:
        """The shortest time for which that much is not free from now on, if those bookings were given back."""
        free, wanted = self._free.seen_from(self._free.now_ms), round(amount * _SCALE)
        for start_ms, end_ms, part in without:
            free.book(start_ms, end_ms, -round(part * _SCALE))
        if free.free < wanted:
            return 0
        dips = (time_ms for time_ms, level in zip(free.times_ms, free.levels()[1:], strict=True) if level < wanted)
        return next((time_ms - free.now_ms + 1 for time_ms in dips), NEVER)

    def earliest(self, amount: float, duration_ms: int, from_ms: int) -> int:
        """The first time from `from_ms` at which that much is free for that long. FOREVER if no estimate says."""
        self._read_until(from_ms)
        while True:
            start_ms = self._free.earliest(round(amount * _SCALE), duration_ms, from_ms)
            start_ms = FOREVER if start_ms is None else start_ms
            if start_ms <= self._next[0]:
                return start_ms
            self._read_until(self._next[0])

    def _read_until(self, time_ms: int) -> None:
        while self._next[0] <= time_ms and self._next[0] < FOREVER:
            self._free.change_at(self._next[0], round(self._next[1] * _SCALE))
            self._next = next(self._releases, (FOREVER, 0.0))
