"""Draws how long jobs will run, from the latest runs of the jobs that are most like them.

A job belongs to four sets, each wider than the last: its cluster, its owner's jobs of the same size and estimate, its
owner's jobs, and the pool's. It takes a run from one of them, and the fewer runs a set has, the likelier it is to pass
on to the next. What it takes joins those sets for the rest of that future, so jobs that are alike are long or short
together. This is a hierarchical Pólya urn.
"""

from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from random import Random

from matchlog.events.model import FOREVER, JobRequest
from matchlog.replay.traces import TraceJob

#: For each set, narrowest first: how many of its latest runs count, and how many runs the next set weighs as.
_LATEST = (50, 4, 12, 1000)
_NEXT_SET_WEIGHT = (1.0, 2.0, 4.0, 1.0)
#: A pool does not go on just as it has. In each future all runs are longer or shorter by one factor, whose logarithm
#: has this standard deviation.
_DRIFT = 0.15
#: With no run and no estimate to go by, any order of magnitude from a minute to a day is as likely as another.
_SHORTEST_MS, _LONGEST_MS = 60_000, 86_400_000
#: Far past any horizon, and still a time that a log can hold.
_ENDLESS_MS = FOREVER // 4

#: For each set, its runs in order of length. Those of jobs with an estimate are fractions of it.
_Runs = dict[Hashable, list[float]]


class PastRuns:
    def __init__(self, ended: Iterable[TraceJob]) -> None:
        """`ended` is in the order in which the jobs ended."""
        latest = defaultdict[Hashable, deque[float]](deque)
        for job in ended:
            for key, most in zip(_sets_of(job.request), _LATEST, strict=True):
                latest[key].append(job.run_ms / _unit_ms(job.request))
                if len(latest[key]) > most:
                    latest[key].popleft()
        self.runs: _Runs = {key: sorted(runs) for key, runs in latest.items()}


class RunTimes:
    """The run times of one future.

    Draw those of the running jobs first, oldest first. Each then counts for the younger ones, which corrects for the
    long runs that have not ended yet, as the Kaplan-Meier estimate does.
    """

    def __init__(self, past: PastRuns, random: Random) -> None:
        self._past = past.runs
        self._random = random
        self._own: _Runs = {}
        self._drift = random.lognormvariate(0, _DRIFT)

    def draw_ms(self, job: JobRequest, age_ms: int = 0) -> int:
        """The whole length of a run that has lasted `age_ms` so far."""
        unit_ms, passed = _unit_ms(job), []
        for key, weight in zip(_sets_of(job), _NEXT_SET_WEIGHT, strict=True):
            passed.append(runs := self._runs_of(key))
            first = bisect_right(runs, age_ms / unit_ms)
            if (index := first + int(self._random.random() * (len(runs) - first + weight))) < len(runs):
                run = runs[index]
                break
        else:
            run = self._guess_ms(job, age_ms) / unit_ms
        for runs in passed:
            insort(runs, run)
        return self._drifted_ms(job, run * unit_ms, age_ms)

    def repeated_ms(self, job: TraceJob) -> int:
        """The run time of a later job like that one of the past, which may not have ended."""
        return self._drifted_ms(job.request, job.run_ms, 0) if job.run_ms else self.draw_ms(job.request)

    def _drifted_ms(self, job: JobRequest, run_ms: float, age_ms: int) -> int:
        """A run that is within its estimate stays so, and one that its estimate ended does not change."""
        if run_ms != job.estimate_ms:
            most_ms = job.estimate_ms if run_ms < job.estimate_ms else FOREVER
            run_ms = min(age_ms + (run_ms - age_ms) * self._drift, most_ms)
        return max(round(min(run_ms, _ENDLESS_MS)), age_ms + 1)

    def _runs_of(self, key: Hashable) -> list[float]:
        if key not in self._own:
            self._own[key] = [*self._past.get(key, ())]
        return self._own[key]

    def _guess_ms(self, job: JobRequest, age_ms: int) -> float:
        if age_ms < job.estimate_ms < FOREVER:
            return self._random.uniform(age_ms, job.estimate_ms)
        if age_ms:
            return age_ms / (1 - self._random.random())  # It is as likely to be at one point of its run as another.
        return float(_SHORTEST_MS * (_LONGEST_MS / _SHORTEST_MS) ** self._random.random())


def _sets_of(job: JobRequest) -> tuple[Hashable, ...]:
    has_estimate = job.estimate_ms < FOREVER
    cluster = job.id.rpartition("#")[2].rpartition(".")[0] or job.id
    # A call's resources name its function. A job's disk follows the size of its inputs.
    size = job.cpus, job.estimate_ms, frozenset(item for item in job.resources.items() if item[0] != "disk")
    return (job.owner, has_estimate, cluster), (job.owner, size), (job.owner, has_estimate), has_estimate


def _unit_ms(job: JobRequest) -> int:
    return job.estimate_ms if job.estimate_ms < FOREVER else 1
