"""Fair share by HTCondor's priorities and quotas, without the accidents of its negotiator."""

from matchlog.policies.builtin.fairshare.policy import fairshare

__all__ = ["fairshare"]
