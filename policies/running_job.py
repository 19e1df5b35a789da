"""A running job as a policy sees it. The pool's own record has no clock, so it cannot tell how long the job has run."""

from msgspec.structs import astuple

from matchlog.events.model import RUNNING, STOPPING, Job

_JOB_FIELDS = len(Job.__struct_fields__)


class RunningJob(Job, frozen=True):
    """It is equal to the record that it was made from."""

    now_ms: int = 0

    @property
    def attained(self) -> float:
        return (self.counters.wall_ms + self.now_ms - self.started_ms) / 1000

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Job) or self.position != other.position:
            return False
        return astuple(self)[:_JOB_FIELDS] == astuple(other)[:_JOB_FIELDS]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.position


def as_of(job: Job, now_ms: int) -> Job:
    """The job, with its present run counted in `attained`."""
    is_running = job.status is RUNNING or job.status is STOPPING
    return RunningJob(*astuple(job)[:_JOB_FIELDS], now_ms) if is_running else job  # type: ignore[call-arg]
