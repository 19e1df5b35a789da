"""What a run depends on, besides its trace and its policy."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.model import Job, Machine
from matchlog.replay.simulator.estimates import Estimates, parse_estimates
from matchlog.runtime.loader.functions import find_function
from matchlog.runtime.loader.options import plain
from matchlog.units import Duration, parse_seconds

MAX_DELAY_SECONDS = 10**9

#: How fast a job runs on those machines. At 2 it takes half the time that it did in the trace.
Speed = Callable[[Job, Sequence[Machine]], float]
#: The function, or `file.py:function` or `package.module:function`.
SpeedSource = str | Speed


class Conditions(Struct, frozen=True, kw_only=True):
    """The same trace, policy and conditions always give the same digest."""

    #: Seeds `history.random`.
    seed: int = 0
    #: Seeds whatever the trace cannot pin down, such as sub-second times. With None, nothing is varied.
    noise_seed: int | None = None
    #: The least time between cycles. None is the timing of the trace's own pool.
    interval_ms: int | None = None
    #: From a match to its start. None is what the trace shows.
    startup_ms: int | None = None
    estimates: Estimates = "declared"
    #: Whether a job that is evicted keeps its work, and the time that is added to each of a job's later runs.
    checkpoint: bool = False
    restart_cost_ms: int = 0
    #: As it was given, so that another process can load it.
    speed: SpeedSource | None = None


def parse_conditions(
    seed: int,
    interval: Duration | None,
    startup: Duration | None,
    estimates: str,
    checkpoint: bool,
    restart_cost: Duration,
    speed: SpeedSource | None,
) -> Conditions:
    """The conditions from `replay`'s arguments, checked before anything runs."""
    if plain(checkpoint) not in (True, False):
        raise MatchlogError(f"checkpoint is True or False, not {checkpoint!r:.60}")
    if speed is not None:
        load_speed(speed)
    return Conditions(
        seed=plain(seed),
        interval_ms=None if interval is None else round(parse_delay("--interval", interval) * 1000),
        startup_ms=None if startup is None else round(parse_delay("--startup", startup) * 1000),
        estimates=parse_estimates(estimates),
        checkpoint=bool(checkpoint),
        restart_cost_ms=round(parse_delay("--restart-cost", restart_cost) * 1000),
        speed=speed,
    )


def parse_delay(option: str, delay: Duration) -> float:
    return parse_seconds(option, delay, most=MAX_DELAY_SECONDS)


def load_speed(source: SpeedSource) -> Speed:
    if callable(source):
        return source
    if not isinstance(source, str) or ":" not in source:
        raise MatchlogError(
            f"--speed takes a function of a job and its machines, as file.py:function, not {source!r:.60}"
        )
    speed: Speed = find_function(source)[0]
    return speed
