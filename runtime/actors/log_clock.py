"""Log time for a live actor. It stands still between events, so the time since the last is on the monotonic clock."""

from matchlog.events.state import PoolState
from matchlog.events.types import ClockTicked
from matchlog.runtime.actors.step import Step

_LONGEST_GAP_MS = 8_000


class LogClock:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        #: The newest log time, and when it was first seen.
        self._log_ms, self._seen_ms = -1, 0
        #: Doubles with each tick that leaves log time where it was, as all do after the store's clock steps back.
        self._gap_ms = 0

    def sync(self, now_ms: int) -> None:
        if self._state.now_ms != self._log_ms:
            self._log_ms, self._seen_ms, self._gap_ms = self._state.now_ms, now_ms, 0

    def log_time_ms(self, now_ms: int) -> int:
        self.sync(now_ms)
        return self._log_ms + now_ms - self._seen_ms

    def tick_at(self, due_ms: int | None, now_ms: int) -> Step:
        """A tick if log time should have reached `due_ms` by now, or else when to ask again."""
        if due_ms is None:
            return Step()
        if (left_ms := due_ms - self.log_time_ms(now_ms) + self._gap_ms) > 0:
            return Step(wake_ms=now_ms + left_ms)
        self._seen_ms, self._gap_ms = now_ms, min(2 * self._gap_ms + 1, _LONGEST_GAP_MS)
        return Step([ClockTicked()])
