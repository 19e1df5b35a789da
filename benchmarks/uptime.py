"""Keep running jobs through kill -9 restarts of `up`, an outage of PostgreSQL and an upgrade, with default settings.

python benchmarks/uptime.py                               # about seven minutes
python benchmarks/uptime.py --restarts 2 --outage 10
"""

import argparse
import fcntl
import getpass
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import matchlog
from matchlog.replay import verify
from matchlog.runtime.live import Client, Outcome
from support.chaos.infrastructure import running
from support.chaos.pool import eventually
from support.postgres import Server

#: It notes its start, waits for a lock, notes the time and exits with a code of its own.
JOB = 'echo $MATCHLOG_JOB >> starts; flock -s "$0" true; date +%s.%N > end-$MATCHLOG_JOB; exit ${MATCHLOG_JOB#*.}'
#: Beside the long jobs, this many end during the outage.
SHORT_JOBS = 10


class Up:
    """`matchlog up`, run from a copy of the package that an upgrade replaces."""

    def __init__(self, folder: Path, url: str, cpus: int) -> None:
        self._package = folder / "installed/matchlog"
        self._environment = os.environ | {"PYTHONPATH": str(self._package.parent), "MATCHLOG_LOG": url}
        self._command = [sys.executable, "-m", "matchlog", "up", "--cpus", str(cpus), "--run-as", getpass.getuser()]
        self._folder = folder
        shutil.copytree(Path(matchlog.__file__).parent, folder / "source")
        self.install("1")

    def install(self, build: str) -> None:
        shutil.rmtree(self._package, ignore_errors=True)
        shutil.copytree(self._folder / "source", self._package)
        with (self._package / "version.py").open("a") as version:
            version.write(f'__version__ += "+{build}"\n')

    def start(self, *, waits: bool = True) -> None:
        self.process = subprocess.Popen(self._command, env=self._environment, cwd=self._folder, stdout=subprocess.PIPE)
        assert not waits or (self.process.stdout and self.process.stdout.readline()), "up did not start"

    def stop(self, number: int) -> None:
        self.process.send_signal(number)
        self.process.communicate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=50)
    parser.add_argument("--restarts", type=int, default=20)
    parser.add_argument("--outage", type=float, default=300, help="in seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, running(Server()) as server:
        folder, url = Path(name), server.new_log().url
        up = Up(folder, url, options.jobs + SHORT_JOBS + 1)
        up.start()
        try:
            with matchlog.connect(url) as pool:
                outcomes = endure(up, server, pool, folder, options)
        finally:
            up.stop(signal.SIGTERM)
        starts = (folder / "starts").read_text().split()
        errors = [abs(each.ended - float((folder / f"end-{each.job}").read_text())) for each in outcomes]
        twice = len(starts) - len(set(starts)) + sum(each.attempts - 1 for each in outcomes)
        wrong = sum(each.exit_code != int(each.job.partition(".")[2]) for each in outcomes)
        print(f"{options.restarts} kill -9 restarts, a {options.outage:g} s outage and an upgrade")
        print(f"{len(outcomes)} jobs: {twice} started twice, {wrong} with a wrong exit code")
        print(f"the largest error in an end time was {max(errors):.2f} s")
        return 0 if verify(url).ok and not twice and not wrong else 1


def endure(up: Up, server: Server, pool: Client, folder: Path, options: argparse.Namespace) -> list[Outcome]:
    with (folder / "long").open("w") as long, (folder / "short").open("w") as short:
        jobs = []
        for gate, count in (long, options.jobs), (short, SHORT_JOBS):
            fcntl.flock(gate, fcntl.LOCK_EX)
            jobs += pool.submit(["sh", "-c", JOB, gate.name], count=count, cwd=folder)
        (folder / "starts").touch()
        eventually(lambda: len((folder / "starts").read_text().split()) == len(jobs), "every job has started")
        draw = random.Random(0)
        for number in range(options.restarts):
            up.stop(signal.SIGKILL)
            up.start(waits=bool(number % 2))  # The others are killed at some point of their start.
            time.sleep(draw.uniform(0, 2))
        pool.wait(*pool.submit(["true"]))
        server.stop(crash=True)
        time.sleep(options.outage / 2)
        fcntl.flock(short, fcntl.LOCK_UN)
        time.sleep(options.outage / 2)
        server.start()
        pool.wait(*pool.submit(["true"]))
        up.install("2")
        up.stop(signal.SIGUSR2)
        up.start()
        assert pool.status().jobs == {"running": options.jobs}
    return pool.wait(*jobs)


if __name__ == "__main__":
    sys.exit(main())
