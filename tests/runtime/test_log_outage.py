"""What a process says while its log is away."""

from functools import partial

import trio

from matchlog.events import LogUnavailable, MemoryLog
from matchlog.runtime.live.host.log_io import AsyncLog


async def test_the_log_is_not_said_to_be_back_while_a_call_still_fails(autojump_clock, caplog):
    def failing_until(seconds):
        if trio.current_time() < seconds:
            raise LogUnavailable("no route")

    io = AsyncLog(MemoryLog())
    async with trio.open_nursery() as nursery:
        for seconds in (5, 60):
            nursery.start_soon(io.call, partial(failing_until, seconds))
        await trio.sleep(30)
        assert (caplog.text.count("is unavailable"), caplog.text.count("the log is back")) == (1, 0)
    assert caplog.text.count("the log is back") == 1
