"""Remembers on which partitionable slots both Requirements hold, for jobs that have room there.

Most Requirements read a slot's amounts only to test for room, as in `Memory >= RequestMemory`. Those tests pass
wherever the job has room, so the answer holds as the slot fills and empties, and for jobs that differ only in size.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from matchlog.classad import nodes
from matchlog.classad.analysis import References, alias_of, references_of
from matchlog.classad.nodes import Node, ungrouped
from matchlog.classad.scope import ALIASES
from matchlog.classad.syntax import attribute_tree
from matchlog.classad.values import fold
from matchlog.events.ads.convert import is_site
from matchlog.events.model import Machine
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES, Autocluster
from matchlog.policies.matching.columns.slots import Rows
from matchlog.policies.matching.layout import PoolLayout
from matchlog.policies.matching.slot_ad import UNMETERED_AMOUNT

#: For each row: 1 if both Requirements hold, -1 if not, and 0 if that is not known.
_Answers = NDArray[np.int8]
#: A comparison with the larger side first, such as `("memory", ">=", "requestmemory")`.
_Test = tuple[str | int, str, str | int]

_MIRRORED = {"<": ">", "<=": ">="}
_SHADOWING = ALIASES | {f"request{name}" for name in COMMON_RESOURCES}
_MAX_KEYS = 512


class Agreements:
    """Ask it only about slots that have room for the autocluster. It calls `evaluate` for what it does not know."""

    def __init__(self, layout: PoolLayout) -> None:
        self._layout = layout
        self._keys = WeakKeyDictionary[Autocluster, Hashable | None]()
        self._answers: dict[Hashable, _Answers] = {}

    def on_row(self, autocluster: Autocluster, row: int, evaluate: Callable[[], bool]) -> bool:
        if (known := self._answers_of(autocluster)) is None:
            return evaluate()
        if known.item(row):
            return bool(known.item(row) > 0)
        holds = evaluate()
        self._record(known, row, holds)
        return holds

    def on_rows(
        self, autocluster: Autocluster, rows: Rows, evaluate: Callable[[Rows], NDArray[np.bool_]]
    ) -> NDArray[np.bool_]:
        if (known := self._answers_of(autocluster)) is None:
            return evaluate(rows)
        answers = known[rows]
        holds = answers > 0
        if not answers.all():
            unknown = rows[is_unknown := answers == 0]
            holds[is_unknown] = found = evaluate(unknown)
            self._record(known, unknown, found)
        return holds

    def forget(self, rows: list[int]) -> None:
        for answers in self._answers.values():
            answers[rows] = 0

    def _record(self, known: _Answers, rows: Rows | int, holds: NDArray[np.bool_] | bool) -> None:
        known[rows] = np.where(self._layout.having(_shows_free_amounts)[rows], 2 * holds - 1, 0)

    def _answers_of(self, autocluster: Autocluster) -> _Answers | None:
        try:
            key = self._keys[autocluster]
        except KeyError:
            key = self._keys[autocluster] = self._key(autocluster)
        if key is None:
            return None
        if (answers := self._answers.get(key)) is None:
            if len(self._answers) == _MAX_KEYS:
                self._answers.clear()
            answers = self._answers[key] = np.zeros(len(self._layout.names), np.int8)
        return answers

    def _key(self, autocluster: Autocluster) -> Hashable | None:
        """All that decides the answer on a slot with room. None if more than the job and the slot's offer do."""
        ad, passed = autocluster.ad, frozenset(_passed_with_room(autocluster))
        names = {"requestgpus", *ALIASES}  # An ad may lack that request, or hide the meaning of TARGET.
        for found in self._layout.reachable("Requirements", ad, partial(_references_beside, passed)):
            if found.reads_time or found.is_random or found.changes_scope or self._layout.reads_placements(found):
                return None
            names |= found.names
        return frozenset([*passed, *((name, ad[name]) for name in names & ad.keys())])


def _passed_with_room(autocluster: Autocluster) -> Iterator[_Test]:
    """The comparisons whose values follow from having room."""
    ad = autocluster.ad
    for name, amount in zip(COMMON_RESOURCES, autocluster.amounts, strict=True):
        if name in ad or amount > int(UNMETERED_AMOUNT):
            continue
        text = ad.get(request := f"request{name}")
        if text is None or ad.get(text.lower(), text) == str(amount):  # By default, RequestDisk is DiskUsage.
            yield name, ">=", request
        if amount:
            yield name, ">", 0


def _shows_free_amounts(machine: Machine) -> bool:
    """Whether its ad states what is free of each resource that it has, and hides no name that a test for room reads."""
    attrs = machine.attrs
    return (
        not (machine.static or is_site(attrs))
        and all(name in machine.resources or attrs.get(name, "0") == "0" for name in COMMON_RESOURCES[1:])
        and attrs.keys().isdisjoint(_SHADOWING)
    )


@lru_cache(maxsize=4096)
def _references_beside(tests: frozenset[_Test], text: str) -> References:
    """What an expression may read outside those comparisons."""
    root = attribute_tree(text)
    found, pending = set(), [root]
    while pending:
        node = pending.pop()
        if _as_test(node) in tests:
            found.add(node)
        elif not isinstance(node, nodes.Record):  # A nested ad may give the names other meanings.
            pending += node.children()
    return references_of(root, without=found)


def _as_test(node: Node) -> _Test | None:
    if not isinstance(node, nodes.Chain) or len(node.operators) > 1:
        return None
    (operator,), (left, right) = node.operators, map(_operand, node.operands)
    return (right, _MIRRORED[operator], left) if operator in _MIRRORED else (left, operator, right)


def _operand(node: Node) -> str | int:
    """An attribute's name, or the number 0. Anything else is empty."""
    node = ungrouped(node)
    if isinstance(node, nodes.Name) or (isinstance(node, nodes.Select) and alias_of(node)):
        return fold(node.name)
    return 0 if isinstance(node, nodes.Literal) and node.value == 0 else ""
