"""Drives each actor over its own fold, and steps it only when `actors/step.py` requires."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from matchlog.events.batch import Entry
from matchlog.events.fold import apply
from matchlog.events.model import FOREVER, Job, Match
from matchlog.events.read_private import reveal_state
from matchlog.events.reader import StateReader
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.snapshot import Snapshot, read_snapshots
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimGranted, Event, UserLogWritten
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.testing.faults.executor import Executor, Machine
from matchlog.runtime.actors.leases import LeaseHolder
from matchlog.runtime.actors.negotiator import Negotiator
from matchlog.runtime.actors.orders import Ending
from matchlog.runtime.actors.schedd import Schedd
from matchlog.runtime.actors.startd import Startd
from matchlog.runtime.actors.step import Actor, Step
from matchlog.runtime.actors.user_log import pending_entries
from matchlog.runtime.executors.watchdog.user_log import unwritten
from matchlog.runtime.live.host.negotiator import LocalSchedd, answers
from matchlog.runtime.loader.policy import NamedPolicy

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.pool import Process

_SNAPSHOT_EVENTS = 60


class Driver:
    actor: Actor
    writer: str

    def __init__(self, process: "Process") -> None:
        self.process = process
        self._world, self._store = process.world, process.store
        self._is_reading = False
        #: The position that the fold must reach before the next step.
        self._awaited = 0
        self._wake_ms = FOREVER
        snapshot = next(read_snapshots(self._store.log), None)
        self._world.counts["start from a snapshot"] += snapshot is not None
        self._restore(snapshot)
        self.catch_up()

    def catch_up(self, end: int | None = None) -> None:
        for entry in self._entries()[self.state.position : end]:
            self._apply(entry)

    def _entries(self) -> list[Entry]:
        return self._store.entries

    def _restore(self, snapshot: Snapshot | None) -> None:
        self.state = PoolState() if snapshot is None else snapshot.restore()
        self._apply: Callable[[Entry], object] = partial(apply, self.state)

    def on_commit(self, machines: Container[str]) -> None:
        self._read_soon()

    def _read_soon(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            self._world.after(self._world.latency_ms("lagging read"), self._read, len(self._store.entries))

    def _read(self, end: int) -> None:
        process = self.process
        if not process.is_alive:
            return
        if delay_ms := max(process.connection.outage_ms, process.frozen_until_ms - self._world.now_ms):
            self._world.after(delay_ms + self._world.latency_ms("lagging read"), self._read, end)
            return
        self.catch_up(end - self._world.fault("read that ends inside a batch"))
        self._is_reading = False
        if self.state.position < len(self._store.entries):
            self._read_soon()
        self.step()

    def step(self) -> None:
        process = self.process
        if not process.is_alive or self.state.position < self._awaited:
            return
        if process.frozen_until_ms > self._world.now_ms:
            self._world.after(process.frozen_until_ms - self._world.now_ms, self.step)
            return
        step = self._step(process.clock.now_ms())
        if step.events:
            self._awaited = FOREVER
            process.connection.append_all(self._batches(step.events), self._on_answer)
        elif step.wake_ms < self._wake_ms:
            self._wake_ms = step.wake_ms
            self._world.after(max(1, process.clock.wait_ms(step.wake_ms)), self._wake, step.wake_ms)

    def _step(self, now_ms: int) -> Step:
        return self.actor.step(now_ms)

    def _batches(self, events: Sequence[Event]) -> list[tuple[Sequence[Event], str]]:
        return [(events, self.writer)]

    def _on_answer(self, position: int) -> None:
        self._awaited = position
        if self.state.position < position:
            self._read_soon()
        self.step()

    def _wake(self, wake_ms: int) -> None:
        if wake_ms == self._wake_ms:
            self._wake_ms = FOREVER
            self.step()

    def retire(self) -> None:
        """Begin a clean shutdown."""


class LeasedDriver(Driver):
    lease_holder: LeaseHolder

    def retire(self) -> None:
        self.lease_holder.retire()
        self.step()


class ScheddDriver(LeasedDriver):
    actor: Schedd

    def __init__(self, process: "Process", name: str) -> None:
        super().__init__(process)
        self.actor = Schedd(self.state, name, process.identity)
        self.lease_holder, self.writer = self.actor.lease_holder, f"schedd:{name}"
        self._apply = lambda entry: self.actor.observe(apply(self.state, entry))


class NegotiatorLeaseDriver(LeasedDriver):
    writer = "negotiator:host"

    def __init__(self, process: "Process") -> None:
        super().__init__(process)
        self.actor = self.lease_holder = LeaseHolder(self.state, NEGOTIATOR, process.identity)


class NegotiatorDriver(Driver):
    """Learns of its lease only from its own fold, so a replaced negotiator goes on until it reads that event."""

    writer = "negotiator:host"

    def __init__(self, process: "Process", policy: NamedPolicy, interval_ms: int) -> None:
        super().__init__(process)
        self.actor = Negotiator(self._runner, process.identity.holder, policy, interval_ms=interval_ms)

    def _restore(self, snapshot: Snapshot | None) -> None:
        self._reader = StateReader(self._store.log, snapshot)
        self._runner = PolicyRunner(self._reader)
        self.state, self._apply = self._reader.state, self._reader.apply

    def _step(self, now_ms: int) -> Step:
        if self.state.position - self._reader.snapshot_position >= _SNAPSHOT_EVENTS:
            self._reader.save_snapshot(self._runner.saved_folds())
        return self.actor.step(now_ms)

    def _batches(self, events: Sequence[Event]) -> list[tuple[Sequence[Event], str]]:
        """As under `up`, a schedd and startds in the same process answer a cycle in its own commit."""
        drivers = self.process.drivers
        machines = {driver.machine.name: driver for driver in drivers if isinstance(driver, StartdDriver)}
        early = []
        for driver in drivers:
            if isinstance(driver, ScheddDriver):
                early = answers(driver.state, LocalSchedd(driver.lease_holder, driver.writer), machines, events)
        self._world.counts["grant in its cycle's commit"] += len(early) > 1
        return [(events, self.writer), *early]


class StartdDriver(LeasedDriver):
    actor: Startd

    def __init__(self, process: "Process", machine: Machine) -> None:
        super().__init__(process)
        self.machine = machine
        self.writer = f"startd:{machine.name}"
        lease, earlier = self.state.leases.get(self.writer), process.watchdogs.get(machine.name)
        is_resumed = lease and earlier and earlier.holder == lease.holder and not earlier.has_exited
        self.executor: Executor = (
            earlier if earlier and is_resumed else Executor(process, machine, next(process.pool.holders))
        )
        process.watchdogs[machine.name] = self.executor
        identity = replace(process.identity, holder=self.executor.holder)
        self.actor = Startd(self.state, machine.offer, identity, machine.devices, machine.objection)
        self.lease_holder = self.actor.lease_holder
        runs = self.executor.attach(self._on_ending)
        if is_resumed:
            self._world.counts.update("adopted ending" if run.ending else "adopted run" for run in runs)
            self.actor.adopt(runs)

    def answer_early(self, job: Job, match: Match) -> ClaimGranted | None:
        return self.actor.answer_early(job, match)

    def _entries(self) -> list[Entry]:
        return self._store.whole_entries

    def _restore(self, snapshot: Snapshot | None) -> None:
        super()._restore(snapshot)
        log = self._store.log
        archives, log.open_archives = log.open_archives, {}  # A startd's host does not have them.
        reveal_state(log, self.state)
        log.open_archives = archives

    def on_commit(self, machines: Container[str]) -> None:
        if self.machine.name in machines:
            self._read_soon()

    def _step(self, now_ms: int) -> Step:
        step = self.actor.step(now_ms)
        for order in step.orders:
            self.executor.send(order)
        return step

    def _on_ending(self, ending: Ending) -> None:
        if self.process.is_alive:
            self.actor.on_ending(ending)
            self.step()

    def retire(self) -> None:
        self.actor.retire()
        self.step()


class UserLogDriver(Driver):
    """Every startd at once writes the entries that its own fold says are due, which is the worst case."""

    def __init__(self, process: "Process", machine: Machine) -> None:
        super().__init__(process)
        self.writer = f"startd:{machine.name}"

    def _step(self, now_ms: int) -> Step:
        files, events = self.process.checker.user_logs, list[Event]()
        for file in pending_entries(self.state, "ann"):
            files[file.path] += unwritten(files[file.path], file.mark, file.entries)
            events.append(UserLogWritten("ann", file.path, file.entries[-1][0]))
        return Step(events, FOREVER)
