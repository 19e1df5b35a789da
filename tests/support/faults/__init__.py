"""The fault simulation as the project runs it on itself: under every built-in policy, and one that misbehaves."""

from functools import cache
from unittest.mock import patch

from matchlog import Plan
from matchlog.events import dependencies
from matchlog.events.model import RUNNING
from matchlog.policies import BUILT_IN
from matchlog.replay.testing.faults import storm
from matchlog.runtime.loader.policy import load_policy

POLICY_ERROR = "the policy raised on purpose"

policy_named = cache(load_policy)


@patch.object(dependencies, "REMEMBERED", 2)  # So that the fold forgets jobs, as a busy pool's does.
def simulate(seed, verify=True):
    policies = list(map(policy_named, (*BUILT_IN, *[preempting] * 4)))
    return storm.simulate(seed, policies, verify=verify, tolerated_errors=[f"RuntimeError: {POLICY_ERROR}"])


def preempting(history):
    """Highest priority first, evicting lower ones. It asks for cycles by the clock, and now and then it raises."""
    if history.random.random() < 0.03:
        raise RuntimeError(POLICY_ERROR)
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: -job.priority):
        if history.now_ms - job.submitted_ms < 200 and not job.priority and history.now_ms % 2:
            plan.wake_at(history.now)
        elif not plan.place(job):
            for machine in history.machines:
                holders = (held for held in history.running if machine.name in held.machines)
                lower = [held for held in holders if held.priority < job.priority and held.status is RUNNING]
                if lower and plan.place(job, machine, evict=lower):
                    break
    return plan
