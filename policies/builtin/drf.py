import math
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter

from matchlog.errors import InputError
from matchlog.events import Fact, Job, MachineAdvertised, Match, Share
from matchlog.policies import Fold, History, Plan, Reason
from matchlog.policies.accounting import Accountant, job_order_key
from matchlog.policies.dispatch.dispatcher import Dispatcher, Terms
from matchlog.policies.dispatch.pool_summary import summary_of
from matchlog.policies.dispatch.starvation import patient_rounds
from matchlog.policies.dispatch.user_queue import Line, take_turns
from matchlog.policies.placement.fit import Fill
from matchlog.words import listed

RESOURCES = ("cpus", "memory", "gpus")

owner = attrgetter("owner")


def drf(
    history: History, *, weights: Mapping[str, float] | str = "", fill: Fill | None = None, reservations: int = 1
) -> Plan:
    """Dominant resource fairness: the user whose largest share of cores, memory or GPUs is least starts their next job.

    Shares are divided by `weights`, written `ann:2 bob:1`. The first jobs that lack only room get `reservations`,
    and the rest may backfill.
    """
    plan = Plan(history)
    shares = DominantShares(history, parse_weights(weights), fill)
    dispatcher = Dispatcher(history, plan, history.idle, shares, reservations)
    queues = history.idle.grouped_by(owner)
    for _ in patient_rounds(history, dispatcher, lambda job: Line(dispatcher, queues[job.owner], job_order_key)):
        take_turns(dispatcher, (Line(dispatcher, queue, job_order_key) for queue in queues.values()), shares.weighted)
    plan.explain_with(lambda job: dispatcher.why_held_back(job) or shares.why_behind(plan, job))
    return plan


class Holdings(Fold):
    """What each job holds, and each owner, of every one of RESOURCES."""

    of_job: dict[str, list[int]] = {}
    of_owner: dict[str, list[int]] = {}
    #: Whether each machine states its memory. If not, it adds none to the pool's, and so none to any share.
    has_memory: dict[str, bool] = {}

    def amounts_of(self, shares: Iterable[Share]) -> Counter[str]:
        amounts: Counter[str] = Counter()
        for share in shares:
            memory = share.resources.get("memory", 0) if self.has_memory.get(share.machine) else 0
            amounts.update(cpus=share.cpus, memory=memory, gpus=share.resources.get("gpus", 0))
        return amounts

    def update(self, fact: Fact) -> None:
        if isinstance(fact.event, MachineAdvertised):
            self.has_memory[fact.event.name] = "memory" in fact.event.resources
        for job in fact.jobs:
            if job.shares or job.id in self.of_job:
                amounts = self.amounts_of(job.shares)
                new = [amounts[resource] for resource in RESOURCES]
                old, held = self.of_job.pop(job.id, NOTHING), self.of_owner.get(job.owner, NOTHING)
                self.of_owner[job.owner] = [total + now - was for total, now, was in zip(held, new, old, strict=True)]
                if job.shares:
                    self.of_job[job.id] = new


NOTHING = [0] * len(RESOURCES)


class DominantShares(Terms):
    def __init__(self, history: History, weights: Mapping[str, float], fill: Fill | None) -> None:
        super().__init__(fill)
        self._history = history
        self._survey = summary_of(history)
        self._weights = dict(weights)
        self._holdings = history.fold(Holdings)
        self._given: dict[str, Counter[str]] = {}

    def start(self, plan: Plan, job: Job) -> Match | None:
        if match := super().start(plan, job):
            self._given.setdefault(job.owner, Counter()).update(self._holdings.amounts_of(match.shares))
        return match

    def dominant(self, user: str) -> tuple[float, str]:
        """The user's largest share of any resource, and which that is."""
        totals, given = self._survey.totals, self._given.get(user, Counter[str]())
        held = zip(RESOURCES, self._holdings.of_owner.get(user, NOTHING), strict=True)
        parts = [((amount + given[name]) / totals[name], name) for name, amount in held if totals[name]]
        return max(parts, default=(0.0, "cpus"), key=lambda part: part[0])

    def weighted(self, job: Job) -> float:
        return self.dominant(job.owner)[0] / self._weight(job)

    def _weight(self, job: Job) -> float:
        """Without a weight of their own, a user with half the usual priority factor has a weight of 2."""
        if job.owner not in self._weights:
            history, knobs = self._history, self._survey.knobs
            standing = history.fold(Accountant).standing(job.owner, history.now_ms, self._survey.groups)
            self._weights[job.owner] = knobs.number("DEFAULT_PRIO_FACTOR", least=1) / standing.factor
        return self._weights[job.owner]

    def why_behind(self, plan: Plan, job: Job) -> Reason | None:
        served = filter(None, map(self._history.job, [*plan.reservations, *plan.matches]))
        ahead = {each.owner: each for each in served if each.owner != job.owner}
        if not ahead or job.id in plan.reservations:
            return None
        others = listed([self._standing(each) for each in ahead.values()], 3)
        verb = "gave room to" if any(each.id in plan.matches for each in ahead.values()) else "reserved room for"
        text = f"Dominant shares {verb} {others} before this job of {self._standing(job)}."
        return Reason("priority", text, tuple(each.id for each in ahead.values())[:3])

    def _standing(self, job: Job) -> str:
        share, resource = self.dominant(job.owner)
        return f"{job.owner} (holding {share:.1%} of the {resource}, weight {self._weight(job):g})"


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
