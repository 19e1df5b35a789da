"""The actors that one process runs: how each joins the pool, and how they all leave it."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Self

import trio
from msgspec import Struct

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events.logs import Log, LogError, MemoryLog, SqliteLog
from matchlog.events.logs.base import LogAccessDenied
from matchlog.events.model import FOREVER, RUNNING
from matchlog.events.permissions import ADMIN
from matchlog.events.read_private import reveal_state
from matchlog.events.reader import StateReader
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.types import PoolConfigured
from matchlog.runtime.actors.leases import Identity, LeaseHolder
from matchlog.runtime.actors.schedd import Schedd
from matchlog.runtime.actors.step import Actor
from matchlog.runtime.calls.functions import Target
from matchlog.runtime.clock import virtual_clock
from matchlog.runtime.executors import ExecutorFactory
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.registry import Registry
from matchlog.runtime.live import lockfile
from matchlog.runtime.live.host import virtual_time
from matchlog.runtime.live.host.jobs import HostJobs
from matchlog.runtime.live.host.log_io import AsyncLog, in_thread
from matchlog.runtime.live.host.negotiator import LocalNegotiator, LocalSchedd, answers
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.host.startd import AddedMachine, LocalMachine, StartdSettings, drop_old_slots, lock_for
from matchlog.runtime.live.host.user_log_writer import UserLogWriter
from matchlog.runtime.live.host.waiting import PoolClosed, Wakeup
from matchlog.runtime.live.lockfile import HolderLock
from matchlog.runtime.live.policy.settings import PolicySettings
from matchlog.runtime.live.policy.supervisor import PolicyHost, PolicySupervisor
from matchlog.runtime.live.selection import slots_of
from matchlog.runtime.live.specs.host_resources import cgroup_for_jobs
from matchlog.runtime.live.specs.machine import MachineOptions, host_name, make_offers
from matchlog.runtime.loader.policy import PolicySource
from matchlog.textfile import FilePath
from matchlog.units import Duration, parse_milliseconds

_LEASE_MS = range(100, 86_400_001)
#: How long a closing pool tries to give up its leases. If it cannot, they run out by themselves.
_LEAVE_SECONDS = 3


class HostSettings(Struct, frozen=True):
    lease_ms: int
    grace_ms: int
    interval_ms: int
    policy: PolicySettings

    @classmethod
    def of(cls, lease: Duration, grace: Duration, interval: Duration, policy: PolicySettings) -> Self:
        if (lease_ms := parse_milliseconds("lease", lease)) not in _LEASE_MS:
            raise MatchlogError(f"lease must be from 0.1 s to a day, not {lease!r}")
        grace_ms = parse_milliseconds("grace", grace, may_be_zero=True)
        interval_ms = parse_milliseconds("interval", interval, may_be_zero=True)
        if FOREVER in (grace_ms, interval_ms):
            raise MatchlogError("grace and interval must be finite")
        return cls(lease_ms, grace_ms, interval_ms, policy)


class Host:
    """Owns the tasks of one process's schedd, negotiator and startds."""

    def __init__(self, node: Node, lock: HolderLock, settings: HostSettings) -> None:
        self.node = node
        self.registry = Registry()
        self.jobs = HostJobs(node, self.registry)
        self.is_closed = False
        #: Whether closing leaves commands running, for the next startd to adopt.
        self.keeps_jobs = False
        self._locks = [lock]
        self._settings = settings
        self._machines: dict[str, LocalMachine] = {}
        self._lease_holders: list[LeaseHolder] = []
        self._log_writers: dict[str, UserLogWriter] = {}
        self._negotiator: LocalNegotiator | None = None
        self._schedd: LocalSchedd | None = None
        # Shielded, so that even a cancelled block stops its jobs in good order and gives up its leases.
        self._scope = trio.CancelScope(shield=True)
        self._nursery: trio.Nursery

    @classmethod
    async def start(cls, nursery: trio.Nursery, io: AsyncLog, settings: HostSettings) -> Self:
        reader = await io.call(partial(_reader_at_head, io.log))
        lock = HolderLock.new()
        identity = Identity(lock.holder, settings.lease_ms)
        if virtual_clock():
            identity = virtual_time.identity(reader.state.position)
        host = cls(Node(io, reader, identity), lock, settings)
        with trio.CancelScope(shield=True):
            await nursery.start(host._run)
        return host

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as self._nursery:
                    self.node.check_holder_locks()
                    node = self.node
                    watchers = (
                        [partial(virtual_time.follow, node)]
                        if virtual_clock()
                        else [node.follow, node.watch_holder_locks]
                    )
                    for task in (*watchers, node.fold, node.write, node.beat):
                        self._nursery.start_soon(task)
                    self._nursery.start_soon(self.jobs.queue.run)
                    task_status.started()
        except BaseExceptionGroup as group:
            if problem := _first_problem(group):
                raise problem from None
            raise
        finally:
            self.is_closed = True
            self.node.waiters.close()
            for lock in list(self._locks):
                self._release(lock)

    def _release(self, lock: HolderLock) -> None:
        """While the log has a lease of the holder's, its folder stays, to tell a restart what has become of it."""
        self._locks.remove(lock)
        self.node.holders.discard(lock.holder)
        is_named = any(lease.holder == lock.holder for lease in self.node.state.leases.values())
        if not is_named or isinstance(self.node.log, MemoryLog):
            lockfile.remove(lock.holder)
        lock.close()

    @property
    def is_front_end(self) -> bool:
        """Whether it only submits to a pool that runs elsewhere."""
        return self._negotiator is None and not self._machines

    @property
    def running_jobs(self) -> set[str]:
        state = self.node.state
        held = (state.jobs[job_id] for name in self._machines for job_id in state.holders.get(name, ()))
        return {job.id for job in held if job.status is RUNNING}

    async def close(self) -> None:
        self.is_closed = True
        leaving = [] if self.keeps_jobs else list(self._machines.values())
        grace_ms = max((max(self._settings.grace_ms, machine.max_vacate_ms) for machine in leaving), default=0)
        with trio.move_on_after(grace_ms / 1000 + _LEAVE_SECONDS, shield=True), suppress(PoolClosed):
            if self._negotiator is not None:
                self._negotiator.stop()
            for machine in leaving:
                machine.retire()
            for lease_holder in self._lease_holders:
                lease_holder.retire()
            for wakeup in self.node.wakeups:
                wakeup.set()
            await self.node.until(lambda: all(machine.has_left for machine in leaving))
            await self.node.until(lambda: all(lease_holder.has_left for lease_holder in self._lease_holders))
            for log_writer in list(self._log_writers.values()):
                await log_writer.close()
        self._scope.cancel()

    async def add_schedd(self, name: str) -> None:
        writer = await self._writer("schedd", name)
        schedd = Schedd(self.node.state, writer.partition(":")[2] or name, self.node.identity)
        self.node.observers.append(schedd.observe)
        self._schedd = LocalSchedd(schedd.lease_holder, writer)
        self._spawn(self.jobs.index.keep_fresh)
        await self._join(schedd, schedd.lease_holder, writer)

    async def add_negotiator(
        self, policy: PolicyHost, fallback: PolicyHost | None, config: FilePath | None, version: str | None
    ) -> None:
        node, settings = self.node, self._settings
        writer = await self._writer(NEGOTIATOR, host_name())
        knobs = await in_thread(partial(_knobs, config, version, node.state.knobs))
        if knobs.knobs != node.state.knobs:
            if await self._writer(ADMIN, "") != ADMIN:
                cause = config or "--condor-version"
                raise MatchlogError(f"{cause} would change the pool's knobs, which only an admin's login may do")
            await node.append([knobs], ADMIN)
        lease_holder = LeaseHolder(node.state, NEGOTIATOR, node.identity)
        spare = None
        if fallback is not None:  # A mistake in it must show now, not when it is needed.
            spare = await self._started(fallback)
            await spare.stop()
        first = await self._started(policy)
        negotiator = self._negotiator = LocalNegotiator(node, lease_holder, first, spare, settings.interval_ms)
        self._spawn(partial(negotiator.run, writer, partial(answers, node.state, self._schedd, self._machines)))
        await self._join(lease_holder, lease_holder, writer)
        await node.until(lambda: negotiator.is_settled)
        if not lease_holder.is_held:
            logger().warning("another negotiator has the lease, so this one stands by", policy=first.chosen.name)

    async def _started(self, policy: PolicyHost) -> PolicySupervisor:
        supervisor = PolicySupervisor(self.node, policy, self._settings.policy.timeout_ms)
        await supervisor.start()
        return supervisor

    async def _join(self, actor: Actor, lease_holder: LeaseHolder, writer: str) -> None:
        """Start an actor, and return once its lease is held, by this process or by one not known to be dead."""
        node, wakeup = self.node, Wakeup()
        node.wakeups.append(wakeup)
        self._lease_holders.append(lease_holder)
        self._spawn(partial(node.drive, actor, writer, wakeup, lease_holder))
        await node.until(
            lambda: (lease := node.state.leases.get(lease_holder.actor)) and lease.holder not in node.identity.gone
        )

    async def swap_policy(self, policy: PolicySource) -> None:
        if (negotiator := self._negotiator) is None:
            raise MatchlogError("this pool was opened without a negotiator, so it has no policy to swap")
        self._check_open()
        await negotiator.swap(await self._started(await self._settings.policy.host_for(policy)))
        await self.node.until(lambda: negotiator.is_settled)

    async def add_machine(
        self, name: str, run_as: str | None, executor: ExecutorFactory | None, options: MachineOptions
    ) -> AddedMachine:
        self._check_open()
        if executor is not None and not callable(executor):
            raise MatchlogError(
                f"executor must be a class or function that takes (nursery, report), not {executor!r:.60}"
            )
        if virtual_clock() and options.get("disk") is None:
            options = options | {"disk": virtual_time.DISK}
        writer = await self._writer("startd", name)
        is_private = isinstance(self.node.log, MemoryLog | SqliteLog)
        accounts = await in_thread(partial(Accounts, run_as, is_private=is_private))
        offers = await in_thread(partial(make_offers, name, accounts.only_owners, **options))
        if slots_of(name, self._machines) or any(offer.advert.name in self._machines for offer in offers):
            raise MatchlogError(f"this pool already has a machine named {name}")
        lock, is_resumed = await lock_for(self.node, name)
        self._locks.append(lock)
        try:
            await drop_old_slots(self.node, lock.holder, {offer.advert.name for offer in offers}, writer)
        except BaseException:
            self._release(lock)
            raise
        self.node.holders.add(lock.holder)
        grace = self._settings.grace_ms / 1000
        settings = StartdSettings(
            writer, lock, is_resumed, accounts, executor, grace, cgroup_for_jobs(), lambda: self.keeps_jobs
        )
        slots = [LocalMachine(self.node, offer, settings, self.registry) for offer in offers]
        earlier = dict(self.node.state.leases)
        for slot in slots:
            self._spawn(partial(slot.run, self.jobs))
            self._machines[slot.name] = slot
        try:
            for slot in slots:
                await slot.joined(earlier)
        except BaseException:
            for slot in () if is_resumed else slots:  # Adopted jobs share the fate of the pool's others.
                slot.retire()
                self._machines.pop(slot.name, None)
            raise
        takes_anyone = "requirements" not in offers[0].advert.attrs
        log_writer = UserLogWriter(
            self.node, writer, accounts, [slot.name for slot in slots], takes_anyone=takes_anyone
        )
        self._log_writers[name] = log_writer
        self._spawn(log_writer.run)
        return AddedMachine(name, sum(offer.advert.cpus for offer in offers), "" if executor else accounts.caveat)

    async def remove_machine(self, name: str) -> None:
        if not (slots := [self._machines[slot] for slot in slots_of(name, self._machines)]):
            raise MatchlogError(f"this program runs no machine named {name}")
        for slot in slots:
            slot.retire()
        await self.node.until(lambda: all(slot.has_left for slot in slots))
        for slot in slots:
            self._machines.pop(slot.name, None)
        if all(machine.lock is not slots[0].lock for machine in self._machines.values()):
            self._release(slots[0].lock)
        if log_writer := self._log_writers.pop(name, None):
            await log_writer.close()

    def register(self, name: str, function: Target) -> None:
        self.registry.add(name, function)
        for machine in self._machines.values():
            machine.advertise()

    async def _writer(self, kind: str, name: str) -> str:
        try:
            return await self.node.io.call(partial(self.node.log.writer, kind, name))
        except LogAccessDenied as error:
            if kind in ("startd", "schedd"):
                raise LogError(f"{error}. If its grant is for another name, give that with --name") from None
            raise

    def _spawn(self, task: Callable[[], Awaitable[object]]) -> None:
        self._check_open()
        self._nursery.start_soon(task)

    def _check_open(self) -> None:
        if self.is_closed:
            raise PoolClosed


