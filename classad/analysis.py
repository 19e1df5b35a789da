"""Finds the attributes that an expression may read, from its text, and those that one evaluation did read."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from matchlog.classad import nodes
from matchlog.classad.ad import AdLike, exported, sides_of
from matchlog.classad.cache import TextCache
from matchlog.classad.compiler import EXPRESSIONS, simple_literal
from matchlog.classad.evaluation import Evaluation, Sides
from matchlog.classad.functions import CONTEXT_FUNCTIONS, reads_clock
from matchlog.classad.limits import LimitReached, with_stack
from matchlog.classad.nodes import Node, ungrouped
from matchlog.classad.scope import ALIASES, CURRENT_TIME, MY, OTHER_ALIASES, OWN_ALIASES, Datum, Program, Scope
from matchlog.classad.syntax import parse_expression, unparse
from matchlog.classad.values import ERROR, Value, fold

__all__ = ["Read", "References", "Trace", "clauses", "references", "trace"]

Side = Literal["my", "target"]
_SIDES: tuple[Side, Side] = ("my", "target")


@dataclass(frozen=True, slots=True)
class References:
    """The lower-case names that one expression may read itself. Those attributes may in turn read others."""

    my: frozenset[str] = frozenset()
    target: frozenset[str] = frozenset()
    unscoped: frozenset[str] = frozenset()  # sought in MY, then in TARGET
    computes_names: bool = False  # it calls eval or uses an ad as a value, so the sets are incomplete
    changes_scope: bool = False  # it calls countMatches or the like, which may run an attribute with the sides swapped
    reads_time: bool = False
    is_random: bool = False

    @property
    def names(self) -> frozenset[str]:
        return self.my | self.target | self.unscoped


NO_REFERENCES = References()


def alias_of(node: Node) -> str:
    """The lower-case name of the ad in `MY.x` or `TARGET.x`, else an empty string."""
    if isinstance(node, nodes.Select) and isinstance(node.base, nodes.Name) and not node.base.absolute:
        alias = fold(node.base.name)
        if alias in OWN_ALIASES or alias in OTHER_ALIASES:
            return alias
    return ""


def references_of(root: Node, without: Container[Node] = ()) -> References:
    """What the tree may read, outside the subtrees in `without`."""
    my, target, unscoped, calls, defined = (set[str]() for _ in range(5))
    reads_time = False
    pending = [root]
    while pending:
        if (node := pending.pop()) in without:
            continue
        if isinstance(node, nodes.Name):
            unscoped.add(fold(node.name))
        elif isinstance(node, nodes.Select):
            # Any other base may turn out to be either ad, or to be nested in one.
            alias = alias_of(node)
            if alias not in OTHER_ALIASES:
                my.add(fold(node.name))
            if alias not in OWN_ALIASES:
                target.add(fold(node.name))
            if alias:
                continue
        elif isinstance(node, nodes.Call):
            calls.add(fold(node.name))
            reads_time |= reads_clock(node)
        elif isinstance(node, nodes.Record):
            defined.update(map(fold, node.attributes))
        pending += node.children()
    names = my | target | unscoped
    return References(
        frozenset(my),
        frozenset(target),
        frozenset(unscoped),
        computes_names="eval" in calls or not ALIASES.isdisjoint(names | defined),
        changes_scope=not calls.isdisjoint(CONTEXT_FUNCTIONS),
        reads_time=reads_time or CURRENT_TIME in names,
        is_random="random" in calls,
    )


_REFERENCES = TextCache(lambda text: references_of(parse_expression(text)))


def references(expression: str) -> References:
    """The attributes that an expression may read, by scope. Raises ParseError for bad text."""
    return _REFERENCES[expression] if simple_literal(expression) is None else NO_REFERENCES


def clauses(expression: str) -> list[str]:
    """The parts that `&&` joins at the top of an expression, in order and through any parentheses."""
    found, pending = [], [parse_expression(expression)]
    while pending:
        node = ungrouped(pending.pop())
        if isinstance(node, nodes.Chain) and node.operators[0] == "&&":
            pending += reversed(node.operands)
        else:
            found.append(unparse(node))
    return found


@dataclass(frozen=True, slots=True)
class Read:
    """One attribute of either ad that an evaluation asked for."""

    side: Side | None  # None for a bare name that neither ad has
    name: str  # in lower case
    text: str | None  # None if the ad lacks it
    value: Value


@dataclass(frozen=True, slots=True)
class Trace:
    value: Value
    reads: list[Read]  # each attribute once, after those that it read itself


class _Tracer(Evaluation):
    __slots__ = ("reads",)

    def __init__(self, ads: Sides, now: int, seed: int) -> None:
        super().__init__(ads, now, seed)
        self.reads: dict[tuple[Side | None, str], tuple[str | None, Datum]] = {}

    def read(self, scope: Scope, name: str, text: str) -> Datum:
        value = super().read(scope, name, text)
        if scope.parent is None:
            self.reads[_SIDES[scope.side], name] = text, value
        return value

    def absent(self, scope: Scope, name: str, bare: bool) -> Datum:
        value = super().absent(scope, name, bare)
        if name not in ALIASES:
            self.reads[None if bare else _SIDES[scope.side], name] = None, value
        return value


def trace(expression: str, my: AdLike = None, target: AdLike = None, *, now: float = 0, seed: int = 0) -> Trace:
    """Evaluate as `evaluate` does, and report the attributes that were read on the way."""
    return with_stack(_trace, EXPRESSIONS[expression], sides_of(my, target), int(now), seed)


def _trace(program: Program, ads: Sides, now: int, seed: int) -> Trace:
    tracer = _Tracer(ads, now, seed)
    try:
        value = exported(tracer.start(program, ads[MY]), tracer)
    except LimitReached:
        value = ERROR
    run = Evaluation(ads, now, seed)
    reads = [Read(side, name, text, _shown(datum, run)) for (side, name), (text, datum) in tracer.reads.items()]
    return Trace(value, reads)


def _shown(datum: Datum, run: Evaluation) -> Value:
    try:
        return exported(datum, run)
    except LimitReached:
        return ERROR
