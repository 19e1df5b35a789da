"""Runs a policy in a process of its own, which can be killed whatever the policy is doing."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial

import msgspec
import trio

from matchlog.events.types import PolicyChosen
from matchlog.runtime.executors.watchdog.kernel import ExitSignal, signal_group
from matchlog.runtime.live.host.log_io import AsyncLog
from matchlog.runtime.live.policy.messages import (
    LENGTH_BYTES,
    Failed,
    Loaded,
    PageWanted,
    PolicyFault,
    ReadPage,
    Reply,
    Request,
)

_decode = msgspec.msgpack.Decoder(Loaded | Reply | PageWanted | Failed).decode
#: Each thread of NumPy's linear algebra would reserve memory that counts against the limit.
_DEFAULT_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}


class PolicyProcess:
    def __init__(self, source: str, seed: int, memory_bytes: int) -> None:
        self._arguments = [source, str(seed), str(memory_bytes)]
        self._process: trio.Process | None = None
        self._received = bytearray()

    async def start(self, io: AsyncLog, read_page: ReadPage) -> PolicyChosen:
        """Load the policy as its file is now."""
        self._io, self._read_page = io, read_page
        try:
            await self._spawn()
        except OSError as error:
            raise PolicyFault(f"its process could not be started: {error.strerror}") from None
        loaded = await self._receive()
        assert isinstance(loaded, Loaded)
        return loaded.policy

    async def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs, trio.CancelScope(shield=True):
            self._process = await trio.lowlevel.open_process(
                [sys.executable, "-P", "-m", f"{__package__}.child", str(theirs.fileno()), *self._arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_DEFAULT_ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the negotiator.
            )
            self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours.dup()))
            self._exit_signal = ExitSignal(signal.SIGKILL)  # A policy that hangs would not notice this process die.
            self._exit_signal.send_to(self._process.pid)

    async def call(self, request: Request) -> Reply:
        await self._send(request)
        while isinstance(message := await self._receive(), PageWanted):
            await self._send(await self._io.call(partial(self._read_page, message.after)))
        assert isinstance(message, Reply)
        return message

    async def stop(self) -> None:
        if (process := self._process) is None:
            return
        self._process = None
        self._received.clear()
        self._stream.socket.close()
        if process.returncode is None:
            signal_group(process.pid, signal.SIGKILL)
        self._exit_signal.close()
        with trio.CancelScope(shield=True):
            await process.wait()

    async def _send(self, message: object) -> None:
        data = msgspec.msgpack.encode(message)
        with suppress(trio.BrokenResourceError):  # The next read says why.
            await self._stream.send_all(len(data).to_bytes(LENGTH_BYTES) + data)

    async def _receive(self) -> Loaded | Reply | PageWanted:
        data = await self._read(int.from_bytes(await self._read(LENGTH_BYTES)))
        try:
            message: Loaded | Reply | PageWanted | Failed = _decode(data)
        except msgspec.DecodeError as error:
            raise PolicyFault(f"its plan cannot be stored: {error}") from None
        if isinstance(message, Failed):
            raise PolicyFault(message.reason)
        return message

    async def _read(self, count: int) -> bytearray:
        with suppress(trio.BrokenResourceError):
            while len(self._received) < count and (data := await self._stream.receive_some()):
                self._received += data
        if len(self._received) < count:
            assert self._process is not None
            code = await self._process.wait()
            how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            raise PolicyFault(f"its process {how}")
        taken = self._received[:count]
        del self._received[:count]
        return taken
