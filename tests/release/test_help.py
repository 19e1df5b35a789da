"""Help is quick, and shows an example that the command would take."""

import re
import shlex
import subprocess
import sys

import pytest
from release.command_surface import commands

from matchlog.cli.app import COMMANDS
from support.commands import matchlog

ALL = dict(commands())
HEAVY = {"distributed", "htcondor2", "hypothesis", "jinja2", "matplotlib", "numpy", "psycopg", "pydantic", "trio"}
HEAVY |= {"matchlog.classad", "matchlog.events", "rich", "structlog"}


def examples_in(text):
    _, *after = re.split(r"^ *Examples?:\n", text, flags=re.MULTILINE)
    return [shlex.split(line.partition(" > ")[0]) for line in "".join(after).partition("\n\n")[0].splitlines()]


def parse(words):
    """Read the words as the command would, without running it. Returns the command's name."""
    path = max((path for path in ALL if tuple(words[1 : len(path) + 1]) == path), key=len)
    ALL[path].make_context(" ".join(path), words[len(path) + 1 :])
    return path


@pytest.mark.parametrize("path", ALL, ids=lambda path: " ".join(path) or "matchlog")
def test_help_has_an_example_that_parses(path, monkeypatch):
    monkeypatch.setenv("MATCHLOG_LOG", "pool.db")
    shown = matchlog(*path, "--help")
    examples = examples_in(shown.out)
    assert (shown.status, bool(examples)) == (0, True), shown
    assert {words[0] for words in examples} == {"matchlog"}
    assert path in [parse(words)[: len(path)] for words in examples]


def test_an_example_with_an_unknown_flag_would_fail():
    with pytest.raises(Exception, match="--polcy"):
        parse(["matchlog", "replay", "trace.swf", "--polcy", "easy"])


def test_each_command_is_listed_under_its_module():
    assert {path[0] for path in ALL if path} == set(COMMANDS)


def test_a_pool_does_not_import_pytest():
    script = "import sys; from matchlog import open_pool; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False, timeout=120).returncode == 0


def test_help_imports_nothing_heavy():
    script = "import sys; from matchlog.cli.app import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120)
    assert "matchlog.cli.replay" in done.stderr.split()
    assert not HEAVY.intersection(done.stderr.split())
