"""What a function knows of the job that it runs as."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from matchlog.errors import MatchlogError
from matchlog.runtime.actors.orders import Run, Wait

OnWait = Callable[[Wait], None]

_current: ContextVar[tuple[Run, OnWait] | None] = ContextVar("matchlog.current_run", default=None)


def enter(run: Run, on_wait: OnWait) -> None:
    _current.set((run, on_wait))


def current_run() -> Run:
    """Inside a function that runs as a job: its `job`, `machine`, `rank`, `size`, `cpus` and `devices`."""
    if (current := _current.get()) is None:
        raise MatchlogError("current_run() works only inside a function that a pool runs as a job")
    return current[0]


@contextmanager
def waiting_for_jobs(ids: Iterable[str]) -> Iterator[None]:
    """If the caller runs as a job, let other jobs use its cores meanwhile."""
    if (current := _current.get()) is None:
        yield
        return
    current[1](Wait(awaited := tuple(ids)))
    try:
        yield
    finally:
        current[1](Wait(awaited, is_over=True))
