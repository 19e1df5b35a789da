"""No-op jobs with durable results on 8 slots, beside Huey and Dask, the cost of a fan-in, and a virtual day.

    uv run --with huey python benchmarks/job_framework.py [--jobs 5000] [--runs 3] [NAME...]

Each run has a process of its own, and the runs take turns. A time is from the first submission to the last result,
without start-up. CPU time covers the whole process tree. matchlog and Huey flush every commit, and Dask stores nothing.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial

import trio
import trio.testing
from live_pool import cpu_seconds

import matchlog
import matchlog.aio

SLOTS = 8


def noop(number):
    return number


async def async_noop(number):
    return number


async def async_sleep(seconds):
    await trio.sleep(seconds)


async def async_sum(numbers):
    return sum(numbers)


@contextmanager
def measured():
    cpu, start = cpu_seconds(os.getpid()), time.perf_counter()
    yield
    print(json.dumps([time.perf_counter() - start, cpu_seconds(os.getpid()) - cpu]))


async def calls(function, jobs):
    """A task for each job, as a service has for each request."""
    async with matchlog.open_pool("pool.db") as pool:
        pool.register(function)
        await pool.add_machine("local", cpus=SLOTS)
        for job in await pool.map(function, range(SLOTS)):
            await job.result()

        async def one(number):
            assert await (await pool.call(function, number)).result() == number

        with measured():
            async with trio.open_nursery() as nursery:
                for number in range(jobs):
                    nursery.start_soon(one, number)


async def asyncio_calls(jobs):
    async with matchlog.aio.open_pool("pool.db") as pool:
        pool.register(async_noop)
        await pool.add_machine("local", cpus=SLOTS)

        async def one(number):
            return await (await pool.call(async_noop, number)).result()

        with measured():
            assert await asyncio.gather(*map(one, range(jobs))) == list(range(jobs))


async def one_by_one(jobs):
    """Each submission waits for its own flush, as Huey's does."""
    async with matchlog.open_pool("pool.db") as pool:
        pool.register(async_noop)
        await pool.add_machine("local", cpus=SLOTS)
        with measured():
            handles = [await pool.call(async_noop, number) for number in range(jobs)]
            assert [await handle.result() for handle in handles] == list(range(jobs))


async def fan_in(parts):
    async with matchlog.open_pool("pool.db") as pool:
        pool.register(async_noop), pool.register(async_sum)
        await pool.add_machine("local", cpus=SLOTS)
        with measured():
            total = await pool.call(async_sum, await pool.map(async_noop, range(parts)))
            assert await total.result() == sum(range(parts))


async def virtual_day():
    """A job of ten minutes arrives every five."""
    async with matchlog.open_pool() as pool:
        pool.register(async_sleep)
        await pool.add_machine("local", cpus=SLOTS)
        with measured():
            for _ in range(288):
                job = await pool.call(async_sleep, 600)
                await trio.sleep(300)
            assert (await job.wait()).ended == 86_400 + 300


def huey(jobs, threads):
    from huey import SqliteHuey

    queue = SqliteHuey(filename="huey.db", fsync=True)
    task = queue.task()(noop)
    consumer = queue.create_consumer(workers=threads, periodic=False, initial_delay=0.001, max_delay=0.01)
    consumer.start()
    task(1).get(blocking=True)
    with measured():
        results = [task(number) for number in range(jobs)]
        assert [each.get(blocking=True, backoff=1.15, max_delay=0.01) for each in results] == list(range(jobs))
    consumer.stop(graceful=True)


def dask(jobs):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=SLOTS // 2, host="127.0.0.1", dashboard_address=None) as client:
        client.submit(noop, -1).result()
        with measured():
            assert client.gather([client.submit(noop, number) for number in range(jobs)]) == list(range(jobs))


RUNS = {
    "coroutines": partial(trio.run, calls, async_noop),
    "coroutines-asyncio": lambda jobs: asyncio.run(asyncio_calls(jobs)),
    "coroutines-one-by-one": partial(trio.run, one_by_one),
    "huey-2": partial(huey, threads=2),
    "huey-8": partial(huey, threads=SLOTS),
    "functions": partial(trio.run, calls, noop),
    "dask": dask,
    "fan-in-1000": lambda jobs: trio.run(fan_in, 1_000),
    "fan-in-10000": lambda jobs: trio.run(fan_in, 10_000),
    "virtual-day": lambda jobs: trio.run(virtual_day, clock=trio.testing.MockClock(autojump_threshold=0)),
}
RATIOS = [("huey-2", "coroutines"), ("huey-8", "coroutines"), ("dask", "functions"), ("fan-in-10000", "fan-in-1000")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), metavar="NAME", help=", ".join(RUNS))
    parser.add_argument("--jobs", type=int, default=5_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--here", action="store_true", help="make one run, in this process and folder")
    options = parser.parse_args()
    if options.here:
        RUNS[options.names[0]](options.jobs)
        return
    samples = {name: [] for name in options.names}
    for _ in range(options.runs):
        for name in options.names:
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, os.path.realpath(__file__), "--here", f"--jobs={options.jobs}", name]
                samples[name].append(json.loads(subprocess.check_output(command, cwd=folder)))
    medians = {name: [statistics.median(each) for each in zip(*runs, strict=True)] for name, runs in samples.items()}
    for name, (wall, cpu) in medians.items():
        print(f"{name:22} {wall:6.2f} s, CPU {cpu:6.2f} s")
    for over, under in RATIOS:
        if over in medians and under in medians:
            wall, cpu = (one / other for one, other in zip(medians[over], medians[under], strict=True))
            print(f"{over} takes {wall:.2f} times as long as {under}, and {cpu:.2f} times the CPU")


if __name__ == "__main__":
    main()
