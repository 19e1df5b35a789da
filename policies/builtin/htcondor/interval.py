"""When the negotiator runs: every NEGOTIATOR_INTERVAL, and sooner when the schedd has new jobs for it."""

import math
from contextlib import suppress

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
from matchlog.policies.builtin.htcondor.chance import chance
from matchlog.policies.builtin.htcondor.submitter_ads import SubmitterAds
from matchlog.policies.history import Fold

_DEFAULT_INTERVAL_MS = 60_000
#: After this long with no change in the pool, stop asking for more negotiations.
_MAX_QUIET_MS = 30 * 86_400_000
_UNEVENTFUL = frozenset({CycleCompleted, ClockTicked, LeaseRenewed})
_NEW_JOBS = frozenset({JobSubmitted, JobReleased})


class NegotiationTimer(Fold):
    """The negotiator's timer, as the log has set it."""

    interval_ms: int = _DEFAULT_INTERVAL_MS
    #: The least time between negotiations.
    cycle_delay_ms: int = 20_000
    is_configured: bool = False
    has_negotiated: bool = False
    last_ms: int = 0
    due_ms: int = 0
    #: When the pool last changed, and when the last cycle asked for the next.
    changed_ms: int = 0
    wake_ms: int = 0
    #: The position at which a negotiation became due, or 0. The first cycle that reads that far negotiates.
    due_position: int = 0
    #: The position at which the schedd last had a new job, and so would have sent a reschedule.
    reschedule_position: int = 0
    #: The times at which a schedd has yet to send one, since it must first count its jobs.
    reschedules_ms: list[int] = []
    #: None if the negotiator has no timer, and sees the queues themselves.
    submitter_ads: SubmitterAds | None = None

    @property
    def is_due(self) -> bool:
        return self.due_position > 0

    def retry_ms(self, now_ms: int) -> float:
        """When to negotiate again if nothing happens: the longer the pool has been quiet, the later."""
        interval_ms, quiet_ms = self.interval_ms or _DEFAULT_INTERVAL_MS, now_ms - self.changed_ms
        return now_ms + interval_ms * (1 + quiet_ms // (16 * interval_ms)) if quiet_ms < _MAX_QUIET_MS else math.inf

    def reschedules_after(self, now_ms: int) -> list[int]:
        """When the reschedules that are on their way would bring a negotiation, if there is one now."""
        return [max(asks_ms, now_ms + self.cycle_delay_ms) for asks_ms in self.reschedules_ms if asks_ms > now_ms]

    def first_after(self, now_ms: int, seconds: float) -> float:
        """The time of the first negotiation that is at least `seconds` after this one."""
        if seconds == math.inf or not self.interval_ms:
            return now_ms + 1000 * seconds
        return now_ms + math.ceil(1000 * seconds / self.interval_ms) * self.interval_ms

    def update(self, fact: Fact) -> None:
        event = fact.event
        if self.due_ms < fact.time_ms < self.wake_ms and self.interval_ms and not self.due_position:
            # Skip the cycles that HTCondor would have run meanwhile, with nothing to match.
            self.last_ms = self.due_ms + (fact.time_ms - self.due_ms - 1) // self.interval_ms * self.interval_ms
            self.due_ms = self.last_ms + self.interval_ms
        if fact.jobs or type(event) not in _UNEVENTFUL:
            self.changed_ms = fact.time_ms
        if type(event) is CycleCompleted:
            self._complete_cycle(event, fact)
        elif self.submitter_ads is not None:
            if (asks_ms := self.submitter_ads.update(fact)) is not None:
                self._reschedule(asks_ms, fact)
        elif type(event) in _NEW_JOBS:
            self._reschedule(fact.time_ms, fact)
        if type(event) is PoolConfigured:
            self._configure(event.knobs)
            if self.interval_ms and not self.has_negotiated and (random := chance(Knobs(event.knobs), "phase")):
                self.last_ms = fact.time_ms - random.randrange(self.interval_ms)
                self.due_ms, self.due_position = self.last_ms + self.interval_ms, 0
        elif type(event) is LeaseRenewed and not self.is_configured:
            # A lease means a live pool, where jobs should not wait for the timer unless a knob sets it.
            self.interval_ms = self.cycle_delay_ms = self.due_ms = 0
            self.submitter_ads = None
        if not self.due_position and fact.time_ms >= self.due_ms:
            self.due_position = fact.position

    def _complete_cycle(self, cycle: CycleCompleted, fact: Fact) -> None:
        negotiates = 0 < self.due_position <= cycle.read and not cycle.shadow
        if self.submitter_ads is not None:
            if negotiates:
                self.submitter_ads.before_negotiation(fact)
            self.submitter_ads.update(fact)
        self.wake_ms = 0 if cycle.shadow else cycle.wake_ms or FOREVER
        if negotiates:
            self._negotiated(fact.time_ms, cycle.read)

    def _reschedule(self, asks_ms: int, fact: Fact) -> None:
        self.due_ms = min(self.due_ms, max(asks_ms, self.last_ms + self.cycle_delay_ms))
        if asks_ms == fact.time_ms:
            self.reschedule_position = fact.position
        elif asks_ms not in self.reschedules_ms:
            self.reschedules_ms.append(asks_ms)

    def _negotiated(self, now_ms: int, read: int) -> None:
        pause_ms = self.cycle_delay_ms if self.reschedule_position > read else self.interval_ms
        self.last_ms, self.due_position = now_ms, 0
        self.due_ms = min([now_ms + pause_ms, *self.reschedules_after(now_ms)])
        self.has_negotiated = True
        self.reschedules_ms = [asks_ms for asks_ms in self.reschedules_ms if asks_ms > now_ms]

    def _configure(self, config: dict[str, str]) -> None:
        if config.get("NEGOTIATOR_INTERVAL") or config.get("NEGOTIATOR_CYCLE_DELAY"):
            try:
                self.interval_ms, self.cycle_delay_ms = read_intervals(Knobs(config))
            except InputError:
                self.interval_ms = self.cycle_delay_ms = 0  # So that the next cycle negotiates, and reports the knob.
            self.is_configured, self.due_ms = True, min(self.due_ms, self.last_ms + self.interval_ms)
        with suppress(InputError):  # The next negotiation reports a bad value.
            ads = self.submitter_ads or SubmitterAds()
            self.submitter_ads = ads.configured(Knobs(config)) if self.interval_ms else None


def read_intervals(knobs: Knobs) -> tuple[int, int]:
    """The interval and the least time between negotiations, in milliseconds. An interval of 0 means no timer."""
    interval = knobs.number("NEGOTIATOR_INTERVAL")
    delay = max(knobs.number("NEGOTIATOR_CYCLE_DELAY"), knobs.number("NEGOTIATOR_MIN_INTERVAL")) if interval else 0
    return round(1000 * max(interval, delay)), round(1000 * delay)
