"""Pickles a policy with the user's own code and variables as they stand, or else by the name of its module."""

import sys
from contextlib import ExitStack, suppress

import cloudpickle  # type: ignore[import-untyped]

from matchlog.errors import MatchlogError
from matchlog.replay.experiments.pickling import pickled
from matchlog.replay.testing.determinism.globals import ReachableState
from matchlog.runtime.loader.policy import NamedPolicy


def pickled_policy(policy: NamedPolicy) -> bytes:
    modules = ReachableState(policy.function).modules
    with suppress(MatchlogError), ExitStack() as undo:
        for name in modules & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return pickled("it", policy)
    return pickled("it", policy)  # A module that holds a connection, say, makes its own when it is imported.
