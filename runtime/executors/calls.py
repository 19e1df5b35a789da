"""Runs the host program's registered functions: coroutines as tasks on its loop, and plain ones in worker processes."""

import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

import trio
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import Call, Job
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Run, Start, Stop, Wait
from matchlog.runtime.calls.context import OnWait, enter
from matchlog.runtime.calls.functions import Function
from matchlog.runtime.calls.results import raised, returned
from matchlog.runtime.calls.values import jobs_named
from matchlog.runtime.clock import now_ms, real_time
from matchlog.runtime.event_loops import on_host_loop
from matchlog.runtime.executors import Report
from matchlog.runtime.executors.registry import Registry
from matchlog.runtime.executors.workers.pool import WorkerPool


class Results(Protocol):
    async def read(self, job: Job, ids: list[str]) -> dict[str, str]:
        """The encoded results of those jobs, for `job`. Raises `MatchlogError` if it cannot have one."""

    def keep(self, run: Run, value: object, error: Exception | None) -> None:
        """Keep the object that a coroutine returned or raised."""


class CallExecutor:
    def __init__(
        self,
        nursery: trio.Nursery,
        registry: Registry,
        workers: WorkerPool,
        results: Results,
        report: Report,
        on_wait: Callable[[str, Wait], None],
    ) -> None:
        self._nursery = nursery
        self._registry = registry
        self._workers = workers
        self._results = results
        self._report = report
        self._on_wait = on_wait
        self._deadline = trio.current_time()
        self._scopes: dict[str, trio.CancelScope] = {}
        self._stopped: set[str] = set()

    def obey(self, order: Order) -> None:
        match order:
            case KeepAlive():
                left = (order.until_ms - now_ms()) / 1000
                self._deadline = trio.current_time() + left
                self._workers.keep_alive(time.monotonic() + left)
                for scope in self._scopes.values():
                    scope.deadline = self._deadline
            case Start(run):
                self._scopes[run.key] = trio.CancelScope(deadline=self._deadline)
                self._nursery.start_soon(self._run, run, name=f"matchlog job {run.job.id}")
            case Stop(key) if key in self._scopes:
                self._stopped.add(key)
                self._scopes[key].cancel()

    async def _run(self, run: Run) -> None:
        key = run.key
        ending = lost = Ending(key, Cause.LOST, reason="the startd's lease ran out")
        with self._scopes[key]:
            await trio.lowlevel.checkpoint_if_cancelled()
            ending = await self._call(run)
        if ending.signal and trio.current_time() >= self._deadline:  # The worker's guard killed it.
            ending = lost
        if key in self._stopped and (ending is lost or ending.exit_code or ending.signal):
            ending = replace(ending, cause=Cause.STOPPED, reason="")
        del self._scopes[key]
        self._stopped.discard(key)
        self._report(ending)

    async def _call(self, run: Run) -> Ending:
        call, on_wait = run.job.task, partial(self._on_wait, run.key)
        assert isinstance(call, Call)
        try:
            ids = jobs_named(call.arguments_json, call.keywords_json)
            results = await self._results.read(run.job, ids) if ids else {}
        except MatchlogError as error:
            return raised(run, error)
        if (source := self._registry.sources.get(call.name)) is None:
            return await self._await(run, call, self._registry.functions[call.name], results, on_wait)
        with real_time():
            return await self._workers.call(source, run, results, on_wait)

    async def _await(
        self, run: Run, call: Call, function: Function, results: dict[str, str], on_wait: OnWait
    ) -> Ending:
        token = trio.lowlevel.current_trio_token()  # The coroutine may wait in a thread, through a client.
        enter(run, lambda wait: on_wait(wait) if trio.lowlevel.in_trio_run() else token.run_sync_soon(on_wait, wait))
        try:
            value = await on_host_loop(function.bind(call, results))
        except SystemExit as stop:
            return raised(run, stop)
        except Exception as error:
            self._results.keep(run, None, error)
            return raised(run, error)
        self._results.keep(run, value, None)
        return returned(run, value)
