"""Finds the function for each policy that a log names, so that `verify` and `why` can run its cycles again."""

from collections.abc import Sequence
from functools import cached_property

from matchlog.events.logs import Log, LogDamaged
from matchlog.events.types import CycleCompleted, PolicyChosen
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy, reload_policy, spelled
from matchlog.version import __version__


class PolicyResolver:
    """Loads built-in policies by name. Any other must be given, because a log must never choose code to run."""

    def __init__(self, log: Log, given: Sequence[PolicySource]) -> None:
        self._log = log
        self._given = [load_policy(policy) for policy in given]

    def policy_for(self, chosen: PolicyChosen) -> NamedPolicy:
        same_name = [policy for policy in self._given if _function_name(policy.name) == _function_name(chosen.name)]
        if same_name:
            return max(same_name, key=lambda p: (p.options == chosen.options, p.source_hash == chosen.source_hash))
        if len(self._given) == 1 and (not chosen.built_in or self._has_one_policy):
            return self._given[0]
        return reload_policy(chosen)

    @cached_property
    def _has_one_policy(self) -> bool:
        names = set()
        try:
            for entry in self._log.entries():
                if type(entry.event) is PolicyChosen:
                    names.add(entry.event.name)
        except LogDamaged:
            pass  # The caller reads the same entries, and reports the damage.
        return len(names) == 1


def _function_name(name: str) -> str:
    return name.rpartition(":")[2]


def outcome(cycle: CycleCompleted) -> object:
    """What a rerun must repeat. Of an error that is only the type, since its message may hold an address or a path."""
    return cycle.matches, cycle.reserved, cycle.unreserved, cycle.evicted, cycle.wake_ms, cycle.error.partition(":")[0]


def source_change(chosen: PolicyChosen, policy: NamedPolicy) -> str | None:
    """How the given policy differs from the one that made the log, if it does."""
    logged = spelled(chosen.name, chosen.options)
    if _function_name(policy.name) != _function_name(chosen.name) or policy.options != chosen.options:
        return f"The log was made by {logged}, not {policy}."
    if policy.source_hash != chosen.source_hash:
        return f"The source of {logged} has changed since the log was made."
    return None


def version_change(chosen: PolicyChosen) -> str | None:
    return None if chosen.version == __version__ else f"matchlog {chosen.version} made the log; this is {__version__}."
