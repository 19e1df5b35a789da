"""Rebuilds whole partitionable slots from a dump, which shows only what their dynamic slots leave over."""

import re
from collections import defaultdict

from msgspec.structs import replace

from matchlog.classad.columns import Table
from matchlog.events.ads.gpus import with_all_gpus
from matchlog.events.model import Job, Machine
from matchlog.events.state import PoolState
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.slot_ad import slot_ad

_CHILD_SUFFIX = re.compile(r"_[0-9]+(?=@|$)")


class DividedSlots:
    """The partitionable slots that have dynamic slots, as they will be once those jobs end."""

    def __init__(self, state: PoolState) -> None:
        #: The dynamic slots, by their parent's name.
        self.children: dict[str, list[Machine]] = defaultdict(list)
        for name, machine in sorted(state.machines.items()):
            if machine.static and machine.attrs.get("dynamicslot") == "true":
                self.children[_CHILD_SUFFIX.sub("", name, count=1)].append(machine)
        parents = (machine for _, machine in sorted(state.machines.items()) if not machine.static)
        wholes = ((parent, _whole(parent, self.children.get(parent.name, []))) for parent in parents)
        self._wholes = [whole for parent, whole in wholes if whole.cpus > parent.cpus]
        self._table = Table(slot_ad(whole, ()) for whole in self._wholes)

    def suiting(self, job: Job, ad: Texts, now: float) -> list[Machine]:
        """The slots that would take the job if they were whole."""
        wanted = self._table.truth("MY.Requirements", ad, my="job", now=now)
        agreed = (wanted & self._table.truth("MY.Requirements", ad, my="slot", now=now)).nonzero()[0].tolist()
        return [self._wholes[row] for row in agreed if self._wholes[row].has_room(job.cpus, job.resources)]


def _whole(parent: Machine, children: list[Machine]) -> Machine:
    def total(name: str, summed: int) -> int:
        stated = parent.attrs.get(f"totalslot{name}", "").partition(".")[0]
        return max(summed, int(stated) if stated.isdecimal() and len(stated) < 18 else 0)

    parts = [parent, *children]
    cpus = total("cpus", sum(part.cpus for part in parts))
    resources = {name: total(name, sum(part.resources.get(name, 0) for part in parts)) for name in parent.resources}
    attrs = with_all_gpus(parent.attrs, (child.attrs for child in children))
    return replace(parent, cpus=cpus, free_cpus=cpus, resources=resources, used={}, attrs=attrs)
