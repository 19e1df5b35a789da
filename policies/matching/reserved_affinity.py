"""A reservation keeps more than room: no later job may move in beside it that its job would then refuse."""

from typing import TYPE_CHECKING

from matchlog.events.model import Job, Machine, Reservation, Share
from matchlog.policies.matching.autoclusters import Shape
from matchlog.policies.matching.gangs import largest_first
from matchlog.policies.matching.job_ad import member_of
from matchlog.policies.matching.slot_ad import Holders
from matchlog.policies.placement.reservations import Calendar

if TYPE_CHECKING:
    from matchlog.policies.matching.matcher import Matching


class Aversions:
    """Only an older job can object, so that two cannot keep each other waiting."""

    def __init__(self, matching: "Matching") -> None:
        self._matching = matching
        self._reads_neighbours: dict[Shape, bool] = {}
        #: For each job that has been kept off a machine, the reservation that did it.
        self.objections: dict[str, Reservation] = {}

    def keep_off(self, job: Job, machine: str, calendar: Calendar) -> bool:
        state = self._matching.board.state
        for reservation in calendar.reservations.values():
            reserved = state.jobs[reservation.job]
            if (
                reserved.position < job.position
                and (reservation.start_ms or 0) < state.now_ms + job.estimate_ms
                and self.minds_neighbours(reserved)
                and any(self._spoils(job, machine, reserved, share.machine) for share in reservation.shares)
            ):
                self.objections[job.id] = reservation
                return True
        return False

    def minds_neighbours(self, job: Job) -> bool:
        """Whether Requirements, on either side, may read what other jobs bring."""
        shape, layout = self._matching.shape(job), self._matching.views.layout
        if shape not in self._reads_neighbours:
            self._reads_neighbours[shape] = bool(layout.feeds) and layout.may_read(
                "Requirements", shape.ad, lambda found: not layout.feeds.keys().isdisjoint(found.names)
            )
        return self._reads_neighbours[shape]

    def _spoils(self, job: Job, machine: str, reserved: Job, kept: str) -> bool:
        """Whether the job on that machine is enough, in an empty pool, for the reserved job to refuse the kept one."""
        matching = self._matching
        layout, empty = matching.views.layout, matching.views.empty.look
        if not any(kept in layout.scope(feed, machine) for feed in layout.feeds.values()):
            return False

        def with_job(name: str) -> tuple[Machine, Holders]:
            return empty(name)[0], [(job, Share(name, job.cpus, job.resources))] * (name == machine)

        part = member_of(reserved, 1, {}) if reserved.spread else largest_first(reserved)[-1][1]
        return not matching.pair(part, kept, with_job).agree() and matching.pair(part, kept, empty).agree()
