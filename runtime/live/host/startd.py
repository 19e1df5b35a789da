"""One machine of this process: its startd, and the executors that carry out its orders."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial

import trio
from msgspec import Struct
from msgspec.structs import replace

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events.logs import MemoryLog
from matchlog.events.model import RUNNING, STOPPING, Call, Command, Job, Match
from matchlog.events.private import is_whole
from matchlog.events.state import Lease
from matchlog.events.types import ClaimGranted
from matchlog.runtime.actors.leases import end_lease
from matchlog.runtime.actors.orders import Cause, Ending, Forget, KeepAlive, Order, Start, Stop, Wait
from matchlog.runtime.actors.startd import Startd
from matchlog.runtime.calls.functions import resource_for
from matchlog.runtime.clock import now_ms, real_time, virtual_clock
from matchlog.runtime.executors import Executor, ExecutorFactory
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.calls import CallExecutor, Results
from matchlog.runtime.executors.custom import CustomExecutor
from matchlog.runtime.executors.processes import ProcessExecutor
from matchlog.runtime.executors.registry import Registry
from matchlog.runtime.executors.watchdog_link import WatchdogPlace
from matchlog.runtime.executors.workers.pool import WorkerPool
from matchlog.runtime.live import lockfile
from matchlog.runtime.live.host.node import Node
from matchlog.runtime.live.host.waiting import Wakeup
from matchlog.runtime.live.lockfile import HolderLock
from matchlog.runtime.live.selection import slots_of
from matchlog.runtime.live.specs.machine import Offer
from matchlog.words import count, listed

_POLL_MS = 50


class AddedMachine(Struct, frozen=True):
    name: str
    cpus: int
    #: A warning about the accounts that its jobs run under, or nothing.
    caveat: str


class StartdSettings(Struct, frozen=True):
    """What the slots of one startd share."""

    writer: str
    lock: HolderLock
    #: Whether the lock was an earlier startd's, whose jobs are to be adopted.
    is_resumed: bool
    accounts: Accounts
    executor: ExecutorFactory | None
    grace: float
    #: The folder in which to make jobs' cgroups, if there is one.
    cgroup: str
    #: Whether to leave commands running if the pool closes now.
    keeps_jobs: Callable[[], bool]


async def lock_for(node: Node, name: str) -> tuple[HolderLock, bool]:
    """A holder id for a startd, and whether it is that of an earlier one on this host, whose jobs are still there."""
    machines = slots_of(name, node.state.machines)
    for holder in {lease.holder for slot in machines if (lease := node.state.leases.get(f"startd:{slot}"))}:
        if lock := await _resumed(holder, name, node.identity.timeout_ms):
            return lock, True
    return HolderLock.new(), False


async def drop_old_slots(node: Node, holder: str, kept: Collection[str], writer: str) -> None:
    """End a resumed holder's leases on slots that it no longer offers. Else its heartbeats would keep them alive."""
    state = node.state
    held = {actor.removeprefix("startd:"): lease for actor, lease in state.leases.items() if lease.holder == holder}
    old = {slot: lease for slot, lease in held.items() if slot not in kept}
    on_old = (state.jobs[job] for slot in old for job in state.holders.get(slot, ()))
    if jobs := [job.id for job in on_old if job.status in (RUNNING, STOPPING)]:
        raise MatchlogError(
            f"this startd no longer offers {listed(list(old))}, which has {count(len(jobs), 'running job')}: "
            "start it with its earlier slots, and drain or stop it before you change them"
        )
    for slot, lease in old.items():
        await node.append(end_lease(f"startd:{slot}", lease, "it is no longer offered", lost=False), writer)


