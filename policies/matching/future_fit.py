"""Finds where a job with expressions would fit at a future time, for its reservation."""

from collections.abc import Callable, Iterable
from functools import partial

from matchlog.events.model import Job, Machine, Share
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.gangs import SearchLimitReached, largest_first, merge_shares, place_members
from matchlog.policies.matching.job_ad import member_of
from matchlog.policies.matching.matcher import Matcher
from matchlog.policies.matching.offers import Offer
from matchlog.policies.matching.slot_ad import Holders
from matchlog.policies.placement.fit import best_fit, tightness

_MAX_KEPT = 256


class FutureFit:
    """Its `fit` takes the place of `best_fit` in the search for a reservation."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._accepted: dict[Autocluster, set[str]] = {}
        #: Whether a search for a gang has reached its limit.
        self.reached_search_limit = False

    def can_never_run(self, job: Job) -> bool:
        """Whether some part of the job matches no machine, even an empty one."""
        parts = [member_of(job, 1, {})] if job.spread else {id(m): m for _, m in largest_first(job)}.values()
        return not all(map(self._would_accept, parts))

    def fit(self, job: Job, machines: Iterable[Machine], time_ms: int) -> tuple[Share, ...] | None:
        rooms = {machine.name: machine for machine in machines}
        if sum(max(0, room.free_cpus) for room in rooms.values()) < job.cpus:
            return None
        matcher = self._matcher
        trial = _FutureTrial(matcher, rooms, time_ms, self._would_accept)
        if job.spread:
            part = member_of(job, 1, {})
            return best_fit(job, [each for each in trial.machines(part) if trial.offer(part, each)])
        members = largest_first(job)
        try:
            if not place_members([member for _, member in members], trial, partial(matcher.ads.members_interact, job)):
                return None
        except SearchLimitReached:
            self.reached_search_limit = True
            return None
        shares = [(index, share) for (index, _), share in zip(members, trial.taken, strict=True)]
        return merge_shares(shares) if job.members else (shares[0][1],)

    def _would_accept(self, job: Job) -> set[str]:
        """The machines that would take the job if they were empty."""
        ads = self._matcher.ads
        autocluster, empty = ads.autocluster(job), ads.columns.empty
        known = ads.columns.accepting_if_empty if ads.reads_only_the_pair(job) else self._accepted
        if autocluster not in known:
            if len(known) == _MAX_KEPT:
                known.clear()
            rows = Candidates._among(ads, job, empty, empty.with_room(autocluster))._agreeing_with_room().rows
            known[autocluster] = {empty.layout.names[row] for row in rows.tolist()}
        return known[autocluster]


class _FutureTrial:
    """Places a gang's members on the machines as they are expected to be at some time."""

    def __init__(
        self, matcher: Matcher, rooms: dict[str, Machine], time_ms: int, accepting: Callable[[Job], set[str]]
    ) -> None:
        self._matcher = matcher
        self._rooms = rooms
        self._accepting = accepting
        self._left = matcher.ads.without(lambda holder: matcher.overlay.end_ms(holder) <= time_ms)
        self._added: dict[str, list[tuple[Job, Share]]] = {}
        self.taken: list[Share] = []

    def _lookup(self, name: str) -> tuple[Machine, Holders]:
        machine, holders = self._left(name)
        return self._rooms.get(name, machine), [*holders, *self._added.get(name, ())]

    def offer(self, member: Job, machine: Machine) -> Offer | None:
        matcher, is_empty = self._matcher, machine.free_cpus == machine.cpus and not machine.used
        holds = is_empty and matcher.ads.reads_only_the_pair(member) and machine.name in self._accepting(member)
        return matcher.offers.offer(member, machine, requirements_hold=holds, lookup=self._lookup, counts_limits=False)

    def machines(self, member: Job) -> list[Machine]:
        accepted = self._accepting(member)
        possible = (each for each in self._rooms.values() if each.name in accepted and each.free_cpus > 0)
        return sorted(possible, key=tightness)

    def take(self, member: Job, machine: str | None = None) -> bool:
        machines = [self._rooms[machine]] if machine else self.machines(member)
        offer = next(filter(None, (self.offer(member, each) for each in machines)), None)
        if offer is None:
            return False
        share = offer.share
        self._rooms[share.machine] = self._rooms[share.machine].taking(share)
        self._added.setdefault(share.machine, []).append((member, share))
        self.taken.append(share)
        return True

    def put_back(self) -> None:
        share = self.taken.pop()
        self._rooms[share.machine] = self._rooms[share.machine].taking(share, -1)
        self._added[share.machine].pop()
