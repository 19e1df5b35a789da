"""Runs a policy's cycles again in child processes, each under its own `PYTHONHASHSEED`.

The children last as long as this process, so only its first check waits for them to start.
"""

import atexit
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from matchlog.errors import MatchlogError
from matchlog.events import CycleCompleted
from matchlog.replay.testing.determinism.pickling import pickled_policy
from matchlog.replay.testing.run import Run
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource

#: Between them, the first four put each two of the commonest names in both orders. A test lists those names.
HASH_SEEDS = (479, 495, 496, 500, 1, 2, 3, 4)
FIRST_SEEDS = 4

_children: dict[int, subprocess.Popen[bytes]] = {}
os.register_at_fork(after_in_child=_children.clear)


def _child(seed: int) -> subprocess.Popen[bytes]:
    if seed not in _children:
        settings = {"PYTHONHASHSEED": str(seed), "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONBREAKPOINT": "0"}
        _children[seed] = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.child", str(seed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **settings},
        )
    return _children[seed]


@atexit.register
def _stop_children() -> None:
    while _children:
        with suppress(BrokenPipeError), _children.popitem()[1] as child:
            child.kill()


class OtherProcesses:
    def __init__(self, source: PolicySource, policy: NamedPolicy) -> None:
        self._source, self._policy = source, policy
        #: matchlog's own tests cover the built-in policies.
        self._is_wanted = not policy.built_in
        self.cpu_seconds = 0.0

    def decisions(self, run: Run, seeds: Sequence[int]) -> list[list[CycleCompleted]]:
        """For each cycle, all that the processes with those hash seeds decide. Warns if they cannot run the policy."""
        if self._is_wanted:
            try:
                replies = self._ask((self._parcel, run.entries, [cycle.decisions.read for cycle in run.cycles]), seeds)
                return [[each for draws in cycle for each in draws] for cycle in zip(*replies, strict=True)]
            except (MatchlogError, pickle.PickleError, ValueError, EOFError, OSError) as error:
                self._is_wanted = False
                cause = f"policy {self._policy} cannot be run in another process ({error})"
                advice = "" if isinstance(self._source, str) else ": name it as file.py:function"
                warnings.warn(f"{cause}, so hash order and clocks go unchecked{advice}", stacklevel=1)
        return [[] for _ in run.cycles]

    @cached_property
    def _parcel(self) -> bytes:
        """A name is loaded afresh, as in a live pool. A function goes as it stands, since it may be in no file."""
        source = self._source if isinstance(self._source, str) else pickled_policy(self._policy)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return pickle.dumps((Path.cwd(), sys.path, environment, source, self._policy.source_hash))

    def _ask(self, request: object, seeds: Sequence[int]) -> list[list[list[CycleCompleted]]]:
        if any(child.poll() is not None for child in _children.values()):  # Ctrl-C at a prompt ends them too.
            _stop_children()
        try:
            children, data = list(map(_child, seeds)), pickle.dumps(request)
            for pipe in filter(None, (child.stdin for child in children)):
                pipe.write(data)
                pipe.flush()
            replies = [pickle.load(child.stdout) for child in children if child.stdout]
        except BaseException:  # An unread reply would be taken for the next one.
            _stop_children()
            raise
        for reply, seconds in replies:
            self.cpu_seconds += seconds
            if isinstance(reply, str):
                raise ChildProcessError(reply)
        return [reply for reply, _ in replies]