def _reader_at_head(log: Log) -> StateReader:
    reader = StateReader.restore(log)
    reveal_state(log, reader.catch_up())
    return reader


def _first_problem(group: BaseExceptionGroup[BaseException]) -> BaseException | None:
    """The one error to show the user. Several tasks often fail for one cause, such as a damaged log."""
    found: BaseException | None = group.subgroup(MatchlogError) or group.subgroup(KeyboardInterrupt)
    while isinstance(found, BaseExceptionGroup):
        found = found.exceptions[0]
    return found


def _knobs(path: FilePath | None, version: str | None, logged: dict[str, str]) -> PoolConfigured:
    """A configuration replaces the log's knobs. A version alone replaces only that one."""
    if path is None and version is None:
        return PoolConfigured(logged)
    from matchlog.classad.config.knobs import read_config, version_override
    from matchlog.classad.config.versions import VERSION_KNOB, parse_version
    from matchlog.events.ads.convert import configured
    from matchlog.policies.accounting import unmodelled_knobs
    from matchlog.policies.accounting.unmodelled import unmodelled_daemon_knobs

    version = version and str(parse_version(version, "--condor-version"))
    if path is None:
        return PoolConfigured(logged | {VERSION_KNOB: str(version)})
    event = configured(config := read_config(path, "NEGOTIATOR", environ={**os.environ, **version_override(version)}))
    if names := sorted({*unmodelled_knobs(event.knobs), *unmodelled_daemon_knobs(config)}):
        logger().warning(f"these knobs are set but have no effect: {', '.join(names)}")
    return event
