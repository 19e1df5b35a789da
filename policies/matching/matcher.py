"""Makes the match for a job: on one slot, in place of other jobs, as a gang, or spread over machines."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from matchlog.events.model import Job, Machine, Match, Share, tally
from matchlog.policies.history import History
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.gangs import SearchLimitReached, largest_first, merge_shares, place_members
from matchlog.policies.matching.job_ad import member_of
from matchlog.policies.matching.offers import Offer, OfferChecker
from matchlog.policies.matching.plan_ads import PlanAds
from matchlog.policies.matching.reserved_affinity import ReservedAntiAffinity
from matchlog.policies.matching.slot_search import SlotSearch
from matchlog.policies.placement import fit
from matchlog.policies.placement.fit import PlacementOptions
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.reservations import Reservations


class Matcher:
    """One plan's matching by expressions. It proposes matches, and the plan records them."""

    def __init__(self, history: History, overlay: PoolOverlay) -> None:
        self.overlay = overlay
        self.ads = PlanAds(history, overlay)
        self.offers = OfferChecker(self.ads)
        self.anti_affinity = ReservedAntiAffinity(self.ads)
        self.search = SlotSearch(self.ads, self.offers, self.anti_affinity)
        #: The ids of the gangs whose search for a placement was cut short.
        self.gangs_at_search_limit: set[str] = set()

    def slots(self, opening: bool) -> Candidates:
        """Every slot, against no job."""
        view = self.ads.columns.opening if opening else self.ads.current()
        return Candidates(self.ads, view, np.arange(len(view.layout.names)), None, {})

    def match(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        """The match that the plan would make now. It is not recorded."""
        if job.members:
            return None if options.victims else self._match_gang(job, options, reservations)
        find_offer = self._offer_after_eviction if options.victims else self.search.best_offer
        offer = find_offer(job, options, reservations)
        if offer is not None and options.within is not None:
            offer = self._offer_of_claim(offer, options.within)
        if offer is not None:
            return Match(job.id, job.attempt + 1, (offer.share,), options.victims, offer.limits, offer.attrs)
        return self._match_spread(job, options, reservations) if job.spread and not options.victims else None

    def _offer_of_claim(self, offer: Offer, claim: Share) -> Offer | None:
        """The offer widened to the whole claim, if the job fits in the claim and all of that is free."""
        needs, machine = offer.asked, self.overlay.machine(claim.machine)
        fits = needs.cpus <= claim.cpus and all(
            n <= claim.resources.get(name, 0) for name, n in needs.resources.items()
        )
        return replace(offer, share=claim) if fits and machine.has_room(claim.cpus, claim.resources) else None

    def _offer_after_eviction(
        self, job: Job, options: PlacementOptions, reservations: Reservations | None
    ) -> Offer | None:
        assert options.on is not None, "Plan.place names the victims' machine"
        if options.where is not None and not options.where(self.overlay.machine(options.on)):
            return None
        lookup = self.ads.without(lambda holder: holder.id in options.victims)
        machine = self.search.usable_part(job, self.overlay.machine(options.on), reservations)
        for victim in options.victims:
            machine = machine.taking(self.overlay.state.holders[options.on][victim], -1)
        self.ads.autocluster(job)  # Registers the names that the job reads, before the slot's ad is built.
        is_local = all(len(self.overlay.state.jobs[victim].shares) == 1 for victim in options.victims)
        neighbour_ad = self.ads.current().neighbour_ad_if(options.on, lookup) if is_local else None
        return self.offers.offer(job, machine, lookup=lookup, neighbour_ad=neighbour_ad)

    def _match_gang(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        """Place the members on the overlay, so that each sees those before it, and then take them off again."""
        members, limits_before = largest_first(job), self.offers.limits_used
        if self.offers.blocking_limits(job):
            return None
        trial = _OverlayTrial(self, len(members), options, reservations)
        try:
            is_placed = place_members(
                [member for _, member in members], trial, lambda: trial.exceeded_cap or self.ads.members_interact(job)
            )
        except SearchLimitReached:
            self.gangs_at_search_limit.add(job.id)
            is_placed = False
        finally:
            offers, limits = [offer for _, offer in trial.taken], tally(self.offers.limits_used, limits_before, -1)
            while trial.taken:
                trial.put_back()
        if not is_placed:
            return None
        by_index = {index: offer for (index, _), offer in zip(members, offers, strict=True)}
        shares = merge_shares((index, offer.share) for index, offer in by_index.items())
        return Match(job.id, job.attempt + 1, shares, (), limits, by_index[0].attrs)

    def _match_spread(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Match | None:
        part = member_of(job, 1, {})
        if options.on is not None or self.offers.blocking_limits(part):
            return None
        machines = [
            self.search.usable_part(job, machine, reservations)
            for machine in self.search.ranked_machines(part, None, options)
        ]
        shares = fit.spread(job, machines)
        if shares is None:
            return None
        offer = self.offers.offer(part, self.overlay.machine(shares[0].machine), requirements_hold=True)
        return None if offer is None else Match(job.id, job.attempt + 1, shares, (), offer.limits, offer.attrs)


class _OverlayTrial:
    """Places a gang's members on the plan's overlay, where expressions see them."""

    def __init__(
        self, matcher: Matcher, size: int, options: PlacementOptions, reservations: Reservations | None
    ) -> None:
        self._matcher = matcher
        self._size = size
        self._options = options
        self._reservations = reservations
        self.taken: list[tuple[Job, Offer]] = []
        #: Whether all the members once fitted, but their total weight exceeded a cap.
        self.exceeded_cap = False

    def machines(self, member: Job) -> Sequence[Machine]:
        search, options = self._matcher.search, self._options
        ranked = search.ranked_machines(member, options.fill, options)
        return [
            search.usable_part(member, each, self._reservations) for each in ranked if options.on in (None, each.name)
        ]

    def take(self, member: Job, machine: str | None = None) -> bool:
        matcher, options = self._matcher, self._options
        offer = matcher.search.best_offer(
            member, replace(options, on=machine) if machine else options, self._reservations
        )
        if offer is None or (len(self.taken) + 1 == self._size and not self._affords(offer)):
            return False
        self.taken.append((member, offer))
        matcher.overlay.step(member, offer.share, 1)
        matcher.offers.count_limits(offer.limits)
        return True

    def _affords(self, last: Offer) -> bool:
        affords = self._options.affords
        if affords is None or affords([*(offer.share for _, offer in self.taken), last.share], {}):
            return True
        self.exceeded_cap = True
        return False

    def put_back(self) -> None:
        matcher, (member, offer) = self._matcher, self.taken.pop()
        matcher.overlay.step(member, offer.share, -1)
        if offer.limits:
            matcher.offers.count_limits(offer.limits, -1)
            matcher.search.forget_rankings()  # They may have dropped slots over limits that are now free again.
