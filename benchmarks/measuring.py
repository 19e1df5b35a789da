"""What the benchmarks share: the cost of a whole process, and a command on an earlier commit's source."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "c6aa0d2"


def measure(command):
    """CPU seconds and peak MB of one process, with bytecode cached as it is after any install."""
    Path("run.db").unlink(missing_ok=True)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path("bytecode").resolve())}
    # A child's peak memory starts from its parent's, so a fresh small parent does the measuring.
    meter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", meter, *map(str, command)], env=environment)
    seconds, kilobytes = map(float, output.split())
    return seconds, kilobytes / 1024


def best(rounds, *commands):
    results = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*results, strict=True)]


def source_at(commit):
    """Unpack that commit here, and return what to put on PYTHONPATH."""
    if not Path(commit).exists():
        Path(commit).mkdir()
        with subprocess.Popen(["git", "-C", ROOT, "archive", commit], stdout=subprocess.PIPE) as git:
            subprocess.run(["tar", "-xC", commit], stdin=git.stdout, check=True)
    return f"{commit}/src"


def at_commit(commit, command):
    """The command, on that commit's source in this environment."""
    return ["env", f"PYTHONPATH={source_at(commit)}", *command]
