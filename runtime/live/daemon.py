"""Runs a pool, or some of its daemons, as a program of its own until a signal stops it."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import trio

from matchlog.runtime.live.pool import Pool


def serve(opening: AbstractAsyncContextManager[Pool], start: Callable[[Pool], Awaitable[object]]) -> None:
    """Enter `open_pool(...)`, call `start`, and run until a signal to stop. Jobs that are interrupted are requeued."""
    try:
        trio.run(_serve, opening, start)
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from None


async def _serve(opening: AbstractAsyncContextManager[Pool], start: Callable[[Pool], Awaitable[object]]) -> None:
    async def run() -> None:
        async with opening as pool:
            await start(pool)
            await trio.sleep_forever()

    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # As under nohup.
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            await anext(signals)
            nursery.cancel_scope.cancel()
        # Discard signals that came during the shutdown. Otherwise they are delivered now and change the exit code.
        with trio.move_on_after(0.001):
            async for _ in signals:
                pass
