"""When each machine is in the pool, as plain data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import FOREVER, UNMETERED
from matchlog.events.types import MachineAdvertised, MachineDrained, MachineLeft

MachineEvent = MachineAdvertised | MachineDrained | MachineLeft


class RetireJobs(Struct, frozen=True, gc=False):
    """A machine that has begun to drain is to evict each job when its retirement time is over."""

    machine: str


MachineChange = MachineEvent | RetireJobs


class Period(Struct, frozen=True, gc=False):
    """A time in which a machine is in the pool. If no period follows at once, it then leaves and evicts its jobs."""

    from_ms: int = 0
    until_ms: int = FOREVER
    #: Whether it takes no new jobs.
    is_draining: bool = False
    #: Whether it drains as `condor_drain` does, and so evicts each job when its retirement time is over.
    retires_jobs: bool = False
    #: How its offer differs in this period. Jobs that no longer fit run on.
    cpus: int | None = None
    resources: dict[str, int] = {}
    attrs: dict[str, str] = {}

    def offering(self, offer: MachineAdvertised, usual: MachineAdvertised) -> Self:
        """This period, in which the machine `usual` makes that offer."""
        if offer == usual:
            return self
        resources = dict.fromkeys(usual.resources, 0) | offer.resources
        attrs = dict.fromkeys(usual.attrs, "undefined") | offer.attrs
        changed = {name: text for name, text in attrs.items() if usual.attrs.get(name) != text}
        return replace(self, cpus=offer.cpus, resources=resources, attrs=changed)

    def offer(self, usual: MachineAdvertised) -> MachineAdvertised:
        if self.cpus is None:
            return usual
        resources, attrs = usual.resources | self.resources, usual.attrs | self.attrs
        return replace(usual, cpus=self.cpus, resources=resources, attrs=attrs)


#: For each machine that is not simply there throughout, its periods in order of time. They do not overlap.
Periods = dict[str, tuple[Period, ...]]
_THROUGHOUT = (Period(),)


class MachineTimeline(Struct, frozen=True):
    #: Every machine that is ever in the pool, once.
    machines: Sequence[MachineAdvertised] = ()
    periods: Periods = {}

    def periods_of(self, name: str) -> tuple[Period, ...]:
        return self.periods.get(name, _THROUGHOUT)

    def adding(self, machines: Sequence[MachineAdvertised], from_ms: int = 0, until_ms: int = FOREVER) -> Self:
        """With more machines, which need names of their own."""
        period = Period(from_ms, until_ms)
        added = {} if period == Period() else {machine.name: (period,) for machine in machines}
        return replace(self, machines=[*self.machines, *machines], periods=self.periods | added)

    def without(self, names: Iterable[str], from_ms: int = 0, until_ms: int = FOREVER) -> Self:
        """With those machines out of the pool for that time. The jobs on them at `from_ms` are evicted."""
        periods = self.periods | {name: tuple(_outside(self.periods_of(name), from_ms, until_ms)) for name in names}
        machines = [machine for machine in self.machines if periods.get(machine.name, _THROUGHOUT)]
        return replace(self, machines=machines, periods={name: left for name, left in periods.items() if left})

    def events(self, start_ms: int) -> tuple[list[MachineChange], list[tuple[int, MachineChange]]]:
        """The events that give the pool as it is at `start_ms`, and the later ones with their times, in order."""
        if not self.periods:
            return [*self.machines], []
        timed = (
            event for machine in self.machines for event in _events(machine, self.periods_of(machine.name), start_ms)
        )
        ordered = sorted(timed, key=itemgetter(0))
        first = [event for time_ms, event in ordered if time_ms == start_ms]
        return first, ordered[len(first) :]

    def resources(self) -> list[str]:
        """The names of what the pool has a limited amount of, besides cores. A wildcard names no one resource."""
        names = {name for machine in self.machines for name, amount in machine.resources.items() if amount}
        unlimited = {name for name in UNMETERED if any(name not in machine.resources for machine in self.machines)}
        return sorted(name for name in names - unlimited if not name.endswith("*"))

    def spans(self, resource: str = "cpus") -> Iterator[tuple[int, int, int, int]]:
        """Each period's machine as an index, its start, its end and its amount. Backfill slots are left out."""
        backfill = _backfill_slots(self.machines)
        for index, machine in enumerate(self.machines):
            for period in self.periods_of(machine.name) if machine.name not in backfill else ():
                offer = period.offer(machine)
                amount = offer.cpus if resource == "cpus" else offer.resources.get(resource, 0)
                yield index, period.from_ms, period.until_ms, amount

    def capacity_ms(self, from_ms: int, until_ms: int, resource: str = "cpus") -> int:
        """The pool's amount of a resource, summed over each millisecond between those times."""
        spans = self.spans(resource)
        return sum(amount * max(min(end, until_ms) - max(start, from_ms), 0) for _, start, end, amount in spans)

    def peak_cpus(self) -> int:
        """The most cores that the pool has at once."""
        changes = Counter[int]()
        for _, start, end, cpus in self.spans():
            changes[start] += cpus
            changes[end] -= cpus
        return max(accumulate(changes[time_ms] for time_ms in sorted(changes)), default=0)


def on_host(slot: MachineAdvertised, host: str, name: str) -> MachineAdvertised:
    """A copy of the slot, with that name and host in its ad too."""
    from matchlog.classad.values import literal  # Replay of SWF never loads ClassAds.

    names = {key: literal(value) for key, value in (("name", name), ("machine", host)) if key in slot.attrs}
    return replace(slot, name=name, attrs=slot.attrs | names)


def _backfill_slots(machines: Sequence[MachineAdvertised]) -> set[str]:
    """Those that offer the cores of a primary slot a second time."""
    names = {machine.name for machine in machines if machine.attrs.get("backfillslot") == "true"}
    startds = {machine.name.partition("@")[2] for machine in machines if names and machine.name not in names}
    return {name for name in names if name.partition("@")[2] in startds}


def _outside(periods: Iterable[Period], from_ms: int, until_ms: int) -> Iterator[Period]:
    for period in periods:
        if period.from_ms < from_ms:
            yield replace(period, until_ms=min(period.until_ms, from_ms))
        if period.until_ms > until_ms:
            yield replace(period, from_ms=max(period.from_ms, until_ms))


def _events(
    machine: MachineAdvertised, periods: Sequence[Period], start_ms: int
) -> Iterator[tuple[int, MachineChange]]:
    periods = [period for period in periods if period.until_ms > start_ms]
    offered, is_draining = None, False
    for period, following in zip(periods, [*periods[1:], None], strict=False):
        time_ms, offer = max(period.from_ms, start_ms), period.offer(machine)
        if offer != offered:
            yield time_ms, offer
        if period.is_draining != is_draining:
            yield time_ms, MachineDrained(machine.name, period.is_draining)
        if period.retires_jobs:
            yield time_ms, RetireJobs(machine.name)
        offered, is_draining = offer, period.is_draining
        if period.until_ms < (FOREVER if following is None else following.from_ms):
            yield period.until_ms, MachineLeft(machine.name)
            offered, is_draining = None, False
