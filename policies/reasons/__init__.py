"""Explains why a plan refuses a job. It runs only when somebody asks, never in an ordinary cycle."""

from matchlog.policies.reasons.reason import Reason
from matchlog.policies.reasons.waiting import why_each_waits, why_waiting
from matchlog.policies.reasons.watched_job import WatchedJob

__all__ = ["Reason", "WatchedJob", "why_each_waits", "why_waiting"]
