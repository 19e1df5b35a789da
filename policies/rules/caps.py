"""Caps limit what a set of jobs may hold together: quotas without surplus, users' ceilings and concurrency limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER, Job, Machine, Match, Reservation, Share
from matchlog.policies.accounting import Accountant, Group
from matchlog.policies.accounting.pool_summary import summary_of
from matchlog.policies.accounting.submitters import qualified, submitter_of, user_of
from matchlog.policies.history import Fold, History
from matchlog.policies.matching.concurrency_limits import limit_of
from matchlog.policies.placement.fit import share_of
from matchlog.policies.placement.overlay import PoolOverlay

#: Allows for floating-point error in weights: a tenth of 30 cores must admit 3.
TOLERANCE = 1e-9


class Cap(NamedTuple):
    kind: Literal["ceiling", "quota", "limit"]
    #: The user, group or limit.
    name: str
    #: In slot weight, or for a limit in its own units.
    most: float


#: How much a job adds to each cap that binds it.
Demand = dict[Cap, float]
#: The concurrency limits, in thousandths, that a job takes with those shares, or on any machine if there are none.
LimitsOf = Callable[[Job, Sequence[Share]], Mapping[str, int]]


class JobsOfUsers(Fold):
    """The ids of the jobs that hold resources, by user, whatever their groups."""

    jobs: dict[str, dict[str, None]] = {}
    users: dict[str, str] = {}

    def update(self, fact: Fact) -> None:
        for job in fact.jobs:
            if job.shares and job.id not in self.users:
                user = self.users[job.id] = user_of(job)
                self.jobs.setdefault(user, {})[job.id] = None
            elif not job.shares and job.id in self.users:
                del self.jobs[self.users.pop(job.id)][job.id]


class _AccountCaps(NamedTuple):
    #: The caps that a job's weight counts towards.
    charged: tuple[Cap, ...]
    #: Those of them that it may not exceed.
    binding: tuple[Cap, ...]


class Caps:
    """How much of each cap is held and reserved during one plan.

    The matcher enforces concurrency limits as jobs start. They are counted here too, so that reservations hold them.
    """

    def __init__(self, history: History, overlay: PoolOverlay, limits_of: LimitsOf) -> None:
        self._history = history
        self._overlay = overlay
        self._limits_of = limits_of
        self.has_ceilings = any(adjusted.ceiling is not None for adjusted in history.users.values())
        self.has_weights = self.has_ceilings or bool(history.config.get("GROUP_NAMES"))
        #: Whether the policy is counting as HTCondor's negotiator does, so that a whole slot may exceed a cap.
        self.rounds_up = False
        self._by_account: dict[tuple[str, str], _AccountCaps] = {}
        self._by_job: dict[str, _AccountCaps] = {}
        self._held: dict[Cap, float] = {}
        self._placed: dict[Cap, list[tuple[str, int, float]]] = defaultdict(list)
        self._holders: dict[Cap, list[tuple[str, int, float]]] = {}
        self._evicted: set[str] = set()
        #: The users with a ceiling for whom this plan has started a job in a group.
        self._grouped: set[str] = set()
        #: For each cap, the start, end and amount of each job's reservation.
        self.reserved: dict[Cap, dict[str, tuple[int, int, float]]] = defaultdict(dict)

    # Which caps, and how much of them

    def binds(self, job: Job) -> bool:
        """Whether any cap applies to the job."""
        return bool(self._caps(job).binding) or _has_limits(job)

    def demand(self, job: Job, shares: Sequence[Share] = (), limits: Mapping[str, int] | None = None) -> Demand:
        """What the job adds to each cap with those shares. With no shares, the least that it could add."""
        demand: Demand = {}
        if caps := self._caps(job).binding:
            demand = dict.fromkeys(caps, self._accountant.cost(shares) if shares else self._least_weight(job))
        if _has_limits(job):
            demand |= self._limit_demand(self._limits_of(job, shares) if limits is None else limits)
        return demand

    def could_afford(self, job: Job, machine: Machine) -> bool:
        """False if the job's share of that machine would exceed a cap by itself, as a large static slot may."""
        caps = self._caps(job).binding
        return not caps or self._weight_on(job, machine) <= min(cap.most for cap in caps) + TOLERANCE

    def _limit_demand(self, limits: Mapping[str, int]) -> Demand:
        knobs = self._overlay.state.knobs
        return {Cap("limit", name, limit_of(name, knobs) / 1000): amount / 1000 for name, amount in limits.items()}

    @cached_property
    def _accountant(self) -> Accountant:
        return self._history.fold(Accountant)

    def _caps(self, job: Job) -> _AccountCaps:
        if not self.has_weights:
            return _NO_CAPS
        if job.id in self._by_job:
            return self._by_job[job.id]
        domain = self._accountant.domain
        account = submitter_of(job, domain), user_of(job, domain)
        if account not in self._by_account:
            self._by_account[account] = self._find_caps(*account)
        caps = self._by_job[job.id] = self._by_account[account]
        return caps

    def _find_caps(self, submitter: str, user: str) -> _AccountCaps:
        tree = summary_of(self._history).groups
        standings = (self._accountant.standing(name, 0, tree) for name in dict.fromkeys((submitter, user)))
        ceilings = tuple(Cap("ceiling", each.name, each.ceiling) for each in standings if each.ceiling is not None)
        group = tree.group_of(submitter)
        charged = ceilings + _quotas(group)
        if self.rounds_up:
            # `htcondor` enforces the other caps itself, but does not add up one user's usage across groups.
            has_one_account = submitter == user and not (
                ceilings and (user in self._grouped or self._in_other_accounts(user))
            )
            return _AccountCaps(charged, tuple(cap for cap in ceilings if cap.name == user and not has_one_account))
        return _AccountCaps(charged, ceilings if group.autoregroups else charged)

    def round_up(self, rounds_up: bool) -> None:
        self.rounds_up = rounds_up
        self._by_account.clear()
        self._by_job.clear()

    def _least_weight(self, job: Job) -> float:
        if job.spread:
            return min(self._accountant.weight("", job.cpus, job.resources), job.cpus * self._least_of_part(1, {}))
        return sum(self._least_of_part(part.cpus, part.resources) for part in job.members or (job,))

    def _least_of_part(self, cpus: int, resources: dict[str, int]) -> float:
        survey, accountant = summary_of(self._history), self._accountant
        key = cpus if accountant.weighs_cores else (cpus, *resources.items())
        if key not in survey.least_weights:
            shares = (share_of(each, cpus, resources) for each in survey.one_of_each_size if each.cpus >= cpus)
            weights = (accountant.cost((share,)) for share in shares)
            survey.least_weights[key] = min(weights, default=accountant.weight("", cpus, resources))
        return survey.least_weights[key]

    def _weight_on(self, job: Job, machine: Machine) -> float:
        cpus, resources = (1, {}) if job.members or job.spread else (job.cpus, job.resources)
        return self._accountant.cost((share_of(machine, cpus, resources),))

    # What is held

    def held(self, cap: Cap) -> float:
        if cap not in self._held:
            if cap.kind == "limit":
                held = self._overlay.state.limits_used.get(cap.name, 0) / 1000
            elif cap.kind == "quota":
                held = self._usage_of_groups[cap.name]
            else:
                own = self._accountant.standing(cap.name, 0, summary_of(self._history).groups).usage
                held = own + self._in_other_accounts(cap.name)
            self._held[cap] = held
        return self._held[cap]

    @cached_property
    def _usage_of_groups(self) -> dict[str, float]:
        own = summary_of(self._history).groups.totals(self._accountant.usage())
        return {group.name: sum(own[each] for each in group.subtree()) for group in own}

    def _in_other_accounts(self, user: str) -> float:
        """The weight of the user's jobs that are charged under another name, such as `group.user`."""
        jobs, accountant = self._history.fold(JobsOfUsers).jobs, self._accountant
        names = [name for name in dict.fromkeys((user, user.partition("@")[0])) if name in jobs]
        ids = (job_id for name in names if qualified(name, accountant.domain) == user for job_id in jobs[name])
        holdings = map(accountant.holdings.__getitem__, ids)
        return sum(holding.weight for holding in holdings if holding.submitter != user)

    def _spans_held(self, cap: Cap) -> list[tuple[str, int, float]]:
        """The id, estimated end and amount of each job that holds part of a cap. This plan's jobs come last."""
        if cap not in self._holders:
            overlay, jobs = self._overlay, self._overlay.state.jobs
            self._holders[cap] = [
                (job_id, overlay.end_ms(jobs[job_id]), part) for job_id, part in self._parts_held(cap)
            ]
        return self._holders[cap] + self._placed[cap]

    def _parts_held(self, cap: Cap) -> Iterable[tuple[str, float]]:
        if cap.kind != "quota":
            return ((job.id, part) for job in self._history.running if (part := self._holding(job, cap)))
        accountant, tree = self._accountant, summary_of(self._history).groups
        members = {name for name in accountant.usage() if cap in _quotas(tree.group_of(name))}
        return ((job_id, each.weight) for job_id, each in accountant.holdings.items() if each.submitter in members)

    def _holding(self, job: Job, cap: Cap) -> float:
        if cap.kind == "limit":
            return job.match.limits.get(cap.name, 0) / 1000 if job.match else 0.0
        return self._accountant.holdings[job.id].weight if cap in self._caps(job).charged else 0.0

    def _freed(self, cap: Cap, victims: Iterable[str]) -> float:
        jobs = self._overlay.state.jobs
        return sum(self._holding(jobs[victim], cap) for victim in victims if victim not in self._evicted)

    # What may start, and when

    def blocking(self, job: Job, demand: Demand, victims: Sequence[str] = ()) -> list[Cap]:
        """The caps that the job would exceed if it started now, after those victims had left."""
        return [cap for cap, amount in demand.items() if not self._fits(cap, job, amount, victims)]

    def allows(self, job: Job, victims: Sequence[str], shares: Sequence[Share], limits: Mapping[str, int]) -> bool:
        return not self.blocking(job, self.demand(job, shares, limits), victims)

    def is_too_large(self, job: Job, shares: Sequence[Share] = ()) -> bool:
        """Whether the job would exceed some cap even if no other job held any of it."""
        return any(amount > cap.most + TOLERANCE for cap, amount in self.demand(job, shares).items())

    def lacks_one_unit(self, job: Job) -> bool:
        """Whether it needs at most one unit of a full cap, so that no smaller job could overtake it."""
        return any(amount <= 1 and self.held(cap) >= cap.most - TOLERANCE for cap, amount in self.demand(job).items())

    def earliest(self, job: Job, demand: Demand, from_ms: int) -> int | None:
        """The first time from `from_ms` at which every cap has room for the demand, for the job's whole estimate."""
        while from_ms < FOREVER:
            starts = [self._earliest(cap, job, amount, from_ms) for cap, amount in demand.items()]
            if max(starts, default=from_ms) == from_ms:
                return from_ms
            from_ms = max(starts)
        return None

    def _fits(self, cap: Cap, job: Job, amount: float, victims: Sequence[str]) -> bool:
        held, now_ms = self.held(cap), self._overlay.state.now_ms
        if victims:
            held -= self._freed(cap, victims)
        if self.rounds_up and cap.kind != "limit":
            return held < cap.most - TOLERANCE
        if held + amount > cap.most + TOLERANCE:
            return False
        kept = sum(
            part for other, (start, _, part) in self.reserved[cap].items() if start <= now_ms and other != job.id
        )
        return (
            held + kept + amount <= cap.most + TOLERANCE and self._earliest(cap, job, amount, now_ms, victims) == now_ms
        )

    def _earliest(self, cap: Cap, job: Job, amount: float, start_ms: int, victims: Sequence[str] = ()) -> int:
        spans = [span for other, span in self.reserved[cap].items() if other != job.id]
        most = cap.most + TOLERANCE - amount
        if self.held(cap) - self._freed(cap, victims) + sum(part for _, _, part in spans) <= most:
            return start_ms
        leaving = set(victims) - self._evicted
        spans += [(0, end_ms, part) for holder, end_ms, part in self._spans_held(cap) if holder not in leaving]
        held = 0.0
        # At equal times, releases sort first.
        for time_ms, change in sorted(each for start, end, part in spans for each in ((start, part), (end, -part))):
            if time_ms > start_ms and held > most:
                start_ms = time_ms
            elif time_ms > start_ms and time_ms >= start_ms + self._overlay.estimate_ms(job):
                break
            held += change
        return start_ms

    # Recording the plan's decisions

    def start(self, job: Job, match: Match) -> None:
        charges = self._limit_demand(match.limits)
        if caps := self._caps(job).charged:
            charges |= dict.fromkeys(caps, self._accountant.cost(match.shares))
        for cap, amount in charges.items():
            # Victims hold their part until they exit, so only the job that preempts them may count on it.
            self._held[cap] = self.held(cap) + max(0.0, amount - self._freed(cap, match.victims))
            self._placed[cap].append((job.id, self._overlay.end_ms(job), amount))
        self._evicted.update(match.victims)
        if self.rounds_up and self.has_ceilings:
            domain = self._accountant.domain
            if (user := user_of(job, domain)) != submitter_of(job, domain) and user not in self._grouped:
                self._grouped.add(user)
                self.round_up(True)  # Clears the cache of which caps bind the user's other jobs.

    def reserve(self, job: Job, reservation: Reservation, start_ms: int, end_ms: int) -> None:
        for cap, amount in self.demand(job, reservation.shares).items():
            self.reserved[cap][job.id] = start_ms, end_ms, amount

    def keep_for(self, job: Job) -> bool:
        """Reserve, from now on, the job's part of each cap that refuses it. Returns whether any does."""
        demand = self.demand(job)
        blocking = self.blocking(job, demand)
        for cap in blocking:
            if not self.reserved[cap] and not self.is_too_large(job):
                self.reserved[cap][job.id] = self._overlay.state.now_ms, FOREVER, demand[cap]
        return bool(blocking)

    def unreserve(self, job: Job) -> None:
        for spans in self.reserved.values():
            spans.pop(job.id, None)

    @property
    def tells_accounts_apart(self) -> bool:
        """Whether two jobs with the same requests may be treated differently because of their user or group."""
        return self.has_ceilings if self.rounds_up else self.has_weights


_NO_CAPS = _AccountCaps((), ())


def _quotas(group: Group) -> tuple[Cap, ...]:
    return tuple(Cap("quota", each.name, each.subtree_quota) for each in group.lineage() if not each.accepts_surplus)


def _has_limits(job: Job) -> bool:
    return "concurrencylimits" in job.attrs or "concurrencylimitsexpr" in job.attrs
