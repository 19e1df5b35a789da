"""Property-test a policy: draw pools and timelines, run them, and shrink any that breaks a property."""

from matchlog.replay.testing.against import AgainstVerdict, search_against
from matchlog.replay.testing.checking import Verdict, check, search
from matchlog.replay.testing.failure import CheckFailed, Failure
from matchlog.replay.testing.faults.search import FaultVerdict, search_faults
from matchlog.replay.testing.properties import no_idle_capacity, priority_order, reservations_kept, share_bounds
from matchlog.replay.testing.rules import rules_kept
from matchlog.replay.testing.run import Cycle, Run, Violation
from matchlog.replay.testing.scenario import Arrival, Host, Incident, Scenario
from matchlog.replay.testing.starvation import no_starvation, no_stranding
from matchlog.replay.testing.strategies import scenarios

__all__ = [
    "AgainstVerdict",
    "Arrival",
    "CheckFailed",
    "Cycle",
    "Failure",
    "FaultVerdict",
    "Host",
    "Incident",
    "Run",
    "Scenario",
    "Verdict",
    "Violation",
    "check",
    "no_idle_capacity",
    "no_starvation",
    "no_stranding",
    "priority_order",
    "reservations_kept",
    "rules_kept",
    "scenarios",
    "search",
    "search_against",
    "search_faults",
    "share_bounds",
]
