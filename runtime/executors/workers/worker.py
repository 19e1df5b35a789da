"""The program of a worker process: python -m THIS_MODULE SOCKET LEASE_PIPE PRESENCE."""

import inspect
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.model import Call
from matchlog.runtime.actors.orders import Ending, Run, Wait
from matchlog.runtime.calls.context import enter
from matchlog.runtime.calls.results import raised, returned
from matchlog.runtime.executors.launch import memory_of
from matchlog.runtime.executors.watchdog.memory import excess_mb
from matchlog.runtime.executors.workers.source import Source, load

#: Each message is MessagePack, after its length in this many bytes.
LENGTH_BYTES = 4
_LONGEST_WAIT_SECONDS = 3_600


class Request(Struct):
    """A call to make. It is answered with any number of messages, of which an `Ending` is the last."""

    source: Source
    run: Run
    #: The encoded result of each job that its arguments name.
    results: dict[str, str]
    cwd: str
    env: dict[str, str]
    path: list[str]
    argv: list[str]


class Loaded(Struct, tag=True):
    """The function is about to be called. Sent only for a job with a memory request."""

    #: What the worker uses already, which does not count against the request.
    memory_mb: int


Message = Loaded | Wait | Ending


def framed(message: Request | Message) -> bytes:
    data = msgspec.msgpack.encode(message)
    return len(data).to_bytes(LENGTH_BYTES) + data


def _call(request: Request, send: Callable[[Message], None]) -> Ending:
    run, call = request.run, request.run.job.task
    assert isinstance(call, Call)
    enter(run, send)
    try:
        os.chdir(request.cwd)
        os.environ.update(request.env)
        sys.path[:], sys.argv[:] = dict.fromkeys([*request.path, *sys.path]), request.argv
        function = load(call.name, request.source)
        if memory_of(run):
            send(Loaded(excess_mb([os.getpid()], 0)))
        if inspect.iscoroutine(value := function.bind(call, request.results)()):
            value.close()
            raise MatchlogError(f"{call.name} is a plain function that returned a coroutine: make it an async def")
        return returned(run, value)
    except BaseException as error:
        return raised(run, error)
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()


def _guard(lease_pipe: int) -> NoReturn:
    """Kill the process group when the host dies or its lease ends, whatever the function is doing."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    until = float("inf")
    while (left := until - time.monotonic()) > 0:
        if select.select([lease_pipe], [], [], min(left, _LONGEST_WAIT_SECONDS))[0]:
            until = float(data.split()[-1]) if (data := os.read(lease_pipe, 2**16)) else 0
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


def main(descriptor: int, lease_pipe: int, presence: int) -> None:
    if not os.fork():
        os.close(descriptor)
        _guard(lease_pipe)
    os.close(lease_pipe)
    os.close(presence)
    os.set_inheritable(descriptor, False)
    host, lock = socket.socket(fileno=descriptor), threading.Lock()

    def send(message: Message) -> None:
        with lock:
            host.sendall(framed(message))

    with suppress(ConnectionError), host, host.makefile("rb") as requests:
        while length := int.from_bytes(requests.read(LENGTH_BYTES)):
            send(_call(msgspec.msgpack.decode(requests.read(length), type=Request), send))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
