"""Caps limit what a set of jobs may hold together: quotas without surplus, users' ceilings and concurrency limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER, Job, Machine, Match, Reservation, Share
from matchlog.policies.accounting import Accountant, Group, GroupTree
from matchlog.policies.accounting.pool_summary import LastPoolChange, summary_of
from matchlog.policies.accounting.submitters import qualified, submitter_of, user_of
from matchlog.policies.history import Fold, History
from matchlog.policies.matching.concurrency_limits import limit_of
from matchlog.policies.placement.amounts import Cap
from matchlog.policies.placement.backlog import NEVER
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.fit import share_of
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.rules.cap_profile import CapProfile

#: Allows for floating-point error in weights: a tenth of 30 cores must admit 3.
TOLERANCE = 1e-9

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
        self._profiles: dict[Cap, CapProfile] = {}
        self._evicted: set[str] = set()
        #: The users with a ceiling for whom this plan has started a job in a group.
        self._grouped: set[str] = set()
        #: For each cap, the start, end and amount of each job's reservation.
        self.reserved: dict[Cap, dict[str, tuple[int, int, float]]] = defaultdict(dict)
        #: The jobs for which `keep_for` has reserved.
        self.set_aside: set[str] = set()

    # Which caps, and how much of them

    @property
    def version(self) -> Hashable:
        """A job's least `demand` stays the same for as long as this and the knobs do."""
        if not self.has_weights:
            return ()
        change = self._history.fold(LastPoolChange)
        return change.position, change.adjusted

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

    def could_afford_any_machine(self, job: Job) -> bool:
        """Whether `could_afford` holds of every machine, and it makes no difference how a job is spread over them."""
        if job.spread and not self._accountant.weighs_cores:
            return False
        return all(self.could_afford(job, each) for each in summary_of(self._history).one_of_each_size)

    def _limit_demand(self, limits: Mapping[str, int]) -> Demand:
        knobs = self._overlay.state.knobs
        return {Cap("limit", name, limit_of(name, knobs) / 1000): amount / 1000 for name, amount in limits.items()}

    @cached_property
    def _accountant(self) -> Accountant:
        return self._history.fold(Accountant)

    @cached_property
    def _tree(self) -> GroupTree:
        return summary_of(self._history).groups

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
        tree, names = self._tree, dict.fromkeys((submitter, user) if self.has_ceilings else ())
        standings = (self._accountant.standing(name, 0, tree) for name in names)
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
                own = self._accountant.standing(cap.name, 0, self._tree).usage
                held = own + self._in_other_accounts(cap.name)
            self._held[cap] = held
        return self._held[cap]

    @cached_property
    def _usage_of_groups(self) -> dict[str, float]:
        own = self._tree.totals(self._accountant.usage())
        return {group.name: sum(own[each] for each in group.subtree()) for group in own}

    def _in_other_accounts(self, user: str) -> float:
        """The weight of the user's jobs that are charged under another name, such as `group.user`."""
        jobs, accountant = self._history.fold(JobsOfUsers).jobs, self._accountant
        names = [name for name in dict.fromkeys((user, user.partition("@")[0])) if name in jobs]
        ids = (job_id for name in names if qualified(name, accountant.domain) == user for job_id in jobs[name])
        holdings = map(accountant.holdings.__getitem__, ids)
        return sum(holding.weight for holding in holdings if holding.submitter != user)

    def _profile(self, cap: Cap) -> CapProfile:
        if cap not in self._profiles:
            free = cap.most + TOLERANCE - self.held(cap)
            self._profiles[cap] = CapProfile(self._overlay.state.now_ms, free, self._releases(cap))
        return self._profiles[cap]

    def _releases(self, cap: Cap) -> Iterator[tuple[int, float]]:
        """The estimated end and the amount of each running job that holds part of a cap, soonest first."""
        overlay, state = self._overlay, self._overlay.state
        if overlay.estimate_ms is DECLARED:
            shares = ((state.jobs[job_id], name) for _, name, _, job_id in state.ends())
            jobs: Iterable[Job] = (job for job, name in shares if name == job.shares[0].machine)
        else:
            jobs = sorted(self._history.running, key=overlay.end_ms)
        yield from ((overlay.end_ms(job), part) for job in jobs if (part := self._holding(job, cap)))

    def _holding(self, job: Job, cap: Cap) -> float:
        if cap.kind == "limit":
            return job.match.limits.get(cap.name, 0) / 1000 if job.match else 0.0
        holding = self._accountant.holdings[job.id]
        if cap.kind == "ceiling":
            return holding.weight if cap in self._caps(job).charged else 0.0
        lineage = self._tree.group_of(holding.submitter).lineage()
        return holding.weight if cap.name in [group.name for group in lineage] else 0.0

    def _freed(self, cap: Cap, victims: Iterable[str]) -> list[tuple[int, float]]:
        """As `_releases`, of the victims that no other job has counted on."""
        jobs = (self._overlay.state.jobs[victim] for victim in victims if victim not in self._evicted)
        return [(self._overlay.end_ms(job), self._holding(job, cap)) for job in jobs]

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

    def limit_ms(self, cap: Cap, amount: float) -> int:
        """The shortest estimate with which a job that has reserved none of the cap could not take that much now."""
        if self.reserved[cap]:
            return self._profile(cap).limit_ms(amount)
        return 0 if self.held(cap) + amount > cap.most + TOLERANCE else NEVER

    def earliest(self, job: Job, demand: Demand, from_ms: int) -> int | None:
        """The first time from `from_ms` at which every cap has room for the demand, for the job's whole estimate."""
        estimate_ms = self._overlay.estimate_ms(job)
        while from_ms < FOREVER:
            starts = [self._profile(cap).earliest(amount, estimate_ms, from_ms) for cap, amount in demand.items()]
            if max(starts, default=from_ms) == from_ms:
                return from_ms
            from_ms = max(starts)
        return None

    def _fits(self, cap: Cap, job: Job, amount: float, victims: Sequence[str]) -> bool:
        freed = self._freed(cap, victims) if victims else []
        held = self.held(cap) - sum(part for _, part in freed) if freed else self.held(cap)
        if self.rounds_up and cap.kind != "limit":
            return held < cap.most - TOLERANCE
        if held + amount > cap.most + TOLERANCE:
            return False
        if not (reserved := self.reserved[cap]):
            return True
        # Neither its victims nor its own reservation are in the job's way.
        return self._overlay.estimate_ms(job) < self._profile(cap).limit_ms(amount, freed, reserved.get(job.id))

    # Recording the plan's decisions

    def start(self, job: Job, match: Match) -> None:
        now_ms = self._overlay.state.now_ms
        charges = self._limit_demand(match.limits)
        if caps := self._caps(job).charged:
            charges |= dict.fromkeys(caps, self._accountant.cost(match.shares))
        for cap, amount in charges.items():
            profile = self._profile(cap)
            profile.book(now_ms, self._overlay.end_ms(job), amount)
            # Victims hold their part until they exit, so only the job that preempts them may count on it.
            for end_ms, part in self._freed(cap, match.victims) if match.victims else ():
                profile.release_early(min(end_ms, self._overlay.end_ms(job)), min(part, amount))
                amount -= min(part, amount)
            self._held[cap] += amount
        self._evicted.update(match.victims)
        if self.rounds_up and self.has_ceilings:
            domain = self._accountant.domain
            if (user := user_of(job, domain)) != submitter_of(job, domain) and user not in self._grouped:
                self._grouped.add(user)
                self.round_up(True)  # Clears the cache of which caps bind the user's other jobs.

    def reserve(self, job: Job, reservation: Reservation, start_ms: int, end_ms: int) -> None:
        for cap, amount in self.demand(job, reservation.shares).items():
            self._book(cap, job, start_ms, end_ms, amount)

    def keep_for(self, job: Job) -> bool:
        """Reserve, from now on, the job's part of each cap that refuses it. Returns whether any does."""
        demand = self.demand(job)
        blocking = self.blocking(job, demand)
        for cap in blocking:
            if not self.reserved[cap] and not self.is_too_large(job):
                self._book(cap, job, self._overlay.state.now_ms, FOREVER, demand[cap])
                self.set_aside.add(job.id)
        return bool(blocking)

    def _book(self, cap: Cap, job: Job, start_ms: int, end_ms: int, amount: float) -> None:
        self.reserved[cap][job.id] = start_ms, end_ms, amount
        self._profile(cap).book(start_ms, end_ms, amount)

    def unreserve(self, job: Job) -> None:
        for cap, spans in self.reserved.items():
            if span := spans.pop(job.id, None):
                self._profiles[cap].book(span[0], span[1], -span[2])

    @property
    def tells_accounts_apart(self) -> bool:
        """Whether two jobs with the same requests may be treated differently because of their user or group."""
        return self.has_ceilings if self.rounds_up else self.has_weights


_NO_CAPS = _AccountCaps((), ())


def _quotas(group: Group) -> tuple[Cap, ...]:
    return tuple(Cap("quota", each.name, each.subtree_quota) for each in group.lineage() if not each.accepts_surplus)


def _has_limits(job: Job) -> bool:
    return "concurrencylimits" in job.attrs or "concurrencylimitsexpr" in job.attrs
