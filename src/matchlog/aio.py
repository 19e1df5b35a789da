"""`open_pool` for asyncio programs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

import trio

from matchlog.runtime.guest_mode import in_trio
from matchlog.runtime.live import pool

__all__ = ["open_pool"]

P = ParamSpec("P")
T = TypeVar("T")


def _for_asyncio(
    open_in_trio: Callable[P, AbstractAsyncContextManager[T]],
) -> Callable[P, AbstractAsyncContextManager[T]]:
    @asynccontextmanager
    @wraps(open_in_trio)
    async def open_in_asyncio(*arguments: P.args, **options: P.kwargs) -> AsyncIterator[T]:
        opened: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def hold_open() -> None:
            async with open_in_trio(*arguments, **options) as value:
                opened.set_result(value)
                await trio.sleep_forever()

        try:
            async with asyncio.TaskGroup() as group:  # If the pool fails, this cancels the caller's block.
                holder = group.create_task(in_trio(hold_open))
                yield await asyncio.shield(opened)
                holder.cancel()
        except BaseExceptionGroup as errors:
            if len(errors.exceptions) != 1:
                raise
            error = errors.exceptions[0]  # The caller did not open this group, so its `except ValueError` must work.
        else:
            return
        raise error

    return open_in_asyncio


#: As `matchlog.open_pool`, with the same `Pool` and handles. Its coroutine jobs are asyncio's.
open_pool = _for_asyncio(pool.open_pool)
