"""What a run depends on, besides its trace and its policy."""

from msgspec import Struct

from matchlog.replay.simulator.estimates import Estimates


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
