"""One machine's worker processes. Each leads a process group, and is stopped as a command is: TERM, and then KILL."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from matchlog.runtime.actors.orders import Cause, Ending, Run
from matchlog.runtime.calls.context import OnWait
from matchlog.runtime.executors.launch import placement
from matchlog.runtime.executors.workers import worker
from matchlog.runtime.executors.workers.source import Source
from matchlog.runtime.executors.workers.worker import LENGTH_BYTES, Request, framed

#: A process serves only runs of one kind: libraries read their cores and devices once, and globals outlast a call.
_Kind = tuple[str, int, dict[str, tuple[str, ...]]]
_EXIT_SECONDS = 10
_decoder: msgspec.msgpack.Decoder[Ending | int] = msgspec.msgpack.Decoder(Ending | int)


class _Worker:
    def __init__(
        self, kind: _Kind, process: trio.Process, stream: trio.SocketStream, lease_pipe: socket.socket
    ) -> None:
        self.kind = kind
        self.process = process
        self._stream = stream
        self._lease_pipe = lease_pipe
        self._is_gone = False

    def keep_alive(self, until: float) -> None:
        with suppress(OSError):
            self._lease_pipe.send(f"{until}\n".encode(), socket.MSG_DONTWAIT)

    async def call(self, request: Request, on_wait: OnWait) -> Ending:
        data = bytearray()
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await self._stream.send_all(framed(request))
            async for chunk in self._stream:
                data += chunk
                while len(data) >= (end := LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES])):
                    message = _decoder.decode(data[LENGTH_BYTES:end])
                    if isinstance(message, Ending):
                        return message
                    on_wait(message)
                    del data[:end]
        status = await self.process.wait()
        reason = "its worker process ended before it returned"
        return Ending(request.run.key, Cause.EXITED, max(status, 0) if status else 1, max(-status, 0), reason)

    async def stop(self, grace: float) -> None:
        self.signal(signal.SIGTERM)
        with suppress(OSError):
            self._stream.socket.shutdown(socket.SHUT_WR)  # If the function handles TERM and returns, the worker exits.
        with trio.move_on_after(grace, shield=True):
            await self.process.wait()
        await self.kill()

    async def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._is_gone = True
        self._lease_pipe.close()
        with trio.move_on_after(_EXIT_SECONDS, shield=True):
            await self.process.wait()
            await self._stream.aclose()

    def signal(self, number: int) -> None:
        if not self._is_gone:  # After that, another group may take the id.
            with suppress(OSError):
                os.killpg(self.process.pid, number)


class WorkerPool:
    def __init__(self, nursery: trio.Nursery, size: int, grace: float, presence: int) -> None:
        """`size` idle workers are kept. `presence` is a descriptor that stays open while a call could be running."""
        self._nursery = nursery
        self._size = size
        self._grace = grace
        self._presence = presence
        self._until = 0.0
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []

    def keep_alive(self, until: float) -> None:
        """Let the workers live until that time, on the clock of `time.monotonic`."""
        self._until = until
        for each in self._workers:
            each.keep_alive(until)

    async def call(self, source: Source, run: Run, results: dict[str, str], on_wait: OnWait) -> Ending:
        """Make a call in an idle worker, or in a new one. Cancelling this stops the worker."""
        kind = (run.job.owner, run.cpus, run.devices)
        try:
            request = Request(source, run, results, str(Path.cwd()), placement(run), list(map(str, sys.path)), sys.argv)
            chosen = self._take(kind) or await self._spawn(kind)
        except OSError as error:
            return Ending(run.key, Cause.MACHINE_FAULT, reason=f"no worker process: {error.strerror}")
        try:
            ending = await chosen.call(request, on_wait)
        except BaseException:
            await chosen.stop(self._grace)
            raise
        self._idle.append(chosen)
        if len(self._idle) > self._size:
            self._idle.pop(0).signal(signal.SIGKILL)
        return ending

    def _take(self, kind: _Kind) -> _Worker | None:
        for each in reversed(self._idle):
            if each.kind == kind and each.process.poll() is None:
                self._idle.remove(each)
                return each
        return None

    async def _spawn(self, kind: _Kind) -> _Worker:
        (ours, theirs), (lease_out, lease_in) = socket.socketpair(), socket.socketpair()
        with ours, theirs, lease_out, lease_in, trio.CancelScope(shield=True):
            descriptors = (theirs.fileno(), lease_in.fileno(), self._presence)
            process = await trio.lowlevel.open_process(
                [sys.executable, "-P", "-m", worker.__name__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env={"OMP_NUM_THREADS": str(kind[1]), **os.environ},
                start_new_session=True,
            )
            new = _Worker(kind, process, trio.SocketStream(trio.socket.from_stdlib_socket(ours.dup())), lease_out.dup())
        new.keep_alive(self._until)
        self._workers.append(new)
        self._nursery.start_soon(self._watch, new)
        return new

    async def _watch(self, watched: _Worker) -> None:
        """When a worker ends, or the machine leaves the pool, end whatever its functions have left running."""
        try:
            await watched.process.wait()
        finally:
            self._workers.remove(watched)
            await watched.kill()
