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

from matchlog.events.model import HoldCode
from matchlog.runtime.actors.orders import Cause, Ending, Run, Wait
from matchlog.runtime.calls.context import OnWait
from matchlog.runtime.executors.launch import memory_of, placement
from matchlog.runtime.executors.watchdog import memory
from matchlog.runtime.executors.workers import worker
from matchlog.runtime.executors.workers.source import Source
from matchlog.runtime.executors.workers.worker import LENGTH_BYTES, Loaded, Message, Request, framed

#: A process serves only runs of one kind: libraries read their cores and devices once, and globals outlast a call.
_Kind = tuple[str, int, dict[str, tuple[str, ...]]]
_EXIT_SECONDS = 10
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


class _Worker:
    def __init__(
        self, kind: _Kind, process: trio.Process, stream: trio.SocketStream, lease_pipe: socket.socket
    ) -> None:
        self.kind = kind
        self.process = process
        self._stream = stream
        self._lease_pipe = lease_pipe
        self._is_gone = False
        self._received = bytearray()

    def keep_alive(self, until: float) -> None:
        with suppress(OSError):
            self._lease_pipe.send(f"{until}\n".encode(), socket.MSG_DONTWAIT)

    async def call(self, request: Request, on_wait: OnWait) -> Ending:
        run, before_mb = request.run, None
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError, EOFError):
            await self._stream.send_all(framed(request))
            while True:
                match await (self._receive() if before_mb is None else self._receive_within_memory(run, before_mb)):
                    case Loaded(memory_mb):
                        before_mb = memory_mb
                    case Wait() as wait:
                        on_wait(wait)
                    case Ending() as ending:
                        return ending
        status = await self.process.wait()
        reason = "its worker process ended before it returned"
        return Ending(run.key, Cause.EXITED, max(status, 0) if status else 1, max(-status, 0), reason)

    async def _receive(self) -> Message:
        data = self._received
        while len(data) < (end := LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES])):
            if not (chunk := await self._stream.receive_some()):
                raise EOFError
            data += chunk
        message = _decoder.decode(data[LENGTH_BYTES:end])
        del data[:end]
        return message

    async def _receive_within_memory(self, run: Run, before_mb: int) -> Message:
        """As `_receive`, but kill the worker if it grows by more than the run has asked for."""
        limit_mb = memory_of(run)
        while not (used_mb := memory.excess_mb([self.process.pid], before_mb + limit_mb)):
            with trio.move_on_after(memory.SAMPLE_SECONDS):
                return await self._receive()
        await self.kill()
        reason = f"it asked for {limit_mb:,} MB of memory, and used at least {used_mb - before_mb:,} MB"
        return Ending(run.key, Cause.JOB_FAULT, reason=reason, hold_code=HoldCode.JOB_OUT_OF_RESOURCES.value)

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
