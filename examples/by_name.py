from matchlog import History, Plan


def by_name(history: History, backwards: bool = False) -> Plan:
    """Users in the order of their names, and each one's jobs in order of arrival."""
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: job.owner, reverse=backwards):
        plan.place(job)
    return plan
