"""When the negotiator runs: every NEGOTIATOR_INTERVAL, and sooner when the schedd has new jobs for it."""

import math

from matchlog.errors import InputError
from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER
from matchlog.events.types import (
    ClockTicked,
    CycleCompleted,
    JobReleased,
    JobSubmitted,
    LeaseRenewed,
    PoolConfigured,
)
from matchlog.policies.accounting import Knobs
from matchlog.policies.history import Fold

_DEFAULT_INTERVAL_MS = 60_000
_PATIENCE_MS = 30 * 86_400_000


class Pace(Fold):
    interval_ms: int = _DEFAULT_INTERVAL_MS
    #: The least time between negotiations.
    rest_ms: int = 20_000
    is_configured: bool = False
    has_negotiated: bool = False
    last_ms: int = 0
    due_ms: int = 0
    #: When the pool last changed, and when the last cycle asked for the next.
    changed_ms: int = 0
    wake_ms: int = 0
    #: The position at which the next negotiation fell due. The first cycle to read that far is the negotiation.
    due_position: int = 0
    #: Where the schedd last had a new job for the negotiator.
    asked_position: int = 0

    @property
    def is_due(self) -> bool:
        return self.due_position > 0

    def retry_ms(self, now_ms: int) -> float:
        """When to negotiate again if nothing happens: the longer the pool has been quiet, the later."""
        interval_ms, quiet_ms = self.interval_ms or _DEFAULT_INTERVAL_MS, now_ms - self.changed_ms
        return now_ms + interval_ms * (1 + quiet_ms // (16 * interval_ms)) if quiet_ms < _PATIENCE_MS else math.inf

    def first_after(self, now_ms: int, seconds: float) -> float:
        """When the first negotiation falls that is at least that long after this one."""
        if seconds == math.inf or not self.interval_ms:
            return now_ms + 1000 * seconds
        return now_ms + math.ceil(1000 * seconds / self.interval_ms) * self.interval_ms

    def update(self, fact: Fact) -> None:
        event = fact.event
        if self.due_ms < fact.time_ms < self.wake_ms and self.interval_ms and not self.due_position:
            # HTCondor's timer has gone on firing, with nothing to do.
            self.last_ms = self.due_ms + (fact.time_ms - self.due_ms - 1) // self.interval_ms * self.interval_ms
            self.due_ms = self.last_ms + self.interval_ms
        if fact.jobs or type(event) not in (CycleCompleted, ClockTicked, LeaseRenewed):
            self.changed_ms = fact.time_ms
        if type(event) is CycleCompleted:
            self.wake_ms = 0 if event.shadow else event.wake_ms or FOREVER
            if 0 < self.due_position <= event.read and not event.shadow:
                self._negotiated(fact.time_ms, event.read)
        elif type(event) is JobSubmitted or type(event) is JobReleased:
            self.due_ms, self.asked_position = min(self.due_ms, self.last_ms + self.rest_ms), fact.position
        elif type(event) is PoolConfigured:
            self._configure(event.knobs)
        elif type(event) is LeaseRenewed and not self.is_configured:
            # Only live actors have leases, and their users should not wait a minute unless they have asked to.
            self.interval_ms = self.rest_ms = self.due_ms = 0
        if not self.due_position and fact.time_ms >= self.due_ms:
            self.due_position = fact.position

    def _negotiated(self, now_ms: int, read: int) -> None:
        pause_ms = self.rest_ms if self.asked_position > read else self.interval_ms
        self.last_ms, self.due_ms, self.due_position = now_ms, now_ms + pause_ms, 0
        self.has_negotiated = True

    def _configure(self, config: dict[str, str]) -> None:
        if config.get("NEGOTIATOR_INTERVAL") or config.get("NEGOTIATOR_CYCLE_DELAY"):
            try:
                self.interval_ms, self.rest_ms = read_pace(Knobs(config))
            except InputError:
                self.interval_ms = self.rest_ms = 0  # So that the next cycle negotiates, and reports the knob.
            self.is_configured, self.due_ms = True, min(self.due_ms, self.last_ms + self.interval_ms)


def read_pace(knobs: Knobs) -> tuple[int, int]:
    """The interval and the least time between negotiations, in milliseconds. An interval of 0 sets no pace."""
    interval = knobs.number("NEGOTIATOR_INTERVAL")
    rest = max(knobs.number("NEGOTIATOR_CYCLE_DELAY"), knobs.number("NEGOTIATOR_MIN_INTERVAL")) if interval else 0
    return round(1000 * max(interval, rest)), round(1000 * rest)
