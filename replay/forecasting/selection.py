"""The jobs and clusters that a forecast is about."""

from collections.abc import Sequence

from matchlog.errors import MatchlogError
from matchlog.events.ads.convert import UNQUEUED, split_job_id
from matchlog.events.model import COMPLETED, REMOVED, RUNNING, STOPPING, Job, JobRequest
from matchlog.policies.accounting.submitters import job_order_key
from matchlog.replay.forecasting.moment import Moment
from matchlog.words import instant, suggestion


class Selection:
    """The waiting jobs that `--job` and `--user` pick, and the whole clusters of all that they pick."""

    def __init__(self, moment: Moment, ids: Sequence[str], users: Sequence[str]) -> None:
        present = [job for job in moment.state.jobs.values() if not job.id.startswith(UNQUEUED)]
        present.sort(key=lambda job: (split_job_id(job.id)[0], job_order_key(job)[-2:]))
        when = f"in the pool at {instant(moment.now_ms)}"
        if unknown := sorted(set(ids).difference(*map(_names_of, present))):
            raise MatchlogError(f"there is no job or cluster {unknown[0]} {when}")
        if unknown := sorted(set(users) - (owners := {job.owner for job in present})):
            raise MatchlogError(f"user {unknown[0]!r} has no job {when}{suggestion(unknown[0], owners)}")
        picked = [
            job
            for job in present
            if (not ids or not _names_of(job).isdisjoint(ids)) and (not users or job.owner in users)
        ]
        self.jobs = list(filter(_is_waiting, picked))
        self.clusters: dict[str, list[JobRequest]] = {_cluster_of(job): [] for job in picked}
        for member in (*present, *(each.request for each in moment.unmaterialized)):
            self.clusters.get(_cluster_of(member), []).append(member)

    def ids(self) -> set[str]:
        return {job.id for jobs in self.clusters.values() for job in jobs}


def _is_waiting(job: Job) -> bool:
    """A job that is being stopped waits too, unless it is to leave."""
    return job.fate not in (COMPLETED, REMOVED) if job.status is STOPPING else job.status is not RUNNING


def _cluster_of(job: JobRequest) -> str:
    """A job whose id names no cluster is one by itself."""
    return job.id.rpartition(".")[0] or job.id


def _names_of(job: JobRequest) -> set[str]:
    key = split_job_id(job.id)[1]
    return {job.id, _cluster_of(job), key, key.partition(".")[0]}
