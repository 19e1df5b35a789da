"""Neighbour attributes: what a slot's ad says about nearby jobs. Each is added once an expression names it.

`ChildTag` lists the `Tag` of each job on the same computer, and `ChildTag_by_Rack` the distinct tags in the same
`Rack`. `slot2_State` and `slot1_3_Tag` are HTCondor's older spellings. `HostClaimedCpus` counts the busy cores.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from matchlog.classad import UNDEFINED, Ad
from matchlog.classad.compiler import simple_literal
from matchlog.classad.values import literal
from matchlog.events.model import Job, Machine, Share
from matchlog.policies.matching.job_ad import Texts, job_ad
from matchlog.policies.matching.slot_ad import (
    Holders,
    claim_ad,
    is_claimed_in_ad,
    quoted_host,
    slot_ad,
    slot_number,
)

#: Gives a machine and its holders, by name.
Lookup = Callable[[str], tuple[Machine, Holders]]
Items = tuple[str, ...]

HOST_LOAD = "hostclaimedcpus"
_CHILD = re.compile(r"child(\w+?)(?:_by_(\w+))?")
_SIBLING = re.compile(r"slot([0-9]+)_(?:([1-9][0-9]{0,8})_)?([a-z_]\w*)")
#: Attributes that come from the claimed slot's ad, and not from its job's.
_CLAIM_ATTRIBUTES = frozenset(
    {
        "accountinggroup",
        "activity",
        "cpus",
        "currentrank",
        "disk",
        "name",
        "memory",
        "remoteowner",
        "remoteuser",
        "state",
    }
)


@dataclass(frozen=True, eq=False)
class NeighbourAttribute:
    """Each slot in a scope contributes `items`, and `combine` makes of them the value that all of those slots show."""

    name: str
    items: Callable[[Machine, Holders], Items]
    combine: Callable[[Items], str | None]
    #: The machine attribute that defines the scope, such as `rack`. If empty, the scope is the computer.
    by: str = ""

    def scope_of(self, machine: Machine) -> str:
        if not self.by:
            return quoted_host(machine)
        return _value(slot_ad(machine, ()), self.by) or f"only {quoted_host(machine)}"

    def text(self, members: Iterable[str], lookup: Lookup) -> str | None:
        return self.combine(tuple(chain.from_iterable(self.items(*lookup(name)) for name in members)))


def is_neighbour_attribute(name: str) -> bool:
    return name == HOST_LOAD or bool(_CHILD.fullmatch(name) or _SIBLING.fullmatch(name))


def neighbour_attribute(name: str, has_dynamic_slots: Callable[[Machine], bool]) -> NeighbourAttribute | None:
    """The neighbour attribute with that name, or None if the name is not one."""
    if name == HOST_LOAD:
        return NeighbourAttribute(name, lambda _, holders: tuple(str(share.cpus) for _, share in holders), _total)
    if child := _CHILD.fullmatch(name):

        def children(machine: Machine, holders: Holders) -> Items:
            if name not in machine.attrs:
                return tuple(filter(None, _claim_values(machine, holders, child[1]))) if holders else ()
            # A dump that lacks its dynamic slots still lists them in their parent's ad.
            dumped = Ad(machine.attrs).get(name) if not has_dynamic_slots(machine) else None
            own = filter(None, _claim_values(machine, holders, child[1]))
            return (*map(literal, dumped if isinstance(dumped, list) and not machine.static else ()), *own)

        return NeighbourAttribute(name, children, _distinct if child[2] else _listed, child[2] or "")
    if sibling := _SIBLING.fullmatch(name):
        return _sibling_attribute(name, sibling[1], int(sibling[2] or 0), sibling[3])
    return None


def _sibling_attribute(name: str, slot: str, child: int, attribute: str) -> NeighbourAttribute:
    def items(machine: Machine, holders: Holders) -> Items:
        is_dynamic = machine.attrs.get("dynamicslot") == "true"
        if slot_number(machine) != slot or (machine.static and bool(child) != is_dynamic):
            return ()
        if child:
            return _claim_values(machine, holders, attribute)
        claimed = _claim_values(machine, holders, attribute) if machine.static else ()
        return (next(filter(None, claimed), "") or _value(slot_ad(machine, holders), attribute),)

    index = max(0, child - 1)
    return NeighbourAttribute(name, items, lambda found: found[index] or "undefined" if index < len(found) else None)


def _claim_values(machine: Machine, holders: Holders, attribute: str) -> Items:
    """The attribute's value for each claim on the machine, or an empty text where it has none."""
    return tuple(_claim_value(machine, job, share, attribute) for job, share in holders for _ in share.members or (0,))


def _claim_value(machine: Machine, job: Job, share: Share, attribute: str) -> str:
    if attribute in _CLAIM_ATTRIBUTES or attribute in machine.resources:
        return _value(claim_ad(machine, job, share), attribute)
    text = job.attrs.get(attribute)
    if text is not None and (value := simple_literal(text)) is not None and attribute != "jobprio":
        return text if isinstance(value, str) else _value(job.attrs, attribute)
    return _value(job_ad(job), attribute) or (_value(machine.attrs, attribute) if is_claimed_in_ad(machine) else "")


def _value(ad: Texts, attribute: str) -> str:
    value = Ad(ad)[attribute] if attribute in ad else UNDEFINED
    return "" if value is UNDEFINED else literal(value)


def _listed(items: Sequence[str]) -> str:
    return f"{{{', '.join(items)}}}"


def _distinct(items: Items) -> str:
    return _listed(sorted(set(items)))


def _total(items: Items) -> str:
    return str(sum(map(int, items)))
