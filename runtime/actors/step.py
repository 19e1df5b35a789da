"""The contract between a live actor and its driver.

The driver folds the log into the actor's state, and calls `step` when the state has changed or the actor asked to be
woken. It carries out the orders, appends the events as one batch, and does not call `step` again until it has folded
that batch. So an actor always reads its own writes, and need not remember what it has appended.

`now_ms` is on a monotonic clock, which means nothing to any other host.
"""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from matchlog.events.model import FOREVER
from matchlog.events.types import Event
from matchlog.runtime.actors.orders import Forget, Order


class Step(Struct, frozen=True):
    events: Sequence[Event] = ()
    #: When to step again even if nothing changes.
    wake_ms: int = FOREVER
    #: For a startd's executor.
    orders: Sequence[Order | Forget] = ()


class Actor(Protocol):
    def step(self, now_ms: int) -> Step: ...
