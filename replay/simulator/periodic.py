"""When a simulated schedd finds one of a job's periodic expressions true."""

from bisect import bisect_left
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import Job
from matchlog.events.types import JobPolicyFired
from matchlog.replay.simulator.timers import CheckPeriodic, Timer, TimerQueue
from matchlog.replay.traces import TraceJob
from matchlog.runtime.actors.job_policy import on_period

_ACTIONS = ("hold", "release", "remove", "vacate")
#: A job whose status has not changed in this long is left as it is, so that the simulation can end.
_HORIZON_MS = 366 * 86_400_000
#: A job that has been started this often is taken to be in a loop of holds and releases, and is left alone.
_MAX_STARTS = 100


class PeriodicPolicy(Struct, frozen=True):
    """The schedd evaluates the expressions at each multiple of the interval.

    To spare most of those evaluations, the checks of a job whose status does not change come ever further apart, and a
    search finds when an expression became true. One that is true only for a short while can be missed.
    """

    #: PERIODIC_EXPR_INTERVAL. With 0, nothing is evaluated.
    interval_ms: int = 60_000
    #: The SYSTEM_PERIODIC_* expressions, under the names of the job attributes that they add to.
    system: dict[str, str] = {}

    @classmethod
    def of(cls, config: Mapping[str, str]) -> "PeriodicPolicy":
        if not any("PERIODIC" in name for name in config):
            return cls()
        from matchlog.policies.accounting import Knobs  # It loads ClassAds, which SWF never needs.

        knobs, system = Knobs(config), {}
        for action in _ACTIONS:
            knob = f"SYSTEM_PERIODIC_{action.upper()}"
            tags = config.get(f"{knob}_NAMES", "").upper().replace(",", " ").split()
            names = [name for name in (knob, *(f"{knob}_{tag}" for tag in tags)) if config.get(name)]
            if names:
                system[f"periodic{action}"] = _any_of(*map(knobs.expression, names))
        return cls(round(1000 * knobs.number("PERIODIC_EXPR_INTERVAL", 60)), system)

    def watch(self, job: Job, now_ms: int, timers: TimerQueue[Timer]) -> None:
        """Start to check a job whose status has just changed."""
        if self.interval_ms and job.counters.starts < _MAX_STARTS:
            timers.add(now_ms - now_ms % self.interval_ms + self.interval_ms, CheckPeriodic(job, self.interval_ms))

    def check(
        self, timer: CheckPeriodic, arrival: TraceJob, now_ms: int, timers: TimerQueue[Timer]
    ) -> JobPolicyFired | None:
        """The verdict that is due now, if any. If there is none, set the next check."""
        own = arrival.periodic or {}
        both = {name: _any_of(own.get(name, "false"), text) for name, text in self.system.items()}
        job = replace(timer.job, attrs=timer.job.attrs | own | both | {"qdate": str(arrival.submit_ms // 1000)})
        if fired := on_period(job, now_ms):
            return fired
        times = range(now_ms + self.interval_ms, now_ms + timer.span_ms + 1, self.interval_ms)
        if on_period(job, times[-1]):
            timers.add(times[bisect_left(times, True, key=lambda each: bool(on_period(job, each)))], timer)
        elif timer.span_ms < _HORIZON_MS:
            timers.add(times[-1], CheckPeriodic(timer.job, 2 * timer.span_ms))
        return None


def _any_of(*expressions: str) -> str:
    """True if any one is, even if another is an error."""
    return " || ".join(f"ifThenElse({each}, true, false) =?= true" for each in expressions)
