"""The background threads that let `PostgresLog.wait` learn of appends without blocking on the server."""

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
from matchlog.events.logs.notify import Notifier
from matchlog.events.logs.postgres.address import Address
from matchlog.events.logs.postgres.connection import Connection, connect

_RETRY_SECONDS = 0.5


class Listener:
    """Runs LISTEN and wakes the waiters. A notification can be lost or forged, so they then read the head."""

    def __init__(self, address: Address, notifier: Notifier) -> None:
        self._address = address
        self._notifier = notifier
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
            # Waiters poll as well, and so report any lasting fault.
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
                self._notifier.notify()  # The first time, this covers appends made before LISTEN.
                selector.select()
                connection.pgconn.consume_input()
                while connection.pgconn.notifies():
                    pass


_STOP_SECONDS = 0.5


class HeadPoller:
    """Reads the log's head in a thread, so that a dead connection cannot block a waiter past its timeout."""

    def __init__(self, read_head: Callable[[], object]) -> None:
        self._read_head = read_head
        self._lock = threading.Lock()
        self._requests: SimpleQueue[Future[object] | None] = SimpleQueue()
        self._latest: Future[object] | None = None
        self._thread = threading.Thread(target=self._run, name="matchlog head poller", daemon=True)
        self._thread.start()

    def poll(self, seconds: float) -> bool:
        """Read the head, and raise any error from that. Returns False if it did not finish within `seconds`."""
        deadline = time.monotonic() + seconds
        # A read that began before this call may have missed the append that the caller waits for.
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
        self._thread.join(_STOP_SECONDS)  # One that is asking a dead server is left to give up by itself.

    def _run(self) -> None:
        while request := self._requests.get():
            try:
                request.set_result(self._read_head())
            except Exception as error:
                request.set_exception(error)
