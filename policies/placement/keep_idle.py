"""How much of a machine a reservation with no start time has to keep idle."""

from bisect import bisect_left
from heapq import nsmallest
from itertools import accumulate

from matchlog.events.model import Share
from matchlog.policies.placement.overlay import PoolOverlay


def share_to_keep_idle(overlay: PoolOverlay, share: Share, is_whole_job: bool) -> Share:
    """The reserved share, less what the jobs that block it are sure to free when they end."""
    machine = overlay.machine(share.machine)
    held = [each for _, each in overlay.holders(share.machine)]
    lacking = {name: short for name, amount in share.resources.items() if (short := amount - machine.free(name)) > 0}
    if lacking:
        freed = [_surely_freed(held, name, short) for name, short in lacking.items()]
    elif is_whole_job and share.cpus <= machine.free_cpus:  # It fits, so anti-affinity to a holder blocks it.
        freed = [_least_of(held, 1)]
    else:
        return share
    resources = {
        name: amount if name in lacking else max(0, amount - max(each.resources.get(name, 0) for each in freed))
        for name, amount in share.resources.items()
    }
    return Share(share.machine, max(0, share.cpus - max(each.cpus for each in freed)), resources)


def _surely_freed(held: list[Share], resource: str, short: int) -> Share:
    """The least that is freed along with `short` of a resource, whichever of its holders end first."""
    holders = [share for share in held if share.resources.get(resource)]
    largest_first = sorted((share.resources[resource] for share in holders), reverse=True)
    return _least_of(holders, bisect_left(list(accumulate(largest_first)), short) + 1)


def _least_of(shares: list[Share], count: int) -> Share:
    """For each resource, the least that any `count` of those shares hold together."""
    names = sorted({name for share in shares for name in share.resources})
    resources = {name: sum(nsmallest(count, (share.resources.get(name, 0) for share in shares))) for name in names}
    return Share("", sum(nsmallest(count, (share.cpus for share in shares))), resources)
