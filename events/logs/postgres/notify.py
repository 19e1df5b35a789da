"""A thread that rings a bell for each notification. They can be lost or forged, so they only ever prompt a look.

A thread that asks the server on a waiter's behalf, so that a dead connection cannot hold the waiter up.
"""

import selectors
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue

import psycopg

from matchlog.events.logs.base import LogError
from matchlog.events.logs.notify import Bell
from matchlog.events.logs.postgres.address import Address
from matchlog.events.logs.postgres.connection import Connection, connect

_RETRY_SECONDS = 0.5


class Listener:
    def __init__(self, address: Address, bell: Bell) -> None:
        self._address = address
        self._bell = bell
        self._stopping = threading.Event()
        self._stop_sender, self._stop_receiver = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="matchlog listener", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._stop_sender.close()
        self._thread.join(_RETRY_SECONDS)  # One that is connecting to a dead server is left to give up by itself.

    def _run(self) -> None:
        while not self._stopping.is_set():
            # Waiters poll as well, and so meet and report any fault that lasts.
            with suppress(LogError, psycopg.Error), connect(self._address) as connection:
                self._listen(connection)
            self._stopping.wait(_RETRY_SECONDS)
        self._stop_receiver.close()

    def _listen(self, connection: Connection) -> None:
        connection.execute("LISTEN matchlog")
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            selector.register(self._stop_receiver, selectors.EVENT_READ)
            while not self._stopping.is_set():
                self._bell.ring()  # The first ring stands for whatever was appended while nobody listened.
                selector.select()
                connection.pgconn.consume_input()
                while connection.pgconn.notifies():
                    pass


_PARTING_SECONDS = 0.5


class Lookout:
    def __init__(self, look: Callable[[], object]) -> None:
        self._look = look
        self._lock = threading.Lock()
        self._requests: SimpleQueue[Future[object] | None] = SimpleQueue()
        self._latest: Future[object] | None = None
        self._thread = threading.Thread(target=self._run, name="matchlog lookout", daemon=True)
        self._thread.start()

    def look(self, seconds: float) -> bool:
        """Have a look taken, and raise what it raises. Says whether it was over within that many seconds."""
        deadline = time.monotonic() + seconds
        # One that began before this call may have missed what the caller is waiting for.
        return (self._latest is None or self._join(deadline)) and self._join(deadline)

    def _join(self, deadline: float) -> bool:
        with self._lock:
            if self._latest is None:
                self._latest = Future()
                self._requests.put(self._latest)
            request = self._latest
        if not wait([request], deadline - time.monotonic()).done:
            return False
        with self._lock:
            if self._latest is request:
                self._latest = None
        request.result()
        return True

    def stop(self) -> None:
        self._requests.put(None)
        self._thread.join(_PARTING_SECONDS)  # One that is asking a dead server is left to give up by itself.

    def _run(self) -> None:
        while request := self._requests.get():
            try:
                request.set_result(self._look())
            except Exception as error:
                request.set_exception(error)
