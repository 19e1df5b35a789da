"""Runs a user's policy under the fault simulation, a seed at a time."""

import shlex
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.policies import History, Plan
from matchlog.replay.testing.failure import LogPath, check_log_path, explaining_command, new_log_path, save_log
from matchlog.replay.testing.loops import with_loop_limit
from matchlog.replay.testing.strategies import Progress
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.words import count, instant

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.storm import Outcome


class FaultFailure(Struct, frozen=True):
    seed: int
    #: What must never happen, and how it did.
    invariant: str
    message: str
    job: str | None
    time: float
    #: The faults that had been injected by then, apart from those of single messages.
    timeline: list[str]
    log: str
    command: str


class FaultVerdict(Struct, frozen=True):
    ok: bool
    policy: str
    #: How many seeds were tried, from `seed` up to the first that failed.
    examples: int
    seed: int
    #: How many faults of each kind were injected, apart from those of single messages.
    faults: dict[str, int]
    failure: FaultFailure | None

    def __str__(self) -> str:
        if (failure := self.failure) is None:
            faults = f"{count(sum(self.faults.values()), 'fault')} of {count(len(self.faults), 'kind')}"
            return f"{self.policy} passed {count(self.examples, 'run')} from seed {self.seed}, with {faults}."
        when = instant(round(failure.time * 1000))
        again = f"matchlog check {shlex.quote(self.policy)} --faults --seed {failure.seed} --examples 1"
        lines = [f"{self.policy} fails under faults at {when}: {failure.invariant}.", failure.message, ""]
        lines += ["The faults until then:", *(f"  {line}" for line in failure.timeline or ["none"])]
        return "\n".join([*lines, "", "To run it again:", f"  {again}", "To look into it:", f"  {failure.command}"])


def search_faults(
    policy: PolicySource,
    *,
    examples: int = 200,
    seed: int = 0,
    log: LogPath | None = None,
    progress: Progress | None = None,
) -> FaultVerdict:
    """Run the policy in a live pool's actors, through crashes, freezes and partitions, until a guarantee breaks."""
    from matchlog.replay.testing.faults.storm import simulate  # It loads the whole runtime.

    if examples < 1:
        raise MatchlogError(f"a search needs at least one example, not {examples}")
    check_log_path(log)
    named = load_policy(policy)
    limited = with_loop_limit(named).function
    errors: list[Exception] = []

    def watched(history: History) -> Plan:
        if errors:  # The run has failed, and each endless loop would cost another second.
            raise RuntimeError("the policy has already raised")
        try:
            return limited(history)
        except Exception as error:
            errors.append(error)
            raise

    faults: dict[str, int] = {}
    for tried in range(1, examples + 1):
        if progress:
            progress("check", tried, examples)
        outcome = simulate(seed + tried - 1, [replace(named, function=watched)])
        for fault in outcome.faults:
            faults[fault.kind] = faults.get(fault.kind, 0) + 1
        if outcome.violations:
            failure = _failure(named, seed + tried - 1, outcome, errors, log)
            return FaultVerdict(False, str(named), tried, seed, faults, failure)
    return FaultVerdict(True, str(named), examples, seed, faults, None)


def _failure(
    policy: NamedPolicy, seed: int, outcome: "Outcome", errors: list[Exception], log: LogPath | None
) -> FaultFailure:
    invariant, evidence = next(iter(outcome.violations.items()))
    message = str(PolicyFailed.of(errors[0], "the policy")) if errors else evidence.text
    timeline = [f"{instant(fault.time_ms)}  {fault}" for fault in outcome.faults if fault.time_ms <= evidence.time_ms]
    save_log(outcome.log, path := new_log_path(log))
    time = evidence.time_ms / 1000
    command = explaining_command(policy, path, evidence.job, time)
    return FaultFailure(seed, invariant, message, evidence.job, time, timeline, path, command)
