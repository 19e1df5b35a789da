"""Runs trio as the guest of an asyncio loop, and carries calls and their cancellation between the two.

Both share one thread, so the pool's state needs no lock, and its plain methods work from either.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import copy_context
from typing import TypeVar

import trio

from matchlog.errors import MatchlogError
from matchlog.runtime.event_loops import HOST_LOOP

T = TypeVar("T")


class _Guest(threading.local):
    """A thread has one run of trio at a time. It lasts for as long as any call needs it."""

    users = 0
    scope: trio.CancelScope
    ended: asyncio.Future[object] | None = None


_guest = _Guest()


@asynccontextmanager
async def _running_trio() -> AsyncIterator[None]:
    while not _guest.users and _guest.ended and not _guest.ended.done():
        await asyncio.wait([_guest.ended])
    if not _guest.users:
        _start_trio()
    _guest.users += 1
    try:
        yield
    finally:
        _guest.users -= 1
        if not _guest.users and _guest.ended:
            _guest.scope.cancel()
            await _outlast(_guest.ended)


def _start_trio() -> None:
    async def main() -> None:
        with scope:
            await trio.sleep_forever()

    loop, scope = asyncio.get_running_loop(), trio.CancelScope()
    _guest.scope, _guest.ended = scope, loop.create_future()
    trio.lowlevel.start_guest_run(
        main,
        run_sync_soon_threadsafe=loop.call_soon_threadsafe,
        run_sync_soon_not_threadsafe=loop.call_soon,
        done_callback=_guest.ended.set_result,
        host_uses_signal_set_wakeup_fd=True,
    )
    HOST_LOOP.set(_in_asyncio)


async def _outlast(future: asyncio.Future[T]) -> None:
    """Wait for a future even if this task is cancelled. The cancellation is raised afterwards."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


async def in_trio(function: Callable[[], Awaitable[T]]) -> T:
    """From asyncio: await a trio function. If this is cancelled, so is that, and this waits for it to end."""
    ended: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    scope = trio.CancelScope()

    async def run() -> None:
        try:
            with scope:
                ended.set_result(await function())
        except Exception as error:
            ended.set_exception(error)
        finally:
            ended.cancel()

    async with _running_trio():
        trio.lowlevel.spawn_system_task(run, context=copy_context())
        try:
            await asyncio.wait([ended])
        except asyncio.CancelledError:
            scope.cancel()
            await _outlast(ended)
            if ended.cancelled() or ended.exception() is None:
                raise
        return ended.result()


async def _in_asyncio(function: Callable[[], Awaitable[T]]) -> T:
    """From trio: await an asyncio function. If this is cancelled, so is that, and this waits for it to end."""

    async def run() -> T | SystemExit:
        try:
            return await function()
        except SystemExit as stop:  # In a task, it would stop the loop.
            return stop

    task, ended = asyncio.get_running_loop().create_task(run(), context=copy_context()), trio.Event()
    task.add_done_callback(lambda _: ended.set())
    try:
        await ended.wait()
    except trio.Cancelled:
        task.cancel()
        with trio.CancelScope(shield=True):
            await ended.wait()
        if task.cancelled():
            raise
    if task.cancelled():
        raise MatchlogError("its asyncio task was cancelled")
    if isinstance(result := task.result(), SystemExit):
        raise result
    return result
