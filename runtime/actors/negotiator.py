"""The negotiator: it decides when a cycle is due. A live one also runs the cycles while it has the lease."""

from matchlog.events.model import FOREVER
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.state import PoolState
from matchlog.events.types import PolicyChosen
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.actors.log_clock import LogClock
from matchlog.runtime.actors.step import Step
from matchlog.runtime.loader.policy import NamedPolicy


def cycle_due_ms(state: PoolState) -> int | None:
    """When the next cycle is wanted: now if a job waits and the pool has changed, else when the policy asked."""
    if state.changed_position > state.read_position and state.idle._jobs:  # noqa: SLF001 (a call to __len__ is slow)
        return state.now_ms
    return state.wake_ms


_FIRST_RETRY_MS, _LONGEST_RETRY_MS = 1_000, 60_000


class CycleTimer:
    """Says when to run a cycle, while the log says that `holder` has the negotiator's lease.

    It needs no clock to be safe. A change of holder counts as a decision, so the fold refuses any cycle that was
    planned before it, and a negotiator that has read past it knows to stand by.
    """

    def __init__(self, state: PoolState, holder: str, interval_ms: int = 0) -> None:
        #: Run a cycle at the next step, even if none is due.
        self.wants_cycle = False
        #: How many cycles in a row have failed.
        self.failures = 0
        self._state = state
        self._holder = holder
        self._interval_ms = interval_ms
        self._earliest_ms = 0
        self._retry_ms = FOREVER
        self._clock = LogClock(state)

    def step(self, policy: PolicyChosen, now_ms: int) -> Step | None:
        """None if a cycle is to run now. Call `on_cycle` when it has."""
        state = self._state
        lease = state.leases.get(NEGOTIATOR)
        if lease is None or lease.holder != self._holder:
            return Step()
        if state.policy != policy:
            return Step([policy])
        self._clock.sync(now_ms)
        due_ms = cycle_due_ms(state)
        if self.wants_cycle or now_ms >= self._retry_ms or (due_ms is not None and due_ms <= state.now_ms):
            return None if now_ms >= self._earliest_ms else Step(wake_ms=self._earliest_ms)
        tick = self._clock.tick_at(due_ms, now_ms)
        return Step(tick.events, min(tick.wake_ms, self._retry_ms))

    def on_cycle(self, now_ms: int, *, failed: bool) -> None:
        self.wants_cycle = False
        self.failures = self.failures + 1 if failed else 0
        self._earliest_ms = now_ms + self._interval_ms
        self._retry_ms = now_ms + self._pause_ms() if failed else FOREVER

    def pause(self, now_ms: int) -> None:
        """After a failed cycle, let no change of the pool bring the next try forward."""
        self._earliest_ms = self._retry_ms = now_ms + self._pause_ms()

    def _pause_ms(self) -> int:
        return min(_FIRST_RETRY_MS << (self.failures - 1), _LONGEST_RETRY_MS)


class Negotiator:
    """Runs each cycle in the step in which it is due. A `LeaseHolder` keeps its lease."""

    def __init__(
        self, runner: PolicyRunner, holder: str, policy: NamedPolicy, seed: int = 0, interval_ms: int = 0
    ) -> None:
        self.timer = CycleTimer(runner.state, holder, interval_ms)
        #: Replace it to swap the policy.
        self.policy = policy
        #: What the policy raised in the last step, if it did.
        self.error: Exception | None = None
        self._runner = runner
        self._seed = seed

    def step(self, now_ms: int) -> Step:
        self.error = None
        if step := self.timer.step(self.policy.chosen(self._seed), now_ms):
            return step
        result = self._runner.run(self.policy.function)
        self.error = result.error
        self.timer.on_cycle(now_ms, failed=self.error is not None)
        return Step([result.event])
