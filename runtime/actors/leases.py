"""Leases: how an actor shows that it is alive, and how the others come to know that it is not.

No two clocks are ever compared. The holder counts from before it sent a renewal. Anyone else counts for longer, from
after reading that renewal, and ends the lease by naming it; the fold refuses that if a newer one has come. So the
holder has always stopped first, however late appends and reads are.
"""

from msgspec import Struct

from matchlog.events.state import Lease, PoolState
from matchlog.events.types import Event, LeaseEnded, LeaseRenewed, MachineLeft
from matchlog.runtime.actors.step import Step

_RENEWALS_PER_LEASE = 3
_CHECKS_PER_LEASE = 10


class Identity(Struct, frozen=True):
    """A process as a holder of leases. After a restart it is a new holder."""

    holder: str
    lease_ms: int
    #: The holders that the driver knows to be dead, with all of their jobs. Nobody need wait for their leases.
    gone: set[str] = set()

    @property
    def check_interval_ms(self) -> int:
        """How often to check other holders' leases."""
        return self.lease_ms // _CHECKS_PER_LEASE


def expiry_ms(lease_ms: int) -> int:
    """How long others wait before they end a lease. The extra quarter covers clocks that run a tenth fast or slow."""
    return lease_ms * 5 // 4


def end_lease(actor: str, lease: Lease, reason: str) -> list[Event]:
    """End a lease. A startd's machine goes with it, which sends its jobs back to the queue."""
    kind, _, name = actor.partition(":")
    ended = LeaseEnded(actor, lease.position, reason)
    return [ended, MachineLeft(name, reason)] if kind == "startd" else [ended]


class LeaseMonitor:
    """Ends other holders' leases when they expire."""

    def __init__(self, identity: Identity) -> None:
        self._gone = identity.gone
        self._seen: dict[str, tuple[int, int]] = {}

    def end_if_over(self, actor: str, lease: Lease, now_ms: int) -> list[Event]:
        if lease.holder in self._gone:
            return end_lease(actor, lease, "its process died")
        position, since_ms = self._seen.get(actor, (0, 0))
        if position != lease.position:
            self._seen[actor] = (lease.position, now_ms)
        elif now_ms - since_ms >= expiry_ms(lease.lease_ms):
            return end_lease(actor, lease, "its lease ran out")
        return []

    def restart_timers(self) -> None:
        self._seen.clear()

    def forget_ended(self, state: PoolState) -> None:
        self._seen = {actor: seen for actor, seen in self._seen.items() if actor in state.leases}


class LeaseHolder:
    """Takes one actor's lease and keeps it. While another holder has it, stands by."""

    def __init__(self, state: PoolState, actor: str, identity: Identity) -> None:
        self.actor = actor
        #: Until when the lease is certainly this holder's.
        self.until_ms = 0
        self.is_retiring = False
        self._state = state
        self._identity = identity
        self._monitor = LeaseMonitor(identity)
        self._sent_ms: int | None = None
        self._renew_ms = 0

    @property
    def is_held(self) -> bool:
        lease = self._state.leases.get(self.actor)
        return lease is not None and lease.holder == self._identity.holder

    @property
    def has_left(self) -> bool:
        return self.is_retiring and not self.is_held

    def retire(self) -> None:
        """Give the lease up at the next step, and never take it again."""
        self.is_retiring = True

    def step(self, now_ms: int, *, renew: bool = False) -> Step:
        identity, lease, is_held = self._identity, self._state.leases.get(self.actor), self.is_held
        if self._sent_ms is not None and is_held:
            self.until_ms = self._sent_ms + identity.lease_ms
            self._renew_ms = self._sent_ms + identity.lease_ms // _RENEWALS_PER_LEASE
        self._sent_ms = None
        if self.is_retiring:
            return Step(end_lease(self.actor, lease, "it shut down") if lease and is_held else ())
        if is_held and now_ms < self._renew_ms and not renew:
            return Step(wake_ms=self._renew_ms)
        takeover: list[Event] = []
        if lease and not is_held and not (takeover := self._monitor.end_if_over(self.actor, lease, now_ms)):
            return Step(wake_ms=now_ms + identity.check_interval_ms)
        self._sent_ms = now_ms
        return Step([*takeover, LeaseRenewed(self.actor, identity.holder, identity.lease_ms)])
