"""Calls HTCondor's Python bindings in a child process, which is killed if a call passes its deadline."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import msgspec

from matchlog.classad import Ad
from matchlog.errors import MatchlogError, MissingExtra
from matchlog.words import listed

Texts = dict[str, str]

_CHILD_SCRIPT = Path(__file__).with_name("bindings_process.py")
_LOCATION_ATTRIBUTES = ["Name", "MyType", "MyAddress", "CondorVersion"]


class CondorError(MatchlogError):
    """A call to HTCondor did not succeed."""


class CondorRefused(CondorError):
    """The bindings raised an exception: the daemon refused, or could not be reached."""


class CondorNoAnswer(CondorError):
    """The call timed out, or the child process ended."""


class Bindings(Protocol):
    """The operations of `bindings_process.py`, by name."""

    def call(self, operation: str, *arguments: object) -> Any: ...

    def close(self) -> None: ...


class ChildBindings:
    """Makes one call at a time. The child starts at the first call, and restarts if it has died."""

    def __init__(self, timeout: float, may_write: bool = False) -> None:
        if find_spec("htcondor2") is None:
            raise MissingExtra("working with an HTCondor pool", "htcondor")
        self._timeout = timeout
        self._command = [sys.executable, "-P", "-W", "ignore", str(_CHILD_SCRIPT), *["--write"] * may_write]
        self._child: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._starting, self._calling = threading.Lock(), threading.Lock()

    @property
    def pid(self) -> int | None:
        """The child's process id, while one runs."""
        return None if self._child is None else self._child.pid

    def call(self, operation: str, *arguments: object) -> Any:
        with self._calling:
            child, line = self._started(), b""
            assert child.stdin is not None and child.stdout is not None
            with suppress(BrokenPipeError):
                child.stdin.write(msgspec.json.encode([operation, self._timeout, arguments]) + b"\n")
                child.stdin.flush()
                line = child.stdout.readline()
            if not line.endswith(b"\n"):
                status = self._reap()
                if status == -signal.SIGALRM:
                    raise CondorNoAnswer(f"no answer within {self._timeout:g} s")
                raise CondorNoAnswer(f"HTCondor's bindings ended with status {status}")
        value, error = msgspec.json.decode(line)
        if error is not None:
            raise CondorRefused(error.rstrip("."))
        return value

    def close(self) -> None:
        """Any thread may call this. It cuts short a call in progress."""
        with self._starting:
            self._is_closed = True
            if (child := self._child) is not None:
                child.kill()
        with self._calling:
            self._reap()

    def _started(self) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._is_closed:
                raise CondorNoAnswer("the connection has been closed")
            if self._child is None:  # In a session of its own, so that Ctrl-C reaches only the parent.
                pipe = subprocess.PIPE
                self._child = subprocess.Popen(
                    self._command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
                )
            return self._child

    def _reap(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(BrokenPipeError), child:
            pass
        return child.wait()


class Schedd:
    """One schedd, at the address that the collector last gave."""

    def __init__(self, bindings: Bindings, location: Texts) -> None:
        self.name = location["Name"]
        self.location = location
        self._bindings = bindings

    def call(self, operation: str, *arguments: object) -> Any:
        return self._bindings.call(operation, self.location, *arguments)

    def query(self, constraint: str, projection: Iterable[str] = (), limit: int = -1) -> dict[str, Texts]:
        """Ads by `cluster.proc`: whole, or just those attributes."""
        names = [*projection, "ClusterId", "ProcId"] if projection else []
        return {key_of(ad): ad for ad in self.call("query", constraint, names, limit)}

    def edit(self, jobs: list[str] | str, name: str, text: str) -> None:
        """Try to set an attribute. Neither an error nor its absence says what happened, so read the value back."""
        with suppress(CondorRefused):
            self.call("edit", jobs, name, text)


def locate(bindings: Bindings, pool: str | None, kind: str) -> dict[str, Texts]:
    """Where the collector says that each daemon of a kind is, by name."""
    ads = map(Ad, bindings.call("collect", pool, kind, "true", _LOCATION_ATTRIBUTES))
    locations = map(location_of, ads)
    return {location["Name"]: location for location in sorted(locations, key=lambda location: location["Name"])}


def location_of(ad: Ad) -> Texts:
    return {name: str(ad.get(name, "")) for name in _LOCATION_ATTRIBUTES}


@contextmanager
def initial_query(pool: str | None) -> Iterator[None]:
    """Make a failed first query fatal: the collector is more likely misnamed than down."""
    try:
        yield
    except CondorError as error:
        where, advice = (f" at {pool}", "") if pool else ("", ": name it with --pool, or set CONDOR_CONFIG")
        raise MatchlogError(f"cannot read the pool's collector{where} ({error}){advice}") from None


def chosen(schedds: dict[str, Texts], names: Sequence[str]) -> dict[str, Texts]:
    """The schedds with those names, or all of them if no name is given."""
    for name in names:
        if name not in schedds:
            raise MatchlogError(f"the pool has no schedd named {name!r}: it has {listed(list(schedds)) or 'none'}")
    return {name: location for name, location in schedds.items() if name in names or not names}


def key_of(ad: Texts) -> str:
    return f"{ad['clusterid']}.{ad['procid']}"


def among(keys: Iterable[str]) -> str:
    """A constraint for just those jobs."""
    clusters: dict[int, list[int]] = {}
    for cluster, proc in sorted(tuple(map(int, key.split("."))) for key in keys):
        clusters.setdefault(cluster, []).append(proc)
    return _search(list(clusters.items())) if clusters else "false"


def _search(clusters: list[tuple[int, list[int]]]) -> str:
    """A binary search, since the schedd evaluates the constraint for every job in its queue."""
    if (half := len(clusters) // 2) > 0:
        return f"(ClusterId < {clusters[half][0]} ? {_search(clusters[:half])} : {_search(clusters[half:])})"
    [(cluster, procs)] = clusters
    within = f"ClusterId == {cluster} && ProcId >= {procs[0]} && ProcId <= {procs[-1]}"
    if procs[-1] - procs[0] < len(procs):
        return f"({within})"
    return f"({within} && member(ProcId, {{{','.join(map(str, procs))}}}))"
