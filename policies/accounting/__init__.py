"""What the fair-share policies share: HTCondor's knobs, its accountant, its group quotas and the count of usage."""

from matchlog.policies.accounting.accountant import Accountant, Standing
from matchlog.policies.accounting.groups import ROOT, Group, GroupTree
from matchlog.policies.accounting.knobs import Knobs, unmodelled_knobs
from matchlog.policies.accounting.submitters import (
    idle_demand,
    job_order_key,
    job_order_with,
    submitter_of,
    submitter_queues,
)

__all__ = [
    "ROOT",
    "Accountant",
    "Group",
    "GroupTree",
    "Knobs",
    "Standing",
    "idle_demand",
    "job_order_key",
    "job_order_with",
    "submitter_of",
    "submitter_queues",
    "unmodelled_knobs",
]
