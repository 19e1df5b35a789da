"""Live pools for tests: in this process, or as daemons of their own."""

import os
import signal
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio

from matchlog import open_pool
from matchlog.events.fold import facts
from matchlog.events.logs import using
from matchlog.events.read_private import revealed_entries
from matchlog.runtime.executors.accounts import own_account
from support.commands import MATCHLOG

ME = own_account().name
PATIENCE = 60


@asynccontextmanager
async def local_pool(log=None, *, machine=None, **options):
    """A pool whose one machine runs jobs as the tests' own account. A test that hangs in it fails."""
    with trio.fail_after(PATIENCE):
        async with open_pool(log, **{"policy": "fcfs"} | options) as pool:
            await pool.add_machine("local", **{"cpus": 2, "run_as": ME} | (machine or {}))
            yield pool


async def run(pool, script, **options):
    return await (await pool.submit(["sh", "-c", script], **options)).wait()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


async def eventually(condition):
    return await trio.to_thread.run_sync(until, condition, abandon_on_cancel=True)


def lines(path):
    """The whole lines that a job has written so far."""
    return Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []


def _status(pid):
    """A process's state and its parent, or nothing if it has gone."""
    if not Path("/proc/self/stat").exists():
        return subprocess.run(
            ["ps", "-o", "stat=,ppid=", "-p", str(pid)], capture_output=True, text=True
        ).stdout.split()
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return []


def is_alive(pid):
    return any(not state.startswith("Z") for state in _status(pid)[:1])


def parent_of(pid):
    return int(_status(pid)[1])


def history(log):
    with using(log) as opened:
        return list(facts(revealed_entries(opened)))


@contextmanager
def daemon(*arguments, **environment):
    """A `matchlog` process, from when it says that it is up."""
    command = [*MATCHLOG, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            process.first_line = process.stdout.readline()
            assert process.first_line, f"{arguments} ended with {process.wait()}"
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait(PATIENCE)
