"""Lines of JSON over a non-blocking socket, so that a peer that stops reading cannot block the watchdog."""

import json
import os
import select
from contextlib import suppress

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any


def encoded(*message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


class Channel:
    def __init__(self, descriptor: int, poll: "select.poll") -> None:
        self.descriptor = descriptor
        self.is_open = True
        self._poll = poll
        self._received = self._unsent = b""
        os.set_blocking(descriptor, False)
        poll.register(descriptor, select.POLLIN)

    def receive(self) -> "list[list[Any]]":
        if not self.is_open:
            return []
        try:
            data = os.read(self.descriptor, 2**16)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            self.close()
        *lines, self._received = (self._received + data).split(b"\n")
        return list(map(json.loads, lines))

    def send(self, *message: object) -> None:
        """Queue a message for the next `flush`."""
        self._unsent += encoded(*message)

    def flush(self) -> None:
        if self._unsent and self.is_open:
            with suppress(OSError):  # It is full, or closed, which the next read will find.
                self._unsent = self._unsent[os.write(self.descriptor, self._unsent) :]
            self._poll.modify(self.descriptor, select.POLLIN | (select.POLLOUT if self._unsent else 0))

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._poll.unregister(self.descriptor)
            os.close(self.descriptor)
