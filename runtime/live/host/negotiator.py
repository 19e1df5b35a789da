"""Runs the negotiator in a thread, with its own reader, so that a slow policy delays only its own cycle.

A schedd and startds in the same process answer a cycle in the commit that holds it, so a job starts after one disk
flush and not three. Each answer is still its own actor's batch, and the fold checks it as usual: if it refuses the
match, it refuses the claim and the grant too.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice

import trio
from msgspec import Struct

from matchlog.diagnostics import logger
from matchlog.events.batch import Entry
from matchlog.events.logs import Log, LogUnavailable
from matchlog.events.permissions import may_serve
from matchlog.events.reader import StateReader
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted, Event
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.actors.leases import LeaseHolder
from matchlog.runtime.actors.negotiator import Negotiator, cycle_due_ms
from matchlog.runtime.actors.schedd import claim_for
from matchlog.runtime.actors.step import Step
from matchlog.runtime.live.host.node import Node, PendingBatch, Wakeup, now_ms
from matchlog.runtime.live.host.startd import LocalMachine
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.runtime.secrets import redacted

#: Every restart and every command reads the log from the last snapshot, so a live pool saves them often.
SNAPSHOT_EVENTS = 2_000
_LAG_EVENTS = SNAPSHOT_EVENTS // 10

Answers = Callable[[Sequence[Event]], list[PendingBatch]]


class LocalNegotiator:
    def __init__(self, node: Node, lease_holder: LeaseHolder, policy: NamedPolicy, seed: int, interval_ms: int) -> None:
        self.lease_holder = lease_holder
        self._node = node
        self._policy = policy
        self._seed = seed
        self._interval_ms = interval_ms
        self._wakeup = Wakeup()
        self._last_error = ""
        self._scope = trio.CancelScope()
        node.wakeups.append(self._wakeup)

    def swap(self, policy: NamedPolicy) -> None:
        self._policy = policy
        self._wakeup.set()

    @property
    def is_settled(self) -> bool:
        """Whether the log names this negotiator's policy, or another negotiator holds the lease."""
        return not self.lease_holder.is_held or self._node.state.policy == self._policy.chosen(self._seed)

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self, writer: str, answers: Answers) -> None:
        """Negotiate whenever this process holds the lease. `answers` gives the batches to commit with each step's."""
        with self._scope:
            while True:
                await self._node.until(lambda: self.lease_holder.is_held)
                await self._lead(writer, answers)

    async def _lead(self, writer: str, answers: Answers) -> None:
        node = self._node
        runner = await node.io.call(partial(_restore, node.log))
        reader = runner.reader
        negotiator = Negotiator(runner, node.identity.holder, self._policy, self._seed, self._interval_ms)
        while self.lease_holder.is_held:
            negotiator.policy = self._policy
            step = await node.io.call(partial(self._step, runner, negotiator, self._unread(reader)))
            if step.events:
                await node.append_all([(step.events, writer), *answers(step.events)])
                if negotiator.error is not None or not self._has_nothing_to_do(reader):
                    continue
            await self._wakeup.wait(step.wake_ms)
            while self._has_nothing_to_do(reader) and now_ms() < step.wake_ms:
                await self._wakeup.wait(step.wake_ms)

    def _has_nothing_to_do(self, reader: StateReader) -> bool:
        """Whether the next step can be skipped. Most changes need no cycle, and each step costs a thread switch."""
        state = self._node.state
        is_near = state.position - reader.state.position < _LAG_EVENTS
        return is_near and self.lease_holder.is_held and self.is_settled and cycle_due_ms(state) is None

    def _unread(self, reader: StateReader) -> list[Entry] | None:
        """The entries that the reader lacks, from the node's recent ones. None if it must read the log."""
        recent, lag = self._node.recent, self._node.state.position - reader.state.position
        if not 0 <= lag <= len(recent) or not self._node.is_between_batches:
            return None
        return list(islice(reversed(recent), lag))[::-1]

    def _step(self, runner: PolicyRunner, negotiator: Negotiator, unread: list[Entry] | None) -> Step:
        reader = runner.reader
        if unread is None:
            reader.catch_up()
        for entry in unread or ():
            if entry.position > reader.state.position:  # A step that met an unavailable log is tried again.
                reader.apply(entry)
        if reader.is_snapshot_due(SNAPSHOT_EVENTS):
            # Saved folds are decoded when the policy asks for them. A snapshot taken before that would lose them.
            negotiator.wants_cycle = runner.has_undecoded_folds
            if not negotiator.wants_cycle:
                with suppress(LogUnavailable):  # A snapshot is only a cache.
                    reader.save_snapshot(runner.saved_folds())
        step = negotiator.step(now_ms())
        if negotiator.error is not None:
            self._log_error(negotiator.policy, negotiator.error)
        return step

    def _log_error(self, policy: NamedPolicy, error: Exception) -> None:
        message = redacted(str(PolicyFailed.of(error, f"policy {policy}")))
        if message != self._last_error:
            logger().error(f"a cycle decided nothing, because {message}")
        self._last_error = message


def _restore(log: Log) -> PolicyRunner:
    import_module("matchlog.policies.matching.matcher")  # Else the first job would wait for NumPy to load.
    return PolicyRunner(StateReader.restore(log))


class LocalSchedd(Struct, frozen=True):
    lease_holder: LeaseHolder
    writer: str

    @property
    def name(self) -> str:
        return self.lease_holder.actor.removeprefix("schedd:")


def answers(
    state: PoolState, schedd: LocalSchedd | None, machines: Mapping[str, LocalMachine], events: Sequence[Event]
) -> list[PendingBatch]:
    """The claims and grants that would surely follow. Anything in doubt is left to the actors."""
    if schedd is None or not schedd.lease_holder.is_held or schedd.lease_holder.is_retiring:
        return []
    claims: list[Event] = []
    grants: dict[str, list[Event]] = {}
    for match in (match for event in events if isinstance(event, CycleCompleted) for match in event.matches):
        job = state.jobs.get(match.job)
        if job is None or not may_serve(state, schedd.name, job) or not (claim := claim_for(state, job, match)):
            continue
        claims.append(claim)
        for share in match.shares:
            if (machine := machines.get(share.machine)) and (grant := machine.answer_early(job, match)):
                grants.setdefault(machine.writer, []).append(grant)
    return [(claims, schedd.writer), *((batch, writer) for writer, batch in grants.items())] if claims else []
