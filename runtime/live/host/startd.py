"""One machine of this process: its startd, and the executors that carry out its orders."""

from collections.abc import Mapping

import trio
from msgspec import Struct
from msgspec.structs import replace

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events.model import Call, Command, Job, Match
from matchlog.events.private import is_whole
from matchlog.events.state import Lease
from matchlog.events.types import ClaimGranted
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Start, Stop
from matchlog.runtime.actors.startd import Startd
from matchlog.runtime.executors import Executor, ExecutorFactory
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.coroutines import Coroutine, CoroutineExecutor, Keeper
from matchlog.runtime.executors.custom import CustomExecutor
from matchlog.runtime.executors.processes import ProcessExecutor
from matchlog.runtime.live.host.node import Node, Wakeup
from matchlog.runtime.live.specs.job import resource_for
from matchlog.runtime.live.specs.machine import Offer


class AddedMachine(Struct, frozen=True):
    name: str
    cpus: int
    #: A warning about the accounts that its jobs run under, or nothing.
    caveat: str


class LocalMachine:
    def __init__(
        self,
        node: Node,
        offer: Offer,
        writer: str,
        accounts: Accounts,
        registry: Mapping[str, Coroutine],
        executor: ExecutorFactory | None,
    ) -> None:
        self.name = offer.advert.name
        self.writer = writer
        self.has_left = False
        self._node = node
        self._advert = offer.advert
        self._accounts = accounts
        self._registry = registry
        self._factory = executor
        self._wakeup = Wakeup()
        self._startd = Startd(node.state, offer.advert, node.identity, offer.devices, self._objection)
        self._executor_of: dict[str, Executor] = {}
        self.advertise()

    def advertise(self) -> None:
        """Offer every coroutine that is registered by now, as many at once as there are cores."""
        calls = dict.fromkeys(map(resource_for, self._registry), self._advert.cpus)
        self._startd.offer = replace(self._advert, resources=self._advert.resources | calls)
        self._wakeup.set()

    def retire(self) -> None:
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
        if actor in earlier and earlier[actor].holder not in self._node.identity.gone:
            logger().warning(
                "an earlier startd has this name, so this one waits to see if it is alive", machine=self.name
            )
        await self._node.until(lambda: self._startd.is_advertised or lease_holder.has_live_rival)
        if not self._startd.is_advertised:
            raise MatchlogError(f"another startd is running as machine {self.name}: stop it, or choose another name")

    async def run(self, grace: float, lock: int, keep: Keeper) -> None:
        node, lease_holder = self._node, self._startd.lease_holder
        node.machine_wakeups[self.name] = self._wakeup
        try:
            async with trio.open_nursery() as nursery:
                self._commands = self._command_executor(nursery, grace, lock)
                self._coroutines = CoroutineExecutor(nursery, self._registry, keep, self._on_ending)
                await node.drive(self._startd, self.writer, self._wakeup, lease_holder, self._obey)
                nursery.cancel_scope.cancel()
        finally:
            if node.machine_wakeups.get(self.name) is self._wakeup:
                del node.machine_wakeups[self.name]
            self.has_left = True
            node.notify_all()

    def _command_executor(self, nursery: trio.Nursery, grace: float, lock: int) -> Executor:
        if self._factory is not None:
            return CustomExecutor(self._factory, nursery, self._on_ending)
        processes = ProcessExecutor(self._accounts, grace, lock, self._on_ending)
        nursery.start_soon(processes.run)
        return processes

    def _obey(self, order: Order) -> None:
        match order:
            case KeepAlive():
                self._commands.obey(order)
                self._coroutines.obey(order)
            case Start(run) if run.job.task is None or not is_whole(run.job.task):
                self._on_ending(Ending(run.key, Cause.JOB_FAULT, reason="it has no command"))
            case Start(run) if objection := self._objection(run.job):  # The grant was another holder's, or an admin's.
                self._on_ending(Ending(run.key, Cause.JOB_FAULT, reason=objection))
            case Start(run):
                self._executor_of[run.key] = self._coroutines if isinstance(run.job.task, Call) else self._commands
                self._executor_of[run.key].obey(order)
            case Stop(key) if key in self._executor_of:  # Stopping one run may have ended another.
                self._executor_of[key].obey(order)

    def _on_ending(self, ending: Ending) -> None:
        self._executor_of.pop(ending.key, None)
        self._startd.on_ending(ending)
        self._wakeup.set()

    def _objection(self, job: Job) -> str:
        if isinstance(job.task, Call):
            return "" if job.task.name in self._registry else f"it has no coroutine named {job.task.name}"
        owners = self._accounts.only_owners
        return "" if owners is None or job.owner in owners else f"it cannot run {job.owner}'s jobs apart from itself"
