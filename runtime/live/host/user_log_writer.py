"""Writes HTCondor user logs for a startd. Any startd may try any entry, and each is written only once."""

import errno
import math
from contextlib import aclosing

import trio

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events.types import UserLogWritten
from matchlog.runtime.actors.user_log import pending_entries
from matchlog.runtime.executors.accounts import Accounts
from matchlog.runtime.executors.user_log_process import UserLogProcess
from matchlog.runtime.live.host.node import Node

#: These may be temporary, so the entries are kept and tried again.
_TEMPORARY_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ENOLCK, errno.ENOMEM, errno.ENFILE)
_RETRY_SECONDS, _PAUSE_SECONDS = 5, 0.1
#: How long a startd leaves entries to those whose names come before its own.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1, 10


class UserLogWriter:
    def __init__(self, node: Node, writer: str, accounts: Accounts, slots: list[str], *, takes_anyone: bool) -> None:
        """`takes_anyone` says that no expression keeps some owners' jobs off the slots."""
        self._node = node
        self._writer = writer
        self._accounts = accounts
        self._slots = slots
        self._takes_anyone = takes_anyone
        self._served: set[str] = set()
        #: The owners whose entries it could not write when it last tried.
        self._stuck: set[str] = set()
        self._is_closing = trio.Event()
        self._scope = trio.CancelScope()

    async def run(self) -> None:
        unwritten = self._node.state.user_logs.unwritten
        with self._scope:
            async with trio.open_nursery() as nursery:
                while True:
                    await self._node.until(lambda: unwritten.keys() - self._served)
                    for owner in unwritten.keys() - self._served:
                        self._served.add(owner)
                        nursery.start_soon(self._serve, owner)

    async def close(self) -> None:
        """Write what is due by now, without waiting for other startds, and stop."""
        self._is_closing.set()
        logs = self._node.state.user_logs
        last = logs.serial
        await self._node.until(lambda: all(self._oldest(owner) > last for owner in logs.unwritten.keys() - self._stuck))
        self._scope.cancel()

    async def _serve(self, owner: str) -> None:
        """Each owner has a task and a process, so that one's dead file server holds up no other's log."""
        async with aclosing(UserLogProcess()) as process:
            await self._write_all(owner, process)
        self._served.discard(owner)
        self._stuck.discard(owner)
        self._node.waiters.notify()  # More may have come while the process ended.

    async def _write_all(self, owner: str, process: UserLogProcess) -> None:
        while oldest := self._oldest(owner):
            with trio.move_on_after(self._seconds_to_wait()):
                await self._is_closing.wait()
            if self._oldest(owner) != oldest:
                continue
            if await self._write(owner, process):
                self._stuck.discard(owner)
                # Each write costs two flushes, so let entries gather, unless no job is left to make more.
                with trio.move_on_after(_PAUSE_SECONDS):
                    await self._node.until(lambda: not self._node.state.jobs and self._oldest(owner))
            else:
                self._stuck.add(owner)
                self._node.waiters.notify()
                await trio.sleep(_RETRY_SECONDS)

    def _oldest(self, owner: str) -> int:
        files = self._node.state.user_logs.unwritten.get(owner, {})
        return min((entries[0].serial for entries in files.values()), default=0)

    def _seconds_to_wait(self) -> float:
        first = min(self._slots)
        before = sum(name < first for name in self._node.state.machines)
        return before and min(_FIRST_WAIT_SECONDS + math.log2(before), _LONGEST_WAIT_SECONDS)

    async def _write(self, owner: str, process: UserLogProcess) -> bool:
        """Write an owner's pending entries, and return False if any must be tried again."""
        accounts = self._accounts
        try:
            account = await trio.to_thread.run_sync(accounts.for_owner, owner, abandon_on_cancel=True)
        except MatchlogError:
            return False
        if not (account.name == owner or self._could_run_jobs_of(owner)):
            return False
        changes_user = account.uid != accounts.own.uid
        ids = (account.uid, account.gid, account.groups) if changes_user else None
        stays_root = changes_user and accounts.is_private and owner == accounts.own.name
        files = pending_entries(self._node.state, owner)
        events = []
        for file, (number, cause) in zip(files, await process.append(ids, stays_root, files), strict=False):
            if number:
                logger().warning(f"cannot write the log {file.path}: {cause}", owner=owner)
            if number not in _TEMPORARY_ERRORS:
                events.append(UserLogWritten(owner, file.path, file.entries[-1][0], cause, number))
        if events:
            await self._node.append(events, self._writer)
        return len(events) == len(files)

    def _could_run_jobs_of(self, owner: str) -> bool:
        """Whether this startd takes the owner's jobs, so that the owner already has the rights of its job account."""
        if self._accounts.is_private or self._takes_anyone:
            return True
        files = self._node.state.user_logs.unwritten.get(owner, {})
        return any(entry.machine in self._slots for entries in files.values() for entry in entries)
