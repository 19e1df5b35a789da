from operator import attrgetter

from matchlog import History, Plan

estimate = attrgetter("estimate")


def shortest_first(history: History) -> Plan:
    plan = Plan(history)
    for job in plan.startable(order=estimate):
        plan.place(job)
    return plan
