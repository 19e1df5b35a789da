"""Every `python` and `console` block in the README and the docs runs, and prints what it shows."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

BLOCK = re.compile(r"^```(python|console|(?:ini|toml)(?= ))(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
#: The tests already run in the environment that the README's first command makes.
SET_UP = re.compile(r"^python3 -m venv .*? && .*?pip install .*? && +\.venv/bin/")
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if BLOCK.search(page.read_text())]
#: These run what-ifs with ten repeats, or a sweep and pandas.
SLOW_PAGES = (
    *("README.md", "first-policy.md", "ask-what-if.md", "replay-a-pool.md", "work-in-a-notebook.md"),
    *("change-a-policy.md", "place-jobs.md", "test-a-policy.md", "embed-a-pool.md", "run-a-pool.md"),
)


def run_console(block):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, expected = step.partition("\n")
        command = SET_UP.sub("", command)
        done = subprocess.run(
            ["bash", "-c", f"{{ {command}\n}} 2>&1"], capture_output=True, text=True, env=environment, timeout=120
        )
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, done.stdout, flags), f"$ {command}\n{done.stdout}"
        assert expected or not done.returncode, f"$ {command} exited with {done.returncode}"


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES)) for page in PAGES]
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = type(sys)("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for language, file_name, block in BLOCK.findall(page.read_text()):
        if file_name:  # A block headed "python mine.py" is a file that the reader is told to save.
            Path(file_name).write_text(block)
        elif language == "console":
            run_console(block)
        elif block.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(block, vars(module), page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed
        else:
            exec(compile(block, str(page), "exec"), vars(module))


def test_a_quoted_example_is_what_the_file_holds():
    blocks = [(name, block) for page in PAGES for _, name, block in BLOCK.findall(page.read_text())]
    quoted = [(name, block) for name, block in blocks if name.startswith("examples/")]
    assert quoted
    assert [name for name, block in quoted if block not in (ROOT / name).read_text()] == []
