"""A pool of real processes, and the checks on it that use what its jobs recorded."""

import getpass
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from matchlog import connect
from support.commands import MATCHLOG, matchlog

LEASE_SECONDS = 2
#: Nothing should take nearly this long, even on a busy machine.
PATIENCE_SECONDS = 90
JOB = Path(__file__).with_name("job.sh")


def eventually(look, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


class JobMessage(NamedTuple):
    """One line that a job wrote."""

    what: str
    job: str
    attempt: str
    rank: str
    machine: str


class Actor:
    def __init__(self, folder, kind, name, log, prefix):
        self.kind, self.name = kind, name
        self._folder = folder
        self._out, self._err = folder / f"{kind}-{name}.out", folder / f"{kind}-{name}.err"
        options = {
            "negotiator": ["--policy", "easy"],
            "schedd": ["--name", name],
            "startd": ["--name", name, "--cpus", "2", "--run-as", getpass.getuser(), "--grace", "1"],
        }[kind]
        self._command = [*prefix, *MATCHLOG, kind, "--lease", str(LEASE_SECONDS), *options]
        self._log = str(log)

    def start(self, *, apart=False):
        """Start a daemon. It needs the same temporary folder as another to detect its death or adopt its jobs."""
        scratch = tempfile.mkdtemp(dir=self._folder) if apart else str(self._folder)
        environment = os.environ | {"TMPDIR": scratch, "MATCHLOG_LOG": self._log}
        with self._out.open("w") as out, self._err.open("a") as err:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=err, env=environment)

    def wait_until_ready(self):
        eventually(lambda: self.check() or self._out.read_text(), f"{self.kind} {self.name} is ready")

    def check(self):
        errors = self._err.read_text()
        assert self.process.poll() is None and "Traceback" not in errors, f"{self.kind} {self.name} failed:\n{errors}"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def kill_watchdog(self):
        """Kill the watchdog, which is the only child of the startd that started it."""
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(OSError):
                for child in (task / "children").read_text().split():
                    os.kill(int(child), signal.SIGKILL)


class Pool:
    def __init__(self, folder, log):
        self.log = str(log)
        self.actors = []
        self.acknowledged = []
        self._anchors = []
        self._folder = folder
        self._testimony = folder / "testimony"
        self._testimony.touch()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for actor in self.actors:
            actor.kill()

    def add(self, kind, name, log=None, prefix=()):
        self.actors.append(actor := Actor(self._folder, kind, name, log or self.log, prefix))
        actor.start(apart=bool(prefix))
        return actor

    def begin(self):
        """Wait for every actor, then start an anchor on each machine: a long job that would reveal a double run."""
        for actor in self.actors:
            actor.wait_until_ready()
        self._anchors = self.submit("anchor", "--count", sum(actor.kind == "startd" for actor in self.actors))
        self.until(lambda: len(self.anchors()) == len(self._anchors), "the anchors have started")

    def command(self, name, *arguments):
        result = matchlog(name, "--log", self.log, "--json", *arguments)
        assert result.status == 0, result
        return result.json

    def submit(self, seconds, *options):
        jobs = self.command("submit", "--cwd", self._folder, *options, "sh", JOB, seconds)["jobs"]
        self.acknowledged += jobs
        return jobs

    def submit_without_patience(self, **options):
        with connect(self.log, patience=0) as client:
            self.acknowledged += client.submit(["sh", str(JOB), "0"], cwd=self._folder, **options)

    def until(self, condition, what):
        return eventually(lambda: any(actor.check() for actor in self.actors) or condition(), what)

    def remarks(self, *kinds):
        lines = self._testimony.read_text().split("\n")[:-1]
        return [remark for line in lines if (remark := JobMessage(*line.split())).what in kinds]

    def anchors(self):
        """Each anchor's latest start."""
        return {start.job: start for start in self.remarks("started") if start.job in self._anchors}

    def is_running(self, job):
        return subprocess.run(["flock", "-n", self._folder / f"job-{job}-0", "true"], check=False).returncode != 0

    def run_one(self, *options):
        """Show that the pool works, and return how many seconds that took."""
        began = time.monotonic()
        [job] = self.submit(0, *options)
        self.wait_for("finished", job)
        return time.monotonic() - began

    def wait_for(self, what, job):
        self.until(lambda: job in [remark.job for remark in self.remarks(what)], f"job {job} has {what}")

    def release_suspects(self):
        """Release the anchors that are held as the suspected cause of lost machines. Returns the queue."""
        jobs = self.command("q")["jobs"]
        if held := [job["id"] for job in jobs if job["status"] == "held"]:
            self.command("release", *held)
        return jobs

    def verdict(self):
        """Let every job end, check every invariant, and return the counts."""
        (self._folder / "calm").touch()
        self.until(lambda: not self.release_suspects(), "every job has ended")
        assert not self.remarks("twice", "overcommitted")
        outcomes = self.command("wait", "--check", *self.acknowledged)["outcomes"]
        assert sorted(outcome["job"] for outcome in outcomes) == sorted(self.acknowledged)
        starts = [remark[1:4] for remark in self.remarks("started")]
        assert len(set(starts)) == len(starts), "an attempt was started twice"
        finished = {remark[1:4] for remark in self.remarks("finished")}
        for outcome in outcomes:
            attempt = {start for start in starts if start[:2] == (outcome["job"], str(outcome["attempts"]))}
            assert attempt and attempt <= finished, f"the log's end for job {outcome['job']} never happened"
        for actor in self.actors:
            actor.wait_until_ready()
            actor.process.terminate()
        assert [actor.process.wait(PATIENCE_SECONDS) for actor in self.actors] == [0] * len(self.actors)
        verified = matchlog("verify", "--json", self.log)
        assert verified.status == 0 and verified.json["cycles"], verified
        reruns = sum(outcome["attempts"] > 1 for outcome in outcomes)
        return {"jobs": len(outcomes), "requeued": reruns, "events": verified.json["events"]}
