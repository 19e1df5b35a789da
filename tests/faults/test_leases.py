"""The margins of a lease. The fault simulation cannot show them, since the wait for silence comes on top."""

from matchlog.events.state import Lease, PoolState
from matchlog.runtime.actors.leases import Identity, LeaseHolder, LeaseMonitor

ACTOR, LEASE_MS = "startd:m1", 100_000


def test_a_monitor_with_a_fast_clock_outwaits_a_holder_with_a_slow_one():
    monitor = LeaseMonitor(Identity("monitor", LEASE_MS))
    lease = Lease(holder="holder", lease_ms=LEASE_MS, position=1, is_lapsed=True)
    ended_ms = next(now_ms for now_ms in range(0, 2 * LEASE_MS, 100) if monitor.check(ACTOR, lease, now_ms))
    assert ended_ms / 1.1 > LEASE_MS / 0.9


def test_a_holder_counts_from_when_it_asked_and_not_from_the_answer():
    state = PoolState()
    holder = LeaseHolder(state, ACTOR, Identity("holder", LEASE_MS))
    holder.step(1_000)
    state.leases[ACTOR] = Lease(holder="holder", lease_ms=LEASE_MS, position=1)
    holder.step(50_000)
    assert holder.until_ms == 1_000 + LEASE_MS
