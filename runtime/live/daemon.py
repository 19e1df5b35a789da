"""Runs a pool, or some of its daemons, as a program of its own until a signal stops it."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import trio

from matchlog.runtime.live.pool import Pool

#: Ends a daemon and leaves its jobs running, as for an upgrade.
RESTART_SIGNAL = signal.SIGUSR2

Start = Callable[[Pool], Awaitable[object]]
#: Is told the jobs that run here, and whether they are left running.
OnStop = Callable[[list[str], bool], object]


def serve(opening: AbstractAsyncContextManager[Pool], start: Start, on_stop: OnStop | None = None) -> None:
    """Enter `open_pool(...)`, call `start`, and run until a signal.

    INT, TERM and HUP stop the jobs and requeue them. Any other end leaves them running, for a restart to adopt.
    """
    try:
        trio.run(_serve, opening, start, on_stop)
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from None


async def _serve(opening: AbstractAsyncContextManager[Pool], start: Start, on_stop: OnStop | None) -> None:
    pool: Pool | None = None

    async def run() -> None:
        nonlocal pool
        async with opening as pool:
            pool.keep_jobs()
            await start(pool)
            await trio.sleep_forever()

    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # As under nohup.
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, RESTART_SIGNAL, *hangup) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            keeps_jobs = await anext(signals) == RESTART_SIGNAL
            if pool is not None and (jobs := pool.keep_jobs(keeps_jobs)) and on_stop:
                on_stop(jobs, keeps_jobs)
            nursery.cancel_scope.cancel()
        # Discard signals that came during the shutdown. Otherwise they are delivered now and change the exit code.
        with trio.move_on_after(0.001):
            async for _ in signals:
                pass
