"""Plain functions for tests to run in worker processes, which import them from here."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import matchlog
from matchlog.runtime.live import current_run


@dataclass
class Reading:
    at: datetime
    tags: set[str]
    raw: bytes


class Broken(KeyError):
    pass


def cube(number: int) -> int:
    return number**3


def add(numbers: list[int], *, start: int = 0) -> int:
    return sum(numbers, start)


def tagged(reading: Reading, *tags: str) -> Reading:
    return Reading(reading.at, reading.tags | set(tags), reading.raw)


def fail(text):
    raise Broken(text)


def where():
    folder = str(Path.cwd())
    os.chdir("/")
    return os.getpid(), folder, current_run().job.id, os.environ.get("CUDA_VISIBLE_DEVICES")


def die(how):
    os._exit(0) if how == "quietly" else os.kill(os.getpid(), signal.SIGSEGV)


def hang(path, ignores_term=False):
    """Writes its own process id and its child's."""
    if ignores_term:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path(path).write_text(f"{os.getpid()}\n{subprocess.Popen(['sleep', '600']).pid}\n")
    time.sleep(600)


def fill(megabytes, seconds):
    data = b"x" * (megabytes << 20)
    time.sleep(seconds)
    return len(data) >> 20


def returns_a_coroutine():
    async def wrapped():
        pass

    return wrapped()


def cube_of_child(log, number):
    with matchlog.connect(log) as client:
        return client.call(cube, number).result()
