"""What runs a startd's jobs: processes under a watchdog, coroutines of the host program, or a user's own executor."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from matchlog.runtime.actors.orders import Ending, Order

if TYPE_CHECKING:
    import trio

#: An executor calls this once for each run that it was told to start, in the pool's own thread.
Report = Callable[[Ending], None]


class Executor(Protocol):
    """Starts and stops the runs on one machine."""

    def obey(self, order: Order) -> None:
        """Carry out an order without blocking. A `KeepAlive` comes before the first `Start`."""


#: Makes a machine's executor. The nursery is for its tasks, and is cancelled when the machine leaves the pool.
ExecutorFactory = Callable[["trio.Nursery", Report], Executor]
