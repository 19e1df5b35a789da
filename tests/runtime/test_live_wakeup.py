"""A reader of a SQLite log hears of another process's append without polling for it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from matchlog.events.logs import SqliteLog, open_log

APPEND = "from matchlog.events import ClockTicked, open_log; open_log('pool.db').append([ClockTicked()])"


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_another_processs_append_wakes_every_waiter(tmp_path, monkeypatch):
    waiting = threading.Semaphore(0)
    monkeypatch.setattr(SqliteLog, "_poll_seconds", lambda _: waiting.release() or 60)
    with open_log(tmp_path / "pool.db", create=True) as log, ThreadPoolExecutor() as threads:
        waiters = [threads.submit(log.wait, 0, 60) for _ in range(3)]
        assert all(waiting.acquire(timeout=60) for _ in waiters)
        subprocess.run([sys.executable, "-c", APPEND], cwd=tmp_path, check=True)
        assert all(waiter.result(30) for waiter in waiters)
