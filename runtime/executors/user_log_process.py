"""A startd's end of the process that appends to one owner's user logs."""

import subprocess
from contextlib import suppress

import msgspec
import trio

from matchlog.runtime.actors.user_log import PendingEntries
from matchlog.runtime.executors.standalone import standalone_command, standalone_environment

_WRITE_SECONDS = 60


class UserLogProcess:
    """It starts with the first write, and serves until it is closed. Starting Python costs far more than a write."""

    def __init__(self) -> None:
        self._process: trio.Process | None = None

    async def append(
        self, ids: tuple[int, int, list[int]] | None, stays_root: bool, files: list[PendingEntries]
    ) -> list[tuple[int, str]]:
        """The errno and cause for each file, or none if the process failed. It keeps the account that it first got."""
        with suppress(OSError, trio.BrokenResourceError, msgspec.DecodeError), trio.move_on_after(_WRITE_SECONDS):
            requests: list[object] = [files] if self._process else [(ids, stays_root), files]
            self._process = self._process or await _spawn()
            assert self._process.stdio is not None
            await self._process.stdio.send_all(msgspec.json.Encoder().encode_lines(requests))
            answer = b""
            while not answer.endswith(b"\n") and (data := await self._process.stdio.receive_some()):
                answer += data
            return msgspec.json.decode(answer, type=list[tuple[int, str]])
        await self.aclose()
        return []

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            assert process.stdio is not None
            process.kill()
            with trio.CancelScope(shield=True):
                await process.stdio.aclose()
                await process.wait()


async def _spawn() -> trio.Process:
    return await trio.lowlevel.open_process(
        standalone_command("user_log"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        env=standalone_environment(),
        start_new_session=True,
    )
