"""The slots as one negotiation sees them: the opening ads, less those that it has matched.

Slots that stay in the pool after a match: those with a consumption policy, and grid sites.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.analysis import References
from matchlog.events.model import Job, Machine, Match, tally
from matchlog.policies.accounting import Accountant
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.matchlist import (
    BY_RANK,
    IDLE,
    KIND,
    NO_OFFERS,
    SLOT,
    Offers,
    in_order,
    offers_for,
)
from matchlog.policies.builtin.htcondor.preemption import HeldSlots
from matchlog.policies.builtin.htcondor.settings import Settings
from matchlog.policies.builtin.htcondor.slot_weights import Survey
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.plan import Plan


def consuming(
    slots: Candidates, job: Job, resources: list[str], accountant: Accountant
) -> tuple[Candidates, NDArray[np.float64]]:
    """Those of the slots that would take the job, and the cost of each. `resources` starts with `cpus`."""
    costs = np.full(len(slots), np.nan)
    for alike, amounts in _by_amounts(slots, job, resources):
        fits = np.ones(len(alike), bool)
        for name, amount in amounts.items():
            free = (
                slots[alike].free(name) if name in COMMON_RESOURCES else np.array([m.free(name) for m in slots[alike]])
            )
            fits &= free >= amount
        alike = alike[fits]
        alike = alike[slots[alike].with_job_attrs({f"request{n}": str(a) for n, a in amounts.items()}).agree()]
        if accountant.weighs_cores:
            costs[alike] = amounts["cpus"]
        else:
            costs[alike] = [_drop_in_weight(machine, amounts, accountant) for machine in slots[alike]]
    return slots[costs == costs], costs[costs == costs]


def _by_amounts(slots: Candidates, job: Job, resources: list[str]) -> Iterator[tuple[NDArray[np.intp], dict[str, int]]]:
    """The indexes of the slots that would take the same amounts, and those amounts."""
    asked = {"cpus": job.cpus, **job.resources}
    slots = slots.with_job_attrs(
        {f"request{name}": "0" for name in resources if f"request{name}" not in job.attrs and name not in asked}
    )
    columns = [slots.numbers(f"MY.Consumption{name} ?: {asked.get(name, 0)}") for name in resources]
    amounts = np.ceil(np.column_stack(columns))
    pending = np.flatnonzero(((amounts >= 0) & (amounts < 2**60)).all(axis=1) & (amounts > 0).any(axis=1))
    while len(pending):
        first = amounts[pending[0]]
        is_alike = (amounts[pending] == first).all(axis=1)
        yield pending[is_alike], dict(zip(resources, map(int, first), strict=True))
        pending = pending[~is_alike]


def _drop_in_weight(machine: Machine, amounts: dict[str, int], accountant: Accountant) -> float:
    """HTCondor charges this even with slot weights off."""
    before = {name: machine.free(name) for name in machine.resources}
    after = tally(before, {name: amount for name, amount in amounts.items() if name in before}, -1)
    left = accountant.stated_weight(machine.name, machine.free_cpus - amounts["cpus"], after)
    return accountant.stated_weight(machine.name, machine.free_cpus, before) - left


class _Listing:
    """One shape's offers from the slots that are matched at most once, in order, with the slots that Plan refused."""

    def __init__(self, job: Job, offers: Offers) -> None:
        self.job = job
        self.offers = in_order(offers)
        self.slots = self.offers[:, SLOT].astype(np.intp)
        self.has_held = bool((offers[:, KIND] != IDLE).any())
        self.refused: list[int] = []


