"""How much of one cap will be free over time, given the jobs' estimates and a plan's decisions."""

from collections.abc import Iterator, Sequence

from matchlog.events.availability import AvailabilityProfile
from matchlog.events.model import FOREVER
from matchlog.policies.placement.backlog import NEVER

#: Amounts are counted in whole numbers of this many to a unit, so that taking one and giving it back is exact.
_SCALE = 2**60


class CapProfile:
    """It reads `releases`, each a time and an amount, soonest first and only as far as an answer needs.

    Every release up to the last fall in what is free has been read. From there on it only rises.
    """

    def __init__(self, now_ms: int, free: float, releases: Iterator[tuple[int, float]]) -> None:
        self._free = AvailabilityProfile(now_ms, round(free * _SCALE), [], [])
        self._releases = releases
        self._next = now_ms + 1, 0.0

    def book(self, start_ms: int, end_ms: int, amount: float) -> None:
        """Take an amount for a span of time. A negative one is given back."""
        self._read_until(start_ms)
        self._free.book(start_ms, end_ms, round(amount * _SCALE))

    def release_early(self, end_ms: int, amount: float) -> None:
        """Free an amount from now on that a running job was to hold until that time."""
        self._read_until_release(end_ms)
        self._free.book(self._free.now_ms, end_ms, -round(amount * _SCALE))

    def limit_ms(
        self, amount: float, early: Sequence[tuple[int, float]] = (), own: tuple[int, int, float] | None = None
    ) -> int:
        """The shortest time for which that much is not free from now on.

        It is as if the releases in `early` came now, and the booking `own` were given back.
        """
        now_ms, given_back = self._free.now_ms, [own] if own else []
        for end_ms, part in early:
            self._read_until_release(end_ms)
            given_back.append((now_ms, end_ms, part))
        free, wanted = self._free.seen_from(now_ms), round(amount * _SCALE)
        for start_ms, end_ms, part in given_back:
            free.book(start_ms, end_ms, -round(part * _SCALE))
        if free.free < wanted:
            return 0
        dips = (time_ms for time_ms, level in zip(free.times_ms, free.levels()[1:], strict=True) if level < wanted)
        return next((time_ms - now_ms + 1 for time_ms in dips), NEVER)

    def earliest(self, amount: float, duration_ms: int, from_ms: int) -> int:
        """The first time from `from_ms` at which that much is free for that long. FOREVER if no estimate says."""
        self._read_until(from_ms)
        while True:
            start_ms = self._free.earliest(round(amount * _SCALE), duration_ms, from_ms)
            start_ms = FOREVER if start_ms is None else start_ms
            if start_ms <= self._next[0]:
                return start_ms
            self._read_until(self._next[0])

    def _read_until_release(self, end_ms: int) -> None:
        """An early release ends in a fall, which only the job's own release makes up for."""
        if end_ms < FOREVER:
            self._read_until(end_ms)

    def _read_until(self, time_ms: int) -> None:
        while self._next[0] <= time_ms and self._next[0] < FOREVER:
            self._free.change_at(self._next[0], round(self._next[1] * _SCALE))
            self._next = next(self._releases, (FOREVER, 0.0))
