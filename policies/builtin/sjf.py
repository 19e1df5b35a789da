from operator import attrgetter

from matchlog.policies import History, Plan

estimate = attrgetter("estimate")


def sjf(history: History) -> Plan:
    """Shortest job first: start jobs in order of their estimates while they fit."""
    plan = Plan(history)
    for job in history.idle.sorted_by(estimate):
        if not plan.place(job) and not plan.set_aside(job):
            break
    return plan