async def _resumed(holder: str, name: str, patience_ms: int) -> HolderLock | None:
    """The earlier startd may have been told to stop only just now."""
    for _ in range(patience_ms // _POLL_MS):
        with suppress(BlockingIOError):
            return HolderLock.resume(holder)
        await trio.sleep(_POLL_MS / 1000)
    raise _in_use(name)


def _in_use(name: str) -> MatchlogError:
    return MatchlogError(f"another startd is running as machine {name}: stop it, or choose another name")


class LocalMachine:
    def __init__(self, node: Node, offer: Offer, settings: StartdSettings, registry: Registry) -> None:
        self.name = offer.advert.name
        self.writer = settings.writer
        self.lock = settings.lock
        self.has_left = False
        self._node = node
        self._advert = offer.advert
        self._settings = settings
        self._accounts = settings.accounts
        self._registry = registry
        self._is_retiring = False
        self._wakeup = Wakeup()
        identity = node.identity if virtual_clock() else replace(node.identity, holder=settings.lock.holder)
        self._startd = Startd(node.state, offer.advert, identity, offer.devices, self._objection)
        self._executor_of: dict[str, Executor] = {}
        #: For each command that runs, what keeps virtual time from jumping.
        self._real_time: dict[str, ExitStack] = {}
        self.advertise()

    def advertise(self) -> None:
        """Offer every function that is registered by now, as many at once as there are cores."""
        calls = dict.fromkeys(map(resource_for, self._registry.functions), self._advert.cpus)
        self._startd.offer = replace(self._advert, resources=self._advert.resources | calls)
        self._wakeup.set()

    def retire(self) -> None:
        self._is_retiring = True
        self._startd.retire()
        self._wakeup.set()

    @property
    def max_vacate_ms(self) -> int:
        """The longest time to stop that one of its jobs has asked for."""
        state = self._node.state
        tasks = (state.jobs[job_id].task for job_id in state.holders.get(self.name, ()))
        return max((task.max_vacate_ms or 0 for task in tasks if isinstance(task, Command)), default=0)

    def answer_early(self, job: Job, match: Match) -> ClaimGranted | None:
        return self._startd.answer_early(job, match)

    async def joined(self, earlier: Mapping[str, Lease]) -> None:
        """Wait until the pool has this machine, which takes until any earlier holder's lease has run out."""
        lease_holder = self._startd.lease_holder
        actor = lease_holder.actor
        if actor in earlier and not lease_holder.is_held and not lockfile.is_dead(earlier[actor].holder):
            logger().warning(
                "an earlier startd has this name, so this one waits to see if it is alive, and then for the lease of "
                f"any jobs that it has. If they are surely dead, run: matchlog gone {self.name}"
            )
        await self._node.until(lambda: self._startd.is_advertised or lease_holder.has_live_rival)
        if not self._startd.is_advertised:
            raise _in_use(self.name)

    async def run(self, results: Results) -> None:
        node, lease_holder = self._node, self._startd.lease_holder
        node.machine_wakeups[self.name] = self._wakeup
        try:
            async with trio.open_nursery() as nursery:
                await self._start_command_executors(nursery)
                workers = WorkerPool(nursery, self._advert.cpus, self._settings.grace, self.lock.descriptor)
                self._calls = CallExecutor(nursery, self._registry, workers, results, self._on_ending, self._on_wait)
                await node.drive(self._startd, self.writer, self._wakeup, lease_holder, self._obey)
                nursery.cancel_scope.cancel()
        finally:
            if node.machine_wakeups.get(self.name) is self._wakeup:
                del node.machine_wakeups[self.name]
            self.has_left = True
            node.waiters.notify()

    async def _start_command_executors(self, nursery: trio.Nursery) -> None:
        node, settings, lock = self._node, self._settings, self.lock
        is_durable = not isinstance(node.log, MemoryLog)
        self._processes = ProcessExecutor(
            settings.accounts,
            settings.grace,
            settings.cgroup,
            WatchdogPlace(lock.socket_of(self.name), lock.descriptor, is_durable),
            lambda: settings.keeps_jobs() and not self._is_retiring,
            self._on_ending,
        )
        factory = settings.executor
        self._commands: Executor = CustomExecutor(factory, nursery, self._on_ending) if factory else self._processes
        if settings.is_resumed:
            await node.reach(await node.io.call(partial(node.log.beat, lock.holder, [f"startd:{self.name}"])))
            adopted = await self._processes.adopt(now_ms() + node.identity.lease_ms)
            self._executor_of |= {run.key: self._processes for run in adopted if run.ending is None}
            self._startd.adopt(adopted)
        nursery.start_soon(self._processes.run)

    def _obey(self, order: Order | Forget) -> None:
        match order:
            case KeepAlive():
                self._processes.obey(order)
                if self._commands is not self._processes:
                    self._commands.obey(order)
                self._calls.obey(order)
            case Forget():
                self._processes.obey(order)
            case Start(run) if run.job.task is None or not is_whole(run.job.task):
                self._on_ending(Ending(run.key, Cause.JOB_FAULT, reason="it has no command"))
            case Start(run) if objection := self._objection(run.job):  # The grant was another holder's, or an admin's.
                self._on_ending(Ending(run.key, Cause.JOB_FAULT, reason=objection))
            case Start(run):
                self._executor_of[run.key] = self._calls if isinstance(run.job.task, Call) else self._commands
                if self._executor_of[run.key] is self._processes:
                    self._real_time[run.key] = stack = ExitStack()
                    stack.enter_context(real_time())
                self._executor_of[run.key].obey(order)
            case Stop(key) if key in self._executor_of:  # Stopping one run may have ended another.
                self._executor_of[key].obey(order)

    def _on_ending(self, ending: Ending) -> None:
        self._executor_of.pop(ending.key, None)
        if stack := self._real_time.pop(ending.key, None):
            stack.close()
        self._startd.on_ending(replace(ending, ended_ms=now_ms()) if ending.ended_ms is None else ending)
        self._wakeup.set()

    def _on_wait(self, key: str, wait: Wait) -> None:
        self._startd.on_wait(key, wait)
        self._wakeup.set()

    def _objection(self, job: Job) -> str:
        if isinstance(job.task, Call):
            return "" if job.task.name in self._registry.functions else f"it has no function named {job.task.name}"
        owners = self._accounts.only_owners
        return "" if owners is None or job.owner in owners else f"it cannot run {job.owner}'s jobs apart from itself"