class Market:
    """A slot's number is its machine's index, or for a slot that a job holds, follows all of those."""

    def __init__(self, plan: Plan, survey: Survey, usage: Usage, settings: Settings, *, is_first_cycle: bool) -> None:
        self._plan = plan
        self._is_first_cycle = is_first_cycle
        self._survey = survey
        self._usage = usage
        self._settings = settings
        self._slots = survey.slots
        self._first_held = len(survey.slots)
        claims = survey.preemptible(settings).claims()
        is_retiring = claims.truth("MY.RetirementTimeRemaining > 0")
        self._held = HeldSlots(claims[~is_retiring], self._first_held, usage, settings, is_first_cycle)
        self._retiring = claims[is_retiring]
        self._is_open = np.concatenate([survey.is_idle & ~survey.is_lasting, np.ones(len(self._held.holders), bool)])
        self._lasting = np.flatnonzero(survey.is_idle & survey.is_lasting)
        self._ranks = f"{{Rank, Requirements, {settings.pre_job_rank or 0}, {settings.post_job_rank or 0}}}"
        self._held_offers: dict[Hashable, Offers] = {}
        self._listings: dict[Hashable, _Listing] = {}
        self._refused: list[int] = []
        self._has_held_back = False
        #: The machines whose free part it has matched.
        self.matched: list[str] = []
        self._winners: dict[str, list[int]] = defaultdict(list)

    def is_empty(self) -> bool:
        return not (len(self._lasting) or self._is_open.any())

    @property
    def least_retirement(self) -> float:
        """The seconds until the first of the slots that are left out for their retirement time comes on offer."""
        return float(self._retiring.numbers("MY.RetirementTimeRemaining").min()) if self._retiring else math.inf

    def retiring_victims(self, job: Job, submitter: str) -> list[Job]:
        """The jobs that this one could have preempted, but for their retirement time."""
        retiring = HeldSlots(self._retiring, 0, self._usage, self._settings, self._is_first_cycle)
        return retiring.preemptible_by(job, submitter)

    def is_on_offer(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.asarray(self._is_open[rows] | self._survey.is_lasting[rows])

    def went_to_others(self, rows: NDArray[np.intp], submitter: str) -> bool:
        """Whether it has matched anyone else to one of those machines."""
        return any(
            np.isin(slots, rows, kind="table").any() for name, slots in self._winners.items() if name != submitter
        )

    def may_change_with_time(self) -> bool:
        """Whether a later negotiation could match something, with nothing new but the time and the priorities."""
        if self._usage.is_anything_held() and (self._has_held_back or self._retiring or len(self._lasting)):
            return True
        return any(
            len(each.offers) > len(each.refused) or self._slots.against(each.job).may_read("Requirements", _reads_time)
            for each in self._listings.values()
        )

    def offers(self, job: Job, submitter: str, *, by_rank_only: bool) -> Offers:
        """Best first, before any test of the submitter's slice."""
        self._has_held_back |= by_rank_only
        if by_rank_only and not self._held.holders:
            return NO_OFFERS
        attrs = self._submitter_attrs(job, submitter)
        key = (self._plan.shape(job), self._settings.preempts_by_priority and submitter, *attrs.values())
        if (key, by_rank_only) not in self._listings:
            if key not in self._held_offers:
                self._held_offers[key] = self._held.offers(job, submitter, attrs)
            held = self._held_offers[key]
            offers = held[held[:, KIND] == BY_RANK] if by_rank_only else np.concatenate([self._idle(job, attrs), held])
            self._listings[key, by_rank_only] = _Listing(job, offers)
        listing = self._listings[key, by_rank_only]
        is_open, self._refused = self._is_open, listing.refused
        if listing.refused:
            is_open = is_open.copy()
            is_open[listing.refused] = False
        offers = listing.offers.compress(is_open[listing.slots], axis=0)
        if listing.has_held and len(offers):
            offers = self._held.screen(offers, job, self._usage.submitter_attrs(submitter))
        if len(self._lasting) and not by_rank_only:
            offers = in_order(np.concatenate([offers, self._lasting_offers(job, attrs, self._lasting)]))
        return offers

    def may_reuse(self, offers: Offers, job: Job, submitter: str) -> bool:
        """Whether what is left of the latest offers serves the next job of their kind."""
        settings = self._settings
        if settings.has_stable_requirements and settings.has_stable_rank:
            return settings.caches_lists
        return settings.caches_lists and not self._held.is_stale(offers, job, self._usage.submitter_attrs(submitter))

    def _submitter_attrs(self, job: Job, submitter: str) -> Texts:
        """Nearly always no rank reads them, and one listing serves the whole cycle."""
        is_read = self._slots.against(job).may_read(self._ranks, _reads_submitter)
        return self._usage.submitter_attrs(submitter) if is_read else {}

    def _idle(self, job: Job, attrs: Texts) -> Offers:
        idle = self._plan.candidates(job, opening=True, ranked=False)
        idle = idle[self._is_open[idle.rows]].roomy().with_job_attrs(attrs)
        return offers_for(job, self._settings, lambda _: idle, IDLE, self._survey.weights[idle.rows], idle.rows)

    def _lasting_offers(self, job: Job, attrs: Texts, rows: NDArray[np.intp]) -> Offers:
        """These are judged as the plan has left them."""
        slots = self._plan.slots()[rows].against(job).with_job_attrs(attrs)
        slots, costs = consuming(slots, job, self._survey.consumed, self._usage.accountant)
        return offers_for(job, self._settings, lambda _: slots, IDLE, costs, slots.rows)

    def offer_again(self, job: Job, submitter: str, slot: int) -> Offers:
        """What a slot that has just been matched has for the next job of the kind: one offer, or none."""
        if slot >= self._first_held or not self._survey.is_lasting[slot]:
            return NO_OFFERS
        return self._lasting_offers(job, self._submitter_attrs(job, submitter), np.array([slot], np.intp))

    def machine(self, slot: int) -> Machine:
        first = self._first_held
        return self._plan.machine(self._slots[slot] if slot < first else self._held.claims[slot - first])

    def holder(self, slot: int) -> Job | None:
        return self._held.holders[slot - self._first_held] if slot >= self._first_held else None

    def take(self, job: Job, submitter: str, slot: int, cost: float) -> Match | None:
        """Make a match from the latest offers, unless Plan refuses it."""
        holder = self.holder(slot)
        if holder is None:
            name = self._slots.name_at(slot)
            if match := self._plan.place(job, name):
                self.matched.append(name)
        elif match := self._plan.place(job, self.machine(slot), evict=[holder]):
            self._usage.charge(self._usage.submitter_of(holder), -cost)
        if match is None:
            self._refused.append(slot)
        else:
            self._is_open[slot] = False
            self._winners[submitter].append(slot)
        return match


def _reads_time(found: References) -> bool:
    return found.reads_time or found.is_random


def _reads_submitter(found: References) -> bool:
    return any(name.startswith(("submitter", "submittor")) for name in found.names)
