"""Stops a loop that does not end.

Tracing is slow and displaces debuggers and coverage, so it starts only once a cycle has taken unusually long.
"""

import signal
import sys
import threading
from types import FrameType
from typing import Any

from msgspec.structs import replace

from matchlog.policies import History, Plan
from matchlog.replay.testing.determinism.globals import ReachableState
from matchlog.runtime.loader.policy import NamedPolicy

_MOST_TURNS = 100_000
_UNTRACED_CPU_SECONDS = 0.05


def with_loop_limit(policy: NamedPolicy) -> NamedPolicy:
    """The policy, made to raise `TimeoutError` when a loop in its own code turns too often."""
    files = {function.__code__.co_filename for function in ReachableState(policy.function).functions}

    def trace(frame: FrameType, *_: object) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        return frame.f_trace if isinstance(frame.f_trace, _TurnCounter) else _TurnCounter()  # A generator resumes.

    def start_tracing(_: int, frame: FrameType | None) -> None:
        sys.settrace(trace)
        while frame and frame.f_code is not limited.__code__:
            frame.f_trace, frame = trace(frame), frame.f_back

    def limited(history: History) -> Plan:
        tracer = sys.gettrace()
        if has_signals := threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGVTALRM, start_tracing)
            signal.setitimer(signal.ITIMER_VIRTUAL, _UNTRACED_CPU_SECONDS)
        else:
            sys.settrace(trace)
        try:
            return policy.function(history)
        finally:
            if has_signals:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            sys.settrace(tracer)

    return replace(policy, function=limited)


class _TurnCounter:
    """Traces one frame. A turn is a jump back, and it begins the loops inside that one afresh."""

    def __init__(self) -> None:
        self._offset = -1
        self._turns: dict[int, int] = {}

    def __call__(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            if (offset := frame.f_lasti) <= self._offset:
                self._turns = {start: turns for start, turns in self._turns.items() if start <= offset}
                self._turns[offset] = self._turns.get(offset, 0) + 1
                if self._turns[offset] > _MOST_TURNS:
                    raise TimeoutError(f"a loop had not ended after {_MOST_TURNS:,} turns")
            self._offset = offset
        return self
