"""The syntax tree. Nodes are never changed once built, and compare by identity."""

from dataclasses import dataclass, field

from matchlog.classad.limits import CHARACTERS_PER_STEP
from matchlog.classad.values import Scalar


@dataclass(slots=True, eq=False)
class Node:
    height: int = field(init=False, repr=False)
    steps: int = field(init=False, repr=False)  # the cost of evaluating the subtree, excluding names and calls

    def __post_init__(self) -> None:
        height, steps = 0, 1 + self.characters() // CHARACTERS_PER_STEP
        for child in self.children():
            height = max(height, child.height)
            steps += child.steps
        self.height, self.steps = height + 1, steps

    def characters(self) -> int:
        return len(getattr(self, "name", ""))

    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(slots=True, eq=False)
class Literal(Node):
    value: Scalar

    def characters(self) -> int:
        return len(self.value) if isinstance(self.value, str) else 0


@dataclass(slots=True, eq=False)
class Name(Node):
    """`name`, or `.name`, which starts from the outermost ad."""

    name: str
    absolute: bool = False


@dataclass(slots=True, eq=False)
class Select(Node):
    """`base.name`"""

    base: Node
    name: str

    def children(self) -> tuple[Node, ...]:
        return (self.base,)


@dataclass(slots=True, eq=False)
class Subscript(Node):
    """`base[index]`"""

    base: Node
    index: Node

    def children(self) -> tuple[Node, ...]:
        return (self.base, self.index)


@dataclass(slots=True, eq=False)
class Unary(Node):
    operator: str
    operand: Node

    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(slots=True, eq=False)
class Chain(Node):
    """Binary operators of one precedence, such as `a + b - c`. It is flat, so a long chain is not a deep tree."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(slots=True, eq=False)
class Conditional(Node):
    """`condition ? then : otherwise`"""

    condition: Node
    then: Node
    otherwise: Node

    def children(self) -> tuple[Node, ...]:
        return (self.condition, self.then, self.otherwise)


@dataclass(slots=True, eq=False)
class Call(Node):
    name: str
    arguments: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.arguments


@dataclass(slots=True, eq=False)
class ListOf(Node):
    """`{a, b}`"""

    items: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.items


@dataclass(slots=True, eq=False)
class Record(Node):
    """`[a = 1; b = 2]`, with the names as spelled."""

    attributes: dict[str, Node]

    def children(self) -> tuple[Node, ...]:
        return tuple(self.attributes.values())


@dataclass(slots=True, eq=False)
class Group(Node):
    """Parentheses, kept so that an expression prints as it was written. They cost nothing to evaluate."""

    inner: Node

    def __post_init__(self) -> None:
        self.height, self.steps = self.inner.height, self.inner.steps

    def children(self) -> tuple[Node, ...]:
        return (self.inner,)


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node
