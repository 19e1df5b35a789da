"""A startd's end of the connection to a watchdog, which it has started or adopted."""

import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct

from matchlog.runtime.executors.standalone import standalone_command, standalone_environment
from matchlog.runtime.executors.watchdog.channel import encoded

_EXIT_SECONDS = 10


class WatchdogPlace(Struct, frozen=True):
    address: str
    #: A descriptor that the watchdog keeps open for as long as any job could be alive.
    presence: int
    #: Whether it waits for another startd when this one dies. With a log in memory there can be none.
    outlives_startd: bool


def _start_watchdog(place: WatchdogPlace, listener: int) -> subprocess.Popen[bytes]:
    """Not a `trio.Process`, since it may outlast this run of trio."""
    descriptors = (listener, place.presence)
    return subprocess.Popen(
        [*standalone_command("watch"), *map(str, (*descriptors, int(place.outlives_startd)))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=descriptors,
        cwd="/",
        env=standalone_environment(),
        start_new_session=True,  # Whatever kills the startd's process group must spare it.
    )


class WatchdogLink:
    def __init__(self, place: WatchdogPlace) -> None:
        self._place = place
        self._stream = trio.SocketStream(trio.socket.socket(socket.AF_UNIX))
        self._process: subprocess.Popen[bytes] | None = None
        self._pid: int | None = None
        self._unfinished = b""
        self._messages: list[Any] = []

    async def spawn(self) -> None:
        """Start a watchdog, and connect to it."""
        place = self._place
        Path(place.address).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, trio.CancelScope(shield=True):
            listener.bind(place.address)
            listener.listen()
            await self.connect()
            self._process = await trio.to_thread.run_sync(_start_watchdog, place, listener.fileno())

    async def connect(self) -> None:
        await self._stream.socket.connect(self._place.address)

    async def adopt(self, latest_until: float) -> dict[str, Any]:
        """Its runs. It shortens its lease to end by `latest_until`. Raises `OSError` if it has died."""
        await self.send(encoded("adopt", latest_until))
        if not (messages := await self.receive()):
            raise ConnectionResetError(0, "it died as it started")
        (_, self._pid, runs), *self._messages = messages
        return dict(runs)

    async def send(self, data: bytes) -> None:
        with suppress(trio.BrokenResourceError):  # The next `receive` finds that it has gone.
            await self._stream.send_all(data)

    async def receive(self) -> list[Any]:
        """The next messages, or none if the watchdog has gone."""
        messages, self._messages = self._messages, []
        with suppress(trio.BrokenResourceError):
            while not messages and (data := await self._stream.receive_some()):
                *lines, self._unfinished = (self._unfinished + data).split(b"\n")
                messages = list(map(json.loads, lines))
        if not messages:
            self._pid = None
        return messages

    def leave(self) -> None:
        """Let the watchdog and its jobs go on, for another startd to adopt."""
        self._stream.socket.close()
        if self._process is not None:  # Else it would end as a zombie.
            threading.Thread(target=self._process.wait, daemon=True).start()

    async def end(self) -> None:
        """Have the watchdog kill its jobs, and wait until it and its shepherds have gone."""
        with suppress(ProcessLookupError):
            if self._pid is not None:
                os.kill(self._pid, signal.SIGTERM)
        self._stream.socket.close()
        with trio.move_on_after(_EXIT_SECONDS, shield=True):
            # Shepherds keep the listening socket open, so a connection to it is reset when the last has gone.
            with suppress(OSError), trio.socket.socket(socket.AF_UNIX) as probe:
                await probe.connect(self._place.address)
                probe.shutdown(socket.SHUT_WR)
                await probe.recv(1)
            if self._process is not None:
                await trio.to_thread.run_sync(self._process.wait, abandon_on_cancel=True)
