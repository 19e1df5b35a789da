"""Which function stands for each policy that a log names, when its cycles are run again.

Decisions in words.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from matchlog.events.logs import Log, LogDamaged
from matchlog.events.model import Share
from matchlog.events.types import CycleCompleted, PolicyChosen
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy, reload_policy, spelled
from matchlog.version import __version__
from matchlog.words import count, instant, listed


class PolicyResolver:
    """Built-in policies play themselves. Any other must be given, because a log never runs code."""

    def __init__(self, log: Log, given: Sequence[PolicySource]) -> None:
        self._log = log
        self._given = [load_policy(policy) for policy in given]

    def policy_for(self, chosen: PolicyChosen) -> NamedPolicy:
        namesakes = [policy for policy in self._given if _function_name(policy.name) == _function_name(chosen.name)]
        if namesakes:
            return max(namesakes, key=lambda p: (p.options == chosen.options, p.source_hash == chosen.source_hash))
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
            pass  # The caller will meet it too, and report it.
        return len(names) == 1


def _function_name(name: str) -> str:
    return name.rpartition(":")[2]


def outcome(cycle: CycleCompleted) -> object:
    # An error's message may hold an address or a path, so only its type has to repeat.
    return cycle.matches, cycle.reserved, cycle.unreserved, cycle.wake_ms, cycle.error.partition(":")[0]


def source_change(chosen: PolicyChosen, policy: NamedPolicy) -> str | None:
    """How the policy in hand differs from the one that made the log, if it does."""
    logged = spelled(chosen.name, chosen.options)
    if _function_name(policy.name) != _function_name(chosen.name) or policy.options != chosen.options:
        return f"The log was made by {logged}, not {policy}."
    if policy.source_hash != chosen.source_hash:
        return f"The source of {logged} has changed since the log was made."
    return None


def version_change(chosen: PolicyChosen) -> str | None:
    return None if chosen.version == __version__ else f"matchlog {chosen.version} made the log; this is {__version__}."


def describe_shares(shares: Sequence[Share]) -> str:
    return listed([f"{share.machine} ({count(share.cpus, 'core')})" for share in shares])


def describe_decisions(cycle: CycleCompleted) -> Iterator[str]:
    if cycle.error:
        yield f"raise {cycle.error}"
    for match in cycle.matches:
        evicting = f", evicting {listed(match.victims)}" if match.victims else ""
        yield f"start job {match.job} on {describe_shares(match.shares)}{evicting}"
    for reservation in cycle.reserved:
        where = f" on {describe_shares(reservation.shares)}" if reservation.shares else ""
        when = "" if reservation.start_ms is None else f" at {instant(reservation.start_ms)}"
        yield f"reserve room for job {reservation.job}{where}{when}"
    for job in cycle.unreserved:
        yield f"drop job {job}'s reservation"
    if cycle.wake_ms is not None:
        yield f"ask for a cycle at {instant(cycle.wake_ms)}"
