"""How a SQLite log grows for each job of a replay and of a live pool.

python benchmarks/log_size.py
"""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import trio

import matchlog

JOBS = 1000


def size(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.stat().st_size


async def live(path, jobs=0):
    async with matchlog.open_pool(path, policy="fcfs") as pool:
        await pool.add_machine("local", cpus=8)
        for _ in range(jobs):  # One at a time, so that no two jobs share a batch.
            await (await pool.submit(["true"], cwd="/")).wait()
    return size(path)


def main(folder):
    trace, log = folder / "trace.swf", folder / "replay.db"
    subprocess.run([sys.executable, Path(__file__).parents[1] / "examples/make_trace.py", trace, "--jobs=20000"])
    jobs = matchlog.replay.replay(trace, "easy", log=log).trace.jobs
    print(f"A replayed SWF job: {size(log) / jobs:.0f} bytes")
    empty = trio.run(live, folder / "empty.db")
    print(f"A live job: {(trio.run(live, folder / 'busy.db', JOBS) - empty) / JOBS:.0f} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
