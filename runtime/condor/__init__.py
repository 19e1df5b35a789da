"""Work with a real, unmodified HTCondor pool: gather its files, record it, or shadow or steer it with a policy."""

from typing import TYPE_CHECKING

from matchlog.lazy import exports

if TYPE_CHECKING:
    from matchlog.runtime.condor.admin import Finding, Readiness, Release, setup, undo
    from matchlog.runtime.condor.gate import gate_config
    from matchlog.runtime.condor.gathering.gather import Gathered, gather
    from matchlog.runtime.condor.modes import record, shadow, steer
    from matchlog.runtime.condor.summary import Difference, Summary

__all__ = [
    "Difference",
    "Finding",
    "Gathered",
    "Readiness",
    "Release",
    "Summary",
    "gate_config",
    "gather",
    "record",
    "setup",
    "shadow",
    "steer",
    "undo",
]

__getattr__ = exports(
    __name__,
    {
        ".admin": "Finding Readiness Release setup undo",
        ".modes": "record shadow steer",
        ".gathering.gather": "Gathered gather",
        ".gate": "gate_config",
        ".summary": "Difference Summary",
    },
)
