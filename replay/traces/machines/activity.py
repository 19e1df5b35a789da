"""When a trace's jobs really ran and waited, in order of time. Only the jobs that have not yet ended are held."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from matchlog.events.model import FOREVER, host_of
from matchlog.replay.traces.assembly.sorted_jobs import RecordedRun, TraceJob


class RunChange(NamedTuple):
    time_ms: int
    #: +1 for a start, and -1 for an end.
    sign: int
    tie_breaker: tuple[int, int]
    #: Empty if it is unknown. None for an earlier run on an unknown host, which casts no doubt on the others' hosts.
    host: str | None
    run: RecordedRun
    job: TraceJob


def run_changes(jobs: Iterable[TraceJob]) -> Iterator[RunChange]:
    """Each run's start and end. A job with no recorded start is taken to start at once."""
    pending: list[RunChange] = []
    for order, job in enumerate(jobs):
        while pending and pending[0].time_ms < job.submit_ms:
            yield heappop(pending)
        runs = job.recorded_runs() or [RecordedRun(job.submit_ms, job.submit_ms + job.run_ms, job.recorded_machine)]
        for index, run in enumerate(runs):
            host = "" if job.request.members else host_of(run.machine)
            known = host if host or run is runs[-1] else None
            heappush(pending, RunChange(run.start_ms, 1, (order, index), known, run, job))
            heappush(pending, RunChange(max(run.end_ms, run.start_ms + 1), -1, (order, index), known, run, job))
    while pending:
        yield heappop(pending)


def peaks(changes: Iterable[RunChange], places: Callable[[RunChange], Iterable[str]]) -> dict[str, Counter[str]]:
    """The most of each resource that was in use at once in each place. A run counts in all of its `places`."""
    used = defaultdict[str, Counter[str]](Counter)
    most = defaultdict[str, Counter[str]](Counter)
    for change in changes:
        amounts = {name: amount for name, amount in change.job.request.resources.items() if name != "disk"}
        amounts["cpus"] = change.job.request.cpus
        for place in places(change):
            now, peak = used[place], most[place]
            for name, amount in amounts.items():
                now[name] += change.sign * amount
                if now[name] > peak[name]:
                    peak[name] = now[name]
    return most


def waits(job: TraceJob, startup_ms: int) -> Iterator[tuple[int, int]]:
    """From when until when the job is known to have waited for a match: not on hold, and not before it existed."""
    since_ms = job.submit_ms if job.factory is None or job.factory.max_materialize == FOREVER else FOREVER
    for run in job.recorded_runs():
        for time_ms, _ in job.actions:
            if since_ms < time_ms <= run.start_ms:
                since_ms = time_ms
        if since_ms < run.start_ms - startup_ms:
            yield since_ms, run.start_ms - startup_ms
        since_ms = run.end_ms if run.is_evicted else FOREVER
