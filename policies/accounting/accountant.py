"""HTCondor's accountant, as a fold: what each submitter holds, and the priority that their past usage gives them."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.fold import Fact
from matchlog.events.model import Job, Share
from matchlog.events.types import MachineAdvertised, MachineLeft, PoolConfigured, UserAdjusted
from matchlog.policies.accounting.groups import GroupTree
from matchlog.policies.accounting.knobs import Knobs
from matchlog.policies.accounting.submitters import qualified, submitter_of
from matchlog.policies.accounting.weights import Formula, formula_of, knob_formula, weigh
from matchlog.policies.history import Fold

BEST_PRIORITY = 0.5
_LN_2 = 0.6931471805599453
#: After this many half-lives a double is zero.
_MAX_HALF_LIVES = 1100


class Standing(NamedTuple):
    """One submitter's priority, usage and limits at one time, as `condor_userprio` shows them."""

    name: str
    #: Real priority times factor. Lower is better.
    priority: float
    real_priority: float
    factor: float
    #: The slot weight that their jobs hold, and how many jobs those are.
    usage: float
    running: int
    floor: int
    #: None for no ceiling.
    ceiling: int | None


class Account(Struct):
    #: As of `settled_ms`. It is updated only when usage changes, since any later value can be computed from it.
    real_priority: float = BEST_PRIORITY
    settled_ms: int = 0
    usage: float = 0.0
    running: int = 0
    factor: float | None = None
    floor: int = 0
    ceiling: int = -1


class Holding(Struct, array_like=True, gc=False):
    """Who is charged for one job, how much slot weight, and for how many shares of machines."""

    submitter: str
    weight: float
    shares: int


