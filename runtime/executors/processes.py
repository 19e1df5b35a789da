"""Runs commands as processes. A watchdog process starts and kills them, on orders that this sends over a socket."""

import json
import math
import os
import signal
import socket
import subprocess
from contextlib import suppress

import msgspec
import trio

from matchlog.errors import MatchlogError
from matchlog.events.model import HELD, IDLE, REMOVED, Command
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Run, Start, Stop
from matchlog.runtime.executors import Report
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.launch import Launch, command_of, launch_of
from matchlog.runtime.executors.standalone import standalone_command, standalone_environment
from matchlog.runtime.secrets import redacted

_EXIT_SECONDS = 10
#: As in HTCondor, the most that a job may ask for between the signal to stop and KILL.
_MACHINE_MAX_VACATE_SECONDS = 600
_ORDERS_PER_SEND = 16


class ProcessExecutor:
    def __init__(self, accounts: Accounts, grace: float, presence: int, report: Report) -> None:
        """`presence` is a descriptor that the watchdog keeps open for as long as any job could be alive."""
        self._accounts = accounts
        self._grace = grace
        self._presence = presence
        self._report = report
        self._until_ms = 0
        # The machine's cores limit how many orders can be waiting.
        self._send_order, self._orders = trio.open_memory_channel[Order](math.inf)
        self._is_needed = trio.Event()
        #: The runs that the watchdog has been given, with the process group of each that it has started.
        self._groups: dict[str, int | None] = {}
        self._commands: dict[str, Command] = {}
        self._hints: dict[str, str] = {}
        self._known_owners: set[str] = set()

    def obey(self, order: Order) -> None:
        if isinstance(order, KeepAlive):
            self._until_ms = order.until_ms
        elif isinstance(order, Start):
            self._is_needed.set()
        if self._is_needed.is_set():
            self._send_order.send_nowait(order)

    async def run(self) -> None:
        """Keep a watchdog from the first command on. Cancelling this ends it, and every job."""
        await self._is_needed.wait()
        while True:
            order = await self._orders.receive()
            if isinstance(order, Start):
                await self._keep_watchdog(order)

    async def _keep_watchdog(self, first: Start) -> None:
        try:
            process, stream = await self._spawn()
        except OSError as error:
            self._report(Ending(first.run.key, Cause.MACHINE_FAULT, reason=f"no watchdog: {error.strerror}"))
            return
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._forward, first, stream)
                await self._listen(stream)
                nursery.cancel_scope.cancel()
        finally:
            stream.socket.close()
            with trio.move_on_after(_EXIT_SECONDS, shield=True):
                await process.wait()
            if process.returncode:  # It died before it could kill its jobs.
                for group in filter(None, self._groups.values()):
                    with suppress(OSError):
                        os.killpg(group, signal.SIGKILL)
        for key in list(self._groups):
            self._end(key, Cause.LOST, 0, 0, "the startd's watchdog died")

    async def _spawn(self) -> tuple[trio.Process, trio.SocketStream]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            descriptors = (theirs.fileno(), self._presence)
            with trio.CancelScope(shield=True):
                process = await trio.lowlevel.open_process(
                    [*standalone_command("watch"), *map(str, descriptors)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=descriptors,
                    cwd="/",
                    env=standalone_environment(),
                    start_new_session=True,  # Whatever kills the startd's process group must spare it.
                )
            return process, trio.SocketStream(trio.socket.from_stdlib_socket(ours.dup()))

    async def _forward(self, first: Start, stream: trio.SocketStream) -> None:
        self._groups[first.run.key] = None
        with suppress(trio.BrokenResourceError):  # The listener sees that the watchdog has gone.
            await stream.send_all(await self._encode(KeepAlive(self._until_ms)) + await self._encode(first))
            async for order in self._orders:
                lines = [await self._encode(order)]
                with suppress(trio.WouldBlock):
                    while len(lines) < _ORDERS_PER_SEND:
                        lines.append(await self._encode(self._orders.receive_nowait()))
                await stream.send_all(b"".join(lines))

    async def _encode(self, order: Order) -> bytes:
        match order:
            case KeepAlive():
                message: tuple[object, ...] = ("lease", order.until_ms / 1000)
            case Stop():
                message = ("stop", order.key, *self._stop_options(order))
            case Start(run):
                self._groups[run.key] = None
                try:
                    message = ("start", run.key, msgspec.to_builtins(await self._launch(run)))
                except MatchlogError as error:
                    self._end(run.key, Cause.JOB_FAULT, 0, 0, str(error))
                    return b""
        return json.dumps(message).encode() + b"\n"

    def _stop_options(self, order: Stop) -> tuple[float, int, bool]:
        """The seconds that a run has to stop, the signal that asks it to, and whether it will run again."""
        command = self._commands.get(order.key, Command(()))
        grace = self._grace if command.max_vacate_ms is None else command.max_vacate_ms / 1000
        name = {REMOVED: command.remove_kill_sig, HELD: command.hold_kill_sig}.get(order.fate) or command.kill_sig
        number = signal.Signals.__members__.get(name, signal.SIGTERM)
        return min(grace, max(self._grace, _MACHINE_MAX_VACATE_SECONDS)), number, order.fate in (IDLE, HELD)

    async def _launch(self, run: Run) -> Launch:
        if run.job.owner not in self._known_owners:
            await trio.to_thread.run_sync(self._accounts.for_owner, run.job.owner, abandon_on_cancel=True)
            self._known_owners.add(run.job.owner)
        launch = launch_of(run, self._accounts)
        assert isinstance(run.job.task, Command)
        self._commands[run.key] = command_of(run.job.task, run.rank)
        if launch.ids is not None:
            name = self._accounts.for_owner(run.job.owner).name
            if name != run.job.owner:
                self._hints[run.key] = f"it ran as {name}, and the startd's --run-as (run_as in Python) changes that"
        return launch

    async def _listen(self, stream: trio.SocketStream) -> None:
        unfinished = b""
        with suppress(trio.BrokenResourceError):
            async for data in stream:
                *lines, unfinished = (unfinished + data).split(b"\n")
                for kind, key, *details in map(json.loads, lines):
                    if kind == "started":
                        self._groups[key] = details[0]
                    else:
                        self._end(key, Cause(details[0]), *details[1:])

    def _end(self, key: str, cause: Cause, exit_code: int, number: int, reason: str, *hold_codes: int) -> None:
        del self._groups[key]
        self._commands.pop(key, None)
        hint = self._hints.pop(key, "")
        may_lack_rights = cause is Cause.JOB_FAULT or (cause is Cause.EXITED and exit_code != 0)
        reason = "; ".join(filter(None, [redacted(reason), hint * may_lack_rights]))
        self._report(Ending(key, cause, exit_code, number, reason, *hold_codes))
