from collections.abc import Iterable

from matchlog import events
from matchlog.events import Job
from matchlog.policies import Fold, History, Plan

FREES_ROOM = {
    events.JobExited,
    events.JobRemoved,
    events.JobHeld,
    events.JobPolicyFired,
    events.ClockTicked,  # It enforces deadlines.
    events.CoresLent,
    events.PoolConfigured,
    events.UserAdjusted,
}
BREAKS_RESERVATIONS = {
    events.MachineAdvertised,
    events.MachineLeft,
    events.MachineDrained,
    events.MachineBackedOff,
    events.MachineRestored,
    # An older job is idle again, and goes ahead of those that were given reservations meanwhile.
    events.JobReleased,
    events.JobVacated,
    events.ClaimRefused,
    events.ClaimWithdrawn,
}


class LatestEvents(Fold):
    """Log positions of the latest events of each kind. In a live pool, some come after what the last cycle read."""

    read: int = 0
    room_freed: int = 0
    broken: int = 0
    #: The startds that have fallen silent. Only their renewals change the pool.
    lapsed: frozenset[str] = frozenset()

    def update(self, fact: events.Fact) -> None:
        event = fact.event
        if type(event) is events.CycleCompleted:
            self.read = event.read
        elif type(event) in FREES_ROOM:
            self.room_freed = fact.position
        elif type(event) in BREAKS_RESERVATIONS:
            self.broken = fact.position
        elif type(event) is events.LeaseLapsed:
            self.broken, self.lapsed = fact.position, self.lapsed | {event.actor}
        elif type(event) is events.LeaseRenewed and event.actor in self.lapsed:
            self.broken, self.lapsed = fact.position, self.lapsed - {event.actor}


def conservative(history: History) -> Plan:
    """Conservative backfilling: each job gets a reservation on arrival, and no other job may delay it.

    When room is freed, each waiting job in turn moves its reservation to the earliest start that it can have.
    """
    latest = history.fold(LatestEvents)
    if latest.broken > latest.read:
        return reserve_all_again(history)
    plan = Plan(history, keep_reservations=True)
    now_ms, promised = history.now_ms, history.reservations
    if latest.room_freed > latest.read:
        jobs: Iterable[Job] = plan.compress()
    else:
        jobs = [job for job in history.idle if job.id not in promised or (promised[job.id].start_ms or 0) <= now_ms]
    for job in jobs:
        if not plan.place(job):
            old, new = promised.get(job.id), plan.reserve(job)
            # Its start has come, or an older job has taken a cap from it and now waits for it.
            if old and old.start_ms is not None and (old.start_ms <= now_ms or (new and new.start_ms is None)):
                return reserve_all_again(history)
    return plan


def reserve_all_again(history: History) -> Plan:
    """An overrun or a change in the pool has broken the reservations. Make them all again, in order of arrival."""
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job):
            plan.reserve(job)
    return plan
