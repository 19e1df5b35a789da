"""Users' fair-share priorities, by the same accountant as the policies use."""

from matchlog.events.logs import Log
from matchlog.events.reader import StateReader
from matchlog.policies.accounting import Accountant, GroupTree, Knobs, Standing
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.live.views import present_ms


def standings(log: Log) -> list[Standing]:
    """Under a policy that keeps no accountant, no snapshot has one, and this reads the whole log."""
    runner = PolicyRunner(StateReader.restore(log))
    state = runner.reader.catch_up()
    return runner.history.fold(Accountant).standings(present_ms(state), GroupTree(Knobs(state.knobs)))
