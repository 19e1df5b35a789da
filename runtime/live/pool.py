"""`open_pool`: a live pool inside a trio program."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar, Unpack, overload

import trio

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.logs import Log, LogSource, MemoryLog, open_log
from matchlog.events.types import JobSubmitted, MachineDrained
from matchlog.runtime.executors import ExecutorFactory
from matchlog.runtime.executors.coroutines import Coroutine
from matchlog.runtime.live import DEFAULT_LEASE, DEFAULT_POLICY, views
from matchlog.runtime.live.host.event_stream import EventStream
from matchlog.runtime.live.host.host import Host, HostSettings
from matchlog.runtime.live.host.job_handle import JobHandle
from matchlog.runtime.live.host.log_io import AsyncLog, in_thread
from matchlog.runtime.live.host.startd import AddedMachine
from matchlog.runtime.live.policy.settings import PolicySettings
from matchlog.runtime.live.selection import slots_to_drain
from matchlog.runtime.live.specs.job import (
    Argv,
    CommandOptions,
    JobOptions,
    call_request,
    command_request,
    resource_for,
)
from matchlog.runtime.live.specs.machine import MachineOptions, host_name
from matchlog.runtime.loader.policy import PolicySource
from matchlog.textfile import FilePath
from matchlog.units import Duration, Size
from matchlog.words import suggestion

C = TypeVar("C", bound=Coroutine)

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
    async with _opened(log) as opened:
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
async def _opened(source: LogSource | None) -> AsyncIterator[Log]:
    if isinstance(source, Log):
        yield source
        return
    log = MemoryLog() if source in (None, ":memory:") else await in_thread(partial(open_log, source or "", create=True))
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

    @property
    def log(self) -> Log:
        """For `verify` and `why`. Its own methods block."""
        return self._host.node.log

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

    async def remove_machine(self, name: str) -> None:
        """Stop one of this program's startds. Its jobs go back to the queue."""
        await self._host.remove_machine(name)

    def keep_jobs(self, keep: bool = True) -> list[str]:
        """Leave commands running when the block ends, for the next `add_machine` of the same name to adopt.

        Returns the ids of the jobs that are running here now.
        """
        self._host.keeps_jobs = keep
        return sorted(self._host.running_jobs)

    async def drain(self, machine: str, *, cancel: bool = False) -> None:
        """Let a machine's jobs finish, and give it no more."""
        slots = slots_to_drain(self._state, machine, cancel=cancel)
        _raise_refusal(await self._host.submit_queue.send([MachineDrained(slot, not cancel) for slot in slots]))

    @overload
    def register(self, coroutine: C, /) -> C: ...
    @overload
    def register(self, name: str, coroutine: C, /) -> C: ...
    @overload
    def register(self, name: str, /) -> Callable[[C], C]: ...
    def register(self, name: str | C, coroutine: C | None = None, /) -> C | Callable[[C], C]:
        """Let this program's machines run an async function, under its own name or another. Works as a decorator."""
        if not isinstance(name, str):
            return self.register(name.__name__, name)
        if coroutine is None:
            return partial(self.register, name)
        self._host.register(name, coroutine)
        return coroutine

    async def submit(self, command: Argv, **options: Unpack[CommandOptions]) -> JobHandle:
        """Queue a command, given as a list of words."""
        return (await self.submit_all([command], **options))[0]

    async def submit_all(self, commands: Iterable[Argv], **options: Unpack[CommandOptions]) -> list[JobHandle]:
        """Queue commands as one cluster, all or none."""
        user = await self._host.submit_queue.user()
        return await self._submit([command_request(command, user, **options) for command in commands])

    async def call(self, name: str, /, *arguments: object, **options: Unpack[JobOptions]) -> JobHandle:
        """Queue a call of a registered coroutine. Its arguments go into the log as JSON."""
        registry = self._host.registry
        if name not in registry and not any(resource_for(name) in m.resources for m in self._state.machines.values()):
            raise MatchlogError(f"no coroutine is registered as {name!r}{suggestion(name, registry)}")
        return (await self._submit([call_request(name, arguments, await self._host.submit_queue.user(), **options)]))[0]

    def job(self, job_id: str) -> JobHandle:
        """A handle on any job that is still in the pool, such as one from before a restart."""
        if job_id not in self._state.jobs:
            raise MatchlogError(f"job {job_id} is not in the pool")
        return self._host.submit_queue.handle(self._state.jobs[job_id])

    def queue(self) -> list[views.JobView]:
        """The jobs that are in the pool, in order of arrival."""
        return views.queue(self._state, self._state.jobs.values())

    def status(self) -> views.PoolView:
        return views.pool(self._state)

    def events(self, after: int | None = None) -> EventStream:
        """An async iterator over the facts past that position: by default those from now on, and with 0, all.

        It reads the log at its own pace, so it misses nothing and never slows the pool. It ends when the pool closes.
        """
        return EventStream(self._host, self._state.position if after is None else after)

    async def set_policy(self, policy: PolicySource) -> None:
        """Use another policy from the next cycle on. Running jobs are not disturbed."""
        await self._host.swap_policy(policy)

    async def _submit(self, requests: Sequence[JobSubmitted]) -> list[JobHandle]:
        if not requests:
            return []
        facts, handles = await self._host.submit_queue.submit(requests)
        _raise_refusal(facts)
        return handles


def _raise_refusal(facts: Iterable[Fact]) -> None:
    if refusal := next((fact.refusal for fact in facts if fact.refusal), None):
        raise MatchlogError(refusal)
