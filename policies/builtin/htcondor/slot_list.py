"""The slots of one negotiation cycle: the ads as the cycle found them, less the slots that it has matched.

A slot with a consumption policy, or a grid site, is *reusable*: it stays in the list after a match.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from random import Random

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.analysis import References
from matchlog.classad.config.versions import Change
from matchlog.events.model import Job, Machine, Match
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.consumption import consumption_costs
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
from matchlog.policies.builtin.htcondor.preemption import PreemptibleSlots
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.builtin.htcondor.slot_weights import SlotWeights
from matchlog.policies.matching.columns.slots import Rows
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.plan import Plan, working_copy_of

_RANKS_LOWER = "MY.Rank < MY.CurrentRank"


class _CachedOffers:
    """Sorted offers from the slots that are not reusable, and those of the slots that Plan refused."""

    def __init__(self, offers: Offers) -> None:
        self.offers = offers
        self.slots = self.offers[:, SLOT].astype(np.intp)
        self.has_claimed = bool((offers[:, KIND] != IDLE).any())
        self.refused: list[int] = []


class SlotList:
    """Slots are numbered: first each machine's free part, by the machine's index, and then the claimed slots."""

    def __init__(
        self,
        plan: Plan,
        slot_weights: SlotWeights,
        usage: Usage,
        settings: NegotiatorKnobs,
        ties: Random | None,
        *,
        is_first_cycle: bool,
    ) -> None:
        self._plan = plan
        self._matcher = working_copy_of(plan).matcher()
        self._is_first_cycle = is_first_cycle
        self._slot_weights = slot_weights
        self._usage = usage
        self._settings = settings
        self._slots = slot_weights.slots
        self._first_claimed = len(slot_weights.slots)
        #: Stands in for the collector's hash order, which decides between equal slots. Without it they go by name.
        self._hashes = np.random.default_rng(ties.getrandbits(64)).random(self._first_claimed) if ties else None
        claims = slot_weights.preemptible(settings).claims()
        is_retiring = claims.truth("MY.RetirementTimeRemaining > 0")
        self._claimed = PreemptibleSlots(claims[~is_retiring], self._first_claimed, usage, settings, is_first_cycle)
        self._retiring = claims[is_retiring]
        self._is_open = np.concatenate(
            [slot_weights.is_idle & ~slot_weights.is_reusable, np.ones(len(self._claimed.holders), bool)]
        )
        self._idle_rows = np.flatnonzero(self._is_open[: self._first_claimed])
        self._reusable = np.flatnonzero(slot_weights.is_idle & slot_weights.is_reusable)
        self._ranks = f"{{Rank, {settings.pre_job_rank or 0}, {settings.post_job_rank or 0}}}"
        self._ranks_and_requirements = f"{{{self._ranks}, Requirements}}"
        #: By `_rank_key`: the offers of all the idle slots, whether or not they match.
        self._rankings: dict[Hashable, _CachedOffers] = {}
        self._claimed_offers: dict[Hashable, Offers] = {}
        self._cached_offers: dict[Hashable, _CachedOffers] = {}
        #: For each shape that has come up: its first job, and the unmatched idle slots that then matched it.
        self._matching: dict[Hashable, tuple[Job, Rows]] = {}
        self._accepting: dict[Hashable, bytes] = {}
        self._refused: list[int] = []
        self._has_hit_slice = False
        #: The machines whose free part it has matched.
        self.matched: list[str] = []
        self._slots_by_submitter: dict[str, list[int]] = defaultdict(list)

    def is_empty(self) -> bool:
        return not (len(self._reusable) or self._is_open.any())

    @property
    def least_retirement(self) -> float:
        """The least retirement time, in seconds, that any slot has left. Such slots cannot be preempted yet."""
        return float(self._retiring.numbers("MY.RetirementTimeRemaining").min()) if self._retiring else math.inf

    def retiring_victims(self, job: Job, submitter: str) -> list[Job]:
        """The jobs that this one could have preempted, but for their retirement time."""
        retiring = PreemptibleSlots(self._retiring, 0, self._usage, self._settings, self._is_first_cycle)
        return retiring.preemptible_by(job, submitter)

    def is_on_offer(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(self._is_open[rows] | self._slot_weights.is_reusable[rows])

    def went_to_others(self, rows: Rows, submitter: str) -> bool:
        """Whether it has matched anyone else to one of those machines."""
        return any(
            np.isin(slots, rows, kind="table").any()
            for name, slots in self._slots_by_submitter.items()
            if name != submitter
        )

    def may_change_with_time(self) -> bool:
        """Whether a later negotiation could match something, with nothing new but the time and the priorities."""
        if self._usage.is_anything_held() and (self._has_hit_slice or self._retiring or len(self._reusable)):
            return True
        return any(len(each.offers) > len(each.refused) for each in self._cached_offers.values()) or any(
            self._matcher.ads.may_read(job, "Requirements", _reads_time) for job, _ in self._matching.values()
        )

    def offers(self, job: Job, submitter: str, *, by_rank_only: bool) -> Offers:
        """The slots that match the job, best first, before any test of the submitter's slice."""
        self._has_hit_slice |= by_rank_only
        if by_rank_only and not self._claimed.holders:
            return NO_OFFERS
        shape = self._plan.shape(job)
        if shape not in self._matching:
            self._matching[shape] = job, self._matching_rows(job)
        rows = self._matching[shape][1]
        if not (len(rows) or self._claimed.holders or len(self._reusable)):  # As for most shapes of a backlog.
            return NO_OFFERS
        attrs = self._submitter_attrs(job, submitter)
        key = (shape, self._settings.preempts_by_priority and submitter, *attrs.values())
        if (key, by_rank_only) not in self._cached_offers:
            if key not in self._claimed_offers:
                self._claimed_offers[key] = self._claimed.offers(job, submitter, attrs)
            claimed = self._claimed_offers[key]
            if by_rank_only:
                offers = in_order(claimed[claimed[:, KIND] == BY_RANK])
            else:
                offers = self._idle(job, attrs, rows[self._is_open[rows]])
                offers = in_order(np.concatenate([offers, claimed])) if len(claimed) else offers
            self._cached_offers[key, by_rank_only] = _CachedOffers(offers)
        cached = self._cached_offers[key, by_rank_only]
        is_open, self._refused = self._is_open, cached.refused
        if cached.refused:
            is_open = is_open.copy()
            is_open[cached.refused] = False
        offers = cached.offers.compress(is_open[cached.slots], axis=0)
        if cached.has_claimed and len(offers):
            offers = self._claimed.apply_knobs(offers, job, self._usage.submitter_attrs(submitter))
        if len(self._reusable) and not by_rank_only:
            offers = in_order(np.concatenate([offers, self._reusable_offers(job, attrs, self._reusable)]))
        return offers

    def may_reuse(self, offers: Offers, job: Job, submitter: str) -> bool:
        """Whether what is left of the latest offers serves the next job of their autocluster."""
        settings = self._settings
        if settings.has_stable_requirements and settings.has_stable_rank:
            return settings.caches_lists
        return settings.caches_lists and not self._claimed.is_stale(offers, job, self._usage.submitter_attrs(submitter))

    def _matching_rows(self, job: Job) -> Rows:
        matcher, self._idle_rows = self._matcher, self._idle_rows[self._is_open[self._idle_rows]]
        rows = matcher.ads.columns.opening.with_room(matcher.ads.autocluster(job), self._idle_rows)
        return matcher.search.agreeing_at_opening(job, rows)._with_uncommon_room().rows if len(rows) else rows

    def _submitter_attrs(self, job: Job, submitter: str) -> Texts:
        """The `Submitter*` attributes if a rank reads them. Usually none does, and then offers can be cached."""
        is_read = self._matcher.ads.may_read(job, self._ranks_and_requirements, _reads_submitter)
        return self._usage.submitter_attrs(submitter) if is_read else {}

    def _idle(self, job: Job, attrs: Texts, rows: Rows) -> Offers:
        """The sorted offers of those idle slots."""
        if not len(rows):
            return NO_OFFERS
        if (key := self._rank_key(job, attrs)) is None:
            return self._ranked(job, attrs, rows)
        if key not in self._rankings:
            self._rankings[key] = _CachedOffers(self._ranked(job, attrs, self._idle_rows))
        ranking, matches = self._rankings[key], np.zeros(self._first_claimed, bool)
        matches[rows] = True
        return ranking.offers.compress(matches[ranking.slots], axis=0)

    def _rank_key(self, job: Job, attrs: Texts) -> Hashable:
        """A key that is equal for jobs that put the slots in the same order. None if that cannot be told."""
        names = self._matcher.ads.names_read(job, self._ranks)
        if names is None or "near" in job.attrs:
            return None
        return names, *map((job.attrs | self._matcher.ads.autocluster(job).ad | attrs).get, names)

    def _ranked(self, job: Job, attrs: Texts, rows: Rows) -> Offers:
        if self._hashes is not None:
            rows = rows[self._hashes[rows].argsort()]
        idle = self._slots[rows].against(job).with_job_attrs(attrs)
        return in_order(offers_for(job, self._settings, lambda _: idle, IDLE, self._slot_weights.weights[rows], rows))

    def _reusable_offers(self, job: Job, attrs: Texts, rows: Rows) -> Offers:
        """The offers of reusable slots, from what this cycle's matches have left of them."""
        slots = self._plan.slots()[rows].against(job).with_job_attrs(attrs)
        slots, costs = consumption_costs(slots, job, self._slot_weights.consumed, self._usage.accountant)
        return offers_for(job, self._settings, lambda _: slots, IDLE, costs, slots.rows)

    def offer_again(self, job: Job, submitter: str, slot: int) -> Offers:
        """What a slot that has just been matched has for the next job of the autocluster: one offer, or none."""
        if slot >= self._first_claimed or not self._slot_weights.is_reusable[slot]:
            return NO_OFFERS
        return self._reusable_offers(job, self._submitter_attrs(job, submitter), np.array([slot], np.intp))

    def machine(self, slot: int) -> Machine:
        first = self._first_claimed
        return self._plan.machine(self._slots[slot] if slot < first else self._claimed.claims[slot - first])

    def holder(self, slot: int) -> Job | None:
        return self._claimed.holders[slot - self._first_claimed] if slot >= self._first_claimed else None

    def take(self, job: Job, submitter: str, slot: int, cost: float) -> Match | None:
        """Match the job to the slot, unless Plan refuses it."""
        holder = self.holder(slot)
        if holder is None:
            name = self._slots.name_at(slot)
            if match := self._plan.place(job, name):
                self.matched.append(name)
        else:
            match = self._plan.place(job, self.machine(slot), evict=[holder])
            if match and not self._settings.version.has(Change.VICTIMS_KEEP_USAGE):
                self._usage.charge(self._usage.submitter_of(holder), -cost)
        if match is not None:
            self._is_open[slot] = False
            self._slots_by_submitter[submitter].append(slot)
        return match

    def refuse(self, slot: int) -> None:
        """Leave the slot out of later offers to the latest autocluster."""
        self._refused.append(slot)

    def accepting(self, job: Job) -> bytes:
        """For each slot, whether the schedd finds that the two match, and that it ranks the job as high as its own."""
        shape = self._plan.shape(job)
        if shape not in self._accepting:
            idle, claimed = self._plan.candidates(job, opening=True, ranked=False), self._claimed.claims.against(job)
            accepts = np.zeros(len(self._is_open), bool)
            accepts[idle.rows] = ~idle.truth(_RANKS_LOWER)
            accepts[self._first_claimed :] = claimed.agree() & ~claimed.truth(_RANKS_LOWER)
            self._accepting[shape] = accepts.tobytes()
        return self._accepting[shape]


def _reads_time(found: References) -> bool:
    return found.reads_time or found.is_random


def _reads_submitter(found: References) -> bool:
    return any(name.startswith(("submitter", "submittor")) for name in found.names)
