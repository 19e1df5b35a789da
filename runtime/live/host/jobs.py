"""A host program's jobs: it submits them, and finds them and their results, even after they have left the pool."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from matchlog.events.fold import Fact
from matchlog.events.model import Call, Job
from matchlog.events.types import Event, JobSubmitted
from matchlog.runtime.actors.orders import Run
from matchlog.runtime.executors.registry import Registry
from matchlog.runtime.live.host.job_handle import JobHandle, TrackedJob
from matchlog.runtime.live.host.job_index import JobIndex
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.host.submissions import SubmitQueue
from matchlog.runtime.live.host.tracker import Tracker
from matchlog.runtime.live.lookup import Submission, find_whole, results_for
from matchlog.runtime.live.outcome import has_ended


class HostJobs:
    def __init__(self, node: Node, registry: Registry) -> None:
        self._state = node.state
        self._registry = registry
        self.index = JobIndex(node)
        self._tracker = Tracker(node.state, self._new_handle)
        self.queue = SubmitQueue(node, self._tracker)
        node.observers.append(self._tracker.observe)

    async def submit(self, requests: Sequence[JobSubmitted]) -> list[JobHandle]:
        """A handle for each request: on its new job, or on the one that already has its key."""
        await self.queue.check(requests)
        submission, handles = Submission(requests), dict[str, JobHandle]()
        while submission.pending:
            if submission.needs_lookup:
                await self.index.look_up(submission.look_up)
            if submission.pending:
                facts, new = await self.queue.send(list(submission.pending.values()))
                submission.note(facts)
                handles |= {handle.id: handle for handle in new}
        while missing := [job_id for job_id in submission.ids if job_id not in handles]:
            for record in await self.index.look_up(partial(find_whole, ids=missing)):
                if not self._has_ended_since(record.job):
                    handles[record.job.id] = self._tracker.handle(record.job, record.time_ms)
        return [handles[job_id] for job_id in submission.ids]

    def _has_ended_since(self, job: Job) -> bool:
        return not has_ended(job) and job.position <= self._state.position and job.id not in self._state.jobs

    def handle(self, job_id: str) -> JobHandle:
        """This blocks while it reads the index, unless the job is in the pool."""
        if job := self._state.jobs.get(job_id):
            return self._tracker.handle(job, self._state.now_ms)
        (record,) = self.index.look_up_here(partial(find_whole, ids=[job_id]))
        return self._tracker.handle(record.job, record.time_ms)

    def _new_handle(self, job: Job) -> tuple[TrackedJob, JobHandle]:
        tracked = TrackedJob(job, self._registry.result_type(job.task.name) if isinstance(job.task, Call) else Any)
        return tracked, JobHandle(tracked, self)

    # For handles

    async def send(self, events: Sequence[Event]) -> list[Fact]:
        return (await self.queue.send(events))[0]

    async def record(self, job_id: str) -> Job:
        return (await self.index.look_up(partial(find_whole, ids=[job_id])))[0].job

    # For the executor of calls

    async def read(self, job: Job, ids: list[str]) -> dict[str, str]:
        return await self.index.look_up(partial(results_for, job=job, ids=ids))

    def keep(self, run: Run, value: object, error: Exception | None) -> None:
        self._tracker.keep(run, value, error)
