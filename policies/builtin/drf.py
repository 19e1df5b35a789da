"""Dominant resource fairness. It uses only public names, so you can copy this file and change it."""

import math
from collections.abc import Iterable, Mapping
from operator import add

from matchlog.events import Fact, Job, MachineAdvertised, Match, Share
from matchlog.policies import (
    Dispatcher,
    Fill,
    Fold,
    History,
    InputError,
    Placer,
    Plan,
    Reason,
    pool_capacity,
    user_weight,
)

RESOURCES = ("cpus", "memory", "gpus")
NOTHING = [0] * len(RESOURCES)


def drf(
    history: History, *, weights: Mapping[str, float] | str = "", fill: Fill | None = None, reservations: int = 1
) -> Plan:
    """Dominant resource fairness: the user whose largest share of cores, memory or GPUs is least starts their next job.

    Shares are divided by `weights`, written `ann:2 bob:1`. The first jobs that lack only room get `reservations`,
    and the rest may backfill.
    """
    plan = Plan(history)
    shares = DominantShares(history, parse_weights(weights), fill)
    dispatcher = Dispatcher(history, plan, history.idle, shares, reservations=reservations)
    dispatcher.run(shares.weighted, prevent_starvation=True)
    plan.explain_with(lambda job: dispatcher.why_held_back(job) or shares.why_behind(plan, job))
    return plan


class Holdings(Fold):
    """How much of each of RESOURCES every job and every owner holds."""

    of_job: dict[str, list[int]] = {}
    of_owner: dict[str, list[int]] = {}
    #: Whether each machine states its memory. If not, it adds none to the pool's, and so none to any share.
    has_memory: dict[str, bool] = {}

    def amounts_of(self, shares: Iterable[Share]) -> list[int]:
        cpus = memory = gpus = 0
        for share in shares:
            cpus += share.cpus
            memory += share.resources.get("memory", 0) if self.has_memory.get(share.machine) else 0
            gpus += share.resources.get("gpus", 0)
        amounts = {"cpus": cpus, "memory": memory, "gpus": gpus}
        return [amounts[name] for name in RESOURCES]

    def update(self, fact: Fact) -> None:
        if isinstance(fact.event, MachineAdvertised):
            self.has_memory[fact.event.name] = "memory" in fact.event.resources
        for job in fact.jobs:
            if job.shares or job.id in self.of_job:
                new = self.amounts_of(job.shares)
                old, held = self.of_job.pop(job.id, NOTHING), self.of_owner.get(job.owner, NOTHING)
                self.of_owner[job.owner] = [total + now - was for total, now, was in zip(held, new, old, strict=True)]
                if job.shares:
                    self.of_job[job.id] = new


class DominantShares(Placer):
    """Each user's dominant share, counting the jobs that this cycle has started so far."""

    def __init__(self, history: History, weights: Mapping[str, float], fill: Fill | None) -> None:
        super().__init__(fill)
        self._history = history
        capacity = pool_capacity(history)
        self._totals = [(index, capacity[name]) for index, name in enumerate(RESOURCES) if capacity.get(name)]
        self._weights = dict(weights)
        self._holdings = history.fold(Holdings)
        #: What each user holds who has started a job in this cycle.
        self._held: dict[str, list[int]] = {}

    def start(self, plan: Plan, job: Job) -> Match | None:
        if match := super().start(plan, job):
            amounts = self._holdings.amounts_of(match.shares)
            self._held[job.owner] = list(map(add, self._held_by(job.owner), amounts))
        return match

    def _held_by(self, user: str) -> list[int]:
        return self._held.get(user) or self._holdings.of_owner.get(user, NOTHING)

    def _parts(self, user: str) -> list[float]:
        """The user's share of each resource that the pool has."""
        held = self._held_by(user)
        return [held[index] / total for index, total in self._totals]

    def dominant(self, user: str) -> float:
        parts = self._parts(user)
        return max(parts) if parts else 0.0

    def weighted(self, job: Job) -> float:
        """The key that orders users: the owner's dominant share over their weight."""
        return self.dominant(job.owner) / self._weight(job)

    def _weight(self, job: Job) -> float:
        """The owner's weight from the option, or else from their priority factor."""
        if job.owner not in self._weights:
            self._weights[job.owner] = user_weight(self._history, job.owner)
        return self._weights[job.owner]

    def why_behind(self, plan: Plan, job: Job) -> Reason | None:
        served = filter(None, map(self._history.job, [*plan.reservations, *plan.matches]))
        ahead = {each.owner: each for each in served if each.owner != job.owner}
        if not ahead or job.id in plan.reservations:
            return None
        others = first_three([self._describe(each) for each in ahead.values()])
        verb = "gave room to" if any(each.id in plan.matches for each in ahead.values()) else "reserved room for"
        text = f"Dominant shares {verb} {others} before this job of {self._describe(job)}."
        return Reason("priority", text, tuple(each.id for each in ahead.values())[:3])

    def _describe(self, job: Job) -> str:
        share, parts = self.dominant(job.owner), self._parts(job.owner)
        resource = RESOURCES[self._totals[parts.index(share)][0] if parts else 0]
        return f"{job.owner} (holding {share:.1%} of the {resource}, weight {self._weight(job):g})"


def first_three(items: list[str]) -> str:
    """As in "a, b and c", or "a, b, c and 2 more"."""
    *others, last = [*items[:3], f"{len(items) - 3:,} more"] if len(items) > 3 else items
    return f"{', '.join(others)} and {last}" if others else last


def parse_weights(weights: Mapping[str, float] | str) -> dict[str, float]:
    try:
        if isinstance(weights, str):
            pairs = (item.rsplit(":", 1) for item in weights.replace(",", " ").split())
            parsed = {user: float(weight) for user, weight in pairs}
        else:
            parsed = {user: float(weight) for user, weight in weights.items()}
    except (AttributeError, TypeError, ValueError):
        parsed = {"": math.nan}
    if not all(0 < weight < math.inf for weight in parsed.values()):
        raise InputError(f"option weights must give users numbers above 0, as in 'ann:2 bob:1', not {weights!r}")
    return parsed
