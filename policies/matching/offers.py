"""Checks one job against one slot in full: amounts, Requirements, concurrency limits and `$$()`."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from matchlog.events.ads.convert import has_consumption_policy
from matchlog.events.model import Job, Machine, Share, tally
from matchlog.policies.matching.concurrency_limits import exceeded
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.neighbours import Lookup
from matchlog.policies.matching.pair import Amounts, Pair
from matchlog.policies.matching.plan_ads import PlanAds
from matchlog.policies.placement import fit


class Offer(Struct, frozen=True, gc=False):
    """What one slot would give a job, with the limits that the job would take and its filled-in `$$()`."""

    share: Share
    limits: dict[str, int]
    attrs: Texts
    #: What the job needs there, before the startd rounds it up to `share`.
    asked: Share


class OfferChecker:
    """Makes offers, and counts the concurrency limits that the plan has used so far."""

    def __init__(self, ads: PlanAds) -> None:
        state = ads.overlay.state
        self._ads = ads
        self._knobs = state.knobs
        self._rounding = ads.columns.rounding
        self.limits_used = state.limits_used

    def offer(
        self,
        job: Job,
        machine: Machine,
        *,
        requirements_hold: bool = False,
        lookup: Lookup | None = None,
        neighbour_ad: Texts | None = None,
        counts_limits: bool = True,
    ) -> Offer | None:
        """The slot's offer, or None if it refuses the job.

        `requirements_hold` says that the columns have already found both Requirements true. Without `counts_limits`,
        as for a future time, the concurrency limits that other jobs hold are ignored.
        """
        autocluster = self._ads.autocluster(job)
        if not fit.is_available(machine):
            return None
        is_simple = not (autocluster.slot_dependent or has_consumption_policy(machine))
        if is_simple and not machine.has_room(autocluster.cpus, autocluster.resources):
            return None
        if is_simple and not requirements_hold and lookup is None:
            if not self._ads.agree(job, machine.name):
                return None
            requirements_hold = True
        if is_simple and requirements_hold and not autocluster.has_limits and not autocluster.substitutes:
            asked = Amounts(autocluster.cpus, autocluster.resources)
            return self._rounded(
                asked, machine, partial(self._ads.pair, job, machine.name, lookup, neighbour_ad), {}, {}
            )
        pair = self._ads.pair(job, machine.name, lookup, neighbour_ad)
        amounts = pair.consumed_amounts(autocluster, machine)
        if amounts is None or not machine.has_room(*amounts) or not ((is_simple and requirements_hold) or pair.agree()):
            return None
        limits = pair.limits()
        attrs = pair.substitutions(job) if autocluster.substitutes else {}
        if attrs is None or exceeded(limits, self.limits_used if counts_limits else {}, self._knobs):
            return None
        return self._rounded(amounts, machine, lambda: pair, limits, attrs)

    def _rounded(
        self, asked: Amounts, machine: Machine, pair: Callable[[], Pair], limits: dict[str, int], attrs: Texts
    ) -> Offer | None:
        if (given := self._rounding.applied(asked, machine, pair)) is None:
            return None
        needs = fit.share_of(machine, *asked)
        return Offer(needs if given is asked else fit.share_of(machine, *given), limits, attrs, needs)

    def blocking_limits(self, job: Job) -> list[str]:
        """The limits that would refuse the job on any slot."""
        return exceeded(self.limits_of(job), self.limits_used, self._knobs)

    def limits_of(self, job: Job, shares: Sequence[Share] = ()) -> dict[str, int]:
        """The limits that the job takes with those shares. With no shares, those that it takes on any slot."""
        ad = self._ads.autocluster(job).ad
        if "concurrencylimitsexpr" in ad:
            limits: dict[str, int] = {}
            for share in shares if job.members else shares[:1]:
                limits = tally(limits, self._ads.pair(job, share.machine).limits(), len(share.members) or 1)
            return limits
        if "concurrencylimits" not in ad:
            return {}
        return {name: each * (len(job.members) or 1) for name, each in Pair(ad, {}, self._ads.now, 0).limits().items()}

    def count_limits(self, limits: dict[str, int], sign: int = 1) -> None:
        self.limits_used = tally(self.limits_used, limits, sign)
