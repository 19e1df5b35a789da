"""A policy that starts first the job with the longest chain of work behind it."""

from matchlog import History, Job, Plan

#: What a job with no estimate counts as, in seconds.
UNKNOWN = 60


def critical_path(history: History) -> Plan:
    lengths = path_lengths(history)
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: -lengths[job.id]):
        plan.place(job)
    return plan


def path_lengths(history: History) -> dict[str, float]:
    """For each idle job and its descendants: the estimated time from its start to the end of the last of them."""
    jobs: list[Job] = list(history.idle)
    seen = set(jobs)
    for job in jobs:  # The list grows during the loop.
        new = [child for child in history.children(job) if child not in seen]
        seen.update(new)
        jobs += new
    lengths: dict[str, float] = {}
    for job in sorted(jobs, key=lambda job: -job.position):  # A child is always submitted after its parents.
        own = job.estimate if job.estimate < float("inf") else UNKNOWN
        lengths[job.id] = own + max((lengths[child.id] for child in history.children(job)), default=0)
    return lengths
