"""The state of one evaluation: the two ads, the caller's time and seed, and the steps left. It also resolves names."""

from collections.abc import Hashable, Mapping
from random import Random

from matchlog.classad.compiler import ATTRIBUTES, EXPRESSIONS, compile_node
from matchlog.classad.errors import ParseError
from matchlog.classad.limits import MAX_DEPTH, MAX_STEPS, LimitReached
from matchlog.classad.nodes import Node
from matchlog.classad.operators import wrap32
from matchlog.classad.scope import (
    ALIASES,
    CURRENT_TIME,
    MY,
    OTHER_ALIASES,
    OWN_ALIASES,
    TARGET,
    Datum,
    LazyList,
    Program,
    Scope,
)
from matchlog.classad.values import ERROR, UNDEFINED, fold

Sides = tuple[Scope, Scope | None]

_NO_SPELLINGS: dict[str, str] = {}
_ANSWERED_AT_ONCE = (ALIASES - OTHER_ALIASES) | {CURRENT_TIME}
_INDIRECT_DEPTH = 4  # frames between a closure and a program that a function starts for it
_PARSE_STEPS = 8  # for each character or node that is compiled on the way
# In a match, HTCondor's outermost ad is a wrapper that holds neither side's attributes.
_WRAPPER = Scope({}, {}, MY, "wrapper", sees_other_side=False)


def sides(my: Mapping[str, str], target: Mapping[str, str] | None) -> Sides:
    other = None if target is None else Scope(target, _NO_SPELLINGS, TARGET, TARGET)
    return Scope(my, _NO_SPELLINGS, MY, MY), other


class Evaluation:
    """Any method may raise LimitReached, after which the evaluation is of no further use."""

    __slots__ = ("_active", "_random", "ads", "depth_left", "now", "seed", "steps_left")

    def __init__(self, ads: Sides, now: int, seed: int, steps: int = MAX_STEPS, depth: int = MAX_DEPTH) -> None:
        self.ads = ads
        self.now = now
        self.seed = seed
        self.steps_left = steps
        self.depth_left = depth
        self._active: set[tuple[Hashable, str]] = set()
        self._random: Random | None = None

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitReached

    def random(self) -> float:
        if self._random is None:
            self._random = Random(self.seed)
        return self._random.random()

    def start(self, program: Program, scope: Scope) -> Datum:
        """Run a program that is not an attribute: the outermost one, a list's item, or a function's argument."""
        depth = program.depth + _INDIRECT_DEPTH
        self.steps_left -= program.steps
        self.depth_left -= depth
        if self.steps_left < 0 or self.depth_left < 0:
            raise LimitReached
        value = program.code(scope, self)
        self.depth_left += depth
        return value

    def start_text(self, text: str, scope: Scope) -> Datum:
        self.spend(len(text) * _PARSE_STEPS)
        try:
            program = EXPRESSIONS[text]
        except ParseError:
            return ERROR
        return self.start(program, scope)

    def start_node(self, node: Node, scope: Scope) -> Datum:
        self.spend(node.steps * _PARSE_STEPS)
        return self.start(compile_node(node), scope)

    def program(self, text: str) -> Program:
        return ATTRIBUTES[text]

    def read(self, scope: Scope, name: str, text: str) -> Datum:
        """The value of an attribute that has been found."""
        program = ATTRIBUTES[text]
        self.steps_left -= program.steps
        if self.steps_left < 0:
            raise LimitReached
        if program.constant is not None:
            return program.constant
        key = (scope.identity, name)
        if key in self._active:
            return self.circular()
        self.depth_left -= program.depth
        if self.depth_left < 0:
            raise LimitReached
        self._active.add(key)
        value = program.code(scope, self)
        self._active.remove(key)
        self.depth_left += program.depth
        return value

    def circular(self) -> Datum:
        return UNDEFINED

    def find(self, start: Scope, name: str, bare: bool) -> tuple[Scope, str] | None:
        """The ad that holds a name, and its text: this ad, those around it, then for a bare name the other side."""
        scope: Scope | None = start
        while scope is not None:
            if (text := scope.texts.get(name)) is not None:
                return scope, text
            if name in _ANSWERED_AT_ONCE:
                return None
            self.spend(1)
            scope = scope.parent
        other = self.ads[1 - start.side]
        if bare and start.sees_other_side and other is not None and name not in OTHER_ALIASES:
            text = other.texts.get(name)
            return None if text is None else (other, text)
        return None

    def select(self, base: Datum, name: str, bare: bool = False) -> Datum:
        """`base.name`, or a bare name that is written in the ad `base`."""
        if isinstance(base, Scope):
            found = self.find(base, name, bare)
            return self.absent(base, name, bare) if found is None else self.read(found[0], name, found[1])
        if isinstance(base, (list, LazyList)):
            self.depth_left -= _INDIRECT_DEPTH
            self.spend(len(base))
            values = [self.select(item, name) for item in self.items(base)]
            self.depth_left += _INDIRECT_DEPTH
            return values
        return UNDEFINED if base is UNDEFINED else ERROR

    def absent(self, scope: Scope, name: str, bare: bool) -> Datum:
        """The value of a name that no ad holds."""
        if name not in ALIASES:
            return self.now if name == CURRENT_TIME else UNDEFINED
        if name in OWN_ALIASES:
            return scope
        if name in OTHER_ALIASES:
            return self.ads[1 - scope.side] or UNDEFINED
        return (scope.parent or UNDEFINED) if name == "parent" else self.root()

    def root(self) -> Scope:
        return self.ads[0] if self.ads[1] is None else _WRAPPER

    def subscript(self, base: Datum, index: Datum) -> Datum:
        if isinstance(base, Scope) and isinstance(index, str):
            text = base.texts.get(name := fold(index))
            return UNDEFINED if text is None else self.read(base, name, text)
        if isinstance(base, (list, LazyList)) and type(index) is int and 0 <= (index := wrap32(index)) < len(base):
            return base[index] if isinstance(base, list) else self.start(base.programs[index], base.scope)
        if base is ERROR or index is ERROR:
            return ERROR
        return UNDEFINED if base is UNDEFINED or index is UNDEFINED else ERROR

    def items(self, values: "list[Datum] | LazyList") -> list[Datum]:
        if isinstance(values, list):
            return values
        return [self.start(program, values.scope) for program in values.programs]
