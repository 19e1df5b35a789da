"""What a driver and an actor promise each other.

The driver folds the log into the actor's state, and calls `step` when the state has changed or the actor asked to be
woken. It carries out the orders, appends the events as one batch, and does not call `step` again until it has folded
that batch. So an actor always reads its own writes, and needs no record of what it has already said.

`now_ms` is on a monotonic clock, which means nothing to any other host.

What a startd tells its executor, and what it hears back.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Protocol

from msgspec import Struct

from matchlog.events.model import FOREVER, IDLE, Job, Status, Value
from matchlog.events.types import Event


class Run(Value, frozen=True):
    """One process or coroutine: a job, or one member of a gang, for one attempt."""

    job: Job
    machine: str
    rank: int
    #: How many runs the attempt has, on all of its machines.
    size: int
    cpus: int
    #: The ids of the devices that are this run's alone, by resource.
    devices: dict[str, tuple[str, ...]] = {}

    @property
    def key(self) -> str:
        return f"{self.job.position}/{self.job.attempt}/{self.rank}"


class Start(Value, frozen=True):
    run: Run


class Stop(Value, frozen=True):
    """Ask a run to end, and after a while make it."""

    key: str
    #: What will become of the job, which chooses the signal.
    fate: Status = IDLE


class KeepAlive(Value, frozen=True):
    """Runs may go on until then. After it the executor ends them at once, whatever has become of the startd."""

    until_ms: int


Order = Start | Stop | KeepAlive


class Cause(Enum):
    EXITED = "exited"
    STOPPED = "stopped"
    #: Ended by the executor for no fault of its own, as when the lease runs out.
    LOST = "lost"
    #: Its command, folder, files or account would not do. That says nothing against the machine.
    JOB_FAULT = "job_fault"
    #: The machine could not start it, as when it cannot fork. The job is tried elsewhere.
    MACHINE_FAULT = "machine_fault"


class Ending(Value, frozen=True):
    """Nothing of a run is left. Every `Start` gets exactly one."""

    key: str
    cause: Cause
    exit_code: int = 0
    signal: int = 0
    reason: str = ""
    #: With `JOB_FAULT`, hold the job with this `HoldReasonCode` and subcode, which is an errno, rather than fail it.
    hold_code: int = 0
    hold_subcode: int = 0


class Step(Struct, frozen=True):
    events: Sequence[Event] = ()
    #: When to step again even if nothing changes.
    wake_ms: int = FOREVER
    #: For a startd's executor.
    orders: Sequence[Order] = ()


class Actor(Protocol):
    def step(self, now_ms: int) -> Step: ...
