"""The orders that a startd gives its executor, and the endings that the executor reports."""

from enum import Enum

from matchlog.events.model import IDLE, Job, Result, Status, Value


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
    """Begin a run."""

    run: Run


class Stop(Value, frozen=True):
    """Ask a run to end, and kill it if it has not ended after a grace period."""

    key: str
    #: What will become of the job, which chooses the signal.
    fate: Status = IDLE


class KeepAlive(Value, frozen=True):
    """The lease has been renewed. When it ends, the executor must kill every run without waiting for an order."""

    #: On the clock of `time.monotonic`.
    until_ms: int


Order = Start | Stop | KeepAlive


class Forget(Value, frozen=True):
    """The log no longer has this run, so no later startd needs to hear of it. Only a watchdog is told."""

    key: str


class Wait(Value, frozen=True, tag=True):
    """A function has begun to wait for other jobs, or has stopped."""

    awaited: tuple[str, ...]
    is_over: bool = False


class Cause(Enum):
    """Why a run ended."""

    #: By itself, with any exit code or signal.
    EXITED = "exited"
    #: After a `Stop`.
    STOPPED = "stopped"
    #: Past its time limit, however it ended.
    TIMED_OUT = "timed_out"
    #: Ended by the executor for no fault of its own, as when the lease runs out.
    LOST = "lost"
    #: Its command, folder, files or account could not be used. The job fails or is held.
    JOB_FAULT = "job_fault"
    #: The machine could not start it, as when it cannot fork. The job is tried elsewhere.
    MACHINE_FAULT = "machine_fault"


class Ending(Value, frozen=True, tag=True):
    """A run is over, and none of its processes is left. Every `Start` gets exactly one."""

    key: str
    cause: Cause
    exit_code: int = 0
    signal: int = 0
    reason: str = ""
    #: With `JOB_FAULT`, hold the job with this `HoldReasonCode` and subcode, which is an errno, rather than fail it.
    hold_code: int = 0
    hold_subcode: int = 0
    #: When it ended, on the clock of `time.monotonic`. By default, when it is reported.
    ended_ms: int | None = None
    #: What a call returned or raised.
    result: Result | None = None


class Adopted(Value, frozen=True):
    """A run that an earlier startd began, as its watchdog reports it. If it has no `ending` yet, one will follow."""

    key: str
    started_ms: int
    devices: dict[str, tuple[str, ...]]
    ending: Ending | None
