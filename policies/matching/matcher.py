"""Finds one plan's matches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from matchlog.classad.analysis import References
from matchlog.events.ads.convert import has_consumption_policy
from matchlog.events.model import Job, Machine, Match, Share, tally
from matchlog.policies.history import History
from matchlog.policies.matching.affinity import Affinity
from matchlog.policies.matching.autoclusters import Shape
from matchlog.policies.matching.cache import PoolViews
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.columns import Rows, View
from matchlog.policies.matching.concurrency_limits import exceeded
from matchlog.policies.matching.gangs import SearchLimit, largest_first, merge_shares, place_members
from matchlog.policies.matching.job_ad import Texts, job_ad, member_of
from matchlog.policies.matching.layout import safe_references
from matchlog.policies.matching.neighbours import Look
from matchlog.policies.matching.pair import Amounts, Pair
from matchlog.policies.matching.partitionable import Divided
from matchlog.policies.matching.ranking import Ranking, ranks_for
from matchlog.policies.matching.reserved_affinity import Aversions
from matchlog.policies.matching.rounding import Rounding
from matchlog.policies.matching.slot_ad import Holders, claim_ad
from matchlog.policies.placement import fit
from matchlog.policies.placement.fit import Choice, Fill
from matchlog.policies.placement.overlay import Board
from matchlog.policies.placement.reservations import Calendar


class Offer(NamedTuple):
    """The terms on which one slot would take a job."""

    share: Share
    limits: dict[str, int]
    attrs: Texts
    #: What the job needs there, which the startd may have rounded up.
    asked: Share


class Matching:
    def __init__(self, history: History, board: Board) -> None:
        state = board.state
        if PoolViews not in history._caches:
            history._caches[PoolViews] = PoolViews(state)
        self.views: PoolViews = history._caches[PoolViews]
        self.views.begin_cycle()
        self.board = board
        self.limits_used = state.limits_used
        self.now = state.now_ms / 1000
        self.aversions = Aversions(self)
        self._rounding = Rounding(state.knobs)
        #: The gangs for which a search has reached its limit.
        self.unsettled: set[str] = set()
        self._rankings: dict[tuple[Shape, Fill | None], Ranking] = {}
        self._affinities: dict[Shape, Affinity] = {}
        self._latest_ad: tuple[Job, Texts] | None = None
        self._accepted_at_opening: dict[Shape, np.typing.NDArray[np.bool_]] = {}

    def shape(self, job: Job) -> Shape:
        return self.views.shapes.of(job)

    def whole_ad(self, job: Job) -> Texts:
        """For a policy's own expressions, which may read what no shape holds."""
        if self._latest_ad is None or self._latest_ad[0] is not job:
            self.shape(job)  # It may read names that the slots' ads have yet to carry.
            self._latest_ad = (job, job_ad(job))
        return self._latest_ad[1]

    def current(self) -> View:
        return self.views.follow(self.board)

    @cached_property
    def divided(self) -> Divided:
        return Divided(self.board.state)

    def seed(self, job: Job | None) -> int:
        state = self.board.state
        return hash((state.policy.seed if state.policy else 0, state.position, job.position if job else 0)) & 0xFFFFFFFF

    def among(self, job: Job, view: View, rows: Rows) -> Candidates:
        return Candidates(self, view, rows, job, self.shape(job).ad)

    def slots(self, opening: bool) -> Candidates:
        view = self.views.opening if opening else self.current()
        return Candidates(self, view, np.arange(len(view.layout.names)), None, {})

    def accepting(self, job: Job, view: View, rows: Rows | None = None) -> Candidates:
        """The slots that have room for the job, by the common resources, and whose Requirements agree with its own."""
        return self.among(job, view, view.with_room(self.shape(job), rows))._accepted()

    def candidates(self, job: Job, opening: bool, occupied: bool, ranked: bool) -> Candidates:
        shape = self.shape(job)
        view = self.views.opening if opening else self.current()
        found = self.among(job, view, (self.views.empty if occupied else view).with_room(shape))._accepted()
        if opening:
            mask = self._accepted_at_opening.setdefault(shape, np.zeros(len(view.layout.names), bool))
            mask[found.rows] = True
        if ranked:
            found = found[np.lexsort(found._sort_keys(ranks_for(shape, view.layout.knobs, None))[::-1])]
        return found.against(job)

    def pair(self, job: Job, name: str, look: Look | None = None, fed: Texts | None = None) -> Pair:
        """The job against a machine as the plan has left it, or as `look` shows it."""
        shape, layout = self.shape(job), self.views.layout  # The shape first, since it may read new names.
        slot = self.current().ad(name) if look is None else layout.ad(name, look, fed)
        return Pair(shape.ad, slot, self.now, (self.seed(job) << 32) + layout.rows[name])

    def whole_pair(self, expression: str, job: Job | None, name: str, holder: Job | None) -> Pair:
        """For a policy's own expression, which may read what no shape holds."""
        self.views.layout.notice(safe_references(expression).names)
        ad = {} if job is None else self.whole_ad(job)
        view = self.current()
        if holder is None:
            slot = view.ad(name)
        else:
            share = next(share for each, share in self.board.holders(name) if each.id == holder.id)
            slot = claim_ad(self.board.machine(name), holder, share) | view.fed(name)
        seed = (self.seed(job) << 32) + view.layout.rows[name]
        return Pair(ad, slot, self.now, seed)

    def offer(
        self,
        job: Job,
        machine: Machine,
        *,
        vouched: bool = False,
        look: Look | None = None,
        fed: Texts | None = None,
        counts_limits: bool = True,
    ) -> Offer | None:
        """Check everything about one slot. `vouched` says that the columns have already found Requirements to agree.

        Without `counts_limits`, as for a later time, what other jobs hold of a concurrency limit is left out.
        """
        shape = self.shape(job)
        if not fit.is_available(machine):
            return None
        is_simple = not (shape.elastic or has_consumption_policy(machine))
        if is_simple and not machine.has_room(shape.cpus, shape.resources):
            return None
        if is_simple and vouched and not shape.has_limits and not shape.substitutes:
            asked = Amounts(shape.cpus, shape.resources)
            return self._rounded(asked, machine, partial(self.pair, job, machine.name, look, fed), {}, {})
        pair = self.pair(job, machine.name, look, fed)
        amounts = pair.settle_amounts(shape, machine)
        if amounts is None or not machine.has_room(*amounts) or not ((is_simple and vouched) or pair.agree()):
            return None
        limits = pair.limits()
        attrs = pair.substitutions(job) if shape.substitutes else {}
        if attrs is None or exceeded(limits, self.limits_used if counts_limits else {}, self.board.state.knobs):
            return None
        return self._rounded(amounts, machine, lambda: pair, limits, attrs)

    def _rounded(
        self, asked: Amounts, machine: Machine, pair: Callable[[], Pair], limits: dict[str, int], attrs: Texts
    ) -> Offer | None:
        if (given := self._rounding.applied(asked, machine, pair)) is None:
            return None
        needs = fit.share_of(machine, *asked)
        return Offer(needs if given is asked else fit.share_of(machine, *given), limits, attrs, needs)

    def blocking_limits(self, job: Job) -> list[str]:
        """The limits that would refuse the job on any slot."""
        return exceeded(self.limits_of(job), self.limits_used, self.board.state.knobs)

    def limits_of(self, job: Job, shares: Sequence[Share] = ()) -> dict[str, int]:
        """The limits that the job takes with those shares or, given none, those that it takes on any slot."""
        ad = self.shape(job).ad
        if "concurrencylimitsexpr" in ad:
            limits: dict[str, int] = {}
            for share in shares if job.members else shares[:1]:
                limits = tally(limits, self.pair(job, share.machine).limits(), len(share.members) or 1)
            return limits
        if "concurrencylimits" not in ad:
            return {}
        return {name: each * (len(job.members) or 1) for name, each in Pair(ad, {}, self.now, 0).limits().items()}

    def may_match_later(self, job: Job) -> bool:
        """Whether some slot has room for the job, or a part of it, and Requirements on either side read the clock."""
        shape = self.shape(job)
        if _reads_time not in shape.findings:
            shape.findings[_reads_time] = self.views.layout.may_read("Requirements", shape.ad, _reads_time)
        if not shape.findings[_reads_time]:
            return False
        part = self.shape(member_of(job, 1, {})) if job.spread or job.members else shape
        return len(self.current().with_room(part)) > 0

    def match(self, job: Job, choice: Choice, calendar: Calendar | None) -> Match | None:
        """The match that the plan would make now. It is not yet on the board."""
        if job.members:
            return None if choice.victims else self._match_gang(job, choice, calendar)
        offer = self._evicting(job, choice, calendar) if choice.victims else self._best(job, choice, calendar)
        if offer is not None and choice.within is not None:
            offer = self._filling(offer, choice.within)
        if offer is not None:
            return Match(job.id, job.attempt + 1, (offer.share,), choice.victims, offer.limits, offer.attrs)
        return self._match_spread(job, choice, calendar) if job.spread and not choice.victims else None

    def _filling(self, offer: Offer, claim: Share) -> Offer | None:
        """The offer of a whole claim, if what the job needs lies within it and all of it is free."""
        needs, machine = offer.asked, self.board.machine(claim.machine)
        fits = needs.cpus <= claim.cpus and all(
            n <= claim.resources.get(name, 0) for name, n in needs.resources.items()
        )
        return offer._replace(share=claim) if fits and machine.has_room(claim.cpus, claim.resources) else None

    def count(self, limits: dict[str, int]) -> None:
        self.limits_used = tally(self.limits_used, limits)

    def _best(self, job: Job, choice: Choice, calendar: Calendar | None) -> Offer | None:
        if choice.on is not None:
            if (verdict := self._verdict(job, choice.on)) is False:
                return None
            machine = self._room(job, self.board.machine(choice.on), calendar)
            is_allowed = choice.where is None or choice.where(machine)
            return self.offer(job, machine, vouched=bool(verdict)) if is_allowed else None
        if self.blocking_limits(job):
            return None
        ranking = self._ranking(job, choice.fill)
        for row, machine in self._in_order(ranking, choice):
            room = self._room(job, machine, calendar)
            if offer := self.offer(job, room, vouched=True):
                if choice.affords is None or choice.affords((offer.share,), offer.limits):
                    return offer
            elif room is machine:  # The next job of this shape would fare no better.
                ranking.discard(row)
        return None

    def _verdict(self, job: Job, name: str) -> bool | None:
        """Whether Requirements agree, if that follows from what the columns found at the cycle's opening."""
        shape, layout = self.shape(job), self.views.layout
        mask = self._accepted_at_opening.get(shape)
        if mask is None or name in self.board.changed or not mask[layout.rows[name]]:
            return None
        if not layout.feeds or (fed := self.current().fed(name)) == self.views.opening.fed(name):
            return True
        if shape not in self._affinities:
            self._affinities[shape] = Affinity(layout, shape, self.now)
        return self._affinities[shape].verdict(fed)

    def _ranking(self, job: Job, fill: Fill | None) -> Ranking:
        shape, view = self.shape(job), self.current()
        ranking = self._rankings.get((shape, fill))
        if ranking is None:
            ranks = ranks_for(shape, view.layout.knobs, fill)
            ranking = self._rankings[shape, fill] = Ranking(view, shape, partial(self.among, job, view), ranks)
        return ranking

    def _in_order(self, ranking: Ranking, choice: Choice) -> Iterable[tuple[int, Machine]]:
        names, where, rank = self.views.layout.names, choice.where, choice.rank
        machines: Iterator[tuple[int, Machine]] = ((row, self.board.machine(names[row])) for row in ranking)
        if where is not None:
            machines = (each for each in machines if where(each[1]))
        return machines if rank is None else sorted(machines, key=lambda each: rank(each[1]), reverse=True)

    def _room(self, job: Job, machine: Machine, calendar: Calendar | None) -> Machine:
        if calendar is None or not calendar.booked:
            return machine
        room = calendar.room(machine, self.board.state.now_ms, job.estimate_ms)
        if room.free_cpus > 0 and self.aversions.keep_off(job, machine.name, calendar):
            return replace(room, free_cpus=0)
        return room

    def _evicting(self, job: Job, choice: Choice, calendar: Calendar | None) -> Offer | None:
        assert choice.on is not None, "Plan.place names the victims' machine"
        look = self.without(lambda holder: holder.id in choice.victims)
        machine = self._room(job, self.board.machine(choice.on), calendar)
        for victim in choice.victims:
            machine = machine.taking(self.board.state.holders[choice.on][victim], -1)
        self.shape(job)  # It may read new names.
        is_local = all(len(self.board.state.jobs[victim].shares) == 1 for victim in choice.victims)
        return self.offer(job, machine, look=look, fed=self.current().fed_if(choice.on, look) if is_local else None)

    def without(self, is_gone: Callable[[Job], bool]) -> Look:
        """The plan's pool once some of its jobs have left."""

        def look(name: str) -> tuple[Machine, Holders]:
            machine, holders = self.board.look(name)
            for job, share in holders:
                machine = machine.taking(share, -1) if is_gone(job) else machine
            return machine, [holder for holder in holders if not is_gone(holder[0])]

        return look

    def _match_gang(self, job: Job, choice: Choice, calendar: Calendar | None) -> Match | None:
        """Try the members on the board, so that each sees those before it, and then take them all off again."""
        members, limits_before = largest_first(job), self.limits_used
        if self.blocking_limits(job):
            return None
        trial = _BoardTrial(self, len(members), choice, calendar)
        try:
            is_placed = place_members(
                [member for _, member in members], trial, lambda: trial.was_costly or self.is_fussy(job)
            )
        except SearchLimit:
            self.unsettled.add(job.id)
            is_placed = False
        finally:
            offers, limits = [offer for _, offer in trial.taken], tally(self.limits_used, limits_before, -1)
            while trial.taken:
                trial.put_back()
        if not is_placed:
            return None
        by_index = {index: offer for (index, _), offer in zip(members, offers, strict=True)}
        shares = merge_shares((index, offer.share) for index, offer in by_index.items())
        return Match(job.id, job.attempt + 1, shares, (), limits, by_index[0].attrs)

    def is_fussy(self, gang: Job) -> bool:
        """Whether one member's machine may matter to another, beyond the room that it takes and `apart`."""
        return "apart" not in gang.attrs and self.aversions.minds_neighbours(gang)

    def _match_spread(self, job: Job, choice: Choice, calendar: Calendar | None) -> Match | None:
        part = member_of(job, 1, {})
        if choice.on is not None or self.blocking_limits(part):
            return None
        machines = [
            self._room(job, machine, calendar) for _, machine in self._in_order(self._ranking(part, None), choice)
        ]
        shares = fit.spread(job, machines)
        if shares is None or (offer := self.offer(part, self.board.machine(shares[0].machine), vouched=True)) is None:
            return None
        return Match(job.id, job.attempt + 1, shares, (), offer.limits, offer.attrs)


