"""The watchdog's connection to its startd, and the runs that it must report to a restarted startd."""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import os
import select
import socket
import time

from .channel import Channel

_GROUP, _ENDING = 2, 3


class StartdLink:
    def __init__(self, listener: int, poll: "select.poll") -> None:
        #: A record of each run, from its start until the startd says that the log has its end.
        self.runs: dict[str, list[object]] = {}
        self._listener = socket.socket(fileno=listener)
        self._poll = poll
        self._is_adopted = False
        self.channel = self._accepted()

    def _accepted(self) -> Channel:
        return Channel(self._listener.accept()[0].detach(), self._poll)

    def listen(self, ready: dict[int, int]) -> None:
        """With no startd, wait for the next."""
        self._is_adopted = False
        if self._listener.fileno() in ready:
            self._poll.unregister(self._listener)
            self.channel = self._accepted()
        else:
            self._poll.register(self._listener, select.POLLIN)

    def on_adopted(self) -> None:
        self._is_adopted = True
        self._send("runs", os.getpid(), self.runs)

    def on_begun(self, key: str, devices: object) -> None:
        self.runs[key] = [time.monotonic(), devices, None, None]

    def on_started(self, key: str, group: int) -> None:
        if key in self.runs:
            self.runs[key][_GROUP] = group
        self._send("started", key, group)

    def on_ended(self, key: str, *ending: object) -> None:
        if key in self.runs:
            self.runs[key][_ENDING] = ending
        self._send("ended", key, ending)

    def _send(self, *message: object) -> None:
        if self._is_adopted:
            self.channel.send(*message)
