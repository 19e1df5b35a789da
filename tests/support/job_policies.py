"""Submit files with a job policy, and what HTCondor does with each. `tests/condor` checks that against HTCondor."""

import re
from typing import NamedTuple


class Story(NamedTuple):
    commands: str
    #: A shell script, in which `$n` counts its runs from 1.
    script: str
    runs: int
    #: The user log's events, apart from starts and evictions.
    events: str

    def write(self, folder):
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "job.sh").write_text(f"#!/bin/sh\necho >> {folder}/runs\nn=$(wc -l < {folder}/runs)\n{self.script}\n")
        (folder / "job.sh").chmod(0o755)
        common = f"initialdir = {folder}\nexecutable = {folder}/job.sh\nshould_transfer_files = NO\nlog = job.log\n"
        (folder / "job.sub").write_text(f"{common}{self.commands}\nqueue\n")
        return folder / "job.sub"


_SLEEP = "exec sleep 600"
_RUNNING = "JobStatus == 2 && time() - EnteredCurrentStatus > 1"
STORIES = {
    "plain": Story("", "exit 3", 1, "submit exit=3"),
    "noop": Story("noop_job = true", "", 0, "submit exit=0"),
    "noop-code": Story("noop_job = true\nnoop_job_exit_code = 4", "", 0, "submit exit=4"),
    "retries-run-out": Story("max_retries = 2", "exit 3", 3, "submit exit=3"),
    "retry-succeeds": Story("max_retries = 5", "[ $n = 2 ]", 2, "submit exit=0"),
    "retry-after-signal": Story("max_retries = 1", "kill -9 $$", 2, "submit signal=9"),
    "retry-until": Story("max_retries = 5\nretry_until = 2", "exit $n", 2, "submit exit=2"),
    "retry-until-expression": Story("max_retries = 5\nretry_until = ExitCode > 2", "exit $n", 3, "submit exit=3"),
    "success-code": Story("max_retries = 5\nsuccess_exit_code = 1", "exit $((n - 1))", 2, "submit exit=1"),
    "exit-remove": Story("on_exit_remove = NumJobStarts >= 3", "", 3, "submit exit=0"),
    "exit-remove-undefined": Story("on_exit_remove = ExitSignal == 9", "", 1, "submit exit=0"),
    "exit-hold": Story("on_exit_hold = ExitCode != 0\non_exit_hold_subcode = 7", "exit 1", 1, "submit hold=3.7"),
    "hold-before-retry": Story("max_retries = 2\non_exit_hold = ExitCode == 2", "exit $n", 2, "submit hold=3.0"),
    "hold-and-release": Story(
        "on_exit_hold = ExitCode != 0\nperiodic_release = NumJobStarts < 2",
        "[ $n = 2 ]",
        2,
        "submit hold=3.0 release exit=0",
    ),
    "periodic-hold": Story(f"periodic_hold = {_RUNNING}\nperiodic_hold_subcode = 5", _SLEEP, 1, "submit hold=3.5"),
    "periodic-remove": Story(f"periodic_remove = {_RUNNING}", _SLEEP, 1, "submit abort"),
    "remove-while-idle": Story("requirements = false\nperiodic_remove = time() - QDate > 1", "", 0, "submit abort"),
    "release-from-submission": Story("hold = true\nperiodic_release = true", "", 1, "submit release exit=0"),
    "allowed-duration": Story("allowed_job_duration = 2", _SLEEP, 1, "submit hold=46.0"),
}

_EVENTS = {
    r"^000 ": "submit",
    r"^005 .*return value (\d+)": "exit={}",
    r"^005 .*signal (\d+)": "signal={}",
    r"^009 ": "abort",
    r"^012 .*Code (\d+) Subcode (\d+)": "hold={}.{}",
    r"^013 ": "release",
}


def story_in(folder):
    """The number of runs and the events so far."""
    runs, log = (path.read_text() if path.exists() else "" for path in (folder / "runs", folder / "job.log"))
    found = (
        (re.match(pattern, entry, re.S), form) for entry in log.split("...\n") for pattern, form in _EVENTS.items()
    )
    return runs.count("\n"), " ".join(form.format(*match.groups()) for match, form in found if match)
