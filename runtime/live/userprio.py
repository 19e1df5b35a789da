"""Users' fair-share priorities, as `condor_userprio` shows them, from the accountant that the policies use."""

from matchlog.events.logs import Log
from matchlog.events.reader import StateReader
from matchlog.policies.accounting import Accountant, GroupTree, Knobs, Standing
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.live.views import present_ms


def standings(log: Log) -> list[Standing]:
    """Each submitter's standing, best first. This reads the whole log if the pool's policy keeps no accountant."""
    runner = PolicyRunner(StateReader.restore(log))
    state = runner.reader.catch_up()
    return runner.history.fold(Accountant).standings(present_ms(state), GroupTree(Knobs(state.knobs)))
