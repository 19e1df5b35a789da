"""The claimed slots that a job could preempt: by the slot's own Rank, or by PREEMPTION_REQUIREMENTS."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.analysis import References
from matchlog.classad.config.versions import Change
from matchlog.classad.values import literal
from matchlog.events.model import Job
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.builtin.htcondor.matchlist import (
    BY_PRIORITY,
    BY_RANK,
    IDLE,
    KIND,
    NO_OFFERS,
    SLOT,
    Offers,
    in_order,
    knob_rank,
    offers_for,
)
from matchlog.policies.builtin.htcondor.settings import NegotiatorKnobs
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES
from matchlog.policies.matching.candidates import Claims
from matchlog.policies.matching.job_ad import Texts

#: What the negotiator adds to a claimed slot's ad starts with one of these.
_REMOTE = ("remoteuserprio", "remoteuserfloor", "remoteuserresources", "remotegroup")


class PreemptibleSlots:
    """Claimed slots that could be preempted. In the `SlotList` they are numbered from `first`, after the machines."""

    def __init__(
        self, claims: Claims, first: int, usage: Usage, settings: NegotiatorKnobs, is_first_cycle: bool
    ) -> None:
        self.claims = claims
        self.holders = claims.holders
        holdings = [usage.accountant.holdings[job.id] for job in self.holders]
        self.weights = np.array([holding.weight / holding.shares for holding in holdings])
        self._numbers = {name: index for index, name in enumerate(sorted({each.submitter for each in holdings}))}
        self._submitters = np.array([self._numbers[holding.submitter] for holding in holdings], np.intp)
        self._last_ranks = np.zeros(len(claims))
        self._first = first
        self._is_first_cycle = is_first_cycle
        self._usage = usage
        self._settings = settings

    @cached_property
    def _annotated(self) -> Claims:
        attrs = [self._remote_attrs(name, index) for name, index in self._numbers.items()]
        return self.claims.with_slot_attrs([attrs[index] for index in self._submitters.tolist()])

    def _remote_attrs(self, submitter: str, index: int) -> Texts:
        """The `Remote*` attributes, with the negotiator's own departures from them."""
        attrs = self._usage.remote_attrs(submitter)
        # It keeps this priority in 32 bits.
        attrs["remoteuserprio"] = repr(float(np.float32(min(self._usage.standing(submitter).priority, 3e38))))
        attrs.pop("remotenegotiatinggroup", None)  # This comes from the startd's ad, which must not be overwritten.
        if not self._settings.version.has(Change.REMOTE_USER_FLOOR):
            del attrs["remoteuserfloor"]
        if self._is_first_cycle:  # It adds a group's attributes only once an earlier cycle has computed the quotas.
            attrs = {name: text for name, text in attrs.items() if not name.startswith("remotegroup")}
        # Usage changes with every match. Slots read it from the job's ad, so that their own ads can be built once.
        attrs["holderindex"] = str(index)
        attrs["remoteuserresourcesinuse"] = "TARGET.UsageOfHolders[MY.HolderIndex]"
        if "remotegroupresourcesinuse" in attrs:
            attrs["remotegroupresourcesinuse"] = "TARGET.UsageOfGroups[MY.HolderIndex]"
        return attrs

    def _usage_lists(self) -> Texts:
        """The lists in the job's ad that `_remote_attrs` refers to."""
        usage = self._usage
        return {
            "usageofholders": literal([usage.by_submitter[name] for name in self._numbers]),
            "usageofgroups": literal([usage.by_group[usage.group_of(name)] for name in self._numbers]),
        }

    def preemptible_by(self, job: Job, submitter: str) -> list[Job]:
        """The holders that the job could preempt, by rank or by PREEMPTION_REQUIREMENTS."""
        attrs = self._usage.submitter_attrs(submitter)
        offers = self.offers(job, submitter, attrs)
        return [self.holders[at] for at in self._which(self.apply_knobs(offers, job, attrs))] if len(offers) else []

    def _ads_for(self, expression: str, job: Job, attrs: Texts, which: NDArray[np.intp]) -> Claims:
        """The slots, with `Remote*` attributes only if the expression reads them. The plain ads are cached."""
        claims = self.claims[which].against(job)
        if claims.may_read(expression or "0", _needs_annotation):
            claims, attrs = self._annotated[which].against(job), attrs | self._usage_lists()
        return claims.with_job_attrs(attrs) if attrs else claims

    def offers(self, job: Job, submitter: str, attrs: Texts) -> Offers:
        """The slots that the job may take if PREEMPTION_REQUIREMENTS allows, unsorted."""
        if not self.holders:
            return NO_OFFERS
        which = np.arange(len(self.claims))
        by_rank = self._ads_for("MY.Rank", job, attrs, which).truth("MY.Rank > MY.CurrentRank")
        allowed = by_rank.copy()
        if self._settings.preempts_by_priority:
            is_not_outranked = self._ads_for("MY.Rank", job, attrs, which).truth("MY.Rank >= MY.CurrentRank")
            allowed |= is_not_outranked & (self._submitters != self._numbers.get(submitter, -1))
        if not allowed.any():
            return NO_OFFERS
        allowed &= self.claims.free("cpus") >= job.cpus
        for name in job.resources.keys() - COMMON_RESOURCES:  # Requirements no longer test these.
            allowed[allowed] = [slot.capacity(name) >= job.resources[name] for slot in self.claims[allowed]]
        allowed[allowed] = self._ads_for("MY.Requirements", job, attrs, which[allowed]).agree()
        which = which[allowed]
        return offers_for(
            job,
            self._settings,
            lambda expression: self._ads_for(expression, job, attrs, which),
            np.where(by_rank[allowed], BY_RANK, BY_PRIORITY),
            self.weights[which],
            which + self._first,
        )

    def apply_knobs(self, offers: Offers, job: Job, attrs: Texts) -> Offers:
        """Apply PREEMPTION_REQUIREMENTS and PREEMPTION_RANK to sorted offers. Both may read the current usage."""
        settings = self._settings
        if settings.preempts_by_priority and (by_priority := offers[:, KIND] == BY_PRIORITY).any():
            is_kept = ~by_priority
            is_kept[by_priority] = self._allows(offers[by_priority], job, attrs)
            offers = offers[is_kept]
        is_held = offers[:, KIND] != IDLE
        held = offers[is_held]
        if not settings.has_stable_rank or (held[1:, : KIND + 1] == held[:-1, : KIND + 1]).all(axis=1).any():
            ranks = self._last_ranks[self._which(held)] = self._ranks(held, job, attrs)
            offers[is_held] = in_order(held, ranks)
        return offers

    def is_stale(self, offers: Offers, job: Job, attrs: Texts) -> bool:
        """Whether to rebuild a cached list. If a `_STABLE` knob is false, HTCondor tests its first slot again."""
        settings, head = self._settings, offers[:1]
        if not len(head):
            return not settings.has_stable_requirements
        if not settings.has_stable_requirements and head[0, KIND] == BY_PRIORITY and not self._allows(head, job, attrs):
            return True
        if settings.has_stable_rank or head[0, KIND] == IDLE:
            return False
        return bool(self._ranks(head, job, attrs) != self._last_ranks[self._which(head)])

    def _allows(self, offers: Offers, job: Job, attrs: Texts) -> NDArray[np.bool_]:
        expression = self._settings.preemption_requirements
        return self._ads_for(expression, job, attrs, self._which(offers)).truth(expression)

    def _ranks(self, offers: Offers, job: Job, attrs: Texts) -> NDArray[np.float64]:
        expression = self._settings.preemption_rank
        return knob_rank(self._ads_for(expression, job, attrs, self._which(offers)), expression)

    def _which(self, offers: Offers) -> NDArray[np.intp]:
        return offers[:, SLOT].astype(np.intp) - self._first


def _needs_annotation(found: References) -> bool:
    # random() depends on the row's number, and only the annotated copy numbers its rows the same after a restart.
    return found.is_random or any(name.startswith(_REMOTE) for name in found.names)
