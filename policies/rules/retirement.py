"""MaxJobRetirementTime: how long a job may run before it can be preempted."""

from matchlog.classad import evaluate
from matchlog.events.model import FOREVER, STOPPING, Job, Share
from matchlog.events.state import PoolState
from matchlog.policies.matching.slot_ad import claim_ad, is_claimed_in_ad, retirement_time


def retirement_end_ms(state: PoolState, job: Job) -> int:
    """The time from which a running job may be preempted on all of its machines. It may be in the past."""
    if job.status is STOPPING:
        return 0
    return max((_end_ms(state, job, share) for share in job.shares), default=0)


def _end_ms(state: PoolState, job: Job, share: Share) -> int:
    machine, now = state.machines[share.machine], state.now_ms / 1000
    if machine.static and is_claimed_in_ad(machine) and "retirementtimeremaining" in machine.attrs:
        left = evaluate("MY.RetirementTimeRemaining", machine.attrs, now=now)
        return state.now_ms + _milliseconds(left if isinstance(left, int | float) else 0)
    promise = machine.attrs.get("maxjobretirementtime") or state.knobs.get("MAXJOBRETIREMENTTIME") or "0"
    if promise == "0":
        return 0
    ad = claim_ad(machine, job, share) | {"maxjobretirementtime": promise}
    return job.started_ms + _milliseconds(retirement_time(ad, job, now))


def _milliseconds(seconds: float) -> int:
    return round(min(1000 * seconds, FOREVER)) if seconds > 0 else 0
