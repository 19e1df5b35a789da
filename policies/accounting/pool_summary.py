"""Facts about the pool that change only when the machines' ads or the knobs do, cached from cycle to cycle."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from msgspec.structs import replace

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events import Fact, LeaseEnded, Machine, MachineAdvertised, MachineLeft, PoolConfigured, UserAdjusted
from matchlog.events.ads.convert import is_site
from matchlog.events.model import FOREVER
from matchlog.policies.accounting import Accountant, GroupTree, Knobs
from matchlog.policies.history import Fold, History
from matchlog.policies.matching.slot_ad import slot_ad


class LastPoolChange(Fold):
    """The last event that changed a machine's ad or a knob."""

    position: int = 0
    time_ms: int = 0
    #: The position of the last event that changed a user's priority factor.
    adjusted: int = 0

    def update(self, fact: Fact) -> None:
        if type(fact.event) in _CHANGES:
            self.position, self.time_ms = fact.position, fact.time_ms
        elif type(fact.event) is UserAdjusted:
            self.adjusted = fact.position


_CHANGES = frozenset({MachineAdvertised, MachineLeft, LeaseEnded, PoolConfigured})


class PoolSummary:
    """Get it from `summary_of`. Each fact is computed on first use."""

    def __init__(self, history: History, now: float) -> None:
        #: The present cycle's. `summary_of` replaces it, since a summary outlasts a cycle.
        self.history = history
        self._now = now
        self._machines = history.machines
        self.knobs = Knobs(history.config)
        #: Whether any machine has expressions, and so may tell apart jobs that ask for the same.
        self.has_expressions = any(machine.attrs for machine in self._machines)
        #: A cache of each machine's Rank of the jobs that run on it.
        self.claim_ranks: dict[Hashable, float] = {}
        #: A cache of `user_weight`.
        self.user_weights: dict[str, float] = {}
        #: A cache, by size of request, of the least slot weight that a job would be charged on any machine.
        self.least_weights: dict[Hashable, float] = {}

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each machine's index in `history.machines`."""
        return {machine.name: row for row, machine in enumerate(self._machines)}

    @cached_property
    def excluded(self) -> frozenset[str]:
        """The machines that NEGOTIATOR_SLOT_CONSTRAINT leaves out."""
        kept = self._passing("NEGOTIATOR_SLOT_CONSTRAINT", self._machines)
        return frozenset(machine.name for machine in self._machines) - {machine.name for machine in kept}

    @cached_property
    def with_rank(self) -> frozenset[str]:
        """The machines that have a Rank of their own."""
        return frozenset(each.name for each in self._machines if each.attrs.get("rank", "0") not in ("0", "0.0"))

    @cached_property
    def one_of_each_size(self) -> list[Machine]:
        """One machine for each combination of resources and slot weight."""
        formulas = self.history.fold(Accountant).formulas
        sizes = {
            (each.cpus, each.static, str(each.resources), str(formulas.get(each.name))): each for each in self._machines
        }
        return list(sizes.values())

    def _weight(self) -> float:
        """The slot weight of the pool, which dynamic quotas divide."""
        accountant = self.history.fold(Accountant)
        machines = [machine for machine in self._machines if machine.name not in self.excluded]
        counted = self._passing("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", machines)
        if not self.knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS"):  # Each job counts as 1, and each core can run one.
            return sum(1 if machine.static else machine.cpus for machine in counted)
        return sum(accountant.weight(machine.name, machine.cpus, machine.resources) for machine in counted)

    @cached_property
    def groups(self) -> GroupTree:
        """The accounting groups, with their quotas of this pool."""
        tree = GroupTree(self.knobs)
        if tree.root.children:
            tree.assign_quotas(self._weight())
        return tree

    @cached_property
    def totals(self) -> Counter[str]:
        """How much the pool has of each resource. A grid site has no size, so it adds nothing."""
        totals: Counter[str] = Counter()
        for machine in self._machines:
            if not is_site(machine.attrs):
                totals.update({name: n for name, n in machine.resources.items() if n < FOREVER}, cpus=machine.cpus)
        return totals

    def _passing(self, knob: str, machines: Sequence[Machine]) -> Sequence[Machine]:
        if not (constraint := self.knobs.expression(knob)):
            return machines
        ads = (slot_ad(replace(machine, free_cpus=machine.cpus, used={}), ()) for machine in machines)
        answers = (evaluate(constraint, ad, now=self._now) for ad in ads)
        return [machine for machine, answer in zip(machines, answers, strict=True) if is_true(answer)]


class _CachedSummary:
    position = adjusted = -1
    summary: PoolSummary


def summary_of(history: History) -> PoolSummary:
    """The summary of the pool as this cycle finds it."""
    change, cached = history.fold(LastPoolChange), history.cache(_CachedSummary)
    if cached.position != change.position:
        cached.position, cached.summary = change.position, PoolSummary(history, change.time_ms / 1000)
    if cached.adjusted != change.adjusted:
        cached.adjusted = change.adjusted
        cached.summary.user_weights.clear()
    cached.summary.history = history
    return cached.summary


def pool_capacity(history: History) -> Mapping[str, int]:
    """How much the machines have in all of `cpus` and of each resource that they state. Grid sites add nothing."""
    return MappingProxyType(summary_of(history).totals)


def user_weight(history: History, user: str) -> float:
    """DEFAULT_PRIO_FACTOR over the user's priority factor: 1 for most users, and 2 for one with half that factor."""
    summary = summary_of(history)
    if user not in summary.user_weights:
        factor = history.fold(Accountant).standing(user, history.now_ms, summary.groups).factor
        summary.user_weights[user] = summary.knobs.number("DEFAULT_PRIO_FACTOR", least=1) / factor
    return summary.user_weights[user]


def number_or(value: object, otherwise: float) -> float:
    """An expression's value if it is a number, else `otherwise`."""
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else otherwise
