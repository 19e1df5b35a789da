from matchlog.policies import History, Plan


def fcfs(history: History) -> Plan:
    """First come, first served: start jobs from the head of the queue while they fit."""
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job) and not plan.set_aside(job):
            break
    return plan
