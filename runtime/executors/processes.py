"""Runs commands as processes. A watchdog process starts and kills them, on orders that this sends over a socket."""

import math
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.runtime.actors.orders import Adopted, Cause, Ending, Forget, KeepAlive, Order, Run, Start, Stop
from matchlog.runtime.executors import Report
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.launch import Launch, launch_of
from matchlog.runtime.executors.watchdog.channel import encoded
from matchlog.runtime.executors.watchdog.kernel import signal_group
from matchlog.runtime.executors.watchdog_link import WatchdogLink, WatchdogPlace
from matchlog.runtime.secrets import redacted

_ORDERS_PER_SEND = 16


class ProcessExecutor:
    def __init__(
        self,
        accounts: Accounts,
        grace: float,
        cgroup: str,
        place: WatchdogPlace,
        keeps_jobs: Callable[[], bool],
        report: Report,
    ) -> None:
        """`cgroup` is a folder in which to make jobs' cgroups, if there is one."""
        self._accounts = accounts
        self._grace = grace
        self._cgroup = cgroup
        self._place = place
        self._keeps_jobs = keeps_jobs
        self._report = report
        self._until_ms = 0
        self._link: WatchdogLink | None = None
        # The machine's cores limit how many orders can be waiting.
        self._send_order, self._orders = trio.open_memory_channel[Order | Forget](math.inf)
        #: The runs that the watchdog has been given, with the process group of each that it has started.
        self._groups: dict[str, int | None] = {}
        self._hints: dict[str, str] = {}
        self._known_owners: set[str] = set()

    def obey(self, order: Order | Forget) -> None:
        self._send_order.send_nowait(order)

    async def run(self) -> None:
        """Keep a watchdog from the first command on. Cancelling this ends it and every job, unless `keeps_jobs()`."""
        try:
            while True:
                if self._link is None:
                    await self._spawn_for(await self._orders.receive())
                else:
                    await self._serve(self._link)
        finally:
            if self._link is not None and self._keeps_jobs():
                self._link.leave()
            else:
                await self._end_watchdog()

    async def adopt(self, latest_until_ms: int) -> list[Adopted]:
        """Before `run`: take over an earlier startd's watchdog, if it has left one. Its lease ends by that time."""
        link = WatchdogLink(self._place)
        try:
            await link.connect()
            runs = await link.adopt(latest_until_ms / 1000)
        except OSError:
            link.leave()
            return []
        self._link = link
        self._groups = {key: group for key, (_, _, group, ending) in runs.items() if ending is None}
        return [
            Adopted(key, _ms(started), {name: tuple(ids) for name, ids in devices.items()}, end and _ending(key, end))
            for key, (started, devices, _, end) in runs.items()
        ]

    async def _spawn_for(self, order: Order | Forget) -> None:
        if isinstance(order, KeepAlive):
            self._until_ms = order.until_ms
        if not isinstance(order, Start):
            return
        link = self._link = WatchdogLink(self._place)
        try:
            await link.spawn()
            await link.adopt(0)
        except OSError as error:
            await self._end_watchdog()
            self._report(Ending(order.run.key, Cause.MACHINE_FAULT, reason=f"no watchdog: {error.strerror}"))
        else:
            await link.send(await self._encode(KeepAlive(self._until_ms)) + await self._encode(order))

    async def _serve(self, link: WatchdogLink) -> None:
        """Returns if the watchdog dies."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._forward, link)
            while messages := await link.receive():
                for kind, key, details in messages:
                    if kind == "started":
                        self._groups[key] = details
                    else:
                        self._end(_ending(key, details))
            nursery.cancel_scope.cancel()
        for group in self._groups.values():
            signal_group(group, signal.SIGKILL)
        await self._end_watchdog()
        for key in list(self._groups):
            self._end(Ending(key, Cause.LOST, reason="the startd's watchdog died"))

    async def _end_watchdog(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            await link.end()

    async def _forward(self, link: WatchdogLink) -> None:
        async for order in self._orders:
            lines = [await self._encode(order)]
            with suppress(trio.WouldBlock):
                while len(lines) < _ORDERS_PER_SEND:
                    lines.append(await self._encode(self._orders.receive_nowait()))
            await link.send(b"".join(lines))

    async def _encode(self, order: Order | Forget) -> bytes:
        match order:
            case KeepAlive():
                self._until_ms = order.until_ms
                return encoded("lease", order.until_ms / 1000)
            case Stop():
                return encoded("stop", order.key, order.fate)
            case Forget():
                return encoded("forget", order.key)
            case Start(run):
                self._groups[run.key] = None
                try:
                    return encoded("start", run.key, msgspec.to_builtins(await self._launch(run)))
                except MatchlogError as error:
                    self._end(Ending(run.key, Cause.JOB_FAULT, reason=redacted(str(error))))
                    return b""

    async def _launch(self, run: Run) -> Launch:
        if run.job.owner not in self._known_owners:
            await trio.to_thread.run_sync(self._accounts.for_owner, run.job.owner, abandon_on_cancel=True)
            self._known_owners.add(run.job.owner)
        launch = launch_of(run, self._accounts, self._grace, self._cgroup)
        if launch.ids is not None:
            name = self._accounts.for_owner(run.job.owner).name
            if name != run.job.owner:
                self._hints[run.key] = f"it ran as {name}, and the startd's --run-as (run_as in Python) changes that"
        return launch

    def _end(self, ending: Ending) -> None:
        del self._groups[ending.key]
        hint = self._hints.pop(ending.key, "")
        if hint and (ending.cause is Cause.JOB_FAULT or (ending.cause is Cause.EXITED and ending.exit_code)):
            ending = replace(ending, reason="; ".join(filter(None, [ending.reason, hint])))
        self._report(ending)


def _ending(key: str, fields: list[Any]) -> Ending:
    cause, exit_code, number, reason, hold_code, hold_subcode, ended = fields
    return Ending(key, Cause(cause), exit_code, number, redacted(reason), hold_code, hold_subcode, ended_ms=_ms(ended))


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
