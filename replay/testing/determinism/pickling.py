"""Pickles a policy with the user's own code and variables as they stand, so that no module of theirs is imported."""

import sys
from contextlib import ExitStack

import cloudpickle  # type: ignore[import-untyped]

from matchlog.replay.experiments.pickling import pickled
from matchlog.replay.testing.determinism.globals import ReachableState
from matchlog.runtime.loader.policy import NamedPolicy


def pickled_by_value(policy: NamedPolicy) -> bytes:
    modules = ReachableState(policy.function).modules
    with ExitStack() as undo:
        for name in modules & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return pickled("it", policy)
