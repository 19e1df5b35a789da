"""The one runner of a policy: it keeps the policy's `History` and folds up to date, and turns its plan into a cycle.

Outside `Plan`'s own parts, no other code uses private members of `History` or `Plan`.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.model import Job, Match, Reservation
from matchlog.events.reader import StateReader
from matchlog.events.types import CycleCompleted, PolicyChosen
from matchlog.policies.history import F, Fold, History
from matchlog.policies.plan import Plan, Policy
from matchlog.policies.saved_folds import SavedFolds, with_code_record
from matchlog.policies.stepped_history import SteppedHistory

if TYPE_CHECKING:
    from matchlog.policies.reasons import Reason

_MAX_ERROR_CHARS = 500


class CycleResult(Struct):
    """One call of a policy. It has either a plan or an error."""

    event: CycleCompleted
    plan: Plan | None = None
    error: Exception | None = None
    #: The job that the cycle was asked to explain.
    explained: str | None = None

    def reasons(self) -> "list[Reason]":
        """Why the cycle placed that job or left it waiting. Ask before the state moves on."""
        assert self.plan is not None and self.explained is not None
        return self.plan._explain(self.explained)


class PolicyRunner:
    """Runs policies on a reader's state. It observes the reader, so make it before a restored reader moves on."""

    def __init__(self, reader: StateReader) -> None:
        self.reader = reader
        self.state = reader.state
        #: The folds that the policy has asked for, by class.
        self.folds: dict[type[Fold], Fold] = {}
        self._caches: dict[object, Any] = {}
        #: The last policy's folds. Those that the next one does not ask for in its first cycle are then dropped.
        self._unclaimed: set[type[Fold]] = set()
        #: The folds in the reader's snapshot, and the facts since. Both are dropped after the first cycle.
        self._saved: Mapping[str, bytes] | None = None
        self._missed: list[Fact] = []
        if reader.saved_folds and self.state.position == reader.snapshot_position:
            self._saved = SavedFolds(reader.saved_folds)
        reader.observers.append(self.observe)

    @property
    def history(self) -> History:
        """What a policy would see at the reader's present position."""
        return History(self.state, self.state.position, self, self._caches)

    def history_keeping(self, owner: object) -> History:
        """As `history`, for a caller who may hold nothing else. It keeps `owner`, which keeps the log open."""
        return SteppedHistory(self.state, self.state.position, self, self._caches, None, None, owner)

    def observe(self, fact: Fact) -> None:
        """Update the folds with the fact that the state has just reached."""
        if fact.refusal:
            return
        if type(fact.event) is PolicyChosen:
            self._unclaimed = set(self.folds)
        if self._saved is not None:
            self._missed.append(fact)
        for fold in self.folds.values():
            try:
                fold.update(fact)
            except (Exception, SystemExit):
                # A user's fold must not stop the pool. It will raise again, inside the policy, on next use.
                self.folds = {kind: other for kind, other in self.folds.items() if other is not fold}

    def run(self, policy: Policy, explain: str | None = None) -> CycleResult:
        """Call the policy once. If it raises, the cycle decides nothing and records the error.

        `explain` is the id of a job whose reasons the result should have.
        """
        state = self.state
        history = History(state, state.position, self, self._caches, explain)
        try:
            plan = policy(history)
            if self._saved is not None or self._unclaimed:
                self._settle_folds()
            if type(plan) is not Plan or plan._history is not history:
                wanted = "a policy must return the Plan(history) that it made"
                raise TypeError(f"{wanted}, but this one returned {plan!r:.60}")
            return CycleResult(plan._decisions(), plan, None, explain)
        except SystemExit as stop:  # It would end a replay as if all were well.
            error = RuntimeError(f"a policy must return its plan, not exit with {stop.code!r}")
            return self._failed(error.with_traceback(stop.__traceback__))
        except Exception as error:
            return self._failed(error)

    def prepare(self, policy: Policy) -> None:
        """Call the policy only to make the folds that it asks for. The folds that it does not ask for are dropped."""
        self._unclaimed = set(self.folds)
        self.run(policy)

    def accept(self, plan: Plan) -> CycleResult:
        """The cycle for a plan that was made outside `run`. Raises `StaleHistory` if the pool has moved on since."""
        if type(plan) is not Plan:
            raise TypeError(f"a cycle takes the Plan(history) that a policy made, not {plan!r:.60}")
        if plan._history._state is not self.state:
            raise MatchlogError("this plan was made from the history of another pool: a fork needs a plan of its own")
        self._settle_folds()
        return CycleResult(plan._decisions(), plan)

    def restate(self, plan: Plan) -> CycleResult:
        """The cycle for an accepted plan, after a `PolicyChosen` that names who made it."""
        return CycleResult(plan._decisions(), plan)

    def _failed(self, error: Exception) -> CycleResult:
        message = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        return CycleResult(CycleCompleted(self.state.position, error=message[:_MAX_ERROR_CHARS]), error=error)

    def plan_with(
        self,
        matches: Iterable[tuple[Job, Match]],
        reservations: Iterable[tuple[Job, Reservation]],
        evicted: Iterable[str] = (),
    ) -> Plan:
        """A new plan that already holds decisions which a cycle made at this position. They are not checked again."""
        plan = Plan(self.history)
        for job_id in evicted:
            plan._working.evict(self.state.jobs[job_id])
        for job, match in matches:
            plan._adopt(job, match)
        for job, reservation in reservations:
            plan._adopt(job, reservation)
        return plan

    def copy(self, reader: StateReader) -> "PolicyRunner":
        """An independent runner with the same folds, on a copy of this runner's reader. It reads nothing of the log."""
        assert reader.state.position == self.state.position, "the reader must be a copy of this runner's"
        copy = PolicyRunner(reader)
        copy._saved, copy._missed, copy._unclaimed = self._saved, self._missed[:], self._unclaimed.copy()
        copy.folds = self.copied_folds(self.job_records())
        return copy

    def job_records(self) -> dict[int, object]:
        """What copies of folds share: the records of jobs, which never change, and which a plan knows by identity."""
        return {id(job): job for job in self.state.jobs.values()}

    def copied_folds(self, shared: dict[int, object]) -> dict[type[Fold], Fold]:
        copies = {}
        for kind, fold in self.folds.items():
            with suppress(Exception):  # A fold that cannot be copied is built from the log when it is asked for.
                copies[kind] = deepcopy(fold, shared.copy())
        return copies

    # Folds

    @property
    def has_undecoded_folds(self) -> bool:
        """Whether the snapshot had folds and no cycle has run since. A snapshot saved now would lose them."""
        return self._saved is not None

    def saved_folds(self) -> dict[str, bytes]:
        """The folds, encoded for a snapshot. One that would not decode as it is, or shares its name, is left out."""
        encoded = {}
        keys = list(map(self.key, self.folds))
        for key, (kind, fold) in zip(keys, self.folds.items(), strict=True):
            if kind in self._unclaimed:  # Its key would pass it off as the new policy's, whose class may differ.
                continue
            with suppress(TypeError, OverflowError, NameError, msgspec.MsgspecError):
                data = msgspec.msgpack.encode(fold)
                if keys.count(key) == 1 and msgspec.msgpack.decode(data, type=kind) == fold:
                    encoded[key] = data
        return with_code_record(encoded)

    def build_fold(self, kind: type[F]) -> F:
        """A new fold that has seen every fact so far. It starts from the snapshot if it can, or else from the log."""
        data = None if self._saved is None else self._saved.get(self.key(kind))
        fold = kind() if data is None else msgspec.msgpack.decode(data, type=kind)
        for fact in self.accepted_facts() if data is None else self._missed:
            fold.update(fact)
        return fold

    def _settle_folds(self) -> None:
        """After a policy's first cycle, keep the folds that are its own."""
        while self._unclaimed:
            self.folds.pop(self._unclaimed.pop(), None)
        if self._saved is not None:
            self._decode_saved_folds()

    def _decode_saved_folds(self) -> None:
        """Also those that the first cycle did not ask for. A later one would have to build them from the whole log."""
        kinds = _subclasses(Fold)
        keys = list(map(self.key, kinds))
        for key, kind in zip(keys, kinds, strict=True):
            if self._saved is not None and keys.count(key) == 1 and key in self._saved:
                with suppress(Exception):  # It will raise again, inside the policy, when it is asked for.
                    self.fold(kind)
        self._saved, self._missed = None, []

    def fold(self, kind: type[Fold]) -> Fold:
        if self._unclaimed:
            self._unclaimed.discard(kind)
        fold = self.folds.get(kind)
        if fold is None:
            fold = self.folds[kind] = self.build_fold(kind)
        return fold

    def accepted_facts(self) -> Iterator[Fact]:
        return (fact for fact in self.reader.past() if not fact.refusal)

    def key(self, kind: type[Fold]) -> str:
        """The name under which a snapshot has a fold."""
        source_hash = self.state.policy.source_hash if self.state.policy else ""
        return f"{source_hash}:{kind.__module__}:{kind.__qualname__}"


def _subclasses(kind: type[Fold]) -> list[type[Fold]]:
    return [each for child in kind.__subclasses__() for each in (child, *_subclasses(child))]


def why_unmatched(plan: Plan, jobs: Iterable[Job]) -> "Iterator[tuple[Job, list[Reason]]]":
    """Each of those jobs that a finished plan left waiting, with its reasons. Faster than `why_not` on each."""
    return plan._why_not_each(jobs)
