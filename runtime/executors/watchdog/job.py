"""What the watchdog knows of one run, and of the shepherd that carries out its present step."""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import math
import os
import signal
import time
from contextlib import suppress

from . import kernel, memory
from .channel import Channel
from .sandbox import Catalog
from .shepherd import CLEAN, COPY_OUT, DISCARD, RUN, SAVE, launch_from

#: HTCondor's `HoldReasonCode` and subcode for a job that went over its memory request.
_OUT_OF_MEMORY = [34, 102]


class Shepherd:
    def __init__(self, pid: int, channel: Channel) -> None:
        self.pid = pid
        self.channel = channel
        self.is_reusable = True
        #: Its wait status, once it has gone.
        self.status: int | None = None

    def signal(self, number: int) -> None:
        self.is_reusable = False
        if self.status is None:
            os.kill(self.pid, number)


class Job:
    """A run, and the steps after it that deal with its scratch folder. Each step has a shepherd."""

    shepherd: Shepherd

    def __init__(self, key: str, fields: dict[str, object]) -> None:
        self.key = key
        self.fields = fields
        self.launch = launch_from(fields)
        self.step = RUN
        self.group: int | None = None
        self.cause, self.reason = "exited", ""
        #: Minus the signal, if one ended it.
        self.exit_code = 0
        self.hold_codes: list[int] = []
        #: When it passes its time limit, and when its run ended.
        self.deadline = time.monotonic() + self.launch.time_limit
        self.ended: float | None = None
        #: What its scratch folder held when it started, if it did start.
        self.catalog: Catalog | None = None
        self.keeps_scratch = self.is_clean = False
        #: What the order to stop it asked for.
        self.stop_signal: int = signal.SIGTERM
        self.grace, self.will_rerun = math.inf, True
        #: Zero once it has been killed.
        self.kill_at = math.inf
        #: The wait status of its first process, once that has gone. In a later step, set when the step is over.
        self.status: int | None = None

    @property
    def can_be_killed(self) -> bool:
        """Whether a stop or the lease's end may kill this step. Cleaning up is never killed."""
        return self.kill_at > 0 and self.step != CLEAN

    def next_step(self) -> str | None:
        if not self.launch.scratch or self.keeps_scratch or self.is_clean or self.step == CLEAN:
            return None
        if self.step == RUN and self.launch.transfer and self.catalog is not None:
            if self.cause == "exited":
                return COPY_OUT
            if self.cause == "stopped" and self.launch.transfer.spool:
                if not self.will_rerun:
                    return DISCARD
                if self.exit_code != -signal.SIGKILL:  # Else its files may be half written.
                    return SAVE
        return CLEAN

    def excess_mb(self) -> int:
        """The memory that it uses, if that is over its limit."""
        is_limited = self.launch.memory_mb and self.step == RUN and self.group is not None
        return memory.excess_mb(kernel.children(self.shepherd.pid), self.launch.memory_mb) if is_limited else 0

    def blame_memory(self, used_mb: int = 0) -> None:
        used = f"at least {used_mb:,} MB" if used_mb else "more"
        self.cause, self.hold_codes = "job_fault", _OUT_OF_MEMORY
        self.reason = f"it asked for {self.launch.memory_mb:,} MB of memory, and used {used}"

    def ending(self) -> tuple[object, ...]:
        code, holds = self.exit_code, self.hold_codes or [0, 0]
        return self.cause, max(code, 0), max(-code, 0), self.reason, *holds, self.ended or time.monotonic()

    def terminate(self) -> None:
        if self.group is None:
            self.shepherd.signal(signal.SIGTERM)
        elif self.stop_signal == signal.SIGTERM:
            kernel.signal_group(self.group, signal.SIGTERM)
        elif self.status is None:  # A job's own kill signal would kill children that do not expect it.
            with suppress(OSError):
                os.kill(self.group, self.stop_signal)
        kernel.signal_group(self.group, signal.SIGCONT)

    def kill(self) -> None:
        self.kill_at = 0
        kernel.signal_group(self.group, signal.SIGKILL)
        self.shepherd.signal(signal.SIGKILL)
