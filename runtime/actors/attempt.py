"""What a live startd knows of one attempt's work on its machine, from its start until the log has its end."""

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import FOREVER, Job, Result
from matchlog.runtime.actors.orders import Cause, Ending, Run


def deadline_ms(job: Job, started_ms: int) -> int:
    """When a job that started then is stopped for passing its time limit."""
    return started_ms + job.time_limit_ms


class Attempt(Struct):
    job: Job
    #: The keys of all of its runs, and the runs that have not ended.
    keys: list[str]
    live: dict[str, Run]
    started_ms: int
    #: When the last of its runs ended, if the executor said.
    ended_ms: int | None = None
    is_stopping: bool = False
    is_overtime: bool = False
    #: The first of its runs to end badly. That is what the startd reports for the whole attempt.
    fault: Ending | None = None
    result: Result | None = None
    #: The ids that each of its function's waits is for, oldest wait first.
    waits: list[tuple[str, ...]] = []
    #: In a gang that ends with node 0: whether that has succeeded here, and when the other nodes are to be stopped.
    node_0_succeeded: bool = False
    gang_ends_ms: int = FOREVER

    @property
    def ends_with_node_0(self) -> bool:
        return self.job.attrs.get("parallelshutdownpolicy") == '"WAIT_FOR_NODE0"'

    @property
    def deadline_ms(self) -> int:
        return deadline_ms(self.job, self.started_ms)

    def on_ending(self, ending: Ending) -> None:
        run = self.live.pop(ending.key)
        self.result = self.result or ending.result
        if ending.ended_ms is not None:
            self.ended_ms = max(self.ended_ms or 0, ending.ended_ms)
            if self._has_outrun_limit(ending.cause, ending.ended_ms):
                ending = replace(ending, cause=Cause.TIMED_OUT)
        if self.ends_with_node_0:
            was_cut_off = ending.cause is Cause.STOPPED and self.node_0_succeeded
            if run.rank and (ending.cause is Cause.EXITED or was_cut_off):
                return  # As in HTCondor, node 0's exit alone is the job's result.
            if ending.cause is Cause.EXITED and not (ending.exit_code or ending.signal):
                self.node_0_succeeded = True
        if self.fault is None and (ending.cause is not Cause.EXITED or ending.exit_code or ending.signal):
            self.fault = ending

    def _has_outrun_limit(self, cause: Cause, ended_ms: int) -> bool:
        """A run can pass its limit while the startd is dead, or waits for the log."""
        was_wanted = self.is_overtime or not self.is_stopping
        return (cause is Cause.EXITED or (was_wanted and cause is Cause.STOPPED)) and ended_ms >= self.deadline_ms
