"""Run policies over recorded workloads, and prove and explain what a log holds."""

from typing import TYPE_CHECKING

from matchlog.lazy import exports

if TYPE_CHECKING:
    from matchlog.replay.audit.events import read_events
    from matchlog.replay.audit.history_at import history_at
    from matchlog.replay.audit.verify import Verification, verify
    from matchlog.replay.audit.why import Explanation, why
    from matchlog.replay.dumps.negotiate import Negotiation, negotiate
    from matchlog.replay.experiments.replay import replay
    from matchlog.replay.experiments.simulation import Simulation
    from matchlog.replay.experiments.sweep import sweep
    from matchlog.replay.experiments.trial import Sweep
    from matchlog.replay.experiments.workload import Workload
    from matchlog.replay.forecasting.forecast import forecast
    from matchlog.replay.forecasting.results import Forecast
    from matchlog.replay.results.outcomes import Outcome, Outcomes
    from matchlog.replay.results.tables import Comparison, Run
    from matchlog.replay.simulator.resume import Future
    from matchlog.replay.simulator.speculate import Speculation, speculate
    from matchlog.replay.traces.inspect import inspect
    from matchlog.replay.traces.reader import ReadContext, TraceReader
    from matchlog.replay.traces.record import JobRecord

__all__ = [
    "Comparison",
    "Explanation",
    "Forecast",
    "Future",
    "JobRecord",
    "Negotiation",
    "Outcome",
    "Outcomes",
    "ReadContext",
    "Run",
    "Simulation",
    "Speculation",
    "Sweep",
    "TraceReader",
    "Verification",
    "Workload",
    "forecast",
    "history_at",
    "inspect",
    "negotiate",
    "read_events",
    "replay",
    "speculate",
    "sweep",
    "verify",
    "why",
]

__getattr__ = exports(
    __name__,
    {
        ".experiments.replay": "replay",
        ".experiments.simulation": "Simulation",
        ".simulator.resume": "Future",
        ".audit.history_at": "history_at",
        ".audit.why": "Explanation why",
        ".traces.inspect": "inspect",
        ".traces.reader": "ReadContext TraceReader",
        ".traces.record": "JobRecord",
        ".results.outcomes": "Outcome Outcomes",
        ".audit.events": "read_events",
        ".dumps.negotiate": "Negotiation negotiate",
        ".results.tables": "Comparison Run",
        ".simulator.speculate": "Speculation speculate",
        ".experiments.sweep": "sweep",
        ".experiments.trial": "Sweep",
        ".experiments.workload": "Workload",
        ".forecasting.forecast": "forecast",
        ".forecasting.results": "Forecast",
        ".audit.verify": "Verification verify",
    },
)
