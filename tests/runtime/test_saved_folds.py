"""A fold comes back from a snapshot only while all of the code behind it is unchanged."""

import subprocess
import sys
import time

import pytest

_FILES = {
    "weights.py": "WEIGHT = 1\n",
    "tally.py": """
from matchlog import Fold

updates = []

class Tally(Fold):
    total: int = 0

    def update(self, fact):
        from weights import WEIGHT

        updates.append(fact)
        self.total += WEIGHT
""",
    "host.py": """
import sys
from pathlib import Path

import tally, weights

if "edit" in sys.argv:
    Path("weights.py").write_text("WEIGHT = 100\\n")

from matchlog.events import ClockTicked, open_log
from matchlog.events.reader import StateReader
from matchlog.policies.runner import PolicyRunner

with open_log("pool.db", create=True) as log:
    if not log.head().position:
        log.append([ClockTicked()] * 5)
    runner = PolicyRunner(StateReader.restore(log))
    runner.reader.catch_up()
    print(runner.history.fold(tally.Tally).total, len(tally.updates))
    runner.reader.save_snapshot(runner.saved_folds())
""",
}


@pytest.fixture
def host(tmp_path):
    """Runs the program, and gives the fold's total and how many events it took to reach it."""

    def run(*arguments):
        time.sleep(0.03)  # A process's start is known only to the clock tick.
        printed = subprocess.check_output([sys.executable, "-B", "host.py", *arguments], cwd=tmp_path)
        return tuple(map(int, printed.split()))

    for name, text in _FILES.items():
        (tmp_path / name).write_text(text)
    return run


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a user's folds are always rebuilt")
def test_a_fold_is_reused_until_a_file_that_it_imports_changes(host, tmp_path):
    assert [host(), host()] == [(5, 5), (5, 0)]
    (tmp_path / "weights.py").write_text("WEIGHT = 2\n")
    assert host() == (10, 5)


def test_a_fold_is_not_credited_to_a_file_that_changed_after_its_import(host):
    assert [host("edit"), host()] == [(5, 5), (500, 5)]
