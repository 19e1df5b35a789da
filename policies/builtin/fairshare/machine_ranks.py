"""Remembers between cycles how machines rank waiting jobs. Jobs that no Rank tells apart share the answers."""

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakValueDictionary

from matchlog.classad.analysis import References
from matchlog.events import Job, Machine
from matchlog.policies import Plan
from matchlog.policies.accounting.pool_summary import number_or
from matchlog.policies.matching.columns.cache import offer_of
from matchlog.policies.matching.plan_ads import PlanAds, reads_beyond_the_pair
from matchlog.policies.matching.slot_ad import SET_BY_CLAIM
from matchlog.policies.placement.shapes import Shape
from matchlog.policies.plan import working_copy_of


@dataclass(eq=False)
class _Ranks:
    #: Whether a Rank may read what is free on its machine, or who has claimed it.
    reads_holders: bool
    #: The Rank that some machines gave, each with the record that it then had.
    by_machine: dict[str, tuple[Machine, float]]

    def are_alike(self, then: Machine, now: Machine) -> bool:
        return then is now or (not self.reads_holders and offer_of(then) == offer_of(now))


class MachineRanks:
    def __init__(self) -> None:
        self._of_shape = WeakKeyDictionary[Shape, _Ranks | None]()
        self._shared = WeakValueDictionary[Hashable, _Ranks]()

    def may_change_alone(self, plan: Plan, job: Job) -> bool:
        """Whether a machine's Rank of the job, or of one that it runs, could change although no job comes or goes."""
        return self._ranks(plan, job) is None

    def of(self, plan: Plan, job: Job, name: str) -> float:
        """The machine's Rank of a waiting job."""
        if (ranks := self._ranks(plan, job)) is None:
            return _evaluated(plan, job, name)
        machine = working_copy_of(plan).overlay.machine(name)
        known = ranks.by_machine.get(name)
        if known is None or not ranks.are_alike(known[0], machine):
            known = ranks.by_machine[name] = machine, _evaluated(plan, job, name)
        return known[1]

    def _ranks(self, plan: Plan, job: Job) -> _Ranks | None:
        working = working_copy_of(plan)
        shape = working.start_filter().shape(job)
        try:
            return self._of_shape[shape]
        except KeyError:
            return self._of_shape.setdefault(shape, self._find(working.matcher().ads, job))

    def _find(self, ads: PlanAds, job: Job) -> _Ranks | None:
        ad, layout = ads.autocluster(job).ad, ads.columns.layout
        reads = [found for text in layout.expressions_of("rank") for found in layout.reachable(text, ad)]
        if any(map(_may_change_alone, reads)):
            return None
        names = {name for found in reads for name in found.names}
        reads_holders = any(map(layout.reads_placements, reads)) or not SET_BY_CLAIM.isdisjoint(names)
        key = layout, frozenset((name, ad.get(name)) for name in names)
        return self._shared.setdefault(key, _Ranks(reads_holders, {}))


def _evaluated(plan: Plan, job: Job, name: str) -> float:
    return number_or(plan.evaluate("MY.Rank", job, name), 0.0)


def _may_change_alone(found: References) -> bool:
    """A running job's priority can be edited."""
    return reads_beyond_the_pair(found) or "jobprio" in found.names
