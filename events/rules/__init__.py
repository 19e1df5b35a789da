"""What each event does to the pool.

A rule takes the state and an event. It either raises `Refused`, having changed nothing, or changes the state
and returns the new record of every job that it touched. Actors, folds and metrics all work from those records.
"""

from collections.abc import Callable, Sequence
from typing import Any

from matchlog.events import types as event
from matchlog.events.model import Job
from matchlog.events.rules import blocking, claims, cycles, jobs, leases, pool
from matchlog.events.rules.refusal import Refused
from matchlog.events.state import PoolState

__all__ = ["RULES", "Refused"]

RULES: dict[type[event.Event], Callable[[PoolState, Any], Sequence[Job]]] = {
    event.PoolConfigured: pool.configure,
    event.UserAdjusted: pool.adjust_user,
    event.GroupGranted: pool.grant_group,
    event.ClockTicked: blocking.tick,
    event.MachineAdvertised: pool.advertise,
    event.MachineDrained: pool.drain,
    event.MachineLeft: pool.lose_machine,
    event.MachineBackedOff: pool.back_off,
    event.MachineRestored: pool.restore,
    event.LeaseRenewed: leases.renew,
    event.LeaseLapsed: leases.lapse,
    event.LeaseEnded: leases.end,
    event.LogRepaired: pool.note_repair,
    event.Undecodable: pool.refuse_undecodable,
    event.PolicyChosen: cycles.choose_policy,
    event.PolicyStopped: cycles.stop_policy,
    event.CycleCompleted: cycles.complete,
    event.SuccessorsChosen: cycles.choose_successors,
    event.ClusterReserved: jobs.reserve_cluster,
    event.JobSubmitted: jobs.submit,
    event.JobHeld: jobs.hold,
    event.JobReleased: jobs.release,
    event.JobRemoved: jobs.remove,
    event.JobReprioritised: jobs.reprioritise,
    event.JobNeeded: jobs.need,
    event.JobEdited: jobs.edit,
    event.FailedMachinesCleared: jobs.clear_failed_machines,
    event.JobPolicyFired: jobs.apply_policy,
    event.UserLogWritten: jobs.acknowledge_user_log,
    event.ClaimRequested: claims.request,
    event.ClaimGranted: claims.grant,
    event.ClaimRefused: claims.refuse,
    event.ClaimWithdrawn: claims.withdraw,
    event.JobObserved: claims.observe,
    event.JobExited: claims.finish,
    event.CoresLent: claims.lend_cores,
    event.ClaimReused: claims.reuse,
    event.JobVacated: claims.vacate,
}
