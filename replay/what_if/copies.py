"""Numbered copies of a trace's jobs, each under an id of its own."""

from collections.abc import Callable

from msgspec.structs import replace

from matchlog.replay.traces import TraceJob


def copy_of(job: TraceJob, number: int, name: Callable[[str, int], str]) -> TraceJob:
    """The copy is in a cluster of its own, and so has its own factory. It waits for its own copy of each parent.

    It has no recorded start, since the recorded pool never had this workload.
    """
    job_id = name(job.request.id, number)
    node = job.node and replace(
        job.node, dag=f"{job.node.dag}~{number}", parents=tuple(name(parent, number) for parent in job.node.parents)
    )
    actions = tuple((time_ms, replace(action, job=job_id)) for time_ms, action in job.actions)
    return replace(job, request=replace(job.request, id=job_id), actions=actions, node=node, recorded_wait_ms=None)


def renamed(job_id: str, number: int, renumber: Callable[[int], int]) -> str:
    """The id with its cluster renumbered. A cluster that is no number gets the copy's number after it, as `a~2`."""
    schedd, mark, key = job_id.rpartition("#")
    name, dot, proc = key.partition(".")
    cluster = cluster_number(job_id)
    return f"{schedd}{mark}{f'{name}~{number}' if cluster is None else renumber(cluster)}{dot}{proc}"


def cluster_number(job_id: str) -> int | None:
    name = job_id.rpartition("#")[2].partition(".")[0]
    return int(name) if name.isascii() and name.isdecimal() and len(name) < 19 and name == str(int(name)) else None
