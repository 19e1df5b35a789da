"""Runs the host program's registered coroutines, as tasks of the pool."""

import json
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar

import trio

from matchlog.errors import MatchlogError
from matchlog.events.model import Call
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Run, Start, Stop
from matchlog.runtime.executors import Report
from matchlog.runtime.secrets import redacted

Coroutine = Callable[..., Awaitable[object]]
#: Called with what a run returned, or what it raised.
Keeper = Callable[[Run, object, Exception | None], None]

_current: ContextVar[Run] = ContextVar("matchlog.current_run")


def current_run() -> Run:
    """Inside a coroutine that runs as a job: its `job`, `machine`, `rank`, `size`, `cpus` and `devices`."""
    if (run := _current.get(None)) is None:
        raise MatchlogError("current_run() works only inside a coroutine that a pool runs as a job")
    return run


class CoroutineExecutor:
    def __init__(self, nursery: trio.Nursery, registry: Mapping[str, Coroutine], keep: Keeper, report: Report) -> None:
        self._nursery = nursery
        self._registry = registry
        self._keep = keep
        self._report = report
        self._deadline = trio.current_time()
        self._scopes: dict[str, trio.CancelScope] = {}
        self._stopped: set[str] = set()

    def obey(self, order: Order) -> None:
        match order:
            case KeepAlive():
                self._deadline = trio.current_time() + order.until_ms / 1000 - time.monotonic()
                for scope in self._scopes.values():
                    scope.deadline = self._deadline
            case Start(run):
                self._scopes[run.key] = trio.CancelScope(deadline=self._deadline)
                self._nursery.start_soon(self._run, run, name=f"matchlog job {run.job.id}")
            case Stop(key) if key in self._scopes:
                self._stopped.add(key)
                self._scopes[key].cancel()

    async def _run(self, run: Run) -> None:
        key, call = run.key, run.job.task
        assert isinstance(call, Call)
        _current.set(run)
        ending = Ending(key, Cause.LOST, reason="the startd's lease ran out")
        try:
            with self._scopes[key]:
                await trio.lowlevel.checkpoint_if_cancelled()
                self._keep(run, await self._registry[call.name](*json.loads(call.arguments_json)), None)
                ending = Ending(key, Cause.EXITED)
            if ending.cause is Cause.LOST and key in self._stopped:
                ending = Ending(key, Cause.STOPPED)
        except SystemExit as stop:  # It ends the job, not the program that hosts the pool.
            code = stop.code or 0
            status, reason = (code, "") if isinstance(code, int) and 0 <= code <= 255 else (1, redacted(str(code)))
            ending = Ending(key, Cause.STOPPED if key in self._stopped else Cause.EXITED, status, reason=reason[:500])
        except Exception as error:
            self._keep(run, None, error)
            cause = Cause.STOPPED if key in self._stopped else Cause.EXITED
            ending = Ending(key, cause, 1, reason=redacted(f"{type(error).__name__}: {error}")[:500])
        del self._scopes[key]
        self._stopped.discard(key)
        self._report(ending)
