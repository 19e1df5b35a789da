"""A trace's jobs as rows, under the names that `replay` reads. Times are in seconds."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from matchlog.events.model import FOREVER
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs

Row = dict[str, Any]


def as_row(job: TraceJob) -> Row:
    request, wait_ms = job.request, job.recorded_wait_ms
    labels = {"application": request.application, "queue": request.queue}
    return {
        "id": request.id,
        "owner": request.owner,
        "group": request.group,
        "submit": job.submit_ms / 1000,
        "start": None if wait_ms is None else (job.submit_ms + wait_ms) / 1000,
        "run": job.run_ms / 1000,
        "estimate": request.estimate_ms / 1000 if request.estimate_ms < FOREVER else None,
        "priority": request.priority,
        "cpus": request.cpus,
        **request.resources,
        **{name: label for name, label in labels.items() if label},
        **{f"extra.{name}": value for name, value in request.extra.items()},
    }


def not_in_row(job: TraceJob, machines: int) -> list[str]:
    """What changes how the job runs in a pool of that many machines, and has no column."""
    request = job.request
    parts = {
        "ClassAds": request.attrs or job.periodic,
        "gangs": request.members,
        "jobs' freedom to span machines": request.spread and request.cpus > 1 and machines > 1,
        "dependencies": job.node or request.after,
        "late materialization": job.factory,
        "holds and retries": job.actions or job.earlier_runs,
        "time limits": min(request.time_limit_ms, request.deadline_ms) < FOREVER or request.not_before_ms,
    }
    return [name for name, part in parts.items() if part]


def keep_jobs(trace: Trace, keeps: Callable[[Row], object]) -> None:
    """Those that are kept have no recorded start, since the recorded pool had the others too."""
    jobs, background, dags = SortedJobs(), 0, dict[str, object]()
    for job in trace:
        is_kept = keeps(as_row(job))
        if dags.setdefault(job.node.dag, is_kept) if job.node else is_kept:
            jobs.add(replace(job, recorded_wait_ms=None))
            background += job.is_background
    trace.jobs, trace.background_jobs = jobs, background
