"""Another workload like a recorded one: each of its weeks is drawn at random from the recorded weeks.

Whole weeks keep the rhythm of the days and the bursts within them, which a draw of single jobs would lose.
"""

from collections import defaultdict
from functools import cache
from random import Random

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.replay.traces import Trace
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs
from matchlog.replay.what_if.copies import cluster_number, copy_of, renamed
from matchlog.words import count

DAY_MS = 86_400_000
WEEK_MS = 7 * DAY_MS
MAX_WEEKS = 10_000


def resample(trace: Trace, seed: int, weeks: int | None, by_user: bool) -> None:
    """Replace the trace's jobs with that many weeks, drawn with replacement from those of its measured jobs."""
    first_ms, last_ms, stride = trace.measured_from_ms, 0, 1
    for job in trace:
        last_ms = last_ms if job.is_background else job.submit_ms
        stride = max(stride, 10 ** len(str(cluster_number(job.request.id) or 0)))
    # A last week with no job in its last day may be cut short, and would then lower the load.
    recorded = (last_ms - first_ms + DAY_MS) // WEEK_MS
    weeks = weeks or recorded
    _check(trace, recorded, weeks)

    @cache
    def places(user: str) -> dict[int, list[int]]:
        """For each recorded week, the new weeks that drew it."""
        random, drawn = Random(f"{seed} {user}"), defaultdict[int, list[int]](list)
        for place in range(weeks):
            drawn[int(random.random() * recorded)].append(place)  # Python keeps only `random` alike in all versions.
        return drawn

    def moves(time_ms: int, user: str) -> list[tuple[int, int]]:
        """The new weeks that have what happened then, each with how much later it happens there."""
        week = (time_ms - first_ms) // WEEK_MS
        return [(place, (place - week) * WEEK_MS) for place in places(user if by_user else "").get(week, ())]

    def name(job_id: str, place: int) -> str:
        """Later weeks get higher clusters, since HTCondor takes a user's jobs in that order."""
        return renamed(job_id, place, lambda cluster: place * stride + cluster)

    jobs, dags_ms = SortedJobs(), dict[str, int]()
    for job in (job for job in trace if not job.is_background):
        # A DAG goes whole with the week in which it began.
        time_ms = dags_ms.setdefault(job.node.dag, job.submit_ms) if job.node else job.submit_ms
        for place, later_ms in moves(time_ms, job.request.owner):
            jobs.add(copy_of(job, place, name).submitted_at(job.submit_ms + later_ms))
    trace.hold_commands = [
        replace(
            hold,
            start_ms=hold.start_ms + later_ms,
            end_ms=hold.end_ms + later_ms,
            cluster=hold.cluster and name(hold.cluster, place),
        )
        for hold in trace.hold_commands
        for place, later_ms in moves(hold.start_ms, hold.owner)
    ]
    trace.assumptions = [note for note in trace.assumptions if not (trace.window and note in trace.window.notes)]
    trace.jobs, trace.window, trace.since_ms, trace.background_jobs, trace.later_settings = jobs, None, 0, 0, []
    whose = "Each user's jobs are" if by_user else "The jobs are"
    trace.assumptions.append(f"{whose} {count(weeks, 'week')} drawn from {recorded:,}, with the seed {seed}.")


def _check(trace: Trace, recorded: int, weeks: int) -> None:
    if recorded < 2:
        raise MatchlogError(f"resampling needs at least two whole weeks of jobs, and this workload has {recorded}")
    if weeks > MAX_WEEKS:
        raise MatchlogError(f"weeks is {weeks:,}, and the limit is {MAX_WEEKS:,}")
    if trace.periods and weeks > recorded:
        raise MatchlogError(
            f"this pool's machines come and go, and are known for only {recorded:,} weeks: "
            "draw no more than that, or give machines that stay"
        )
