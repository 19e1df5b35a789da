"""Finds the best slot for one job, by going through the slots in rank order."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from matchlog.events.model import Job, Machine
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.columns.slots import Rows
from matchlog.policies.matching.neighbour_clauses import NeighbourClauses
from matchlog.policies.matching.offers import Offer, OfferChecker
from matchlog.policies.matching.plan_ads import PlanAds
from matchlog.policies.matching.ranking import Ranking, ranks_for
from matchlog.policies.matching.reserved_affinity import ReservedAntiAffinity
from matchlog.policies.placement.fit import Fill, PlacementOptions
from matchlog.policies.placement.reservations import Reservations


class SlotSearch:
    """Keeps one ranking for each autocluster, for the length of a plan."""

    def __init__(self, ads: PlanAds, offers: OfferChecker, anti_affinity: ReservedAntiAffinity) -> None:
        self._ads = ads
        self._overlay = ads.overlay
        self._offers = offers
        self._anti_affinity = anti_affinity
        self._rankings: dict[tuple[Autocluster, Fill | None], Ranking] = {}
        self._neighbour_clauses: dict[Autocluster, NeighbourClauses] = {}
        self._agreed_at_opening: dict[Autocluster, np.typing.NDArray[np.bool_]] = {}

    def best_offer(self, job: Job, options: PlacementOptions, reservations: Reservations | None) -> Offer | None:
        """The offer of the best slot that takes the job, or of the one that `options` names."""
        if options.on is not None:
            if (verdict := self._known_agreement(job, options.on)) is False:
                return None
            machine = self.usable_part(job, self._overlay.machine(options.on), reservations)
            is_allowed = options.where is None or options.where(machine)
            return self._offers.offer(job, machine, requirements_hold=bool(verdict)) if is_allowed else None
        if self._offers.blocking_limits(job):
            return None
        ranking = self.ranking(job, options.fill) if options.shortlist is None else None
        names = ranking.names() if ranking else self._ranked(job, options.shortlist or (), options.fill)
        for machine in self._in_order(names, options):
            room = self.usable_part(job, machine, reservations)
            if offer := self._offers.offer(job, room, requirements_hold=True):
                if options.affords is None or options.affords((offer.share,), offer.limits):
                    return offer
            elif ranking and room is machine:  # It would refuse the autocluster's next job too.
                ranking.drop_match(machine.name)
        return None

    def ranked_machines(self, job: Job, fill: Fill | None, options: PlacementOptions) -> Iterable[Machine]:
        """The machines that accept the job, best first."""
        return self._in_order(self.ranking(job, fill).names(), options)

    def candidates(self, job: Job, opening: bool, occupied: bool, ranked: bool, rows: Rows | None = None) -> Candidates:
        """As `Plan.candidates`, among those rows or else all."""
        autocluster = self._ads.autocluster(job)
        view = self._ads.columns.opening if opening else self._ads.current()
        among = partial(Candidates._among, self._ads, job)
        rows = (self._ads.columns.empty if occupied else view).with_room(autocluster, rows)
        if occupied:
            agrees = among(self._ads.columns.empty, rows)._agree_with_room()
            agrees[~agrees] = among(view, rows[~agrees]).agree()
            found = among(view, rows[agrees])
        else:
            found = self.agreeing_at_opening(job, rows) if opening else among(view, rows)._agreeing_with_room()
        if ranked:
            found = found[np.lexsort(found._sort_keys(ranks_for(autocluster, view.layout.knobs, None))[::-1])]
        return found.against(job)

    def agreeing_at_opening(self, job: Job, rows: Rows) -> Candidates:
        """Of slots that had room when the cycle began, those whose Requirements then agreed with the job's."""
        autocluster, view = self._ads.autocluster(job), self._ads.columns.opening
        found = Candidates._among(self._ads, job, view, rows)._agreeing_with_room()
        if autocluster not in self._agreed_at_opening:
            self._agreed_at_opening[autocluster] = np.zeros(len(view.layout.names), bool)
        self._agreed_at_opening[autocluster][found.rows] = True
        return found

    def usable_part(self, job: Job, machine: Machine, reservations: Reservations | None) -> Machine:
        """The machine with only as much free as the job can use without delaying a reservation."""
        if reservations is None or not reservations.booked:
            return machine
        room = reservations.room(machine, self._overlay.state.now_ms, self._overlay.estimate_ms(job))
        if room.free_cpus > 0 and self._anti_affinity.excludes(job, machine.name, reservations):
            return replace(room, free_cpus=0)
        return room

    def forget_rankings(self) -> None:
        self._rankings.clear()

    def _known_agreement(self, job: Job, name: str) -> bool | None:
        """Whether both Requirements hold, if the result from the start of the cycle can tell. Otherwise None."""
        autocluster, layout = self._ads.autocluster(job), self._ads.columns.layout
        mask = self._agreed_at_opening.get(autocluster)
        if mask is None or name in self._overlay.changed or not mask[layout.rows[name]]:
            return None
        if not layout.neighbour_attrs:
            return True
        neighbour_ad = self._ads.current().neighbour_ad(name)
        if neighbour_ad == self._ads.columns.opening.neighbour_ad(name):
            return True
        if autocluster not in self._neighbour_clauses:
            self._neighbour_clauses[autocluster] = NeighbourClauses(layout, autocluster, self._ads.now)
        return self._neighbour_clauses[autocluster].verdict(neighbour_ad)

    def ranking(self, job: Job, fill: Fill | None) -> Ranking:
        autocluster, view = self._ads.autocluster(job), self._ads.current()
        ranking = self._rankings.get((autocluster, fill))
        if ranking is None:
            ranks = ranks_for(autocluster, view.layout.knobs, fill)
            ranking = self._rankings[autocluster, fill] = Ranking(self._ads, job, ranks)
        return ranking

    def _ranked(self, job: Job, names: Sequence[str], fill: Fill | None) -> Iterable[str]:
        """A few machines in the order of a `Ranking`, by the plain evaluator."""
        if len(names) < 2:
            return names
        layout = self._ads.columns.layout
        ranks = ranks_for(self._ads.autocluster(job), layout.knobs, fill)
        for rank in ranks:
            layout.register(rank.expression)

        def key(name: str) -> list[float]:
            pair, machine = self._ads.pair(job, name), self._overlay.machine(name)
            values = (-rank.of(pair) for rank in ranks)
            return [*values, machine.free_cpus, float(machine.free("memory")), layout.rows[name]]

        return sorted(names, key=key)

    def _in_order(self, names: Iterable[str], options: PlacementOptions) -> Iterable[Machine]:
        machines: Iterable[Machine] = map(self._overlay.machine, names)
        if options.where is not None:
            machines = filter(options.where, machines)
        return machines if options.rank is None else sorted(machines, key=options.rank, reverse=True)
