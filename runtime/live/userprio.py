"""Users' fair-share priorities, by the same accountant as the policies use."""

from matchlog.events.logs import Log
from matchlog.events.snapshot import read_snapshots
from matchlog.policies.accounting import Accountant, GroupTree, Knobs, Standing
from matchlog.runtime.follower import Follower
from matchlog.runtime.live.views import present_ms


def standings(log: Log) -> list[Standing]:
    """Under a policy that keeps no accountant, no snapshot has one, and this reads the whole log."""
    follower = Follower(log, next(read_snapshots(log), None))
    for _ in follower.catch_up():
        pass
    state = follower.state
    return follower.history.fold(Accountant).standings(present_ms(state), GroupTree(Knobs(state.knobs)))
