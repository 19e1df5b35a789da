"""What seldom changes between cycles: the slots' row numbers, their neighbour groups, and what their ads read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from matchlog.classad import ParseError
from matchlog.classad.analysis import NO_REFERENCES, References, references
from matchlog.events.model import Machine
from matchlog.events.state import PoolState
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.neighbours import (
    Lookup,
    NeighbourAttribute,
    is_neighbour_attribute,
    neighbour_attribute,
)
from matchlog.policies.matching.slot_ad import quoted_host, slot_ad

_ROUNDING_KNOBS = ("_REQUESTCPUS", "_REQUESTMEMORY", "_REQUESTDISK")
_EXPRESSION_KNOBS = ("_RANK", "_REQUIREMENTS", "_CONSTRAINT", "SLOT_WEIGHT", *_ROUNDING_KNOBS)


def safe_references(text: str) -> References:
    """What an expression may read. One that does not parse is ERROR, and reads nothing."""
    if text.isdigit() or (text[:1] == '"' == text[-1] and text.count('"') == 2):
        return NO_REFERENCES
    try:
        return references(text)
    except ParseError:
        return NO_REFERENCES


@lru_cache(maxsize=256)
def _names_in(expression: str) -> frozenset[str]:
    return safe_references(expression).names


class PoolLayout:
    """It depends only on the pool's state, so a restart gives the same rows and the same decisions."""

    def __init__(self, state: PoolState) -> None:
        self.knobs = state.knobs
        self.names = sorted(state.machines)
        self.rows = {name: row for row, name in enumerate(self.names)}
        self._machines = dict(state.machines)
        texts = set(chain.from_iterable(machine.attrs.values() for machine in self._machines.values()))
        #: What each expression in a slot's ad or a knob may read.
        self.expressions = _expressions(texts)
        self._of_slots = set(self.expressions.values())
        self.expressions |= _expressions(t for knob, t in self.knobs.items() if t and knob.endswith(_EXPRESSION_KNOBS))
        self.neighbour_attrs: dict[str, NeighbourAttribute] = {}
        self._wildcards = tuple({n[:-1] for m in self._machines.values() for n in m.resources if n[-1:] == "*"} - {""})
        #: The names that expressions read and that only a wildcard offers.
        self.wildcard_names: list[str] = []
        #: Goes up when a newly read name must be added to every ad.
        self.version = 0
        self._registered: set[str] = set()
        self._traits: dict[Callable[[Machine], bool], NDArray[np.bool_]] = {}
        self._by_attribute: dict[str, list[str]] = {}
        self._scopes: dict[str, dict[str, list[str]]] = {}
        self._split_hosts = {quoted_host(m) for m in self._machines.values() if m.attrs.get("dynamicslot") == "true"}
        self.register_names(name for found in self.expressions.values() for name in found.names)

    def is_still_valid(self, state: PoolState, changed: Iterable[str]) -> bool:
        """Whether the changed machines differ only in what is free and in the values of constant attributes."""
        if state.knobs is not self.knobs:
            return False
        for name in changed:
            old, new = self._machines.get(name), state.machines.get(name)
            if old is None or new is None:
                return False
            if old.attrs is not new.attrs or old.resources is not new.resources or old.static != new.static:
                differing = {text for _, text in new.attrs.items() - old.attrs.items()}
                if _expressions(differing) or self._structure(old) != self._structure(new):
                    return False
                self._machines[name] = new
                for trait, found in self._traits.items():
                    found[self.rows[name]] = trait(new)
        return True

    def _structure(self, machine: Machine) -> object:
        scopes = [neighbour_attr.scope_of(machine) for neighbour_attr in self.neighbour_attrs.values()]
        expressions = {name: text for name, text in machine.attrs.items() if text in self.expressions}
        kind = machine.attrs.get("dynamicslot"), "requirements" in machine.attrs  # Without those, START decides.
        return scopes, expressions, machine.resources.keys(), quoted_host(machine), kind

    def having(self, trait: Callable[[Machine], bool]) -> NDArray[np.bool_]:
        if trait not in self._traits:
            self._traits[trait] = np.array([trait(self._machines[name]) for name in self.names], bool)
        return self._traits[trait]

    def may_read(self, expression: str, job: Texts, test: Callable[[References], bool]) -> bool:
        """Whether `test` holds of the expression, or of any attribute of a slot or the job that it may read."""
        anywhere = (safe_references(expression), *self._of_slots, *map(safe_references, job.values()))
        # Finding which attribute has which expression takes a pass over the pool for each name.
        return any(map(test, anywhere)) and any(
            test(each) or each.computes_names for each in self.reachable(expression, job)
        )

    def reachable(
        self, expression: str, job: Texts, references_in: Callable[[str], References] = safe_references
    ) -> Iterator[References]:
        """What the expression reads, and what each attribute of a slot or the job that it may read does."""
        found, names = [references_in(expression)], set[str]()
        for each in found:  # The loop appends to it.
            yield each
            for name in each.names - names:
                names.add(name)
                found += map(references_in, self.expressions_of(name))
                if name in job:
                    found.append(references_in(job[name]))

    def reads_placements(self, found: References) -> bool:
        """Whether it reads an attribute that can change when a job is placed, in the ad of a slot that stays free."""
        return found.computes_names or any(
            name in self._amounts
            or ("gpu" in name and name != "requestgpus")
            or name.startswith(self._wildcards)
            or is_neighbour_attribute(name)
            for name in found.names
        )

    @cached_property
    def _amounts(self) -> set[str]:
        resources = (machine.resources for machine in self._machines.values())
        return {"cpus", "numdynamicslots", "curmatches"}.union(*resources)

    def expressions_of(self, attribute: str) -> list[str]:
        """The expressions that slots have for an attribute."""
        if attribute not in self._by_attribute:
            texts = {machine.attrs.get(attribute, "") for machine in self._machines.values()}
            self._by_attribute[attribute] = [text for text in texts if text in self.expressions]
            if attribute == "requirements" and "" in texts:
                self._by_attribute[attribute].append("START")
        return self._by_attribute[attribute]

    def register(self, expression: str) -> None:
        """`register_names`, for those that a policy's or a knob's expression reads."""
        if not (names := _names_in(expression)) <= self._registered:
            self.register_names(names)

    def register_names(self, names: Iterable[str]) -> None:
        """Note that an expression reads these names. Neighbour and wildcard attributes among them join the ads."""
        for name in sorted(set(names) - self._registered):
            self._registered.add(name)
            if neighbour_attr := neighbour_attribute(name, lambda machine: quoted_host(machine) in self._split_hosts):
                self.neighbour_attrs[name] = neighbour_attr
                self.version += 1
            elif name.startswith(self._wildcards):
                self.wildcard_names.append(name)
                self.version += 1

    def scope(self, neighbour_attr: NeighbourAttribute, name: str) -> list[str]:
        """The machines that share a neighbour attribute's value with this one, itself included."""
        if neighbour_attr.by not in self._scopes:
            members = defaultdict(list)
            for each in self.names:
                members[neighbour_attr.scope_of(self._machines[each])].append(each)
            self._scopes[neighbour_attr.by] = {each: group for group in members.values() for each in group}
        return self._scopes[neighbour_attr.by][name]

    def ad(self, name: str, lookup: Lookup, neighbour_ad: Texts | None = None) -> Texts:
        """A machine's full ad in the pool that `lookup` shows. Pass `neighbour_ad` if it is already known."""
        machine, holders = lookup(name)
        ad = slot_ad(machine, holders)
        if neighbour_ad is None:
            texts = {
                neighbour_attr.name: neighbour_attr.text(self.scope(neighbour_attr, name), lookup)
                for neighbour_attr in self.neighbour_attrs.values()
            }
            neighbour_ad = {neighbour_attr: text for neighbour_attr, text in texts.items() if text is not None}
        if self.wildcard_names:
            ad = {each: str(machine.free(each)) for each in self.wildcard_names if machine.capacity(each)} | ad
        return ad | neighbour_ad if neighbour_ad else ad


def _expressions(texts: Iterable[str]) -> dict[str, References]:
    return {text: found for text in texts if (found := safe_references(text)) is not NO_REFERENCES}
