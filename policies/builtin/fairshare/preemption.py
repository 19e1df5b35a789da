"""Which running jobs a waiting one may displace. Only a job's first match may preempt, so preemption always settles."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from matchlog.classad.values import is_true, literal
from matchlog.events import Job, Match, Status
from matchlog.policies import History, Plan
from matchlog.policies.accounting.hooks import Victim
from matchlog.policies.builtin.fairshare.order import Party, Shares, fullness_of
from matchlog.policies.dispatch.pool_summary import number_or, summary_of
from matchlog.policies.dispatch.victims import sufficient
from matchlog.policies.rules.caps import TOLERANCE

if TYPE_CHECKING:
    from matchlog.policies.builtin.fairshare.claimed_slots import Claims


class _Target(NamedTuple):
    #: Highest first.
    key: Any
    job: Job
    machine: str
    #: Whether the machine prefers the waiting job, which needs no other ground.
    is_outranked: bool


class Preemption:
    def __init__(self, history: History, shares: Shares, victim: Victim | None) -> None:
        self._history = history
        self._shares = shares
        self._victim = victim
        self._survey = survey = summary_of(history)
        requirements = survey.knobs.expression("PREEMPTION_REQUIREMENTS")
        self._requirements = "" if requirements.lower() == "false" else requirements
        self._rank = history.config.get("PREEMPTION_RANK") and survey.knobs.expression("PREEMPTION_RANK")
        self.is_possible = bool(self._requirements or survey.choosy) and survey.knobs.flag(
            "NEGOTIATOR_CONSIDER_PREEMPTION"
        )
        self._evicted: set[str] = set()
        self._targets: dict[Hashable, list[_Target]] = {}
        self._claims: Claims | None = None

    def outranked_reservations(self, plan: Plan, job: Job) -> list[Job]:
        """The jobs that have room reserved on a machine that would rather run this one."""

        def rank(each: Job, machine: str) -> float:
            return number_or(plan.evaluate("MY.Rank", each, machine), 0.0) if machine in self._survey.choosy else 0.0

        return [
            other
            for other in filter(None, map(self._history.job, plan.reservations))
            if any(rank(job, each.machine) > rank(other, each.machine) for each in plan.reservations[other.id].shares)
        ]

    def make_way(self, plan: Plan, job: Job, place: Callable[..., Match | None]) -> Match | None:
        """Go through the victims, best first, until those of one machine add up to enough room."""
        if job.attempt or job.members:
            return None
        chosen: dict[str, list[Job]] = {}
        for target in self._targets_for(plan, job, self._shares.party_of(job)):
            victims = chosen.setdefault(target.machine, [])
            if not (self._is_leaving(target.job) or target.is_outranked or self._yields(plan, job, target, victims)):
                continue
            if not plan.may_evict(job, target.job):
                continue
            victims.append(target.job)
            for attempt in sufficient(plan, job, target.machine, victims):
                if match := place(target.machine, evict=attempt):
                    for victim in attempt:
                        if not self._is_leaving(victim):
                            self._shares.charge(self._shares.party_of(victim), -self._weight(victim))
                            self._evicted.add(victim.id)
                    return match
        return None

    def _weight(self, job: Job) -> float:
        return self._shares.accountant.cost(job.shares)

    def _is_leaving(self, job: Job) -> bool:
        return job.status is Status.STOPPING or job.id in self._evicted

    def _targets_for(self, plan: Plan, job: Job, party: Party) -> list[_Target]:
        like = (party, job.id if self._victim else plan.shape(job))
        if like not in self._targets:
            self._targets[like] = sorted(self._find_targets(plan, job, party), key=lambda each: each.key, reverse=True)
        return sorted(self._targets[like], key=lambda target: not self._is_leaving(target.job))

    def _find_targets(self, plan: Plan, job: Job, party: Party) -> Iterator[_Target]:
        if self._claims is None:
            from matchlog.policies.builtin.fairshare.claimed_slots import (
                Claims,  # A pool that never preempts need not load NumPy.
            )

            self._claims = Claims(self._history, plan, self._shares, everywhere=bool(self._requirements))
        for (holder, machine), is_outranked in self._claims.open_to(job, partial(self._is_behind, party, job)):
            preference = 0 if self._victim is None else self._victim(job, holder)
            if preference is not None:
                rank = self._rank_as_victim(plan, job, party, holder, machine)
                key = (preference, is_outranked, rank, holder.started_ms, holder.position)
                yield _Target(key, holder, machine, is_outranked)

    def _rank_as_victim(self, plan: Plan, job: Job, party: Party, holder: Job, machine: str) -> float:
        if not self._rank:
            return self._shares.party_of(holder).standing.priority
        return number_or(self._evaluate(self._rank, plan, job, party, holder, machine), -math.inf)

    def _yields(self, plan: Plan, job: Job, target: _Target, others: list[Job]) -> bool:
        party = self._shares.party_of(job)
        if not self._is_behind(party, job, self._shares.party_of(target.job), others):
            return False
        if is_true(self._evaluate(self._requirements, plan, job, party, target.job, target.machine)):
            return True
        # The expression may be waiting for a priority to drift, or for the victim to have run long enough.
        plan.wake_at(self._history.now + max(1, self._survey.knobs.number("NEGOTIATOR_INTERVAL", 60)))
        return False

    def _is_behind(self, party: Party, job: Job, owner: Party, others: Sequence[Job] = ()) -> bool:
        """Whether the party, even with the job, would be less well served than the owner is without those `others`."""
        shares = self._shares
        asked = shares.asked(job)
        taken = [(shares.party_of(each), self._weight(each)) for each in others if not self._is_leaving(each)]
        if party.group is not owner.group:
            mine, theirs = shares.levels(party.group), shares.levels(owner.group)
            usage, quota = next(level for name, level in mine.items() if name not in theirs)
            branch, (held, due) = next(item for item in theirs.items() if item[0] not in mine)
            held -= sum(weight for loser, weight in taken if branch in shares.levels(loser.group))
            return held > due + TOLERANCE and fullness_of(usage + asked, quota) < fullness_of(held, due)
        held = owner.usage - sum(weight for loser, weight in taken if loser is owner)
        if party is owner or held <= owner.standing.floor:
            return False
        if shares.user_priority is not None and shares.hooked(party) != shares.hooked(owner):
            return bool(shares.hooked(party) < shares.hooked(owner))
        if party.usage + asked <= party.standing.floor:
            return True
        return shares.load(party, party.usage + asked) < shares.load(owner, held)

    def _evaluate(self, expression: str, plan: Plan, job: Job, party: Party, holder: Job, machine: str) -> object:
        job_attrs = self._attrs("submitter", party)
        slot_attrs = self._attrs("remote", self._shares.party_of(holder))
        return plan.evaluate(expression, job, machine, holder=holder, job_attrs=job_attrs, slot_attrs=slot_attrs)

    def _attrs(self, side: str, party: Party) -> dict[str, str]:
        values: dict[str, float | str] = {"userprio": party.standing.priority, "userresourcesinuse": party.usage}
        if self._shares.tree.root.children:
            group = party.group
            values |= {"group": group.name, "negotiatinggroup": group.name, "groupquota": group.quota}
            values["groupresourcesinuse"] = self._shares.own[group]
        return {f"{side}{name}": literal(value) for name, value in values.items()}
