"""One seed's run: a pool, a period of work and faults, and then a period without faults in which every job must end."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial

from matchlog.events import (
    ClaimGranted,
    CycleCompleted,
    JobExited,
    LeaseEnded,
    Log,
    MachineDrained,
    PoolConfigured,
)
from matchlog.events.batch import draft
from matchlog.replay.testing.faults.executor import Machine
from matchlog.replay.testing.faults.invariants import Evidence
from matchlog.replay.testing.faults.network import Connection
from matchlog.replay.testing.faults.pipelines import Pipelines
from matchlog.replay.testing.faults.pool import Pool, Service
from matchlog.replay.testing.faults.workload import LICENCES
from matchlog.replay.testing.faults.world import LEASE_MS
from matchlog.runtime.loader.policy import NamedPolicy

STORM_MS = 3 * LEASE_MS
#: All of a seed's work, done one job at a time with every rest and lease waited out, takes far less.
CALM_MS = 100 * LEASE_MS
#: The faults that strike no process.
_OF_THE_POOL = ("store outage", "clock step", "breakdown", "drain")


@dataclass
class Fault:
    #: In log time.
    time_ms: int
    kind: str
    process: str
    for_ms: int

    def __str__(self) -> str:
        target = "" if self.kind in _OF_THE_POOL else f" of {self.process}"
        return f"{self.kind}{target}, for {self.for_ms / 1000:.1f} s"


@dataclass
class Outcome:
    violations: dict[str, Evidence]
    counts: Counter[str]
    log: Log
    faults: list[Fault]


def simulate(
    seed: int, policies: Sequence[NamedPolicy], *, verify: bool = True, tolerated_errors: Container[str] = ()
) -> Outcome:
    """Each negotiator draws one of the policies. `verify` runs every cycle again, which takes a third longer."""
    pool = Pool(seed)
    pool.checker.tolerated_errors = tolerated_errors
    try:
        faults = _weather_a_storm(pool, policies)
        settle(pool)
        if verify:
            pool.checker.verify(policies)
    except Exception as error:
        error.add_note(f"in seed {seed}, at {pool.world.now_ms} ms")
        raise
    return Outcome(pool.checker.violations, pool.world.counts, pool.store.log, faults)


def _weather_a_storm(pool: Pool, policies: Sequence[NamedPolicy]) -> list[Fault]:
    world, random = pool.world, pool.world.random
    schedds = ["s1", "s2"][: random.randint(1, 2)]
    # The first two machines can do all the work. The third may be broken or drained for good.
    machines = [Machine("m1", 2, gpus=2), Machine("m2", random.choice((2, 4))), Machine("m3", 2, gpus=1)]
    machines[2].defect = random.choice(("", "", "refuses", "cannot launch", "lacks files", "fails"))
    pool.has_user_logs = random.random() < 0.2
    _start_actors(pool, policies, schedds, machines[: random.randint(2, 3)])
    storm = Storm(pool, machines)
    if has_limits := random.random() < 0.1:
        pool.store.commit(draft([PoolConfigured({"LICENCE_LIMIT": str(LICENCES)})], "knobs", "admin"))
    for _ in range(random.randint(4, 12)):
        delay_ms = int(random.random() ** 2 * STORM_MS)
        world.after(delay_ms, pool.users.submit_at_random, schedds, has_limits, pool.has_user_logs)
    pipelines = Pipelines(world, pool.store, pool.checker)
    for _ in range(random.choice((0, 3, 6))):
        world.after(int(random.random() ** 2 * STORM_MS), pipelines.submit_at_random)
    for _ in range(random.randint(1, 8)):
        world.after(random.randrange(STORM_MS * 2 // 3), storm.strike)
    world.fault_rate = random.choice((0, 0.005, 0.02, 0.06))
    world.slow_kind = random.choice((None, None, LeaseEnded, LeaseEnded, CycleCompleted, ClaimGranted, JobExited))
    world.run(STORM_MS)
    world.fault_rate, world.slow_kind = 0, None
    return storm.faults


def settle(pool: Pool) -> None:
    """Run until every job has ended, or should have, and make the last checks."""
    for _ in range(CALM_MS // 1000):
        if pool.checker.is_finished:
            break
        pool.world.run(1000)
    pool.checker.close(pool.store.readers)


def _start_actors(
    pool: Pool, policies: Sequence[NamedPolicy], schedds: Sequence[str], machines: Sequence[Machine]
) -> None:
    random = pool.world.random
    pool.is_one_host = random.random() < 0.3
    add_negotiator = partial(pool.add, policy=random.choice(policies), interval_ms=random.choice((0, 0, 700)))
    if random.random() < 0.35:
        add_negotiator(schedd=schedds[0], machines=machines[:1])
    else:
        add_negotiator()
        pool.add(schedd=schedds[0])
        pool.add(machines=machines[:1])
    for name in schedds[1:]:
        pool.add(schedd=name)
    for machine in machines[1:]:
        pool.add(machines=[machine])
    if random.random() < 0.5:
        pool.add(policy=random.choice(policies))


class Storm:
    """Injects faults. Each lasts for a while, shorter or longer than a lease, and then ends."""

    def __init__(self, pool: Pool, machines: Sequence[Machine]) -> None:
        self._pool, self._world = pool, pool.world
        self._machines = machines
        self.faults: list[Fault] = []
        # Only startds have work to lose, so they are struck twice as often.
        self._services = [*pool.services, *(service for service in pool.services if service.process.executors)]
        self._admin = Connection(pool.world, pool.store, "admin")

    def strike(self) -> None:
        random = self._world.random
        fault = random.choice(self._FAULTS)
        name, service = fault.__name__.replace("_", " "), random.choice(self._services)
        for_ms = int(LEASE_MS * random.choice((0.01, 0.3, 1, 1, 2)) * random.uniform(0.7, 1.4))
        self._world.counts[name] += 1
        self.faults.append(Fault(self._pool.store.now_ms(), name, service.name, for_ms))
        fault(self, service, for_ms)

    def crash(self, service: Service, for_ms: int) -> None:
        service.process.crash()
        self._world.after(for_ms, service.start)

    def crash_loop(self, service: Service, for_ms: int) -> None:
        """Each startd dies again while it is still taking over from the last."""
        self.crash(service, self._world.random.randrange(200))
        if for_ms > 1_000:
            self._world.after(self._world.random.randrange(200, 600), self.crash_loop, service, for_ms // 2)

    def reboot(self, service: Service, for_ms: int) -> None:
        service.process.crash_with_jobs()
        self._world.after(for_ms, service.start)

    def shutdown(self, service: Service, for_ms: int) -> None:
        service.process.shut_down(for_ms)
        self._world.after(for_ms + 1, service.start)

    def twin(self, service: Service, for_ms: int) -> None:
        self._world.after(2 * for_ms, service.start_twin().process.crash)

    def freeze(self, service: Service, for_ms: int) -> None:
        service.process.frozen_until_ms = self._world.now_ms + for_ms

    def partition(self, service: Service, for_ms: int) -> None:
        service.process.connection.cut_until_ms = self._world.now_ms + for_ms

    def congestion(self, service: Service, for_ms: int) -> None:
        """Slow the connection for a while, and then break it."""
        service.process.connection.slow_until_ms = self._world.now_ms + for_ms
        self._world.after(for_ms, self.partition, service, for_ms)

    def store_outage(self, service: Service, for_ms: int) -> None:
        self._pool.store.down_until_ms = self._world.now_ms + for_ms

    def clock_step(self, service: Service, for_ms: int) -> None:
        """Step the store's clock. Log time stands still after a step back, so a long one is later undone."""
        store = self._pool.store
        store.step_clock(step_ms := self._world.random.choice((-400, -1, 1, 400)) * for_ms)
        if step_ms < -for_ms:
            self._world.after(for_ms, store.step_clock, -step_ms)

    def archiving(self, service: Service, for_ms: int) -> None:
        """Archive the old part of the log, and then restart a process from what is left."""
        self._pool.store.archive(self._world.random.choice((0, for_ms)))
        self.crash(service, for_ms)

    def watchdog_death(self, service: Service, for_ms: int) -> None:
        for executor in service.watchdogs.values():
            executor.kill_all()

    def breakdown(self, service: Service, for_ms: int) -> None:
        machine = self._world.random.choice(self._machines[:2])
        machine.defect = self._world.random.choice(("refuses", "cannot launch", "fails"))
        self._world.after(for_ms, setattr, machine, "defect", "")

    def drain(self, service: Service, for_ms: int) -> None:
        name = self._world.random.choice(self._machines).name
        self._admin.append([MachineDrained(name)], "admin", lambda _: self._world.after(for_ms, self._undrain, name))

    def _undrain(self, name: str) -> None:
        if name != self._machines[2].name:
            self._admin.append([MachineDrained(name, draining=False)], "admin", lambda _: None)

    _FAULTS = (
        *[crash] * 4,
        *[partition] * 3,
        *[congestion] * 2,
        crash_loop,
        reboot,
        freeze,
        shutdown,
        twin,
        store_outage,
        clock_step,
        archiving,
        watchdog_death,
        breakdown,
        drain,
    )