class Accountant(Fold):
    """Read it with `history.fold(Accountant)`. A job counts from its match to its exit."""

    accounts: dict[str, Account] = {}
    #: What each job that holds resources is charged, by id.
    holdings: dict[str, Holding] = {}
    #: How many of those have each weight.
    weights: dict[float, int] = {}
    #: The machines whose weight needs more than SLOT_WEIGHT and their amounts: their own SlotWeight, or attributes.
    formulas: dict[str, Formula] = {}
    domain: str = ""
    halflife_ms: float = 86_400_000.0
    slot_weight: str = "Cpus"
    uses_weights: bool = True

    def standing(self, submitter: str, now_ms: int, groups: GroupTree) -> Standing:
        """`groups` supplies the factor of a submitter to whom no admin has given one."""
        name = qualified(submitter, self.domain)
        account = self.accounts.get(name) or self._new_account(name)
        real = self._real_priority(account, now_ms)
        factor = account.factor or groups.default_factor(name)
        ceiling = None if account.ceiling < 0 else account.ceiling
        return Standing(name, real * factor, real, factor, account.usage, account.running, account.floor, ceiling)

    def standings(self, now_ms: int, groups: GroupTree) -> list[Standing]:
        """Everyone who has run a job or been adjusted, best first."""
        everyone = (self.standing(name, now_ms, groups) for name in self.accounts)
        return sorted(everyone, key=lambda each: (each.priority, each.name))

    def usage(self) -> dict[str, float]:
        """The slot weight held by each submitter who has a running job, in order of name."""
        return dict(sorted((name, account.usage) for name, account in self.accounts.items() if account.running))

    @property
    def weighs_cores(self) -> bool:
        """Whether every slot weighs just its cores."""
        return self.uses_weights and not self.formulas and not knob_formula(self.slot_weight)

    def weight(self, machine: str, cpus: int, resources: Mapping[str, int]) -> float:
        """The slot weight of that much of a machine, or 1 if slot weights are off."""
        return self.stated_weight(machine, cpus, resources) if self.uses_weights else 1.0

    def stated_weight(self, machine: str, cpus: int, resources: Mapping[str, int]) -> float:
        """The SlotWeight of that much of a machine, whether or not weights are used."""
        formula = self.formulas.get(machine)
        return weigh(knob_formula(self.slot_weight) if formula is None else formula, cpus, resources)

    def cost(self, shares: Iterable[Share]) -> float:
        """What a match with those shares is charged."""
        total = 0.0
        for share in shares:
            total += self.weight(share.machine, share.cpus, share.resources)
        return total

    def update(self, fact: Fact) -> None:
        for job in fact.jobs:
            holding = self.holdings.get(job.id)
            if len(job.shares) != (holding.shares if holding else 0):
                self._recharge(job, holding, fact.time_ms)
        if not fact.jobs:
            match fact.event:
                case MachineAdvertised() as machine:
                    self._record_formula(machine)
                case MachineLeft(machine=name):
                    self.formulas.pop(name, None)
                case UserAdjusted() as change:
                    self._adjust(change, fact.time_ms)
                case PoolConfigured(knobs=config):
                    self._configure(Knobs(config), fact.time_ms)

    def _recharge(self, job: Job, old: Holding | None, now_ms: int) -> None:
        if old is not None:
            del self.holdings[job.id]
            self._charge(old, -1, now_ms)
        if job.shares:
            new = self.holdings[job.id] = Holding(
                submitter_of(job, self.domain), self.cost(job.shares), len(job.shares)
            )
            self._charge(new, 1, now_ms)

    def _charge(self, holding: Holding, sign: int, now_ms: int) -> None:
        account = self._updated_account(holding.submitter, now_ms)
        self.weights[holding.weight] = self.weights.get(holding.weight, 0) + sign
        if not self.weights[holding.weight]:
            del self.weights[holding.weight]
        account.running += sign
        account.usage = account.usage + sign * holding.weight if account.running else 0.0

    def _updated_account(self, name: str, now_ms: int) -> Account:
        account = self.accounts.get(name)
        if account is None:
            account = self.accounts[name] = self._new_account(name)
        account.real_priority, account.settled_ms = self._real_priority(account, now_ms), now_ms
        return account

    def _new_account(self, name: str) -> Account:
        """A new account. If there is no UID_DOMAIN, `alice@anywhere` starts with what an admin has set for `alice`."""
        bare = None if self.domain else self.accounts.get(name.partition("@")[0])
        if bare is None:
            return Account()
        return Account(bare.real_priority, bare.settled_ms, factor=bare.factor, floor=bare.floor, ceiling=bare.ceiling)

    def _real_priority(self, account: Account, now_ms: int) -> float:
        if now_ms <= account.settled_ms:
            return account.real_priority
        kept = halved((now_ms - account.settled_ms) / self.halflife_ms)
        return max(BEST_PRIORITY, account.real_priority * kept + account.usage * (1 - kept))

    def _record_formula(self, machine: MachineAdvertised) -> None:
        formula = formula_of(machine, self.slot_weight)
        if formula != knob_formula(self.slot_weight):
            self.formulas[machine.name] = formula
        else:
            self.formulas.pop(machine.name, None)

    def _adjust(self, change: UserAdjusted, now_ms: int) -> None:
        name = qualified(change.user, self.domain)
        in_domains = [] if "@" in name else [each for each in self.accounts if each.startswith(f"{name}@")]
        for account in [self._updated_account(each, now_ms) for each in (name, *in_domains)]:
            account.real_priority = max(BEST_PRIORITY, change.real_priority or account.real_priority)
            account.factor = change.factor or account.factor
            account.floor = account.floor if change.floor is None else change.floor
            account.ceiling = account.ceiling if change.ceiling is None else change.ceiling

    def _configure(self, knobs: Knobs, now_ms: int) -> None:
        for name in self.accounts:
            self._updated_account(name, now_ms)
        self.domain = knobs.domain
        for name in [name for name in self.accounts if qualified(name, self.domain) not in self.accounts]:
            self.accounts[qualified(name, self.domain)] = self.accounts.pop(name)
        for holding in self.holdings.values():
            if holding.submitter not in self.accounts:
                holding.submitter = qualified(holding.submitter, self.domain)
        # The log keeps a bad value for good, and a fold that raised on it could never be built again.
        with suppress(InputError):
            self.halflife_ms = 1000 * knobs.number("PRIORITY_HALFLIFE", least=0.001)
            self.slot_weight = knobs.expression("SLOT_WEIGHT")
            self.uses_weights = knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS")


@lru_cache(maxsize=4096)  # Most traces count in seconds, so the same few gaps recur.
def halved(times: float) -> float:
    """`0.5 ** times`, for `times` of at least zero. Unlike `pow`, it gives the same bits on every machine."""
    if times >= _MAX_HALF_LIVES:
        return 0.0
    whole = int(times)
    exponent = (whole - times) * _LN_2
    total = 1.0
    # Taylor's series, from its last term. Events come far closer together than a half-life, and need few change.
    for term in range(4 if exponent > -1e-3 else 18, 0, -1):
        total = 1.0 + total * exponent / term
    return math.ldexp(total, -whole)