def _reads_time(found: References) -> bool:
    return found.reads_time


class _BoardTrial:
    """A gang's members on the plan's own board, where expressions see them."""

    def __init__(self, matching: Matching, size: int, choice: Choice, calendar: Calendar | None) -> None:
        self._matching = matching
        self._size = size
        self._choice = choice
        self._calendar = calendar
        self.taken: list[tuple[Job, Offer]] = []
        #: Whether all the members have fitted, but at a weight that passes a cap.
        self.was_costly = False

    def machines(self, member: Job) -> Sequence[Machine]:
        matching, choice = self._matching, self._choice
        in_order = (machine for _, machine in matching._in_order(matching._ranking(member, choice.fill), choice))
        return [matching._room(member, each, self._calendar) for each in in_order if choice.on in (None, each.name)]

    def take(self, member: Job, machine: str | None = None) -> bool:
        matching, choice = self._matching, self._choice
        offer = matching._best(member, choice._replace(on=machine) if machine else choice, self._calendar)
        if offer is None or (len(self.taken) + 1 == self._size and not self._affords(offer)):
            return False
        self.taken.append((member, offer))
        matching.board.step(member, offer.share, 1)
        matching.count(offer.limits)
        return True

    def _affords(self, last: Offer) -> bool:
        affords = self._choice.affords
        if affords is None or affords([*(offer.share for _, offer in self.taken), last.share], {}):
            return True
        self.was_costly = True
        return False

    def put_back(self) -> None:
        matching, (member, offer) = self._matching, self.taken.pop()
        matching.board.step(member, offer.share, -1)
        if offer.limits:
            matching.limits_used = tally(matching.limits_used, offer.limits, -1)
            matching._rankings.clear()  # They may have dropped slots over limits that are now free again.
