"""Who may append what. The store stamps each batch with its writer, `kind:name`, and the fold checks it here."""

from matchlog.events import types as events
from matchlog.events.model import Job, host_of
from matchlog.events.rules import Refused
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.state import PoolState

#: Whoever owns the log, and may append anything.
ADMIN = "admin"
#: The simulator, which writes for every actor and is the only writer that may set its events' times.
REPLAY = "replay"

_JOB_CONTROL: set[type[events.Event]] = {
    events.ClusterReserved,
    events.JobSubmitted,
    events.JobHeld,
    events.JobReleased,
    events.JobRemoved,
    events.JobReprioritised,
    events.JobNeeded,
    events.JobEdited,
}

_LeaseEvent = events.LeaseRenewed | events.LeaseLapsed | events.LeaseEnded
_LEASES: set[type[events.Event]] = {events.LeaseRenewed, events.LeaseLapsed, events.LeaseEnded}

RIGHTS: dict[str, set[type[events.Event]]] = {
    "user": _JOB_CONTROL,
    "schedd": {
        *_LEASES,
        events.ClaimRequested,
        events.ClaimReused,
        events.ClaimWithdrawn,
        events.FailedMachinesCleared,
        events.JobHeld,
        events.JobPolicyFired,
        events.MachineLeft,
        events.MachineBackedOff,
        events.MachineRestored,
        events.ClockTicked,
    },
    "negotiator": {
        *_LEASES,
        events.PolicyChosen,
        events.PolicyStopped,
        events.CycleCompleted,
        events.SuccessorsChosen,
        events.ClockTicked,
    },
    "startd": {
        *_LEASES,
        events.MachineAdvertised,
        events.MachineDrained,
        events.MachineLeft,
        events.ClaimGranted,
        events.ClaimRefused,
        events.JobExited,
        events.CoresLent,
        events.JobVacated,
        events.UserLogWritten,
    },
}


def is_person(writer: str) -> bool:
    """Whether it is a user or an admin. Unlike an actor's events, theirs can take effect twice if they are repeated."""
    return writer == ADMIN or writer.startswith("user:")


def check_writer(state: PoolState, writer: str, event: events.Event) -> None:
    """Refuse an event that this writer may not append."""
    kind, _, name = writer.partition(":")
    if kind in (ADMIN, REPLAY) or type(event) is events.Undecodable:
        return
    if type(event) not in RIGHTS.get(kind, ()):
        raise Refused(f"{writer} may not append {events.tag_of(type(event))}")
    if not _is_own(state, kind, name, event):
        raise Refused(f"{writer} may append {events.tag_of(type(event))} only for what is its own")


def may_serve(state: PoolState, schedd: str, job: Job) -> bool:
    """Whether a schedd may act for a job. A live one adopts the jobs of any that has no lease."""
    if job.schedd in ("", schedd):
        return True
    return f"schedd:{schedd}" in state.leases and f"schedd:{job.schedd}" not in state.leases


def _is_own(state: PoolState, kind: str, name: str, event: events.Event) -> bool:
    if isinstance(event, _LeaseEvent):
        return _is_own_lease(kind, name, event)
    if type(event) is events.UserLogWritten:
        return True  # Any startd may write any user log that its accounts allow.
    if kind == "startd":
        return _is_own_machine(name, getattr(event, "machine", None) or getattr(event, "name", ""))
    if type(event) is events.JobSubmitted:
        return event.owner == name
    job = state.jobs.get(getattr(event, "job", ""))
    return job is None or (job.owner == name if kind == "user" else may_serve(state, name, job))


def _is_own_lease(kind: str, name: str, event: _LeaseEvent) -> bool:
    if kind == "schedd":  # Schedds expire every actor's lease.
        return not isinstance(event, events.LeaseRenewed) or event.actor == f"schedd:{name}"
    if kind == "startd":
        return event.actor.startswith("startd:") and _is_own_machine(name, event.actor.removeprefix("startd:"))
    return event.actor == NEGOTIATOR


def _is_own_machine(startd: str, machine: str) -> bool:
    return startd == machine or startd == host_of(machine)  # A startd's slots are named slot@startd.
