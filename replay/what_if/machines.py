"""Adds machines to a pool's timeline, and takes them out of it."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from matchlog.classad import Ad, evaluate
from matchlog.classad.values import literal
from matchlog.errors import InputError
from matchlog.events.model import host_of
from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.machines.sizes import MAX_MACHINES
from matchlog.replay.traces.machines.timeline import MachineTimeline, on_host
from matchlog.replay.what_if.changes import AddMachines, RemoveMachines
from matchlog.replay.what_if.entries import Entry
from matchlog.words import listed, suggestion


def with_added(timeline: MachineTimeline, change: AddMachines, recorded: MachineTimeline) -> MachineTimeline:
    """`recorded` has the machine to copy, which the what-if may also remove."""
    slots = _named(recorded.machines, change.like, change.entry)
    if len(timeline.machines) + len(slots) * change.count > MAX_MACHINES:
        raise change.entry.error(f"a pool has at most {MAX_MACHINES:,} machines")
    taken = {host_of(machine.name) for machine in (*timeline.machines, *recorded.machines)}
    original = host_of(slots[0].name)
    hosts = islice((host for host in _hosts_like(original) if host not in taken), change.count)
    copies = [on_host(slot, host, slot.name[: -len(original)] + host) for host in hosts for slot in slots]
    return timeline.adding(copies, change.period.from_ms, change.period.until_ms)


def with_removed(timeline: MachineTimeline, change: RemoveMachines, recorded: MachineTimeline) -> MachineTimeline:
    if change.where is None:
        slots = _named(recorded.machines, change.name or "", change.entry)
    else:
        slots = _matching(recorded.machines, change.where, change.entry)
    hosts = list(dict.fromkeys(host_of(slot.name) for slot in slots))
    if change.count is not None and change.count > len(hosts):
        raise change.entry.error(f"count is {change.count:,}, but only {len(hosts):,} of the pool's machines match")
    going = set(hosts[: change.count])
    names = [slot.name for slot in slots if host_of(slot.name) in going]
    return timeline.without(names, change.period.from_ms, change.period.until_ms)


def _named(machines: Sequence[MachineAdvertised], name: str, entry: Entry) -> list[MachineAdvertised]:
    """The slot of that name, or all the slots of that host."""
    if slots := [each for each in machines if name.lower() in (each.name.lower(), host_of(each.name).lower())]:
        return slots
    hosts = list(dict.fromkeys(host_of(each.name) for each in machines))
    raise entry.error(f"the pool has no machine {name!r}{suggestion(name, hosts[:1000])}: it has {listed(hosts)}")


def _matching(machines: Sequence[MachineAdvertised], where: str, entry: Entry) -> list[MachineAdvertised]:
    try:
        slots = [machine for machine in machines if evaluate(f"({where}) && true", _ad(machine)) is True]
    except InputError as error:
        raise entry.error(f"where is not a ClassAd expression: {error.cause}") from None
    if not slots:
        hint = "" if any(each.attrs for each in machines) else ": these have no ads, so give --machines a status dump"
        raise entry.error(f"no machine of the pool has {' '.join(where.split())}{hint}")
    return slots


def _ad(machine: MachineAdvertised) -> Ad:
    """Even a machine with no ad has a name and a size."""
    known = {"name": machine.name, "machine": host_of(machine.name), "cpus": machine.cpus, **machine.resources}
    return Ad({name: literal(value) for name, value in known.items()} | machine.attrs)


def _hosts_like(host: str) -> Iterator[str]:
    """`n1.example` gives `n1-1.example`, `n1-2.example` and so on, which patterns on the name tend to match too."""
    label, dot, domain = host.partition(".")
    return (f"{label}-{number}{dot}{domain}" for number in count(1))
