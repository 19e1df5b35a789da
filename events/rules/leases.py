"""The rules for actors' leases. The fold does not expire a lease: it only makes taking and ending one atomic."""

from typing import Final

from msgspec.structs import replace

from matchlog.events.model import Job
from matchlog.events.rules.pool import follow_lease
from matchlog.events.rules.refusal import Refused
from matchlog.events.state import Lease, PoolState
from matchlog.events.types import LeaseEnded, LeaseLapsed, LeaseRenewed

NEGOTIATOR: Final = "negotiator"


def renew(state: PoolState, event: LeaseRenewed) -> list[Job]:
    if not event.holder or event.lease_ms <= 0:
        raise Refused("a lease needs a holder and a length")
    lease = state.leases.get(event.actor)
    if lease is not None and lease.holder != event.holder:
        raise Refused(f"another holder has the lease of {event.actor}")
    if lease is None:
        _fence(state, event.actor)
    state.leases[event.actor] = Lease(event.holder, event.lease_ms, state.position)
    return follow_lease(state, event.actor) if lease is not None and lease.is_lapsed else []


def lapse(state: PoolState, event: LeaseLapsed) -> list[Job]:
    if (lease := _unchanged(state, event)).is_lapsed:
        raise Refused(f"the lease of {event.actor} has already lapsed")
    state.leases[event.actor] = replace(lease, is_lapsed=True)
    return follow_lease(state, event.actor)


def end(state: PoolState, event: LeaseEnded) -> tuple[()]:
    _unchanged(state, event)
    del state.leases[event.actor]
    _fence(state, event.actor)
    return ()


def _unchanged(state: PoolState, event: LeaseLapsed | LeaseEnded) -> Lease:
    lease = state.leases.get(event.actor)
    if lease is None or lease.position != event.renewal:
        raise Refused(f"the lease of {event.actor} has been renewed or ended since position {event.renewal}")
    return lease


def _fence(state: PoolState, actor: str) -> None:
    """A change of negotiator counts as a decision, so every cycle that was planned before it is refused."""
    if actor == NEGOTIATOR:
        state.last_cycle_position = state.changed_position = state.position
