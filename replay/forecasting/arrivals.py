"""Draws the jobs that arrive after the moment, by repeating stretches of the past: a block bootstrap."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from operator import attrgetter
from random import Random

from msgspec.structs import replace

from matchlog.events.ads.convert import job_id, split_job_id
from matchlog.events.model import FOREVER
from matchlog.replay.forecasting.run_times import RunTimes
from matchlog.replay.traces import TraceJob

_DAY_MS = 86_400_000
_MOST_DAYS = 28
#: A past of under two days is drawn in stretches of this part of it.
_STRETCHES = 4
#: Arrivals go on for at most this many times as long as the past that shows them.
_MOST_SPANS = 10
#: Later clusters are numbered from here, which puts each behind its owner's earlier ones, as in HTCondor.
_FIRST_CLUSTER = 10**15
#: A dumped ad has these, and a new job gets its own from the log.
_IDENTITY = ("clusterid", "procid", "qdate", "jobstatus", "enteredcurrentstatus")

_submit_ms = attrgetter("submit_ms")


class PastArrivals:
    def __init__(self, jobs: Sequence[TraceJob], since_ms: int, now_ms: int) -> None:
        """`jobs` are in order of submission. They are all there are after `since_ms`."""
        self._now_ms = now_ms
        self._span_ms = now_ms - since_ms
        self._jobs = jobs[bisect_left(jobs, max(since_ms + 1, now_ms - _MOST_DAYS * _DAY_MS), key=_submit_ms) :]

    def draw(self, random: Random, run_times: RunTimes) -> Iterator[TraceJob]:
        """The arrivals of one future, in order."""
        clusters = count(_FIRST_CLUSTER)
        for shift_ms, jobs in self._stretches(random):
            for _, alike in groupby(jobs, attrgetter("submit_ms", "cluster")):
                cluster = next(clusters)
                for proc, job in enumerate(alike):
                    yield _repeated(job, shift_ms, f"{cluster}.{proc}", run_times)

    def _stretches(self, random: Random) -> Iterator[tuple[int, Sequence[TraceJob]]]:
        """Each stretch's jobs, and how much later they come again. Whole days keep their time of day."""
        if not self._jobs:
            return
        now_ms, span_ms, days = self._now_ms, self._span_ms, min(self._span_ms // _DAY_MS, _MOST_DAYS)
        length_ms = _DAY_MS if days > 1 else span_ms // _STRETCHES + 1
        # The moment is as likely to be at one point of the workload as another, so a short past promises little.
        until_ms = now_ms + round(span_ms * min(1 / (1 - random.random()) - 1, _MOST_SPANS))
        for from_ms in range(now_ms + 1, until_ms, length_ms):
            back_ms = _DAY_MS * random.randint(1, days) if days > 1 else length_ms * random.randint(1, _STRETCHES)
            start_ms = now_ms + 1 - back_ms
            ends_ms = start_ms, start_ms + min(length_ms, until_ms - from_ms)
            first, last = (bisect_left(self._jobs, time_ms, key=_submit_ms) for time_ms in ends_ms)
            yield from_ms - start_ms, self._jobs[first:last]


def _repeated(job: TraceJob, shift_ms: int, key: str, run_times: RunTimes) -> TraceJob:
    request, attrs = job.request, job.request.attrs
    if not attrs.keys().isdisjoint(_IDENTITY):
        attrs = {name: text for name, text in attrs.items() if name not in _IDENTITY}
    again = replace(
        request, id=job_id(split_job_id(request.id)[0], key), attrs=attrs, after=(), key="", not_before_ms=0,
        deadline_ms=FOREVER,
    )  # fmt: skip
    return TraceJob(job.submit_ms + shift_ms, run_times.repeated_ms(job), again)
