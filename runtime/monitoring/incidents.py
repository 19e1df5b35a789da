"""Logs each kill, eviction and fault as the pool's state reaches it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from matchlog.diagnostics import logger
from matchlog.events import types as events
from matchlog.events.fold import Fact
from matchlog.events.model import HELD, REMOVED
from matchlog.runtime.actors.startd import TIMED_OUT
from matchlog.runtime.secrets import redacted

Kind = Literal["killed", "evicted", "held", "not_started", "machine_lost", "machine_left", "backed_off", "lease_ended"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_MESSAGES: dict[Kind, str] = {
    "killed": "a job was killed",
    "evicted": "a job was evicted",
    "held": "a job was held",
    "not_started": "a job could not be started",
    "machine_lost": "a machine has fallen silent",
    "machine_left": "a machine left the pool",
    "backed_off": "a machine keeps failing, and gets no jobs for now",
    "lease_ended": "an actor's lease ended",
}
_FAULTS: set[Kind] = {"machine_lost", "backed_off"}
#: Most of a busy pool's events, which need not be tried against each case.
_ROUTINE = {
    events.JobSubmitted,
    events.ClusterReserved,
    events.CycleCompleted,
    events.ClaimRequested,
    events.ClaimGranted,
}


class Incident(NamedTuple):
    kind: Kind
    reason: str = ""
    job: str = ""
    machine: str = ""
    actor: str = ""


def incidents(fact: Fact) -> Iterator[Incident]:
    if fact.refusal or type(fact.event) in _ROUTINE:
        return
    match fact.event:
        case events.JobExited(job, _, machine, code, signal, reason, started=started):
            if not started:
                yield Incident("not_started", reason, job, machine)
            elif signal or (code == TIMED_OUT and reason):
                yield Incident("killed", reason or f"by signal {signal}", job, machine)
        case events.JobVacated(job, _, machine, reason, failed, verdict):
            fates = {fate for each in fact.jobs if each.id == job for fate in (each.status, each.fate)}
            kind: Kind = "held" if verdict or HELD in fates else "killed" if REMOVED in fates else "evicted"
            yield Incident("not_started" if failed else kind, reason or fact.jobs[0].reason, job, machine)
        case events.ClaimRefused(job, _, machine, reason):
            yield Incident("not_started", reason, job, machine)
        case events.ClaimWithdrawn(job, _, reason):
            yield Incident("not_started", reason, job)
        case events.JobPolicyFired(job, verdict=verdict) if fact.jobs[0].status is HELD:
            yield Incident("held", verdict.reason, job)
        case events.MachineLeft(machine, reason):
            yield Incident("machine_left", reason, machine=machine)
            for each in fact.jobs:
                yield Incident("held" if each.status is HELD else "evicted", each.reason, each.id, machine)
        case events.MachineBackedOff(machine, reason):
            yield Incident("backed_off", reason, machine=machine)
        case events.LeaseLapsed(actor):
            yield Incident("machine_lost", machine=actor.removeprefix("startd:"))
        case events.LeaseEnded(actor, _, reason) if not actor.startswith("startd:"):
            yield Incident("lease_ended", reason, actor=actor)


def log_incident(incident: Incident, position: int) -> None:
    fields = {name: redacted(text) for name, text in incident._asdict().items() if text}
    write = logger().warning if incident.kind in _FAULTS else logger().info
    write(_MESSAGES[incident.kind], **fields, position=position)
