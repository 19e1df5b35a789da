"""One run of a sweep: its arguments, and what came of them."""

from msgspec import Struct
from msgspec.structs import asdict

from matchlog.replay.experiments.replay import replay
from matchlog.replay.results.tables import Run
from matchlog.replay.results.trust import Accuracy, Trust


class Point(Struct, frozen=True, kw_only=True):
    """The arguments of one replay."""

    #: A file, or several that are one trace.
    trace: str | tuple[str, ...]
    policy: str
    machines: str | None
    interval: float
    seed: int
    config: str | None
    userprio: str | None
    condor_version: str | None
    since: str | None
    until: str | None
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
    trust: Trust | None = None
    accuracy: Accuracy | None = None
    dropped: dict[str, int] = {}
    assumptions: list[str] = []
    error: str | None = None


def attempt(point: Point) -> Trial:
    """Run the point as `matchlog replay` would. Each worker calls this."""
    arguments = asdict(point)
    result = replay(arguments.pop("trace"), arguments.pop("policy"), **arguments)
    return Trial(
        **asdict(point),
        run=result.runs[0],
        trust=result.trust,
        accuracy=result.accuracy,
        dropped=result.trace.dropped,
        assumptions=result.trace.assumptions,
    )
