"""Protects a reserved job's anti-affinity: no later job may start nearby if the reserved job would then not match."""

from matchlog.events.model import Job, Machine, Reservation, Share
from matchlog.policies.matching.gangs import largest_first
from matchlog.policies.matching.job_ad import member_of
from matchlog.policies.matching.plan_ads import PlanAds
from matchlog.policies.matching.slot_ad import Holders
from matchlog.policies.placement.reservations import Reservations


class ReservedAntiAffinity:
    """Only an older job's reservation excludes a job, so two jobs cannot block each other."""

    def __init__(self, ads: PlanAds) -> None:
        self._ads = ads
        #: For each job that has been kept off a machine, the reservation that did it.
        self.conflicts: dict[str, Reservation] = {}

    def excludes(self, job: Job, machine: str, reservations: Reservations) -> bool:
        """Whether starting the job on that machine would break the Requirements of a reserved job."""
        state = self._ads.overlay.state
        for reservation in reservations.by_job.values():
            reserved = state.jobs[reservation.job]
            if (
                reserved.position < job.position
                and (reservation.start_ms or 0) < state.now_ms + self._ads.overlay.estimate_ms(job)
                and self._ads.depends_on_neighbours(reserved)
                and any(
                    self._breaks_requirements(job, machine, reserved, share.machine) for share in reservation.shares
                )
            ):
                self.conflicts[job.id] = reservation
                return True
        return False

    def _breaks_requirements(self, job: Job, machine: str, reserved: Job, kept: str) -> bool:
        """Whether the job on `machine`, in an otherwise empty pool, stops the reserved job from matching `kept`."""
        ads = self._ads
        layout, empty = ads.columns.layout, ads.columns.empty.lookup
        if not any(kept in layout.scope(neighbour_attr, machine) for neighbour_attr in layout.neighbour_attrs.values()):
            return False

        def with_job(name: str) -> tuple[Machine, Holders]:
            return empty(name)[0], [(job, Share(name, job.cpus, job.resources))] * (name == machine)

        part = member_of(reserved, 1, {}) if reserved.spread else largest_first(reserved)[-1][1]
        return not ads.pair(part, kept, with_job).agree() and ads.pair(part, kept, empty).agree()
