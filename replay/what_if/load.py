"""A multiple of a workload: over the same time, each user submits that many times as much.

Arrivals keep their times, so the days' rhythm and the machines that come and go stay in step with them.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def scale(trace: Trace, load: float, jobs: SortedJobs) -> None:
    """Put copies of the trace's jobs, or an even sample of them, in `jobs`, and make those the trace's."""
    stride = 10 ** len(str(math.ceil(load) - 1))
    # A submission's jobs stay together, since each submission gets a cycle before the next arrives.
    for _, group in groupby(
        _with_copies(trace, load, trace.since_ms), key=lambda pair: (pair[0].submit_ms, pair[0].cluster)
    ):
        submission = list(group)
        for number in range(math.ceil(load)):
            for job in (job for job, copies in submission if number < copies):
                jobs.add(_copy(job, number, stride))
    trace.jobs = jobs
    trace.hold_commands = [
        replace(command, cluster=command.cluster and _renamed(command.cluster, number, stride))
        for command in trace.hold_commands
        for number in range(math.ceil(load) if command.cluster else 1)
    ]


def _with_copies(jobs: Iterable[TraceJob], load: float, since_ms: int) -> Iterator[tuple[TraceJob, int]]:
    """Each job, and how many of it there are to be. A DAG is copied or left out whole, and the past is as it was."""
    #: For each user and size, the part of a job that is still owed.
    owed: dict[tuple[str, int | None], float] = {}
    dags: dict[str, int] = {}

    def copies_of(user: str, size: int | None) -> int:
        # Each starts at another fraction, or all users with a single job would be rounded the same way.
        due = owed.get((user, size), (0.5 + len(owed) * _GOLDEN_RATIO) % 1) + load
        whole, owed[user, size] = divmod(due, 1)
        return int(whole)

    for job in jobs:
        if job.submit_ms < since_ms:
            copies = 1
        elif job.node is None:
            copies = copies_of(job.request.owner, job.request.cpus)
        elif (copies := dags.get(job.node.dag, -1)) < 0:
            copies = dags[job.node.dag] = copies_of(job.request.owner, None)
        yield job, copies


def _copy(job: TraceJob, number: int, stride: int) -> TraceJob:
    """Each copy is in a cluster of its own, and so has its own factory. It waits for its own copy of each parent."""
    name = _renamed(job.request.id, number, stride)
    node = job.node and replace(
        job.node,
        dag=f"{job.node.dag}~{number}",
        parents=tuple(_renamed(parent, number, stride) for parent in job.node.parents),
    )
    actions = tuple((time_ms, replace(action, job=name)) for time_ms, action in job.actions)
    return replace(job, request=replace(job.request, id=name), actions=actions, node=node)


def _renamed(job_id: str, number: int, stride: int) -> str:
    """`12.3` becomes `120.3`, `121.3` and so on, which keeps the order in which HTCondor takes a user's jobs."""
    schedd, mark, key = job_id.rpartition("#")
    cluster, dot, proc = key.partition(".")
    is_number = cluster.isascii() and cluster.isdecimal() and len(cluster) < 19 and cluster == str(int(cluster))
    return f"{schedd}{mark}{int(cluster) * stride + number if is_number else f'{cluster}~{number}'}{dot}{proc}"
