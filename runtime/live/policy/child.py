"""The program of a policy's own process: python -m THIS_MODULE SOCKET POLICY SEED MEMORY_BYTES."""

import os
import resource
import socket
import sys
from contextlib import suppress
from io import BufferedRWPair
from typing import TypeVar

import msgspec

from matchlog.errors import MatchlogError
from matchlog.events.batch import Entry
from matchlog.runtime.live.policy.messages import LENGTH_BYTES, Failed, Loaded, PageWanted, Request
from matchlog.runtime.live.policy.worker import Worker
from matchlog.runtime.loader.policy import load_policy

T = TypeVar("T")


class _Negotiator:
    """The other end of the socket."""

    def __init__(self, stream: BufferedRWPair) -> None:
        self._stream = stream

    def send(self, message: object) -> None:
        data = msgspec.msgpack.encode(message)
        self._stream.write(len(data).to_bytes(LENGTH_BYTES) + data)
        self._stream.flush()

    def receive(self, kind: type[T]) -> T:
        if not (length := int.from_bytes(self._stream.read(LENGTH_BYTES))):
            os._exit(0)
        return msgspec.msgpack.decode(self._stream.read(length), type=kind)

    def read_page(self, after: int) -> list[Entry]:
        self.send(PageWanted(after))
        return self.receive(list[Entry])


def _serve(negotiator: _Negotiator, source: str, seed: int) -> None:
    policy = load_policy(source)
    worker = Worker(policy, negotiator.read_page)
    negotiator.send(Loaded(policy.chosen(seed)))
    while True:
        negotiator.send(worker.handle(negotiator.receive(Request)))


def main(descriptor: str, source: str, seed: str, memory_bytes: str) -> None:
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    negotiator = _Negotiator(connection.makefile("rwb"))
    with suppress(ValueError):  # The limit that it has inherited is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory_bytes), int(memory_bytes)))
    out_of_memory = Failed(f"it passed its memory limit of {int(memory_bytes) >> 20:,} MB")
    try:
        _serve(negotiator, source, int(seed))
    except MatchlogError as error:
        failure = Failed(str(error).encode(errors="replace").decode())
    except MemoryError:
        failure = out_of_memory
    negotiator.send(failure)


if __name__ == "__main__":
    main(*sys.argv[1:])
