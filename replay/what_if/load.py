"""A multiple of a workload: over the same time, each user submits that many times as much.

Arrivals keep their times, so the days' rhythm and the machines that come and go stay in step with them.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs
from matchlog.replay.what_if.copies import copy_of, renamed

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def scale(trace: Trace, load: float) -> None:
    """Replace the trace's jobs with copies of them, or with an even sample."""
    jobs, background, stride = SortedJobs(), 0, 10 ** len(str(math.ceil(load) - 1))

    def name(job_id: str, number: int) -> str:
        """`12.3` becomes `120.3`, `121.3` and so on, which keeps the order in which HTCondor takes a user's jobs."""
        return renamed(job_id, number, lambda cluster: cluster * stride + number)

    # A submission's jobs stay together, since each submission gets a cycle before the next arrives.
    for _, group in groupby(
        _with_copies(trace, load, trace.since_ms), key=lambda pair: (pair[0].submit_ms, pair[0].cluster)
    ):
        submission = list(group)
        for number in range(math.ceil(load)):
            for job in (job for job, copies in submission if number < copies):
                jobs.add(copy_of(job, number, name))
                background += job.is_background
    trace.jobs, trace.background_jobs = jobs, background
    trace.hold_commands = [
        replace(command, cluster=command.cluster and name(command.cluster, number))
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
