"""The match list: the slots that one request could have, in the order of HTCondor's three ranks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from matchlog.events.model import Job
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.matching.candidates import Candidates

#: A row for each slot that matches a request. The columns are the three ranks, negated so that the best sorts first,
#: then the kind of match, its slot weight, and the slot's number in the `SlotList`.
Offers = NDArray[np.float64]
PRE, RANK, POST, KIND, COST, SLOT = range(6)
#: The kinds of match, best first: an idle slot, preemption by rank, and preemption by priority.
IDLE, BY_RANK, BY_PRIORITY = 0.0, 1.0, 2.0

NO_OFFERS: Offers = np.empty((0, SLOT + 1))


def in_order(offers: Offers, *tie_breaks: NDArray[Any]) -> Offers:
    """The offers sorted best first. Slots that tie keep their order."""
    if len(offers) < 2:
        return offers
    ranks = offers.T[: KIND + 1]
    keys = [*ranks[(ranks != ranks[:, :1]).any(axis=1)], *tie_breaks]
    return offers.take(np.lexsort(keys[::-1]), axis=0) if keys else offers


class Slice:
    """One turn's slice of the pie. HTCondor lets a submitter who has used none of it have any one slot."""

    __slots__ = ("idle_limit", "left", "limit", "used", "used_idle")

    def __init__(self, limit: float, idle_limit: float, left: float) -> None:
        self.limit, self.idle_limit = limit, idle_limit
        #: What is left of the whole pie.
        self.left = left
        self.used = self.used_idle = 0.0

    def spend(self, cost: float, *, is_idle: bool) -> None:
        self.used += cost
        self.used_idle += cost * is_idle
        self.left -= cost

    def fits(self, cost: Any) -> Any:
        """Whether the slice has room for a cost, or for each of an array of costs."""
        return (self.used + cost <= self.limit) | (self.used <= 0 < self.limit)

    def fits_idle(self, cost: Any) -> Any:
        return (self.used_idle + cost <= self.idle_limit) | (self.used_idle <= 0 < self.idle_limit)


class MatchList:
    """HTCondor reuses the list for the next job of the autocluster. A slot that is skipped does not come back."""

    def __init__(self, offers: Offers, pie_slice: Slice) -> None:
        self.offers = offers
        if len(offers) and not (pie_slice.fits(most := float(offers[:, COST].max())) and pie_slice.fits_idle(most)):
            kinds, costs = offers[:, KIND], offers[:, COST]
            fits = np.where(kinds == IDLE, pie_slice.fits_idle(costs), (kinds == BY_RANK) | pie_slice.fits(costs))
            self.offers = offers[fits]
        #: Whether any slot was skipped because the slice was too small.
        self.is_limited = len(self.offers) < len(offers)
        self._pie_slice = pie_slice
        self._is_fresh = True

    def draw(self, reorder: Callable[[Offers], list[int]] | None = None) -> Iterator[list[float]]:
        """Offers for one job, each of which leaves the list. `reorder` gives the indexes to try, in their order."""
        # A preemption by rank need not fit the slice when the list is made, but must when it comes from the cache.
        is_fresh, self._is_fresh = self._is_fresh, False
        if reorder is not None:
            offers, left = self.offers, np.ones(len(self.offers), bool)
            for index in reorder(offers):
                left[index], offer = False, offers[index].tolist()
                if is_fresh or self._fits(offer[KIND], offer[COST]):
                    self.offers = offers[left]
                    yield offer
                else:
                    self.is_limited = True
            self.offers = offers[left]
            return
        while len(offers := self.offers):
            offer = offers[0].tolist()
            if is_fresh or self._fits(offer[KIND], offer[COST]):
                self.offers = offers[1:]
                yield offer
            else:
                fits = self._fits(offers[:, KIND], offers[:, COST])
                self.offers, self.is_limited = offers[fits.argmax() :] if fits.any() else NO_OFFERS, True

    def _fits(self, kind: Any, cost: Any) -> Any:
        return self._pie_slice.fits_idle(cost) | ((kind != IDLE) & self._pie_slice.fits(cost))

    def put_back(self, offer: Offers) -> None:
        """Reinsert a slot as HTCondor does. Its comparison is reversed, so the slot goes behind those it outranks."""
        outranks = np.zeros(len(self.offers), bool)
        for column in (KIND, POST, RANK, PRE):
            others = self.offers[:, column]
            outranks = (offer[column] < others) | ((offer[column] == others) & outranks)
        self.offers = np.insert(self.offers, len(outranks) if outranks.all() else outranks.argmin(), offer, axis=0)


_LOWEST = float(np.finfo(np.float32).min)


def knob_rank(slots: Candidates, expression: str) -> NDArray[np.float64]:
    """The negotiator keeps its own ranks in 32 bits, and puts last whatever is not a number."""
    if not expression:
        return np.zeros(len(slots))
    with np.errstate(over="ignore"):
        ranks = slots.numbers(expression).astype(np.float32).astype(np.float64)
    ranks[ranks != ranks] = _LOWEST
    return -ranks


def offers_for(
    job: Job,
    settings: NegotiatorKnobs,
    slots_for: Callable[[str], Candidates],
    kinds: ArrayLike,
    costs: ArrayLike,
    ids: NDArray[np.intp],
) -> Offers:
    """The offers of the slots `ids`, unsorted. `slots_for(expression)` gives them with the attributes it reads."""
    offers = np.zeros((len(ids), SLOT + 1))
    offers[:, KIND], offers[:, COST], offers[:, SLOT] = kinds, costs, ids
    if len(ids):
        for column, expression in ((PRE, settings.pre_job_rank), (POST, settings.post_job_rank)):
            offers[:, column] = knob_rank(slots_for(expression), expression)
        if job.attrs.get("rank", "0.0") != "0.0":
            ranks = slots_for("TARGET.Rank").numbers("MY.Rank", "job")
            offers[:, RANK] = np.where(ranks == ranks, -ranks, 0.0)
        if "near" in job.attrs:
            # HTCondor has no such rank. It comes first, as it does in Plan, by lifting a slot past every 32-bit rank.
            is_near = slots_for("TARGET.NearRank").truth("MY.NearRank", "job")
            places = np.unique(offers[is_near, PRE], return_inverse=True)[1]
            offers[is_near, PRE] = 2 * _LOWEST * (len(ids) - places)
    return offers
