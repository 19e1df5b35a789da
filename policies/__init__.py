"""What a policy sees (`History`), what it returns (`Plan`), the built-in policies, and their parts."""

from typing import TYPE_CHECKING

from matchlog.errors import InputError
from matchlog.lazy import exports
from matchlog.policies.history import Fold, History, StaleHistory
from matchlog.policies.plan import Plan, Policy

if TYPE_CHECKING:
    from matchlog.policies.accounting.hooks import User
    from matchlog.policies.accounting.pool_summary import pool_capacity, user_weight
    from matchlog.policies.affinity import apart, near
    from matchlog.policies.builtin.conservative import conservative
    from matchlog.policies.builtin.drf import drf
    from matchlog.policies.builtin.easy import easy
    from matchlog.policies.builtin.fairshare import fairshare
    from matchlog.policies.builtin.fcfs import fcfs
    from matchlog.policies.builtin.htcondor import htcondor
    from matchlog.policies.builtin.sjf import sjf
    from matchlog.policies.builtin.speculative import speculative
    from matchlog.policies.dispatch.dispatcher import Dispatcher
    from matchlog.policies.dispatch.placer import Placer
    from matchlog.policies.placement.fit import Fill
    from matchlog.policies.reasons import Reason

__all__ = [
    "Dispatcher",
    "Fill",
    "Fold",
    "History",
    "InputError",
    "Placer",
    "Plan",
    "Policy",
    "Reason",
    "StaleHistory",
    "User",
    "apart",
    "conservative",
    "drf",
    "easy",
    "fairshare",
    "fcfs",
    "htcondor",
    "near",
    "pool_capacity",
    "sjf",
    "speculative",
    "user_weight",
]

#: The only policies that a log can name to have them run again.
BUILT_IN = ("fcfs", "sjf", "easy", "conservative", "htcondor", "fairshare", "drf", "speculative")

__getattr__ = exports(
    __name__,
    {
        ".reasons": "Reason",
        ".dispatch.dispatcher": "Dispatcher",
        ".dispatch.placer": "Placer",
        ".accounting.pool_summary": "pool_capacity user_weight",
        ".placement.fit": "Fill",
        ".accounting.hooks": "User",
        ".affinity": "apart near",
    }
    | {f".builtin.{name}": name for name in BUILT_IN},
)
