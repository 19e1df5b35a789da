"""The evictions and drains that a simulated pool's startds and its defrag daemon make, whatever the policy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Self

from matchlog.events.model import FOREVER, RUNNING, Job, Machine
from matchlog.events.state import PoolState
from matchlog.events.types import Event, MachineDrained
from matchlog.policies.matching.backfill_slots import is_backfill
from matchlog.replay.simulator.noise import Noise
from matchlog.replay.simulator.startds.defrag import Defrag, startd_of
from matchlog.replay.simulator.startds.policy import StartdPolicy, conflicts
from matchlog.replay.simulator.timers import CheckDrain, Evict, PollDefrag, StartdTimer, Timer, TimerQueue
from matchlog.replay.traces.machines.timeline import MachineTimeline, RetireJobs
from matchlog.runtime.actors import startd

#: A job that has been started this often would be evicted for ever, and is left to finish.
_MAX_STARTS = 100
RunEnds = TimerQueue[Job]


class Startds:
    """Nothing is evicted before `since_ms`, up to which the pool runs as it was recorded."""

    def __init__(
        self, config: Mapping[str, str], machines: MachineTimeline, noise: Noise | None, since_ms: int
    ) -> None:
        self._policy = StartdPolicy(config)
        self._defrag = Defrag(config, self._policy, noise)
        self._since_ms = since_ms
        self._slots = defaultdict[str, list[str]](list)
        for machine in machines.machines:
            self._slots[startd_of(machine.name)].append(machine.name)
        self._with_backfill = {startd_of(machine.name) for machine in machines.machines if is_backfill(machine)}
        #: The startds that defrag is draining, and whether its next poll is set. It does not poll an empty pool.
        self._defragging: frozenset[str] = frozenset()
        self._is_polling = False

    def copy(self) -> Self:
        return copy(self)

    def watch(self, state: PoolState, job: Job, end_ms: int, timers: TimerQueue[Timer]) -> None:
        """Set the timers for a job that has just started, and that will run until `end_ms` if nothing stops it."""
        now_ms = max(state.now_ms, self._since_ms)
        if self._defrag.is_on and not self._is_polling:
            self._is_polling = True
            timers.add(self._defrag.next_poll_ms(now_ms), PollDefrag())
        for name in job.machines if self._policy.can_preempt else ():
            self._preempt(state, job, name, now_ms, end_ms, "", timers)
            if startd_of(name) in self._with_backfill:
                for other, slot, conflict in conflicts(state, self._slots_of(state, startd_of(name))):
                    self._preempt(state, other, slot, now_ms, now_ms, conflict, timers)

    def fire(
        self, timer: StartdTimer, state: PoolState, now_ms: int, run_ends: RunEnds, timers: TimerQueue[Timer]
    ) -> Iterator[Event]:
        """The events that are due. Append each before taking the next."""
        match timer:
            case Evict(job, machine):
                running = state.jobs.get(job.id)
                if running and (running.position, running.attempt) == (job.position, job.attempt):
                    yield from _evicted(running, machine, "PREEMPT is true")
            case RetireJobs(machine):
                self._defragging -= {startd_of(machine)}  # The machine stays drained when its jobs have gone.
                timers.add(max(now_ms, self._since_ms), CheckDrain(startd_of(machine), is_graceful=True))
            case CheckDrain():
                yield from self._check_drain(timer, state, now_ms, run_ends, timers)
            case PollDefrag():
                yield from self._poll(state, now_ms, timers)

    def _preempt(
        self, state: PoolState, job: Job, name: str, now_ms: int, end_ms: int, conflict: str, timers: TimerQueue[Timer]
    ) -> None:
        if (due_ms := self._policy.preempt_ms(state, job, name, now_ms, end_ms, conflict)) is not None:
            retired_ms = self._policy.eviction_ms(state, job, name)
            timers.add(due_ms if retired_ms <= due_ms else self._policy.poll_ms(retired_ms), Evict(job, name))

    def _poll(self, state: PoolState, now_ms: int, timers: TimerQueue[Timer]) -> Iterator[Event]:
        cancelled, chosen = self._defrag.poll(state, self._defragging, now_ms)
        for name in sorted(cancelled):
            yield from self._resume(state, name)
        for name in chosen:
            self._defragging |= {name}
            yield from (MachineDrained(slot.name) for slot in self._slots_of(state, name))
            timers.add(now_ms, CheckDrain(name, self._defrag.is_graceful))
        self._is_polling = any(state.holders.values())
        if self._is_polling:
            timers.add(self._defrag.next_poll_ms(now_ms), PollDefrag())

    def _check_drain(
        self, timer: CheckDrain, state: PoolState, now_ms: int, run_ends: RunEnds, timers: TimerQueue[Timer]
    ) -> Iterator[Event]:
        slots = [slot.name for slot in self._slots_of(state, timer.startd) if slot.draining]
        held = [(job_id, name) for name in slots for job_id in state.holders[name]]
        if not held:
            yield from self._resume(state, timer.startd)
            return
        ends_ms = {job.id: end_ms for end_ms, job in run_ends if state.jobs.get(job.id) is job}
        next_ms = FOREVER
        for job_id, name in held:
            if (job := state.jobs.get(job_id)) is None or job.status is not RUNNING:
                next_ms = now_ms
                continue
            retired_ms = self._policy.eviction_ms(state, job, name) if timer.is_graceful else now_ms
            if retired_ms <= now_ms and job.counters.starts < _MAX_STARTS:
                yield from _evicted(job, name, "the machine is draining")
            next_ms = min(next_ms, retired_ms, ends_ms.get(job_id, FOREVER))
        timers.add(self._policy.poll_ms(max(next_ms, now_ms + 1)), timer)

    def _resume(self, state: PoolState, name: str) -> Iterator[Event]:
        if name in self._defragging:
            self._defragging -= {name}
            yield from (MachineDrained(slot.name, draining=False) for slot in self._slots_of(state, name))

    def _slots_of(self, state: PoolState, name: str) -> list[Machine]:
        return [state.machines[slot] for slot in self._slots[name] if slot in state.machines]


def _evicted(job: Job, machine: str, reason: str) -> Iterator[Event]:
    if job.status is RUNNING and job.counters.starts < _MAX_STARTS:
        yield startd.vacated(job, machine, reason)
