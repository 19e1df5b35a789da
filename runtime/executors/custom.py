"""Runs a user's own executor, so that a mistake in it costs a job's attempt and not the pool."""

import trio
from msgspec.structs import replace

from matchlog.diagnostics import logger
from matchlog.runtime.actors.orders import Cause, Ending, Order, Start
from matchlog.runtime.executors import ExecutorFactory, Report
from matchlog.runtime.executors.launch import with_own_command
from matchlog.runtime.secrets import redacted

_MAX_REASON_CHARS = 500


class CustomExecutor:
    def __init__(self, factory: ExecutorFactory, nursery: trio.Nursery, report: Report) -> None:
        self._report = report
        self._running: set[str] = set()
        self._executor = factory(nursery, self._on_ending)

    def obey(self, order: Order) -> None:
        if isinstance(order, Start):
            self._running.add(order.run.key)
            order = Start(with_own_command(order.run))
        try:
            self._executor.obey(order)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            logger().error(redacted(f"the executor failed to obey {type(order).__name__}: {cause}"))
            if isinstance(order, Start) and order.run.key in self._running:
                self._on_ending(Ending(order.run.key, Cause.MACHINE_FAULT, reason=cause))

    def _on_ending(self, ending: Ending) -> None:
        if ending.key not in self._running:
            logger().warning(f"the executor reported the end of run {ending.key!r}, which is not running")
            return
        self._running.remove(ending.key)
        reason = redacted(ending.reason)[:_MAX_REASON_CHARS].encode(errors="replace").decode()
        self._report(replace(ending, reason=reason))
