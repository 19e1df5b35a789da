"""Lets `check` run inside a user's `@given` test with Hypothesis's default settings."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import hypothesis


class _Note:
    """A Hypothesis note that records whether it was printed."""

    is_printed = False

    def __repr__(self) -> str:
        self.is_printed = True
        return "matchlog shrinks this scenario further, and reports it below."


def will_be_reported() -> bool:
    """Whether a failure now will be shown to the user, and so is worth shrinking and logging.

    Hypothesis prints notes only for the failing example that it reports, unless it is asked to be verbose.
    """
    if not hypothesis.currently_in_test_context():
        return True
    hypothesis.note(note := _Note())
    return note.is_printed


@contextmanager
def untimed_and_untraced() -> Iterator[None]:
    """Exclude a check from Hypothesis's deadline and its line tracer, through the hooks that it sets in Python.

    A check is many runs, so a deadline of 200 ms would fail correct policies at random. A test cannot pause that
    clock, but Hypothesis leaves out garbage collection, so its `gc` callback is told that the check is one collection.
    The tracer makes shrinking several times slower, and would only point at matchlog's own lines.
    """
    timers = list(filter(_is_from_hypothesis, gc.callbacks))
    tracer = sys.gettrace()
    if is_traced := _is_from_hypothesis(tracer):
        sys.settrace(None)
    for timer in timers:
        gc.callbacks.remove(timer)
        timer("start", {"generation": 0, "collected": 0, "uncollectable": 0})
    try:
        yield
    finally:
        for timer in timers:
            timer("stop", {"generation": 0, "collected": 0, "uncollectable": 0})
            gc.callbacks.append(timer)
        if is_traced:
            sys.settrace(tracer)


def _is_from_hypothesis(hook: object) -> bool:
    return str(getattr(hook, "__module__", "")).partition(".")[0] == "hypothesis"
