"""A client's handle on one job."""

from typing import TYPE_CHECKING, Any

from matchlog.events.model import Job, Status
from matchlog.runtime.calls.values import JobReference
from matchlog.runtime.live.outcome import Outcome, result_of
from matchlog.units import Duration

if TYPE_CHECKING:
    from matchlog.runtime.live.client import Client


class RemoteJob(JobReference):
    """Its methods block, and read the log each time. To change the job, give its `id` to the client."""

    def __init__(self, client: "Client", job_id: str, result_type: Any = Any) -> None:
        self.id = job_id
        self._client = client
        self._result_type = result_type

    @property
    def job(self) -> Job:
        """The log's newest record of the job."""
        return self._client.record(self.id)

    @property
    def status(self) -> Status:
        return self.job.status

    def wait(self, timeout: Duration | None = None) -> Outcome:
        """Wait until it has completed or been removed. Raises `StillRunning` at the time-out."""
        return self._client.wait(self.id, timeout=timeout)[0]

    def result(self, as_type: Any = None, *, timeout: Duration | None = None) -> Any:
        """Wait, and return what its function returned, as the annotated type or as `as_type`. Raises `JobFailed`."""
        self.wait(timeout)
        job = self.job
        ancestor = self._client.record(job.failed_ancestor) if job.failed_ancestor else None
        return result_of(job, as_type or self._result_type, ancestor)

    def __repr__(self) -> str:
        return f"<job {self.id}>"
