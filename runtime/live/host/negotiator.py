"""Runs the negotiator. Its policy runs apart, so that a slow one delays only its own cycle and a bad one is stopped.

A schedd and startds in the same process answer a cycle in the commit that holds it, so a job starts after one disk
flush and not three. Each answer is still its own actor's batch, and the fold checks it as usual: if it refuses the
match, it refuses the claim and the grant too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import trio
from msgspec import Struct

from matchlog.diagnostics import logger
from matchlog.events.model import Job, Match
from matchlog.events.permissions import may_serve
from matchlog.events.policy_faults import NO_FAULTS
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimGranted, CycleCompleted, Event, PolicyStopped
from matchlog.runtime.actors.leases import LeaseHolder
from matchlog.runtime.actors.negotiator import CycleTimer
from matchlog.runtime.actors.schedd import claim_for
from matchlog.runtime.clock import now_ms
from matchlog.runtime.live.host.node import Node, PendingBatch
from matchlog.runtime.live.host.waiting import Wakeup
from matchlog.runtime.live.policy.messages import PolicyFault
from matchlog.runtime.live.policy.supervisor import PolicySupervisor
from matchlog.runtime.secrets import redacted

#: A policy that raises in this many cycles in a row is stopped.
MAX_FAILED_CYCLES = 3
#: Most changes need no cycle, so the policy's worker is told of them only when this many have gathered.
_LAG_EVENTS = 200
_MAX_REASON_CHARS = 500

Answers = Callable[[Sequence[Event]], list[PendingBatch]]


class LocalNegotiator:
    """Takes over a running `policy`. A `fallback` has been loaded once, and is started again when it is needed."""

    def __init__(
        self,
        node: Node,
        lease_holder: LeaseHolder,
        policy: PolicySupervisor,
        fallback: PolicySupervisor | None,
        interval_ms: int,
    ) -> None:
        self.lease_holder = lease_holder
        self._node = node
        #: The policy that is in use, and the one that is to be from the next step on.
        self._policy = self._wanted = policy
        self._fallback = fallback
        self._interval_ms = interval_ms
        self._timer = self._new_timer()
        self._wakeup = Wakeup()
        self._last_error = ""
        self._scope = trio.CancelScope()
        node.wakeups.append(self._wakeup)

    async def swap(self, policy: PolicySupervisor) -> None:
        unused, self._wanted = self._wanted, policy
        self._wakeup.set()
        if unused is not self._policy:
            await unused.stop()

    @property
    def is_settled(self) -> bool:
        """Whether the log names this negotiator's policy, or another negotiator holds the lease."""
        return not self.lease_holder.is_held or self._node.state.policy == self._wanted.chosen

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self, writer: str, answers: Answers) -> None:
        """Negotiate whenever this process holds the lease. `answers` gives the batches to commit with each step's."""
        try:
            with self._scope:
                while True:
                    if events := await self._step():
                        await self._node.append_all([(events, writer), *answers(events)])
        finally:
            await self._policy.stop()
            await self._wanted.stop()

    def _new_timer(self) -> CycleTimer:
        timer = CycleTimer(self._node.state, self._node.identity.holder, self._interval_ms)
        timer.wants_cycle = self._node.state.policy_faults != NO_FAULTS  # Only a cycle shows whether a fault is over.
        return timer

    async def _step(self) -> Sequence[Event]:
        node = self._node
        if self._wanted is not self._policy:
            old, self._policy, self._timer = self._policy, self._wanted, self._new_timer()
            await old.stop()
        await node.flush()  # One cycle can then serve the exits and submissions that are on their way too.
        await node.until(lambda: node.is_between_batches)
        policy, position = self._policy, node.state.position
        step = self._timer.step(policy.chosen, now_ms())
        if step and step.events:
            return step.events
        is_behind = policy.position is None or position - policy.position >= _LAG_EVENTS
        if step and not (is_behind and policy.is_running and self.lease_holder.is_held):
            await self._wakeup.wait(step.wake_ms)
            return ()
        began_ms = now_ms()
        try:
            if not policy.is_running:
                await policy.start()  # Its file may have changed, which the next step puts in the log.
                return ()
            reply = await policy.call(position, runs_cycle=step is None)
        except PolicyFault as fault:
            self._timer.on_cycle(began_ms, failed=True)
            return [await self._stop_policy(position, str(fault))]
        if reply.cycle is None:
            return ()
        self._timer.on_cycle(began_ms, failed=bool(reply.cycle.error))
        if reply.cycle.error:
            self._log_error(f"a cycle of policy {policy.chosen.name} decided nothing: {reply.traceback}")
        if self._timer.failures >= MAX_FAILED_CYCLES:
            return [await self._stop_policy(position, reply.traceback)]
        return [reply.cycle]

    async def _stop_policy(self, position: int, cause: str) -> PolicyStopped:
        """Hand over to the fallback, or else try the policy again after a pause."""
        policy, fallback = self._policy, ""
        await policy.stop()
        self._timer.pause(now_ms())
        if self._fallback is not None and self._fallback is not policy and self._wanted is policy:
            self._wanted, fallback = self._fallback, self._fallback.chosen.name
        reason = redacted(cause.partition("\n")[0])[:_MAX_REASON_CHARS]
        self._log_error(f"policy {policy.chosen.name} was stopped: {reason}")
        return PolicyStopped(policy.chosen.name, position, reason, fallback)

    def _log_error(self, message: str) -> None:
        if message != self._last_error:
            logger().error(redacted(message))
        self._last_error = message


class LocalSchedd(Struct, frozen=True):
    lease_holder: LeaseHolder
    writer: str

    @property
    def name(self) -> str:
        return self.lease_holder.actor.removeprefix("schedd:")


class AnswersEarly(Protocol):
    writer: str

    def answer_early(self, job: Job, match: Match) -> ClaimGranted | None: ...


def answers(
    state: PoolState, schedd: LocalSchedd | None, machines: Mapping[str, AnswersEarly], events: Sequence[Event]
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
