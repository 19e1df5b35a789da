"""The knobs that a negotiation reads. A bad value is refused here, before anything is matched."""

from matchlog.classad import evaluate
from matchlog.classad.analysis import references
from matchlog.classad.config.versions import Change
from matchlog.classad.values import is_true
from matchlog.policies.accounting import Knobs
from matchlog.policies.builtin.htcondor.claim_reuse import read_claim_knobs
from matchlog.policies.builtin.htcondor.interval import read_intervals
from matchlog.policies.builtin.htcondor.submitter_ads import SubmitterAds


class NegotiatorKnobs:
    """An expression is an empty string if its knob is switched off."""

    def __init__(self, knobs: Knobs) -> None:
        self.knobs = knobs
        self.version = knobs.version
        self.pre_job_rank = knobs.expression("NEGOTIATOR_PRE_JOB_RANK")
        self.post_job_rank = knobs.expression("NEGOTIATOR_POST_JOB_RANK")
        self.preemption_rank = knobs.expression("PREEMPTION_RANK")
        self.preemption_requirements = knobs.expression("PREEMPTION_REQUIREMENTS") or "true"
        self.slot_constraint = knobs.expression("NEGOTIATOR_SLOT_CONSTRAINT")
        self.job_constraint = knobs.expression("NEGOTIATOR_JOB_CONSTRAINT")
        self.size_constraint = knobs.expression("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT") or knobs.expression(
            "GROUP_DYNAMIC_MACH_CONSTRAINT"
        )
        self.slot_weight = knobs.expression("SLOT_WEIGHT") or "Cpus"
        self.group_sort = knobs.expression("GROUP_SORT_EXPR")
        self.uses_weights = knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS")
        self.preempts = knobs.flag("NEGOTIATOR_CONSIDER_PREEMPTION")
        self.preempts_by_priority = self.preempts and not _is_always_false(self.preemption_requirements)
        self.has_stable_requirements = knobs.flag("PREEMPTION_REQUIREMENTS_STABLE", True)
        self.has_stable_rank = knobs.flag("PREEMPTION_RANK_STABLE", True)
        self.caches_lists = knobs.flag("NEGOTIATOR_MATCHLIST_CACHING")
        self.ignores_priorities = knobs.flag("NEGOTIATOR_IGNORE_USER_PRIORITIES")
        self.enforces_quotas = knobs.flag("NEGOTIATOR_STRICT_ENFORCE_QUOTA")
        self.rounds = int(knobs.number("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS", least=1))
        #: How many of a submitter's jobs a schedd offers in one turn, or 0 for all.
        self.offer_limit = _offer_limit(knobs)
        # Only the folds use these, but a fold must not raise, so they are checked here.
        knobs.number("PRIORITY_HALFLIFE", least=0.001)
        read_intervals(knobs)
        read_claim_knobs(knobs)
        SubmitterAds().configured(knobs)


def _offer_limit(knobs: Knobs) -> int:
    if not (
        knobs.version.has(Change.PER_USER_MATCH_LIMITS) and knobs.flag("SCHEDD_ENABLE_PER_USER_MATCH_LIMITS", True)
    ):
        return 0
    limit = int(knobs.number("MAX_CONCURRENT_UPLOADS_PER_USER", -1, least=-1))
    return int(knobs.number("MAX_CONCURRENT_UPLOADS")) // 5 if limit == -1 else limit


def _is_always_false(expression: str) -> bool:
    found = references(expression)
    return not (found.names or found.reads_time or found.is_random or is_true(evaluate(expression)))
