"""Prints a syntax tree as text."""

import math
import re

from matchlog.classad import nodes
from matchlog.classad.nodes import Node
from matchlog.classad.values import AbsTime, RelTime, Scalar, fold, literal, quoted_name, to_bytes

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class Printer:
    """Prints text that reads back as the same tree, with every digit of its reals."""

    comma = ", "
    padding = ""

    def scalar(self, value: Scalar) -> str:
        return literal(value)

    def operator(self, operator: str) -> str:
        return operator

    def prefix(self, operator: str) -> str:
        return operator

    def ordered(self, attributes: dict[str, Node]) -> list[str]:
        return list(attributes)

    def text(self, node: Node) -> str:
        match node:
            case nodes.Literal(value):
                return self.scalar(value)
            case nodes.Name(name, absolute):
                return "." * absolute + quoted_name(name)
            case nodes.Select(base, name):
                return f"{self.text(base)}{' ' * isinstance(base, nodes.Literal)}.{quoted_name(name)}"
            case nodes.Subscript(base, index):
                return f"{self.text(base)}[{self.text(index)}]"
            case nodes.Unary(operator, operand):
                return self.prefix(operator) + self.text(operand)
            case nodes.Chain(operators, (first, *rest)):
                pairs = zip(operators, rest, strict=True)
                return self.text(first) + "".join([f" {self.operator(op)} {self.text(item)}" for op, item in pairs])
            case nodes.Conditional(condition, then, otherwise):
                return f"{self.text(condition)} ? {self.text(then)} : {self.text(otherwise)}"
            case nodes.Call(name, arguments):
                return f"{quoted_name(name)}({self.comma.join([self.text(item) for item in arguments])})"
            case nodes.ListOf(items):
                return f"{{{self.padding}{self.comma.join([self.text(item) for item in items])}{self.padding}}}"
            case nodes.Record(attributes):
                parts = [f"{quoted_name(name)} = {self.text(attributes[name])}" for name in self.ordered(attributes)]
                return f"[{self.padding}{'; '.join(parts)}{self.padding}]"
        assert isinstance(node, nodes.Group)
        return f"({self.text(node.inner)})"


class CondorPrinter(Printer):
    """Prints as HTCondor does, which an expression can see through `string` and `unparse`."""

    comma = ","
    padding = " "

    def scalar(self, value: Scalar) -> str:
        if isinstance(value, (AbsTime, RelTime)):
            return f'{"abs" if isinstance(value, AbsTime) else "rel"}Time("{value}")'
        if isinstance(value, float) and value and math.isfinite(value):
            return f"{value:.15E}"
        return _NOT_ASCII.sub(lambda match: "".join(f"\\{byte:03o}" for byte in to_bytes(match[0])), literal(value))

    def operator(self, operator: str) -> str:
        return {"=?=": "is", "=!=": "isnt"}.get(operator, operator)

    def prefix(self, operator: str) -> str:
        return f" {operator}"

    def ordered(self, attributes: dict[str, Node]) -> list[str]:
        return sorted(attributes, key=lambda name: (len(name), fold(name)))
