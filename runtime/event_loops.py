"""Lets the same pool serve trio and asyncio programs. The pool's own tasks are always trio's."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import trio

P = ParamSpec("P")
T = TypeVar("T")

#: Set when trio runs as the guest of an asyncio loop: awaits a function in a task of that loop.
HOST_LOOP = trio.lowlevel.RunVar[Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]] | None]("host loop", None)


def portable(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Let asyncio tasks await a trio function too."""

    @wraps(method)
    async def from_either(*arguments: P.args, **keywords: P.kwargs) -> T:
        if trio.lowlevel.in_trio_task():
            return await method(*arguments, **keywords)
        from matchlog.runtime.guest_mode import in_trio  # A trio program never loads asyncio.

        return await in_trio(partial(method, *arguments, **keywords))

    return from_either


def on_host_loop(function: Callable[[], Awaitable[T]]) -> Awaitable[T]:
    """Await one of the host program's coroutines, on whichever loop the program uses."""
    run = HOST_LOOP.get()
    return function() if run is None else run(function)
