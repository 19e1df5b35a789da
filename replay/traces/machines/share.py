"""Infers the cores that a trace had at each time, where its jobs were only part of a pool's work.

Any scheduler starts some job if there is room for each that waits. So while jobs waited, the trace had fewer free
cores than the widest of them needs.
"""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from matchlog.events.model import FOREVER
from matchlog.replay.traces.machines.activity import waits
from matchlog.replay.traces.machines.timeline import Period
from matchlog.replay.traces.trace import Trace

_USED, _WAITING = range(2)
#: When, which of those it changes, by how many cores, and +1 or -1.
_Step = tuple[int, int, int, int]


class _Level(NamedTuple):
    """The recording from this time until the next change."""

    time_ms: int
    used: int
    #: How many jobs wait, and the cores of the widest.
    waiting: int
    widest: int


def unexplained_part(trace: Trace, cpus: int, patience_ms: int) -> float:
    """The part of the recorded waiting that was past `patience_ms` while that many cores had room for any job."""
    startup_ms = trace.startup_ms or 0
    waited_ms = longest_ms = 0
    for job in trace:
        for start_ms, end_ms in waits(job, startup_ms):
            waited_ms, longest_ms = waited_ms + end_ms - start_ms, max(longest_ms, end_ms - start_ms)
    if longest_ms <= patience_ms:
        return 0
    unexplained_ms = sum(
        level.waiting * (following.time_ms - level.time_ms)
        for level, following in pairwise(_levels(_steps(trace, patience_ms)))
        if level.used + level.widest <= cpus
    )
    return unexplained_ms / waited_ms


def periods(trace: Trace, lead_ms: int) -> tuple[Period, ...]:
    """The share at each time, `lead_ms` early. While no job waits, it is the most that is used until one does."""
    sizes: list[tuple[int, int]] = []
    peak = 0
    for has_queue, group in groupby(_levels(_steps(trace, 0)), lambda level: level.waiting > 0):
        levels = list(group)
        peak = max(peak, *(level.used for level in levels))
        if has_queue:
            sizes += ((level.time_ms, level.used + level.widest - 1) for level in levels)
        else:
            sizes.append((levels[0].time_ms, max(level.used for level in levels)))
    sizes[0] = 0, sizes[0][1]
    sizes[-1] = sizes[-1][0], max(sizes[-1][1], *(job.request.cpus for job in trace))  # No job may be stranded.
    runs = groupby(sizes, lambda size: min(size[1], peak))
    changes = {max(next(same)[0] - lead_ms, 0): cpus for cpus, same in runs}
    return tuple(Period(start, end, cpus=changes[start]) for start, end in pairwise([*changes, FOREVER]))


def _steps(trace: Trace, patience_ms: int) -> Iterator[_Step]:
    """A job holds its cores from its match, and counts as waiting once it has done so for `patience_ms`."""
    startup_ms = trace.startup_ms or 0
    pending: list[_Step] = []
    for job in trace:
        while pending and pending[0][0] < job.submit_ms:
            yield heappop(pending)
        spans = [(_USED, max(run.start_ms - startup_ms, job.submit_ms), run.end_ms) for run in job.recorded_runs()]
        spans += ((_WAITING, start_ms + patience_ms, end_ms) for start_ms, end_ms in waits(job, startup_ms))
        for what, start_ms, end_ms in spans:
            if start_ms < end_ms:
                heappush(pending, (start_ms, what, job.request.cpus, 1))
                heappush(pending, (end_ms, what, job.request.cpus, -1))
    yield from sorted(pending)


def _levels(steps: Iterator[_Step]) -> Iterator[_Level]:
    used, widths = 0, Counter[int]()
    for time_ms, at_once in groupby(steps, itemgetter(0)):
        for _, what, cpus, sign in at_once:
            if what == _USED:
                used += sign * cpus
            else:
                widths[cpus] += sign
        widths = +widths
        yield _Level(time_ms, used, widths.total(), max(widths, default=0))
