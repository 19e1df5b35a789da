"""The rules for actors' leases. The fold does not expire a lease: it only makes taking and ending one atomic."""

from typing import Final

from matchlog.events.rules.refusal import Refused
from matchlog.events.state import Lease, PoolState
from matchlog.events.types import LeaseEnded, LeaseRenewed

NEGOTIATOR: Final = "negotiator"


def renew(state: PoolState, event: LeaseRenewed) -> tuple[()]:
    if not event.holder or event.lease_ms <= 0:
        raise Refused("a lease needs a holder and a length")
    lease = state.leases.get(event.actor)
    if lease is not None and lease.holder != event.holder:
        raise Refused(f"another holder has the lease of {event.actor}")
    if lease is None:
        _fence(state, event.actor)
    state.leases[event.actor] = Lease(event.holder, event.lease_ms, state.position)
    return ()


def end(state: PoolState, event: LeaseEnded) -> tuple[()]:
    lease = state.leases.get(event.actor)
    if lease is None or lease.position != event.renewal:
        raise Refused(f"the lease of {event.actor} has been renewed or ended since position {event.renewal}")
    del state.leases[event.actor]
    _fence(state, event.actor)
    return ()


def _fence(state: PoolState, actor: str) -> None:
    """A change of negotiator counts as a decision, so every cycle that was planned before it is refused."""
    if actor == NEGOTIATOR:
        state.last_cycle_position = state.changed_position = state.position
