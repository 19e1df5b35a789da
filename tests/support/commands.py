"""Run the `matchlog` command as a user would, in this process or in its own."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from matchlog.cli.app import run

MATCHLOG = [sys.executable, "-m", "matchlog"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, f"no output, status {self.status}: {self.err}"
        return json.loads(self.out)

    def is_refusal(self, *words):
        """Whether this is exit status 2 with one line that has all those words."""
        assert (self.status, len(self.err.splitlines())) == (2, 1), self
        assert all(str(word) in self.err for word in words), self.err
        return True


def matchlog(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def matchlog_process(*arguments, **environment):
    command = [*MATCHLOG, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)
    return Result(done.returncode, done.stdout, done.stderr)
