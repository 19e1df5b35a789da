"""One run of a sweep, in a process of its own, so that even a policy that crashes Python costs only that run."""

import os
import subprocess
import sys

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from matchlog.errors import MatchlogError
from matchlog.replay.results.tables import Run


class Point(Struct, frozen=True, kw_only=True):
    """The arguments of one replay."""

    trace: str
    policy: str
    machines: str | None
    interval: float | None
    seed: int
    config: str | None
    userprio: str | None
    condor_version: str | None
    columns: str | None
    timezone: str | None
    date_format: str | None
    format: str | None
    separator: str | None
    startup: float | None
    estimates: str
    metrics: dict[str, str]


class Trial(Point, frozen=True, kw_only=True):
    """A point, and either its figures or why there are none."""

    run: Run | None = None
    dropped: dict[str, int] = {}
    assumptions: list[str] = []
    error: str | None = None

    @classmethod
    def failed(cls, point: Point, error: str) -> "Trial":
        return cls(**asdict(point), error=error)


def attempt(point: Point, folder: str, timeout: float | None) -> Trial:
    """Run the point as `matchlog replay` would in that folder. Each worker calls this."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, input=msgspec.json.encode(point), capture_output=True, cwd=folder, timeout=timeout
        )
        return msgspec.json.decode(done.stdout, type=Trial)
    except subprocess.TimeoutExpired:
        return Trial.failed(point, f"it was stopped after {timeout:g} s")
    except OSError as error:
        return Trial.failed(point, f"its worker cannot run in {folder}: {error.strerror}")
    except msgspec.DecodeError:
        ending = f"signal {-done.returncode}" if done.returncode < 0 else f"status {done.returncode}"
        last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return Trial.failed(point, ": ".join([f"its process ended with {ending}", *last_words]))


def _main() -> None:
    from matchlog.replay.experiments.replay import replay

    point = msgspec.json.decode(sys.stdin.buffer.read(), type=Point)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # What a policy prints must not get into the answer.
        arguments = asdict(point)
        try:
            result = replay(arguments.pop("trace"), arguments.pop("policy"), **arguments)
        except MatchlogError as error:
            trial = Trial.failed(point, str(error))
        else:
            trace = result.trace
            trial = Trial(**asdict(point), run=result.runs[0], dropped=trace.dropped, assumptions=trace.assumptions)
        answer.write(msgspec.json.encode(trial))


if __name__ == "__main__":
    _main()
