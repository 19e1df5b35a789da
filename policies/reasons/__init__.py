"""Why a plan refuses a job, in words and in fields. Worked out on demand, never in an ordinary cycle."""

from matchlog.policies.reasons.obstacles import Notes, why_waiting
from matchlog.policies.reasons.reason import Reason

__all__ = ["Notes", "Reason", "why_waiting"]
