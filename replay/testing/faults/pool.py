"""The processes of a simulated pool, and the ways in which each can go down and come back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from matchlog.replay.testing.faults.drivers import (
    Driver,
    LeasedDriver,
    NegotiatorDriver,
    NegotiatorLeaseDriver,
    ScheddDriver,
    StartdDriver,
    UserLogDriver,
)
from matchlog.replay.testing.faults.executor import Executor, Machine
from matchlog.replay.testing.faults.invariants import InvariantChecker
from matchlog.replay.testing.faults.network import Beat, Connection
from matchlog.replay.testing.faults.workload import Users
from matchlog.replay.testing.faults.world import LEASE_MS, TIMEOUT_MS, Clock, Store, World
from matchlog.runtime.actors.heartbeats import beat_interval_ms
from matchlog.runtime.actors.leases import Identity
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import listed

#: How long after a process dies its host can prove that it and its jobs have gone.
_PROOF_MS = 250

Drivers = Callable[["Process"], Iterator[Driver]]


class Pool:
    def __init__(self, seed: int) -> None:
        self.world = World(seed)
        self.store = Store(self.world)
        self.checker = InvariantChecker(self.world, self.store)
        self.users = Users(self.world, self.store, self.checker)
        self.services: list[Service] = []
        #: Whether the processes share a host, and so can learn of a death without waiting for a lease.
        self.is_one_host = False
        self.has_user_logs = False
        self.holders = (f"holder-{number}" for number in count())

    def add(
        self,
        *,
        schedd: str = "",
        policy: NamedPolicy | None = None,
        interval_ms: int = 0,
        machines: Sequence[Machine] = (),
    ) -> "Service":
        """Start a process with these actors in it."""

        def drivers(process: "Process") -> Iterator[Driver]:
            if schedd:
                yield ScheddDriver(process, schedd)
            if policy:
                yield NegotiatorLeaseDriver(process)
                yield NegotiatorDriver(process, policy, interval_ms)
            for machine in machines:
                yield StartdDriver(process, machine)
                if self.has_user_logs:
                    yield UserLogDriver(process, machine)

        names = [*["a negotiator"] * bool(policy), *[f"schedd {schedd}"] * bool(schedd)]
        service = Service(self, listed([*names, *(f"startd {machine.name}" for machine in machines)]), drivers)
        self.services.append(service)
        return service

    def announce_death(self, holder: str) -> None:
        if self.is_one_host:
            self.world.after(_PROOF_MS, self._prove_death, holder)

    def _prove_death(self, holder: str) -> None:
        for service in self.services:
            service.process.identity.gone.add(holder)
            for driver in service.process.drivers:
                driver.step()


class Service:
    """What a supervisor keeps running on one host: one process at a time."""

    def __init__(self, pool: Pool, name: str, drivers: Drivers) -> None:
        self.name = name
        self.clock = Clock(pool.world)
        #: The latest of each machine's watchdogs.
        self.watchdogs: dict[str, Executor] = {}
        self._pool = pool
        self._drivers = drivers
        self.process = Process(pool, self, drivers)

    def start(self) -> None:
        if not self.process.is_alive:
            self.process = Process(self._pool, self, self._drivers)

    def start_twin(self) -> "Service":
        """Start a second process under the same names while the first still runs, as an operator might by mistake."""
        twin = Service(self._pool, self.name, self._drivers)
        self._pool.services.append(twin)
        return twin


class Process:
    def __init__(self, pool: Pool, service: Service, drivers: Drivers) -> None:
        self.world, self.store, self.checker = pool.world, pool.store, pool.checker
        self.identity = Identity(next(pool.holders), LEASE_MS, silence_ms=TIMEOUT_MS)
        self.clock, self.watchdogs = service.clock, service.watchdogs
        self.connection = Connection(self.world, self.store, self.identity.holder)
        self.is_alive = True
        self.frozen_until_ms = 0
        self.pool = pool
        self.drivers = list(drivers(self))
        self.store.readers += self.drivers
        for driver in self.drivers:
            driver.step()
        self._beat()

    def _beat(self) -> None:
        """One round of `actors/heartbeats.py`."""
        if frozen_ms := max(0, self.frozen_until_ms - self.world.now_ms):
            self.world.after(frozen_ms, self._beat)
            return
        drivers = [(driver.lease_holder, driver.state) for driver in self.drivers if isinstance(driver, LeasedDriver)]
        held = {lease.actor: state.leases[lease.actor].holder for lease, state in drivers if lease.is_held}
        self.connection.beat(held, partial(self._on_beat, self.clock.now_ms()))

    def _on_beat(self, sent_ms: int, answer: Beat) -> None:
        if not self.is_alive:
            return
        if delay_ms := max(self.connection.outage_ms, self.frozen_until_ms - self.world.now_ms):
            self.world.after(delay_ms, self._on_beat, sent_ms, answer)
            return
        position, table = answer
        for driver in self.drivers:
            driver.catch_up(position)
        self.identity.heartbeats.record(sent_ms, table if self.identity.heartbeats.is_table_wanted else None)
        for driver in self.drivers:
            driver.step()
        self.world.after(self.clock.wait_ms(sent_ms + beat_interval_ms(TIMEOUT_MS)), self._beat)

    @property
    def executors(self) -> list[Executor]:
        return [driver.executor for driver in self.drivers if isinstance(driver, StartdDriver)]

    def crash(self) -> None:
        if not self.is_alive:
            return
        self.is_alive = self.connection.is_open = False
        self.store.readers = [reader for reader in self.store.readers if reader.process is not self]
        for executor in self.executors:
            executor.orphan()
        self.pool.announce_death(self.identity.holder)

    def crash_with_jobs(self) -> None:
        if self.is_alive:
            self.crash()
            for executor in self.executors:
                executor.kill_all()

    def shut_down(self, patience_ms: int) -> None:
        """Shut down cleanly, or abruptly once `patience_ms` has passed."""
        for driver in self.drivers:
            driver.retire()
        self.world.after(patience_ms, self.crash_with_jobs)
