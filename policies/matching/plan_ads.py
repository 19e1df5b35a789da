"""The job and slot ads that expressions see during one plan."""

from collections.abc import Callable
from functools import cached_property

from matchlog.classad.analysis import References
from matchlog.events.model import Job, Machine
from matchlog.policies.history import History
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.columns.cache import ColumnCache
from matchlog.policies.matching.columns.partitionable import DividedSlots
from matchlog.policies.matching.columns.slots import SlotColumns
from matchlog.policies.matching.job_ad import Texts, job_ad, member_of
from matchlog.policies.matching.neighbours import Lookup, is_neighbour_attribute
from matchlog.policies.matching.pair import Pair
from matchlog.policies.matching.slot_ad import TIMED_BY_CLAIM, Holders, claim_ad
from matchlog.policies.placement.overlay import PoolOverlay


class PlanAds:
    """Builds ads from the plan's overlay, so each placement is visible to the next expression."""

    def __init__(self, history: History, overlay: PoolOverlay) -> None:
        if ColumnCache not in history._caches:
            history._caches[ColumnCache] = ColumnCache(overlay.state)
        self.columns: ColumnCache = history._caches[ColumnCache]
        self.columns.begin_cycle()
        self.overlay = overlay
        self.now = overlay.state.now_ms / 1000
        self._latest_ad: tuple[Job, Texts] | None = None
        self._reads_neighbours: dict[Autocluster, bool] = {}

    def autocluster(self, job: Job) -> Autocluster:
        return self.columns.autoclusters.of(job)

    def full_ad(self, job: Job) -> Texts:
        """The job's whole ad. A policy's own expressions may read attributes that the autocluster omits."""
        if self._latest_ad is None or self._latest_ad[0] is not job:
            self.autocluster(job)  # Registers the names that the job reads, so that the slots' ads have them.
            self._latest_ad = (job, job_ad(job))
        return self._latest_ad[1]

    def current(self) -> SlotColumns:
        """The slots' columns, with the plan's placements so far."""
        return self.columns.follow(self.overlay)

    @cached_property
    def divided(self) -> DividedSlots:
        return DividedSlots(self.overlay.state)

    def seed(self, job: Job | None) -> int:
        """The seed for `random()` in the job's expressions. It is the same whenever this cycle is run."""
        state = self.overlay.state
        return hash((state.policy.seed if state.policy else 0, state.position, job.position if job else 0)) & 0xFFFFFFFF

    def pair(self, job: Job, name: str, lookup: Lookup | None = None, neighbour_ad: Texts | None = None) -> Pair:
        """The job against a machine as the plan has left it, or as `lookup` shows it."""
        autocluster = self.autocluster(job)  # First, since it registers the names that the job reads.
        layout = self.columns.layout
        slot = self.current().ad(name) if lookup is None else layout.ad(name, lookup, neighbour_ad)
        return Pair(autocluster.ad, slot, self.now, (self.seed(job) << 32) + layout.rows[name])

    def agree(self, job: Job, name: str) -> bool:
        """Whether both Requirements hold between the job and a machine as the plan has left it."""
        autocluster, machine, columns = self.autocluster(job), self.overlay.machine(name), self.columns
        if autocluster.ad["requirements"] == "true" and machine.attrs.keys().isdisjoint(("requirements", "start")):
            return True
        if not machine.has_room(autocluster.amounts[0], autocluster.fixed_resources):
            return self.pair(job, name).agree()
        return columns.agreements.on_row(autocluster, columns.layout.rows[name], lambda: self.pair(job, name).agree())

    def full_pair(self, expression: str, job: Job | None, name: str, holder: Job | None) -> Pair:
        """Like `pair`, with the job's whole ad. With `holder`, the slot is the one that this job has claimed."""
        self.columns.layout.register(expression)
        ad = {} if job is None else self.full_ad(job)
        view = self.current()
        if holder is None:
            slot = view.ad(name)
        else:
            share = next(share for each, share in self.overlay.holders(name) if each.id == holder.id)
            slot = claim_ad(self.overlay.machine(name), holder, share) | view.neighbour_ad(name)
        seed = (self.seed(job) << 32) + view.layout.rows[name]
        return Pair(ad, slot, self.now, seed)

    def without(self, is_gone: Callable[[Job], bool]) -> Lookup:
        """A lookup of the plan's machines as if the jobs that `is_gone` picks had left."""

        def lookup(name: str) -> tuple[Machine, Holders]:
            machine, holders = self.overlay.lookup(name)
            for job, share in holders:
                machine = machine.taking(share, -1) if is_gone(job) else machine
            return machine, [holder for holder in holders if not is_gone(holder[0])]

        return lookup

    def may_read(self, job: Job, expression: str, test: Callable[[References], bool]) -> bool:
        """Whether `test` holds of anything that the expression may read in a slot's ad or this job's."""
        autocluster = self.autocluster(job)
        if (expression, test) not in autocluster.may_read_cache:
            autocluster.may_read_cache[expression, test] = self.columns.layout.may_read(
                expression, autocluster.ad, test
            )
        return autocluster.may_read_cache[expression, test]

    def names_read(self, job: Job, expression: str) -> tuple[str, ...] | None:
        """The attributes of either ad that decide the expression's value. None if it is random, or computes names."""
        autocluster = self.autocluster(job)
        if expression not in autocluster.names_read:
            reads = list(self.columns.layout.reachable(expression, autocluster.ad))
            is_open = any(each.is_random or each.computes_names for each in reads)
            names = {name for each in reads for name in each.names}
            autocluster.names_read[expression] = None if is_open else tuple(sorted(names))
        return autocluster.names_read[expression]

    def may_match_later(self, job: Job) -> bool:
        """Whether some slot has room for the job, or a part of it, and Requirements on either side read the clock."""
        if not self.reads_clock(job):
            return False
        part = self.autocluster(member_of(job, 1, {}) if job.spread or job.members else job)
        return len(self.current().with_room(part)) > 0

    def reads_clock(self, job: Job) -> bool:
        """Whether Requirements, on either side, may read the clock."""
        return self.may_read(job, "Requirements", _reads_time)

    def reads_only_the_pair(self, job: Job) -> bool:
        """Whether both Requirements give the same answer for as long as the job and the slot stay the same."""
        return not self.may_read(job, "Requirements", reads_beyond_the_pair)

    def has_steady_limits(self, job: Job) -> bool:
        """Whether the concurrency limits that the job takes on any slot stay the same for as long as the job does."""
        return "concurrencylimits" not in job.attrs or not self.may_read(
            job, "ConcurrencyLimits", reads_beyond_the_pair
        )

    def depends_on_neighbours(self, job: Job) -> bool:
        """Whether Requirements, on either side, may read attributes that come from other jobs."""
        autocluster, layout = self.autocluster(job), self.columns.layout
        if autocluster not in self._reads_neighbours:
            self._reads_neighbours[autocluster] = bool(layout.neighbour_attrs) and layout.may_read(
                "Requirements", autocluster.ad, lambda found: not layout.neighbour_attrs.keys().isdisjoint(found.names)
            )
        return self._reads_neighbours[autocluster]

    def members_interact(self, gang: Job) -> bool:
        """Whether one member's placement can affect another's, other than by taking resources or through `apart`."""
        return "apart" not in gang.attrs and self.depends_on_neighbours(gang)


def _reads_time(found: References) -> bool:
    return found.reads_time


def reads_beyond_the_pair(found: References) -> bool:
    reads_time = found.reads_time or not TIMED_BY_CLAIM.isdisjoint(found.names)
    return reads_time or found.is_random or found.computes_names or any(map(is_neighbour_attribute, found.names))
