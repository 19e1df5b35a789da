"""What a pool's age and its queue cost: python benchmarks/long_life.py [idle|history|queue|submit ...] [--help]

Each figure but the idle day's is a ratio of CPU times in this run, and each time is the least of several.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import trio
from measuring import RELEASE, ROOT, source_at
from trio.testing import MockClock

from matchlog import connect, open_pool
from matchlog.events import (
    ClaimGranted,
    ClaimRequested,
    CycleCompleted,
    JobExited,
    JobSubmitted,
    MachineAdvertised,
    MachineLeft,
    Match,
    PolicyChosen,
    Share,
    open_log,
)
from matchlog.runtime.actors.heartbeats import SILENCE_MS, beat_interval_ms
from matchlog.runtime.actors.leases import Identity
from matchlog.runtime.live import DEFAULT_LEASE
from matchlog.runtime.live.host import virtual_time
from matchlog.units import parse_milliseconds

DAY = 86_400
MATCHLOG = [sys.executable, "-m", "matchlog"]
SUBMIT_FILE = "executable = /bin/sleep\narguments = $(Process)\noutput = out.$(Process)\nqueue {}\n"
NewLog = Callable[[str], str]


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cost(*words: str, **environment: str) -> float:
    before = children_cpu()
    subprocess.run([*MATCHLOG, *words], check=True, capture_output=True, env=os.environ | environment)
    return children_cpu() - before


def restart(log: str, then: Callable[[], object] = lambda: None) -> float:
    """From the start of `up`, through its first job, to its exit."""
    before = children_cpu()
    with subprocess.Popen(
        [*MATCHLOG, "up", "--log", log, "--cpus", "1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as up:
        assert up.stdout and up.stdout.readline()
        with connect(log) as client:
            client.wait(*client.submit(["true"]))
        then()
        up.terminate()
    return children_cpu() - before


def compare(what: str, small: float, large: float) -> None:
    print(f"{what}: {small:.2f} s and {large:.2f} s, {large / small:.2f} times")


def idle(new_log: NewLog, options: argparse.Namespace) -> None:
    """What a day of 200 idle machines adds: first the events that the actors append, then the bytes of their beats."""
    names = [f"node{number:03}.example.org" for number in range(200)]
    # A pool in virtual time sends no beats. Here it has the real lease, and beats every five minutes.
    identity = Identity("holder", parse_milliseconds("lease", DEFAULT_LEASE), silence_ms=900_000)
    with patch.object(virtual_time, "identity", return_value=identity):
        events = trio.run(events_of_an_idle_day, names, clock=MockClock(autojump_threshold=0))
    actors = ["negotiator", "schedd:head", *(f"startd:{name}" for name in names)]
    rounds = round(options.idle_days * DAY * 1000 / beat_interval_ms(SILENCE_MS))
    with open_log(location := new_log("idle"), create=True) as log:
        before, peak = stored_bytes(location), 0
        for number in range(rounds):
            log.beat(os.urandom(8).hex(), actors)
            peak = peak if number % 500 else max(peak, stored_bytes(location))
    grown = stored_bytes(location) - before
    print(f"idle: {events} events in a day. {rounds:,} rounds of beats left {grown:,} bytes, {peak - before:,} at most")


async def events_of_an_idle_day(names: list[str]) -> int:
    async with open_pool(":memory:") as pool:
        pool.register(trio.sleep)
        for name in names:
            await pool.add_machine(name, cpus=1, memory="1GB", executor=Idle)
        await (await pool.call(trio.sleep, 60)).wait()  # The policy now has some usage to decay.
        await trio.sleep(60)
        first = pool.log.head().position
        await trio.sleep(DAY)
        assert pool.log.heartbeats()[f"startd:{names[0]}"].time_ms > (DAY - 600) * 1000
        return pool.log.head().position - first


class Idle:
    """An executor that is never given a job."""

    def __init__(self, nursery: object, report: object) -> None: ...

    def obey(self, order: object) -> None: ...


def stored_bytes(log: str) -> int:
    if "://" not in log:
        return sum(path.stat().st_size for path in Path().glob(f"{log}*"))
    import psycopg

    with psycopg.connect(log) as db:
        select = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(db.execute(select).fetchall()[0][0])


def history(new_log: NewLog, options: argparse.Namespace) -> None:
    times = []
    for jobs in (options.jobs // 100, options.jobs):
        with open_log(location := new_log(f"history{jobs}"), create=True) as log:
            log.append([PolicyChosen("fcfs", built_in=True), MachineAdvertised("old", 100)])
            for cluster in range(1, jobs // 100 + 1):
                ids = [f"{cluster}.{proc}" for proc in range(100)]
                read = log.append([JobSubmitted(owner=f"user{cluster % 20}")] * 100).head.position
                cycle = CycleCompleted(read, tuple(Match(job, 1, (Share("old", 1),)) for job in ids))
                log.append(
                    [cycle, *(ClaimRequested(job, 1) for job in ids), *(ClaimGranted(job, 1, "old") for job in ids)]
                )
                log.append([JobExited(job, 1, "old") for job in ids])
            events = log.append([MachineLeft("old")]).position
            restart(location, lambda: wait_for_index(location, events))  # noqa: B023 (it is called at once)
        starts = min(restart(location) for _ in range(options.repeats))
        whys = min(cost("why", f"{jobs // 100 + 2}.0", "--log", location) for _ in range(options.repeats))
        times.append((events, starts, whys))
    (few, *small), (many, *large) = times
    for what, one, other in zip(("a restart", "why"), small, large, strict=True):
        compare(f"{what} after {few:,} and {many:,} events", one, other)


def wait_for_index(location: str, position: int) -> None:
    with open_log(location) as log:
        while log.index_position() < position - 1_000:
            log.wait(log.head().position, 0.2)


def queue(new_log: NewLog, options: argparse.Namespace) -> None:
    logs = [new_log(f"queue{jobs}") for jobs in (1_000, options.jobs)]
    for log, jobs in zip(logs, (1_000, options.jobs), strict=True):
        open_log(log, create=True).close()
        Path("job.sub").write_text(SUBMIT_FILE.format(jobs))
        print(f"queue {jobs}: {cost('submit', 'job.sub', '--log', log):.2f} s")
    for words in (["status"], ["q", "1.{}"], ["rm", "1.{}"]):
        runs = [[word.format(500 + repeat) for word in words] for repeat in range(options.repeats)]
        small, large = (min(cost(*run, "--log", log) for run in runs) for log in logs)
        compare(f"{words[0]} with 1,000 and {options.jobs:,} jobs", small, large)


def submit(new_log: NewLog, options: argparse.Namespace) -> None:
    """Beside an earlier commit, which runs from its own source in this environment."""
    Path("job.sub").write_text(f"{options.line}\n{SUBMIT_FILE.format(options.jobs)}")
    times = []
    for name, environment in (("then", {"PYTHONPATH": source_at(options.against)}), ("now", {})):
        create = f"from matchlog.events import open_log; open_log({(log := new_log(name))!r}, create=True).close()"
        subprocess.run([sys.executable, "-c", create], check=True, env=os.environ | environment)
        times.append(cost("submit", "job.sub", "--log", log, **environment))
    compare(f"queue {options.jobs} at {options.against} and now", *times)


def main() -> None:
    parts = {part.__name__: part for part in (idle, history, queue, submit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--postgres", action="store_true", help="use a private PostgreSQL server, not SQLite")
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--idle-days", type=float, default=1)
    parser.add_argument("--against", default=RELEASE, help="the commit that `submit` compares with")
    parser.add_argument("--line", default="", help="one more line for the file that `submit` submits")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "tests"))
    from support.postgres import server

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in options.parts:
            parts[name](lambda log: server().new_database().url if options.postgres else f"{log}.db", options)


if __name__ == "__main__":
    main()
