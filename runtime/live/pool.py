"""`open_pool`: a live pool inside a trio program."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, Unpack, overload

import trio

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.logs import Log, LogSource, MemoryLog, open_log
from matchlog.events.types import MachineDrained
from matchlog.runtime.calls.functions import Function, Target, name_of, resource_for
from matchlog.runtime.clock import log_time_ms, virtual_clock
from matchlog.runtime.event_loops import portable
from matchlog.runtime.executors import ExecutorFactory
from matchlog.runtime.live import DEFAULT_LEASE, DEFAULT_POLICY, views
from matchlog.runtime.live.host.event_stream import EventStream
from matchlog.runtime.live.host.host import Host, HostSettings
from matchlog.runtime.live.host.job_handle import JobHandle
from matchlog.runtime.live.host.log_io import AsyncLog, in_thread
from matchlog.runtime.live.host.startd import AddedMachine
from matchlog.runtime.live.host.virtual_time import virtual_time
from matchlog.runtime.live.policy.settings import PolicySettings
from matchlog.runtime.live.selection import job_id_of, slots_to_drain
from matchlog.runtime.live.specs.call import call_request, map_requests
from matchlog.runtime.live.specs.job import (
    Argv,
    CommandOptions,
    command_request,
    numbered,
    reusable,
)
from matchlog.runtime.live.specs.machine import MachineOptions, host_name
from matchlog.runtime.loader.policy import PolicySource
from matchlog.textfile import FilePath
from matchlog.units import Duration, Size
from matchlog.words import suggestion

F = TypeVar("F", bound=Target)

_CLOSE_SECONDS = 2


@asynccontextmanager
async def open_pool(
    log: LogSource | None = None,
    *,
    policy: PolicySource = DEFAULT_POLICY,
    negotiator: bool = True,
    schedd: bool | str = True,
    config: FilePath | None = None,
    condor_version: str | None = None,
    lease: Duration = DEFAULT_LEASE,
    grace: Duration = 5,
    interval: Duration = 0,
    seed: int = 0,
    fallback_policy: PolicySource | None = None,
    policy_timeout: Duration = 30,
    policy_memory: Size | None = None,
) -> AsyncIterator["Pool"]:
    """Run a pool for the length of an `async with` block. Leaving it ends every task and process that it started.

    `log` is a path, a `postgresql://` URL or an open log; with none, or ":memory:", the pool lives in memory.
    `negotiator` and `schedd` say whether to run those here, and `schedd` may be a name. `config` is an HTCondor
    configuration with the policy's knobs, and `condor_version` the HTCondor to follow. Jobs run on for `lease` when
    cut off from the log, and have `grace` between TERM and KILL. `interval` is the least time between cycles.

    A policy that takes longer than `policy_timeout` for a cycle, or keeps raising, is stopped, and `fallback_policy`
    takes over. With `policy_memory`, the policy runs in a process of its own with that limit, and not in a thread.
    """
    settings = HostSettings.of(lease, grace, interval, PolicySettings.of(seed, policy_timeout, policy_memory))
    first = await settings.policy.host_for(policy) if negotiator else None
    fallback = None if first is None or fallback_policy is None else await settings.policy.host_for(fallback_policy)
    async with _opened(log, seed) as opened:
        try:
            async with trio.open_nursery() as nursery:
                host = await Host.start(nursery, AsyncLog(opened), settings)
                try:
                    if schedd:
                        await host.add_schedd(host_name() if schedd is True else schedd)
                    if first is not None:
                        await host.add_negotiator(first, fallback, config, condor_version)
                    yield Pool(host)
                finally:
                    await host.close()
        except BaseExceptionGroup as group:
            # The caller did not open this nursery, so unwrap the group to let its `except ValueError` work.
            errors = [error for error in group.exceptions if not isinstance(error, trio.Cancelled)]
            if len(errors) != 1:
                raise
            error = errors[0]
        else:
            return
        raise error


@asynccontextmanager
async def _opened(source: LogSource | None, seed: int) -> AsyncIterator[Log]:
    source = MemoryLog() if source in (None, ":memory:") else source
    if clock := virtual_clock():
        with virtual_time(source, clock, seed) as in_memory:
            yield in_memory
        return
    if isinstance(source, Log):
        yield source
        return
    log = await in_thread(partial(open_log, source or "", create=True))
    try:
        yield log
    finally:
        with trio.move_on_after(_CLOSE_SECONDS, shield=True):
            await in_thread(log.close)


class Pool:
    """A running pool. Its methods that change anything return once the change is durable in the log."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._state = host.node.state
        self._jobs = host.jobs

    @property
    def log(self) -> Log:
        """For `verify` and `why`. Its own methods block."""
        return self._host.node.log

    @portable
    async def add_machine(
        self,
        name: str | None = None,
        *,
        run_as: str | None = None,
        executor: ExecutorFactory | None = None,
        **options: Unpack[MachineOptions],
    ) -> AddedMachine:
        """Run a startd here, under this host's name unless given one.

        Under root, a job runs as its owner's account, or as nobody, unless `run_as` names an account for all jobs.
        `executor(nursery, report)` makes an `Executor` that runs its commands instead, and chooses the account itself.
        """
        return await self._host.add_machine(name or host_name(), run_as, executor, options)

    @portable
    async def remove_machine(self, name: str) -> None:
        """Stop one of this program's startds. Its jobs go back to the queue."""
        await self._host.remove_machine(name)

    def keep_jobs(self, keep: bool = True) -> list[str]:
        """Leave commands running when the block ends, for the next `add_machine` of the same name to adopt.

        Returns the ids of the jobs that are running here now.
        """
        self._host.keeps_jobs = keep
        return sorted(self._host.running_jobs)

    @portable
    async def drain(self, machine: str, *, cancel: bool = False) -> None:
        """Let a machine's jobs finish, and give it no more."""
        slots = slots_to_drain(self._state, machine, cancel=cancel)
        _raise_refusal(await self._jobs.send([MachineDrained(slot, not cancel) for slot in slots]))

    @overload
    def register(self, function: F, /) -> F: ...
    @overload
    def register(self, name: str, function: F, /) -> F: ...
    @overload
    def register(self, name: str, /) -> Callable[[F], F]: ...
    def register(self, name: str | F, function: F | None = None, /) -> F | Callable[[F], F]:
        """Let this program's machines run a function, under its own name or another. Works as a decorator.

        An async function runs on this program's loop. A plain one runs in a worker process, which imports it.
        """
        if not isinstance(name, str):
            return self.register(name_of(name), name)
        if function is None:
            return partial(self.register, name)
        self._host.register(name, function)
        return function

    @portable
    async def submit(self, command: Argv, **options: Unpack[CommandOptions]) -> JobHandle:
        """Queue a command, given as a list of words."""
        user = await self._jobs.queue.user()
        return (await self._jobs.submit([command_request(command, user, log_time_ms(), **options)]))[0]

    @portable
    async def submit_all(self, commands: Iterable[Argv], **options: Unpack[CommandOptions]) -> list[JobHandle]:
        """Queue commands as one cluster, all or none."""
        user, now_ms, options = await self._jobs.queue.user(), log_time_ms(), reusable(options)
        return await self._jobs.submit(numbered([command_request(each, user, now_ms, **options) for each in commands]))

    @portable
    async def call(self, function: str | Target, /, *arguments: object, **options: Any) -> JobHandle:
        """Queue a call of a registered function. A handle among the arguments stands for that job's result.

        Keywords that are not options of a job go to the function. So does everything in `kwargs={...}`.
        """
        user = await self._jobs.queue.user()
        request = call_request(self._callable(function), arguments, options, user, log_time_ms())
        return (await self._jobs.submit([request]))[0]

    @portable
    async def map(self, function: str | Target, /, *iterables: Iterable[object], **options: Any) -> list[JobHandle]:
        """Queue a call for each item, or each item of several iterables side by side, as one cluster."""
        user = await self._jobs.queue.user()
        return await self._jobs.submit(map_requests(self._callable(function), iterables, options, user, log_time_ms()))

    def _callable(self, given: str | Target) -> Function | str:
        registry = self._host.registry
        function = registry.find(given)
        name = function if isinstance(function, str) else function.name
        if name in registry.functions or self._host.is_front_end:  # A front end's workers may be restarting.
            return function
        if not any(resource_for(name) in machine.resources for machine in self._state.machines.values()):
            raise MatchlogError(f"no function is registered as {name!r}{suggestion(name, registry.functions)}")
        return function

    def job(self, job_id: str) -> JobHandle:
        """A handle on any job in the log, even one that has ended, or that is from before a restart."""
        return self._jobs.handle(job_id_of(job_id))

    def queue(self) -> list[views.JobView]:
        """The jobs that are in the pool, in order of arrival."""
        return views.queue(self._state, self._state.jobs.values(), now_ms=max(self._state.now_ms, log_time_ms()))

    def status(self) -> views.PoolView:
        return views.pool(self._state)

    def events(self, after: int | None = None) -> EventStream:
        """An async iterator over the facts past that position: by default those from now on, and with 0, all.

        It reads the log at its own pace, so it misses nothing and never slows the pool. It ends when the pool closes.
        """
        return EventStream(self._host, self._state.position if after is None else after)

    @portable
    async def set_policy(self, policy: PolicySource) -> None:
        """Use another policy from the next cycle on. Running jobs are not disturbed."""
        await self._host.swap_policy(policy)


def _raise_refusal(facts: Iterable[Fact]) -> None:
    if refusal := next((fact.refusal for fact in facts if fact.refusal), None):
        raise MatchlogError(refusal)
