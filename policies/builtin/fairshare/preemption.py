"""Which running jobs a waiting job may preempt. Only a job's first match may preempt, so preemption cannot loop."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from matchlog.classad import evaluate
from matchlog.classad.analysis import References, clauses, references
from matchlog.classad.values import is_true, literal
from matchlog.events import Job, Machine, Match, Status
from matchlog.events.model import FOREVER
from matchlog.policies import History, Plan
from matchlog.policies.accounting.hooks import Victim
from matchlog.policies.accounting.pool_summary import number_or, summary_of
from matchlog.policies.builtin.fairshare.order import FairShareOrder, Submitter, quota_used
from matchlog.policies.dispatch.victims import victim_sets
from matchlog.policies.placement.amounts import covers, free_amounts
from matchlog.policies.plan import working_copy_of
from matchlog.policies.rules.caps import TOLERANCE
from matchlog.policies.rules.retirement import retirement_end_ms

if TYPE_CHECKING:
    from matchlog.policies.builtin.fairshare.claimed_slots import ClaimedSlots
    from matchlog.policies.builtin.fairshare.outranked import OutrankedJobs

#: With up to this many idle jobs, every cycle tries to preempt by priority.
DEEP_QUEUE = 100


class _Target(NamedTuple):
    #: Highest first.
    key: Any
    job: Job
    machine: str
    #: Whether the machine prefers the waiting job, which is reason enough to preempt.
    is_outranked: bool


class Preemption:
    """Preemption by a machine's Rank, or by PREEMPTION_REQUIREMENTS, in one cycle."""

    def __init__(self, history: History, plan: Plan, order: FairShareOrder, victim: Victim | None) -> None:
        self._history = history
        self._order = order
        self._victim = victim
        self._summary = summary = summary_of(history)
        requirements = summary.knobs.expression("PREEMPTION_REQUIREMENTS")
        self._requirements = "" if requirements.lower() == "false" else requirements
        self._interval = max(1, summary.knobs.number("NEGOTIATOR_INTERVAL", 60)) if self._requirements else 0
        is_on = bool(self._requirements or summary.with_rank) and summary.knobs.flag("NEGOTIATOR_CONSIDER_PREEMPTION")
        #: PREEMPTION_REQUIREMENTS, if this cycle leaves them to a later one.
        self._deferred = ""
        if is_on and self._requirements and self._waits_for_interval(plan):
            self._requirements, self._deferred = "", self._requirements
        self._rank = history.config.get("PREEMPTION_RANK") and summary.knobs.expression("PREEMPTION_RANK")
        self.is_possible = is_on and bool(self._requirements or summary.with_rank)
        self._evicted: set[str] = set()
        self._targets: dict[Hashable, list[_Target]] = {}
        self._with_targets: set[Hashable] = set()
        self._spared: dict[tuple[Submitter, Submitter], bool] = {}
        self._claims: ClaimedSlots | None = None

    def _waits_for_interval(self, plan: Plan) -> bool:
        """Whether priorities are left to a later cycle. With a deep queue, they are compared once in each interval."""
        history = self._history
        if len(history.idle) <= DEEP_QUEUE or not self._order.usage.accountant.holdings:
            return False
        plan.wake_at(history.now + self._interval)
        working = working_copy_of(plan)
        due_ms = working.overlay.state.wake_ms or 0
        # A cycle that is further off than that was asked for on other grounds, such as a retirement time.
        if history.now_ms < due_ms <= (working.wake_ms or FOREVER):
            working.wake_ms = due_ms
            return True
        return False

    def deferred_victim(self, plan: Plan, job: Job, where: Callable[[Machine], object] | None) -> Job | None:
        """A job that this one might have preempted by priority, had this cycle compared priorities."""
        if not self._deferred or job.attempt or job.members:
            return None
        state = working_copy_of(plan).overlay.state
        for target in self._if_due._targets_for(plan, job, self._order.submitter_of(job)):
            if (
                (where is None or where(plan.machine(target.machine)))
                and retirement_end_ms(state, target.job) <= state.now_ms
                and self._if_due._may_preempt_by_priority(plan, job, target, [])
            ):
                return target.job
        return None

    @cached_property
    def _if_due(self) -> "Preemption":
        due = copy(self)
        due._requirements, due._claims, due._targets = self._deferred, None, {}
        return due

    @cached_property
    def _outranked(self) -> "OutrankedJobs":
        from matchlog.policies.builtin.fairshare.outranked import OutrankedJobs  # It loads NumPy.

        return self._history.cache(OutrankedJobs)

    def outranked_reservations(self, plan: Plan, job: Job) -> list[Job]:
        """The jobs that have room reserved on a machine that would rather run this one, and might take it."""
        found, rank = [], self._outranked.ranks.of
        for job_id, reservation in working_copy_of(plan).reserved().items():
            for share in reservation.shares:
                if (
                    (name := share.machine) in self._summary.with_rank
                    and (other := self._history.job(job_id))
                    and rank(plan, job, name) > rank(plan, other, name)
                    and self._might_take(plan, job, name)
                ):
                    found.append(other)
                    break
        return found

    def _might_take(self, plan: Plan, job: Job, name: str) -> bool:
        """Whether the machine might start the job if nothing were reserved. It does not depend on what is cached."""
        if self._requirements or job.spread or job.members:
            return True
        working = working_copy_of(plan)
        least = working.start_filter().shape(job).least
        if covers(free_amounts(plan.machine(name)), least) and working.matcher().ads.agree(job, name):
            return True
        return not job.attempt and self._outranked.may_exist_on(plan, job, name, self._summary.with_rank)

    def may_find_victims(self, plan: Plan, job: Job) -> bool:
        if job.attempt or job.members:
            return False
        if self._requirements or (self._with_targets and plan.shape(job) in self._with_targets):
            return True
        return self._outranked.may_exist(plan, job, self._summary.with_rank)

    def preempt_for(self, plan: Plan, job: Job, place: Callable[..., Match | None]) -> Match | None:
        """Go through the victims, best first, until those of one machine add up to enough room."""
        if not self.may_find_victims(plan, job):
            return None
        chosen: dict[str, list[Job]] = {}
        for target in self._targets_for(plan, job, self._order.submitter_of(job)):
            victims = chosen.setdefault(target.machine, [])
            if not (
                self._is_leaving(target.job)
                or target.is_outranked
                or self._may_preempt_by_priority(plan, job, target, victims)
            ):
                continue
            if not plan.may_evict(job, target.job):
                continue
            victims.append(target.job)
            for attempt in victim_sets(plan, job, target.machine, victims):
                if match := place(target.machine, evict=attempt):
                    for victim in attempt:
                        if not self._is_leaving(victim):
                            self._order.charge(self._order.submitter_of(victim), -self._weight(victim))
                            self._evicted.add(victim.id)
                    return match
        return None

    def _weight(self, job: Job) -> float:
        return self._order.usage.accountant.cost(job.shares)

    def _is_leaving(self, job: Job) -> bool:
        return job.status is Status.STOPPING or job.id in self._evicted

    def _targets_for(self, plan: Plan, job: Job, submitter: Submitter) -> list[_Target]:
        key = (submitter, job.id if self._victim else plan.shape(job))
        if (targets := self._targets.get(key)) is None:
            targets = sorted(self._find_targets(plan, job, submitter), key=lambda each: each.key, reverse=True)
            if targets:
                self._with_targets.add(plan.shape(job))
            if not (self._victim or self._requirements):
                self._outranked.note_search(plan, job, self._summary.with_rank, (each.machine for each in targets))
                if not targets:  # Earlier cycles may have spared this search, so it must not stand in for a later one.
                    return []
            self._targets[key] = targets
        return sorted(targets, key=lambda target: not self._is_leaving(target.job))

    def _find_targets(self, plan: Plan, job: Job, submitter: Submitter) -> Iterator[_Target]:
        if self._claims is None:
            # Imported here so that a pool that never preempts does not load NumPy.
            from matchlog.policies.builtin.fairshare.claimed_slots import ClaimedSlots

            self._claims = ClaimedSlots(self._history, plan, self._order, everywhere=bool(self._requirements))
        must_yield = partial(self._is_behind, submitter, self._order.requested_weight(job))
        is_spared = partial(self._is_spared_by_priorities, plan, submitter)
        for (holder, machine), is_outranked in self._claims.preemptible_by(job, must_yield, is_spared):
            preference = 0 if self._victim is None else self._victim(job, holder)
            if preference is not None:
                rank = self._rank_as_victim(plan, job, submitter, holder, machine)
                key = (preference, is_outranked, rank, holder.started_ms, holder.position)
                yield _Target(key, holder, machine, is_outranked)

    def _rank_as_victim(self, plan: Plan, job: Job, submitter: Submitter, holder: Job, machine: str) -> float:
        if not self._rank:
            return self._order.submitter_of(holder).standing.priority
        return number_or(self._evaluate(self._rank, plan, job, submitter, holder, machine), -math.inf)

    def _may_preempt_by_priority(self, plan: Plan, job: Job, target: _Target, others: list[Job]) -> bool:
        submitter, wanted = self._order.submitter_of(job), self._order.requested_weight(job)
        if not self._is_behind(submitter, wanted, self._order.submitter_of(target.job), others):
            return False
        if is_true(self._evaluate(self._requirements, plan, job, submitter, target.job, target.machine)):
            return True
        plan.wake_at(self._history.now + self._interval)  # The victim may have run long enough by then.
        return False

    def _is_spared_by_priorities(self, plan: Plan, submitter: Submitter, owner: Submitter) -> bool:
        """Whether the two priorities alone make PREEMPTION_REQUIREMENTS false, for all of the owner's jobs."""
        if (submitter, owner) not in self._spared:
            slot = {"remoteuserprio": literal(owner.standing.priority)}
            job = {"submitteruserprio": literal(submitter.standing.priority)}
            self._spared[submitter, owner] = not is_true(evaluate(_about_priorities(self._requirements), slot, job))
            if self._spared[submitter, owner]:
                plan.wake_at(self._history.now + self._interval)  # The priorities may have drifted by then.
        return self._spared[submitter, owner]

    def _is_behind(self, submitter: Submitter, wanted: float, owner: Submitter, others: Sequence[Job] = ()) -> bool:
        """Whether the submitter, given `wanted`, would be further below their share than `owner` without `others`."""
        order = self._order
        taken = [(order.submitter_of(each), self._weight(each)) for each in others if not self._is_leaving(each)]
        if submitter.group is not owner.group:
            mine, theirs = order.usage_and_quotas(submitter.group), order.usage_and_quotas(owner.group)
            usage, quota = next(level for name, level in mine.items() if name not in theirs)
            branch, (held, due) = next(item for item in theirs.items() if item[0] not in mine)
            held -= sum(weight for loser, weight in taken if branch in order.usage_and_quotas(loser.group))
            return held > due + TOLERANCE and quota_used(usage + wanted, quota) < quota_used(held, due)
        held = order.held_by(owner) - sum(weight for loser, weight in taken if loser is owner)
        if submitter is owner or held <= owner.standing.floor:
            return False
        if order.user_priority is not None and order.hook_key(submitter) != order.hook_key(owner):
            return bool(order.hook_key(submitter) < order.hook_key(owner))
        if order.held_by(submitter) + wanted <= submitter.standing.floor:
            return True
        return order.weighted_usage(submitter, order.held_by(submitter) + wanted) < order.weighted_usage(owner, held)

    def _evaluate(
        self, expression: str, plan: Plan, job: Job, submitter: Submitter, holder: Job, machine: str
    ) -> object:
        job_attrs = self._order.usage.submitter_attrs(submitter.name)
        slot_attrs = self._order.usage.remote_attrs(self._order.submitter_of(holder).name)
        return plan.evaluate(expression, job, machine, holder=holder, job_attrs=job_attrs, slot_attrs=slot_attrs)


@lru_cache(maxsize=4)
def _about_priorities(requirements: str) -> str:
    """The clauses that read nothing but the two users' priorities."""
    kept = (clause for clause in clauses(requirements) if _reads_only_priorities(references(clause)))
    return " && ".join(f"({clause})" for clause in kept) or "true"


def _reads_only_priorities(found: References) -> bool:
    is_steady = not (found.computes_names or found.reads_time or found.is_random)
    return is_steady and found.names <= {"remoteuserprio", "submitteruserprio"}
