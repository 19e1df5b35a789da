"""Least attained service on GPUs, as in Tiresias (Gu et al., 2019): jobs that have had little GPU time go first."""

from matchlog import History, Job, Plan

#: A job goes up one level as it passes each of these GPU-seconds. Few levels mean few evictions.
LEVELS = (3600, 10 * 3600)


def gpus(job: Job) -> int:
    return job.resources.get("gpus", 0)


def level(job: Job) -> int:
    return sum(job.attained * gpus(job) >= limit for limit in LEVELS)


def least_attained(history: History) -> Plan:
    plan = Plan(history)
    for job in sorted(history.idle, key=level):
        if not plan.place(job) and (other := preempting(history, job)):
            return other  # An eviction brings another cycle at once, for the rest of the queue.
    for job in filter(gpus, [*history.running, *map(history.job, plan.matches)]):
        for limit in LEVELS[level(job) :]:
            plan.wake_at(history.now + limit / gpus(job) - job.attained)
    return plan


def preempting(history: History, job: Job) -> Plan | None:
    """A plan that starts the job in place of jobs that have had more, on any machines, if those free enough."""
    plan = Plan(history)
    for victim in sorted(history.running, key=lambda each: (level(each), each.started), reverse=True):
        if level(victim) > level(job) and plan.evict(victim) and plan.place(job):
            return plan
    return None


def first_fit(history: History) -> Plan:
    plan = Plan(history)
    for job in history.idle:
        plan.place(job)
    return plan
