"""Calls a function on each of many items, each in a process of its own, on local cores or on a Dask cluster.

So a call that crashes Python, or never returns, costs the others nothing. This module is also that process's program.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from matchlog.errors import MatchlogError, MissingExtra

_CONNECT_SECONDS = 10

Item = TypeVar("Item")
Result = TypeVar("Result")


class CallFailed(NamedTuple):
    """What a call gives in place of its result."""

    cause: str


@dataclass(frozen=True)
class Workers:
    #: How many local processes run at once. By default, one for each core.
    number: int | None = None
    #: The address of a Dask scheduler, to use in their place.
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.number is not None and (self.number < 1 or self.scheduler is not None):
            raise MatchlogError("--workers is a number of local processes from 1 up, and does not go with --scheduler")

    @property
    def processes(self) -> int:
        return self.number or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], timeout: float | None = None
    ) -> Iterator[tuple[int, Result | CallFailed]]:
        """Each item's index and result, as they finish. The calls have this process's folder and import path."""
        from matchlog.replay.experiments.pickling import pickled  # It is slow to load, and one run needs no workers.

        try:
            sent = pickled("it", function)
        except MatchlogError as error:
            return enumerate([CallFailed(str(error))] * len(items))
        call = partial(_call_in_process, str(Path.cwd()), sys.path, timeout)
        if self.scheduler is None:
            return _on_cores(self.processes, call, sent, items)
        return _on_dask(self.scheduler, call, sent, items)


def _on_cores(
    processes: int, call: Callable[..., Any], function: bytes, items: Sequence[object]
) -> Iterator[tuple[int, Any]]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    threads = ThreadPoolExecutor(processes)  # Each only waits for a process.
    try:
        indexes = {threads.submit(call, function, item): index for index, item in enumerate(items)}
        for future in as_completed(indexes):
            yield indexes[future], future.result()
    finally:
        threads.shutdown(cancel_futures=True)


def _on_dask(
    address: str, call: Callable[..., Any], function: bytes, items: Sequence[object]
) -> Iterator[tuple[int, Any]]:
    try:
        from distributed import Client
        from distributed import as_completed as as_finished
    except ModuleNotFoundError:
        raise MissingExtra("--scheduler", "dask") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise MatchlogError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        sent = client.submit(bytes, function)  # Once for all items, since it may hold a whole trace.
        futures = [client.submit(call, sent, item, pure=False) for item in items]
        indexes = {future.key: index for index, future in enumerate(futures)}
        for future in as_finished(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            try:
                result = future.result()
            except Exception as error:
                result = CallFailed(f"the cluster lost it: {type(error).__name__}: {error}")
            yield indexes[future.key], result


def _call_in_process(folder: str, import_path: list[str], timeout: float | None, function: bytes, item: object) -> Any:
    command = [sys.executable, "-P", "-c", f"from {__name__} import answer; answer()"]
    request = pickle.dumps(import_path) + function + pickle.dumps(item)
    try:
        done = subprocess.run(command, input=request, capture_output=True, cwd=folder, timeout=timeout)
    except subprocess.TimeoutExpired:
        return CallFailed(f"it was stopped after {timeout:g} s")
    except OSError as error:
        return CallFailed(f"its worker cannot run in {folder}: {error.strerror}")
    if done.stdout and not done.returncode:
        return pickle.loads(done.stdout)
    ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
    last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return CallFailed(": ".join([f"its process ended with {ending}", *last_words]))


def answer() -> None:
    """Make the call that standard input holds, and write its result to standard output."""
    request = sys.stdin.buffer
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)  # What a policy prints must not get into the reply.
        sys.path += [entry for entry in pickle.load(request) if entry not in sys.path]
        function, item = pickle.load(request), pickle.load(request)
        try:
            result = function(item)
        except MatchlogError as error:
            result = CallFailed(str(error))
        pickle.dump(result, reply)
