"""The report of a failed check: the shrunk scenario, its timeline, and a log for `why`."""

import os
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events import Log
from matchlog.events.batch import Batch, Draft, Head, stamp
from matchlog.events.upkeep.copying import new_log_file
from matchlog.replay.testing.run import Run, Violation
from matchlog.replay.testing.scenario import Scenario
from matchlog.replay.testing.timeline import describe_size, timeline
from matchlog.runtime.loader.policy import NamedPolicy, spelled
from matchlog.words import instant

LogPath = str | os.PathLike[str]


class Finding(NamedTuple):
    property: str
    violation: Violation
    run: Run


class Failure(Struct, frozen=True):
    policy: str
    property: str
    message: str
    job: str | None
    time: float | None
    scenario: Scenario
    timeline: list[str]
    #: The run's log, and the command that explains it.
    log: str
    command: str
    #: False if the time for shrinking ran out.
    minimal: bool

    def __str__(self) -> str:
        when = "" if self.time is None else f" at {instant(round(self.time * 1000))}"
        shrunk = f"Shrunk to {describe_size(self.scenario)}" + (
            "" if self.minimal else ", when the time for shrinking ran out"
        )
        lines = [f"{self.policy} fails {self.property}{when}: {self.message}", "", f"{shrunk}:"]
        lines += [f"  {line}" for line in self.timeline]
        lines += ["", "To run it again in Python:", f"  {self.scenario!r}", "To look into it:", f"  {self.command}"]
        return "\n".join(lines)


class CheckFailed(AssertionError):
    """What `check` raises. `failure` is None only while Hypothesis is still shrinking."""

    def __init__(self, message: str, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.failure = failure


def check_log_path(log: LogPath | None) -> None:
    if log is not None and Path(log).exists():
        raise InputError("it exists already, and a failure's log never replaces a file", log)
    if log is not None and not Path(log).parent.is_dir():
        raise InputError("its folder does not exist", log)


def new_log_path(log: LogPath | None) -> str:
    """That path, or else one in a new temporary folder."""
    check_log_path(log)
    return os.fspath(log or Path(tempfile.mkdtemp(prefix="matchlog-check-"), "failure.db"))


def save_log(log: Log, path: LogPath) -> None:
    """Copy a log, with any events that it has archived, to one new file."""
    private = log.stored_private([entry.private for entry in log.entries() if entry.private])
    batches: dict[tuple[str, str], Batch] = {}
    head = Head()
    for batch in log.checked_batches():
        # A daemon's append lands again if it is repeated after archiving, and one file cannot hold an id twice.
        name = f"{batch.id}@{batch.position}" if (batch.writer, batch.id) in batches else batch.id
        copy = stamp(head, Draft(name, batch.writer, batch.count, batch.body), batch.time_ms)
        batches[batch.writer, name], head = copy, copy.head
    with new_log_file(path) as saved:
        saved.copy_in(list(batches.values()), private)


def report(policy: NamedPolicy, finding: Finding, log: LogPath | None, is_minimal: bool) -> Failure:
    name, violation, run = finding
    save_log(run.log, path := new_log_path(log))
    time = violation.time
    job = violation.job or _job_in_question(run, time)
    command = explaining_command(policy, path, job, time)
    lines = timeline(run, time)
    return Failure(str(policy), name, str(violation), job, time, run.scenario, lines, path, command, is_minimal)


def _job_in_question(run: Run, time: float | None) -> str | None:
    cycles = [cycle for cycle in run.cycles if time is None or cycle.time <= time]
    return next((job.id for cycle in reversed(cycles) for job in cycle.history.idle), None)


def explaining_command(policy: NamedPolicy, log: str, job: str | None, time: float | None) -> str:
    reference = _reference(policy)
    if job is None or reference is None:
        return shlex.join(["matchlog", "events", "--log", log])
    words = ["matchlog", "why", job, "--log", log]
    words += [] if policy.built_in else ["--policy", spelled(reference, policy.options)]
    return shlex.join(words + ([] if time is None else ["--at", f"{time:.15g}"]))


def _reference(policy: NamedPolicy) -> str | None:
    """How the command line can name the policy. It cannot name a lambda or a function inside another."""
    place, _, name = policy.name.rpartition(":")
    if not place or place.lower().endswith(".py"):
        return policy.name
    module = sys.modules.get(place)
    function = policy.function.func if isinstance(policy.function, partial) else policy.function
    file = getattr(module, "__file__", None) or ""
    if getattr(module, name, None) not in (function, policy.function) or not file.endswith(".py"):
        return None
    is_packaged = "." in place and Path(file).with_name("__init__.py").exists()
    return policy.name if is_packaged else f"{file}:{name}"
