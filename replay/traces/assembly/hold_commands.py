"""Finds the `condor_hold` commands that named a user or a cluster, from the holds that they left on single jobs."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import FOREVER
from matchlog.events.types import JobHeld
from matchlog.replay.traces.assembly.sorted_jobs import HoldCommand, TraceJob
from matchlog.replay.traces.record import UserHold

#: One command's events are at most this far apart, since a running job is logged only once it has stopped.
_SAME_COMMAND_MS = 2000


class _Burst(Struct):
    """Holds of one owner's jobs in one schedd that began together, and ended together."""

    start_ms: int
    holds: dict[str, UserHold] = {}
    clusters: set[str] = set()
    #: The clusters that had a job in the queue which was not held.
    spared: set[str] = set()


class HoldCommandFinder:
    """Call `see` for each job, then `commands`, and then `without_commands` for each job."""

    def __init__(self, held: list[tuple[TraceJob, UserHold]]) -> None:
        by_user = defaultdict[tuple[str, str], list[tuple[TraceJob, UserHold]]](list)
        self._holds = defaultdict[str, list[UserHold]](list)
        for job, hold in held:
            by_user[job.schedd, job.request.owner].append((job, hold))
            self._holds[job.request.id].append(hold)
        self._bursts = {user: list(_bursts(holds)) for user, holds in by_user.items()}
        self._replaced = defaultdict[str, list[UserHold]](list)

    def see(self, job: TraceJob) -> None:
        if job.factory or not (bursts := self._bursts.get((job.schedd, job.request.owner))):
            return
        first = bisect_right(bursts, job.submit_ms, key=_start_ms)
        last = bisect_left(bursts, (job.recorded_end_ms or FOREVER) - _SAME_COMMAND_MS, key=_start_ms)
        for burst in bursts[first:last]:
            holds = self._holds.get(job.request.id, ())
            if job.request.id not in burst.holds and not any(start <= burst.start_ms < end for start, end in holds):
                burst.spared.add(job.cluster)

    def commands(self) -> list[HoldCommand]:
        """A burst that spared none of the owner's jobs named the owner. Else it named each cluster that it covers."""
        commands: list[HoldCommand] = []
        for (schedd, owner), bursts in self._bursts.items():
            for burst in bursts:
                # Where the files name no owners, all users' jobs look like one's.
                clusters = burst.clusters - burst.spared if burst.spared or not owner else {""}
                end_ms = min(end_ms for _, end_ms in burst.holds.values())
                commands += (HoldCommand(burst.start_ms, end_ms, schedd, owner, each) for each in sorted(clusters))
                for job_id, hold in burst.holds.items():
                    if job_id.rpartition(".")[0] not in burst.spared:
                        self._replaced[job_id].append(hold)
        return commands

    def without_commands(self, job: TraceJob) -> TraceJob:
        """The job without the holds that the commands replace."""
        if not (holds := self._replaced.get(job.request.id)):
            return job
        actions, runs = list(job.actions), list(job.earlier_runs)
        for start_ms, end_ms in holds:
            if (action := (max(start_ms, job.submit_ms), JobHeld(job.request.id))) in actions:
                del actions[(at := actions.index(action)) : at + 2]
            elif run := next((run for run in runs if run.held_ms == end_ms - start_ms), None):
                runs.remove(run)
        return replace(job, actions=tuple(actions), earlier_runs=tuple(runs))


def _start_ms(burst: _Burst) -> int:
    return burst.start_ms


def _bursts(held: list[tuple[TraceJob, UserHold]]) -> Iterator[_Burst]:
    """In order of time. The hold of a single job is no burst."""
    for began in _runs(held, 0):
        start_ms = began[0][1][0]
        for ended in _runs(began, 1):
            if len(ended) > 1:
                yield _Burst(start_ms, {job.request.id: hold for job, hold in ended}, {job.cluster for job, _ in ended})


def _runs(held: list[tuple[TraceJob, UserHold]], side: int) -> list[list[tuple[TraceJob, UserHold]]]:
    """The holds, split wherever there is a gap between their starts (`side` 0) or their ends (1)."""
    runs: list[list[tuple[TraceJob, UserHold]]] = []
    for job, hold in sorted(held, key=lambda each: each[1][side]):
        if not runs or hold[side] - runs[-1][-1][1][side] > _SAME_COMMAND_MS:
            runs.append([])
        runs[-1].append((job, hold))
    return runs
