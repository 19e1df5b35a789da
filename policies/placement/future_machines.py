"""Machines as they will be when their jobs' estimates have run out. The answers are kept between cycles."""

from matchlog.events.model import FOREVER, Machine
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.placement.overlay import PoolOverlay


class FutureMachines:
    """In a backlog, jobs that began together end together, and every search for a reservation meets them all."""

    def __init__(self) -> None:
        #: By name: a machine's record, a span of time in which none of its jobs ends, and the machine in that span.
        self._known: dict[str, tuple[Machine, int, int, Machine]] = {}

    def at(self, overlay: PoolOverlay, machine: Machine, time_ms: int) -> Machine:
        """The overlay's machine without the jobs that are expected to have ended by then."""
        if time_ms <= overlay.state.now_ms:
            return machine
        may_keep = overlay.estimate_ms is DECLARED and machine.name not in overlay.changed
        known = self._known.get(machine.name)
        if may_keep and known and known[0] is machine and known[1] <= time_ms < known[2]:
            return known[3]
        then, from_ms, until_ms = machine, 0, 4 * FOREVER
        for job, share in overlay.holders(machine.name):
            if (end_ms := overlay.end_ms(job)) <= time_ms:
                then, from_ms = then.taking(share, -1), max(from_ms, end_ms)
            else:
                until_ms = min(until_ms, end_ms)
        if may_keep:
            if len(self._known) > 2 * len(overlay.state.machines):
                self._known.clear()
            self._known[machine.name] = machine, from_ms, until_ms, then
        return then
