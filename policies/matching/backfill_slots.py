"""A slot with `BackfillSlot = true` offers the idle cores of its startd's primary slots a second time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from matchlog.events.model import MachineOffer
from matchlog.events.types import MachineAdvertised
from matchlog.policies.matching.slot_ad import is_claimed_in_ad, slot_number

_READS_BACKFILL = re.compile(r'(?<![\w."])(?:MY\.)?BackfillSlot\b', re.IGNORECASE)
_HAS_ROOM = "primaryslotsleaveroom"


def is_backfill(slot: MachineOffer) -> bool:
    return slot.attrs.get("backfillslot", "").lower() == "true"


def merge_backfill(slots: list[MachineAdvertised]) -> list[MachineAdvertised]:
    """Leave out each backfill slot, and let its primary slots take the jobs that it would."""
    merged = {slot.name: slot for slot in slots}
    for backfill, primaries in _with_primaries(slots):
        del merged[backfill.name]
        merged |= {primary.name: _also_taking(merged[primary.name], backfill) for primary in primaries}
    return list(merged.values())


def limit_backfill(slots: list[MachineAdvertised]) -> list[MachineAdvertised]:
    """Keep each backfill slot, but without the cores and memory that jobs come to hold in its primary slots."""
    limited = {slot.name: slot for slot in slots}
    for backfill, primaries in _with_primaries(slots):
        names = ["cpus", *sorted(name for name, amount in backfill.resources.items() if amount and "*" not in name)]
        clauses = (
            f"(TARGET.Request{name} ?: 0) <= MY.{name} - ({' + '.join(_held(each, name) for each in primaries)})"
            for name in names
            if name != "disk"  # Each slot reports what is free on the volume.
        )
        own = backfill.attrs.get("requirements", backfill.attrs.get("start", "true"))
        attrs = {_HAS_ROOM: " && ".join(clauses), "requirements": f"({own}) && MY.{_HAS_ROOM}"}
        limited[backfill.name] = replace(backfill, attrs=backfill.attrs | attrs)
    return list(limited.values())


def _with_primaries(slots: Iterable[MachineAdvertised]) -> Iterator[tuple[MachineAdvertised, list[MachineAdvertised]]]:
    """Each backfill slot with its startd's primary slots. One that has none in the dump is skipped."""
    startds = defaultdict[str, list[MachineAdvertised]](list)
    for slot in slots:
        if slot.attrs.get("dynamicslot") != "true":
            startds[slot.name.partition("@")[2]].append(slot)
    for of_startd in startds.values():
        if primaries := [slot for slot in of_startd if not is_backfill(slot)]:
            yield from ((slot, primaries) for slot in filter(is_backfill, of_startd))


def _held(primary: MachineAdvertised, resource: str) -> str:
    """An expression for how much of a resource jobs have taken since the slot was advertised."""
    amount = primary.cpus if resource == "cpus" else primary.resources.get(resource, 0)
    sibling = f"MY.slot{slot_number(primary)}_"
    if not amount or is_claimed_in_ad(primary):
        return "0"
    if primary.static:
        return f'({sibling}State =?= "Claimed" ? {amount} : 0)'
    return f"{amount} - ({sibling}{resource} ?: {amount})"


def _also_taking(primary: MachineAdvertised, backfill: MachineAdvertised) -> MachineAdvertised:
    """The primary slot, changed to accept the backfill slot's jobs too."""
    attrs = backfill.attrs | {_HAS_ROOM: "true"} | primary.attrs
    for name in {"start", "requirements"} & attrs.keys():
        own = _READS_BACKFILL.sub("false", primary.attrs.get(name, "true"))
        other = _READS_BACKFILL.sub("true", backfill.attrs.get(name, "true"))
        attrs[name] = own if own == other else f"({own}) || ({other})"
    # A job that the primary slot would refuse sees BackfillSlot as true.
    attrs["backfillslot"] = f"({_READS_BACKFILL.sub('false', primary.attrs.get('start', 'true'))}) =!= true"
    return replace(primary, attrs=attrs)
