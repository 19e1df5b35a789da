"""Leases: how an actor shows that it is alive, and how the others come to know that it is not.

There are two timers. A holder sends heartbeats, which stay out of the log. Seconds after they stop, a monitor appends
that the lease has lapsed, and the machine gets no new work. Its jobs go on until the lease, which is long, has run out.

No two clocks are ever compared. The holder counts from before it last read the log and found no lapse. A monitor counts
for longer, from after reading the lapse, and then ends the lease; the fold refuses that if it was renewed meanwhile. So
the holder has always stopped first, however late appends and reads are, and whatever becomes of the heartbeats.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from matchlog.events.state import Lease, PoolState
from matchlog.events.types import Event, LeaseEnded, LeaseLapsed, LeaseRenewed, MachineLeft
from matchlog.runtime.actors.heartbeats import SILENCE_MS, Heartbeats
from matchlog.runtime.actors.step import Step

_CHECKS_PER_TIMEOUT = 10


class Identity(Struct, frozen=True):
    """A holder of leases. After a restart it is a new holder, unless it is a startd that adopts its jobs."""

    holder: str
    lease_ms: int
    #: The holders that the driver knows to be dead, with all of their jobs. Nobody need wait for their leases.
    gone: set[str] = set()
    heartbeats: Heartbeats = field(default_factory=Heartbeats)
    #: How long any holder may be silent, unless its lease is shorter still. All processes of a pool must agree on it.
    silence_ms: int = SILENCE_MS

    @property
    def timeout_ms(self) -> int:
        """How long this holder may be silent."""
        return min(self.lease_ms, self.silence_ms)

    @property
    def check_interval_ms(self) -> int:
        """How often to check other holders' leases."""
        return self.timeout_ms // _CHECKS_PER_TIMEOUT


def expiry_ms(lease_ms: int) -> int:
    """How long others wait to end a lapsed lease. The extra quarter covers clocks that run a tenth fast or slow."""
    return lease_ms * 5 // 4


def end_lease(actor: str, lease: Lease, reason: str, *, lost: bool = True) -> list[Event]:
    """End a lease. A startd's machine goes with it, which sends its jobs back to the queue."""
    kind, _, name = actor.partition(":")
    ended = LeaseEnded(actor, lease.position, reason)
    return [ended, MachineLeft(name, reason, lost)] if kind == "startd" else [ended]


class _Sighting(Struct, frozen=True):
    """A lease and its holder's last beat, and since when both have been as they are."""

    lease: Lease
    beat_ms: int
    since_ms: int


class LeaseMonitor:
    """Watches other holders' leases: it says when they lapse, and ends them when they expire."""

    def __init__(self, identity: Identity) -> None:
        #: Whether any of those holders has been seen to beat or renew.
        self.has_seen_life = False
        self._gone = identity.gone
        self._silence_ms = identity.silence_ms
        self._heartbeats = identity.heartbeats
        self._seen: dict[str, _Sighting] = {}

    def check(self, actor: str, lease: Lease, now_ms: int) -> list[Event]:
        if lease.holder in self._gone:
            return end_lease(actor, lease, "its process died")
        if lease.is_lapsed:
            has_expired = now_ms - self._since_ms(actor, lease, 0, now_ms) >= expiry_ms(lease.lease_ms)
            return end_lease(actor, lease, "its lease ran out") if has_expired else []
        if not self._is_silent(actor, lease, now_ms):
            return []
        # Only a startd has work to stop first. The fold refuses what any other actor decides too late.
        if actor.startswith("startd:"):
            return [LeaseLapsed(actor, lease.position)]
        return end_lease(actor, lease, "its lease ran out")

    def _is_silent(self, actor: str, lease: Lease, now_ms: int) -> bool:
        """Whether two reads of the table, far enough apart, gave the same beat. A read that hangs proves nothing."""
        heartbeats = self._heartbeats
        heartbeats.is_table_wanted = True
        if heartbeats.table is None:
            return False
        since_ms = self._since_ms(actor, lease, heartbeats.last_beat_ms(actor, lease.holder), now_ms)
        return heartbeats.sent_ms - since_ms >= min(lease.lease_ms, self._silence_ms)

    def _since_ms(self, actor: str, lease: Lease, beat_ms: int, now_ms: int) -> int:
        seen = self._seen.get(actor)
        if seen is None or (seen.lease, seen.beat_ms) != (lease, beat_ms):
            self.has_seen_life |= seen is not None and not lease.is_lapsed
            seen = self._seen[actor] = _Sighting(lease, beat_ms, now_ms)
        return seen.since_ms

    def allow_for_outage(self, now_ms: int) -> None:
        """The log may have been down for everyone, so give every holder time to come back."""
        lapsed = {actor: seen for actor, seen in self._seen.items() if seen.lease.is_lapsed}
        self._seen.clear()
        for actor, seen in lapsed.items():
            latest_ms = now_ms + expiry_ms(min(seen.lease.lease_ms, self._silence_ms)) - expiry_ms(seen.lease.lease_ms)
            self._seen[actor] = replace(seen, since_ms=max(seen.since_ms, latest_ms))

    def forget_ended(self, state: PoolState) -> None:
        self._seen = {actor: seen for actor, seen in self._seen.items() if actor in state.leases}


class LeaseHolder:
    """Takes one actor's lease and keeps it. While another holder has it, stands by."""

    def __init__(self, state: PoolState, actor: str, identity: Identity) -> None:
        self.actor = actor
        #: When it last set out to read the log, and found the lease its own and not lapsed. None until it has.
        self.confirmed_ms: int | None = None
        self.is_retiring = False
        self._state = state
        self._identity = identity
        self._monitor = LeaseMonitor(identity)
        self._renewed_ms = 0

    @property
    def until_ms(self) -> int:
        """Until when the lease has certainly not been ended for silence."""
        return 0 if self.confirmed_ms is None else self.confirmed_ms + self._identity.lease_ms

    @property
    def has_live_rival(self) -> bool:
        """Whether another holder has the lease, and has been seen to be alive."""
        return self.actor in self._state.leases and not self.is_held and self._monitor.has_seen_life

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
        is_sound = lease is not None and is_held and not lease.is_lapsed and lease.lease_ms == identity.lease_ms
        if is_sound:
            self.confirmed_ms = max(self._renewed_ms, identity.heartbeats.sent_ms)
        if self.is_retiring:
            return Step(end_lease(self.actor, lease, "it shut down", lost=False) if lease and is_held else ())
        if is_sound and not renew:
            return Step()
        takeover = self._take_over(lease, now_ms) if lease and not is_held else []
        if lease and not is_held and not any(type(event) is LeaseEnded for event in takeover):
            return Step(takeover, now_ms + identity.check_interval_ms)
        self._renewed_ms = now_ms
        return Step([*takeover, LeaseRenewed(self.actor, identity.holder, identity.lease_ms)])

    def _take_over(self, lease: Lease, now_ms: int) -> list[Event]:
        if lease.is_lapsed and not self._state.holders.get(self.actor.removeprefix("startd:")):
            return end_lease(self.actor, lease, "it was replaced")  # It has no jobs to wait for.
        return self._monitor.check(self.actor, lease, now_ms)
