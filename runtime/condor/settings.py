"""The bridge's settings, their defaults and their limits."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from matchlog.units import Duration, parse_seconds

if TYPE_CHECKING:
    from matchlog.runtime.condor.gate import Scope

DEFAULT_INTERVAL: Final = 2.0
DEFAULT_TIMEOUT: Final = 60.0
#: A first run reads a schedd's whole history.
DEFAULT_GATHER_TIMEOUT: Final = 600.0
DEFAULT_LEASE: Final = 30
#: With HTCondor's stock timers, a pin can take a minute to start.
DEFAULT_PIN_TIMEOUT: Final = 120.0

#: Each minute.
DEFAULT_MAX_EVICTIONS: Final = 10

#: Begins the reason of a hold that exists only in the log, to keep a job from the policy.
SET_ASIDE: Final = "only in this log: "

_LONGEST = 1e6


@dataclass(frozen=True)
class Steering:
    scope: "Scope"
    lease: int
    pin_timeout: float
    max_evictions: int = DEFAULT_MAX_EVICTIONS


@dataclass(frozen=True)
class Polling:
    #: The collector's address, or None for the one in HTCondor's configuration.
    pool: str | None = None
    #: The schedds to poll. Empty means all.
    schedds: tuple[str, ...] = ()
    interval: float = DEFAULT_INTERVAL
    timeout: float = DEFAULT_TIMEOUT
    duration: float = math.inf
    #: Called with a schedd's name after each poll, and with whether it answered.
    on_poll: Callable[[str, bool], object] | None = None


def names(given: Iterable[str]) -> tuple[str, ...]:
    """The names as a tuple. A single string counts as one name."""
    return (given,) if isinstance(given, str) else tuple(given)


def check_lease(lease: Duration) -> int:
    return math.ceil(parse_seconds("the lease", lease, 3, 86_400))


def check_seconds(what: str, duration: Duration) -> float:
    return parse_seconds(what, duration, 0.001, _LONGEST)
