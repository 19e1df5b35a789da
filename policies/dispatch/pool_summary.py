"""What is true of the machines as advertised. It is worked out again only when they or the knobs change."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property

from msgspec.structs import replace

from matchlog.classad import evaluate
from matchlog.classad.values import is_true
from matchlog.events import Fact, LeaseEnded, Machine, MachineAdvertised, MachineLeft, PoolConfigured
from matchlog.events.ads.convert import is_site
from matchlog.events.model import FOREVER
from matchlog.policies import Fold, History
from matchlog.policies.accounting import Accountant, GroupTree, Knobs
from matchlog.policies.matching.slot_ad import slot_ad


class LastChange(Fold):
    position: int = 0
    time_ms: int = 0

    def update(self, fact: Fact) -> None:
        if type(fact.event) in _CHANGES:
            self.position, self.time_ms = fact.position, fact.time_ms


_CHANGES = frozenset({MachineAdvertised, MachineLeft, LeaseEnded, PoolConfigured})


class Survey:
    def __init__(self, history: History, now: float) -> None:
        self._history = history
        self._now = now
        self._machines = history.machines
        self.knobs = Knobs(history.config)
        #: Whether any machine has expressions, and so may tell apart jobs that ask for the same.
        self.is_described = any(machine.attrs for machine in self._machines)
        #: How each machine ranks the jobs on it, as last worked out.
        self.claim_ranks: dict[Hashable, float] = {}
        #: By size, the least slot weight that a job would be charged on any machine.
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
    def choosy(self) -> frozenset[str]:
        """The machines that have a Rank of their own."""
        return frozenset(each.name for each in self._machines if each.attrs.get("rank", "0") not in ("0", "0.0"))

    @cached_property
    def one_of_each_size(self) -> list[Machine]:
        formulas = self._history.fold(Accountant).formulas
        sizes = {
            (each.cpus, each.static, str(each.resources), str(formulas.get(each.name))): each for each in self._machines
        }
        return list(sizes.values())

    def _weight(self) -> float:
        """The slot weight of the pool, which dynamic quotas divide."""
        accountant = self._history.fold(Accountant)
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


class _Latest:
    position = -1
    survey: Survey


def summary_of(history: History) -> Survey:
    change, latest = history.fold(LastChange), history.cache(_Latest)
    if latest.position != change.position:
        latest.position, latest.survey = change.position, Survey(history, change.time_ms / 1000)
    return latest.survey


def number_or(value: object, otherwise: float) -> float:
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else otherwise
