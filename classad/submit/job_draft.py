"""A job ad under construction, and typed access to the submit commands that it is built from."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeVar

from matchlog.classad.ad import Ad
from matchlog.classad.config.functions import to_integer
from matchlog.classad.config.lines import Assignment, excerpt
from matchlog.classad.config.macros import Macros
from matchlog.classad.errors import ParseError
from matchlog.classad.nodes import Literal, ungrouped
from matchlog.classad.syntax import parse_expression
from matchlog.classad.values import INT_MAX, Value, literal

KIB, MIB = 2**10, 2**20
VANILLA, SCHEDULER, GRID, JAVA, PARALLEL, LOCAL = 5, 7, 9, 10, 11, 12

_SIZE = re.compile(r"([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))\s*(?:([KMGT])B?)?", re.IGNORECASE | re.ASCII)

T = TypeVar("T")


@dataclass(slots=True)
class Command:
    """A command's expanded text, which is never empty, and the line that set it."""

    text: str
    source: Assignment
    macros: Macros

    def error(self, expected: str) -> ParseError:
        return self.source.error(f"{self.source.name} must be {expected}, not {excerpt(self.text)}")

    def expression(self) -> str:
        return self.source.expression(self.text)

    def string(self) -> str:
        return self.text

    def unquoted(self) -> str:
        return self.text.removeprefix('"').removesuffix('"')

    def items(self) -> list[str]:
        return [item.strip() for item in self.unquoted().split(",") if item.strip()]

    def integer(self, expected: str = "an integer") -> int:
        try:
            return to_integer(self.text, self.macros)
        except ValueError:
            raise self.error(expected) from None

    def boolean(self) -> bool:
        return self.integer("true or false") != 0

    def choice(self, choices: Mapping[str, T]) -> T:
        if self.text.lower() not in choices:
            raise self.error(f"one of {', '.join(choices)}")
        return choices[self.text.lower()]

    def amount(self) -> str:
        """A count, which may be in quotes, or else an expression."""
        return text if re.fullmatch("0|[1-9][0-9]{0,17}", text := self.unquoted().strip()) else self.expression()

    def size(self, unit_bytes: int) -> str:
        """A size such as `1.5 GB` as a count of units, rounded up. Anything else must be an expression."""
        match = _SIZE.fullmatch(self.unquoted().strip())
        if not match:
            return self.expression()
        scale = KIB ** ("KMGT".index(match[2].upper()) + 1) if match[2] else unit_bytes
        units = math.ceil(Fraction(match[1]) * scale / unit_bytes)
        if match[1].startswith("-") or units > INT_MAX:
            raise self.error("a size from 0 to 2^63")
        return str(units)


@dataclass(slots=True)
class Draft:
    """One job's attributes so far, with all that they depend on."""

    macros: Macros
    config: Mapping[str, str]
    owner: str
    texts: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    #: Variables that `getenv` takes only when it names them exactly.
    withheld: frozenset[str] = frozenset()
    #: Machine attributes for which no clause is added to `Requirements`.
    assumed: frozenset[str] = frozenset()

    def command(self, *names: str) -> Command | None:
        """The first of these alternative names that is set, unless it is empty."""
        for name in names:
            if source := self.macros.find(name):
                text = self.macros.value(name).strip()
                return Command(text, source, self.macros) if text else None
        return None

    def commands_under(self, prefix: str) -> list[Assignment]:
        return [source for key, source in self.macros.table.items() if key.startswith(prefix)]

    def is_on(self, *names: str) -> bool:
        command = self.command(*names)
        return command is not None and command.boolean()

    def knob(self, *names: str) -> Command | None:
        """The first of these configuration knobs that is set."""
        for name in names:
            if text := self.config.get(name):
                return Command(text, Assignment(name, text), self.macros)
        return None

    def has(self, name: str) -> bool:
        return name.lower() in self.texts

    def constant(self, name: str) -> "Value | None":
        """An attribute's value if it is written as a literal."""
        text = self.texts.get(name.lower())
        node = None if text is None else ungrouped(parse_expression(text))
        return node.value if isinstance(node, Literal) else None

    def set_text(self, name: str, text: str) -> None:
        key = name.lower()
        self.texts[key] = text
        self.spellings.setdefault(key, name)

    def set(self, **values: object) -> None:
        for name, value in values.items():
            self.set_text(name, literal(value))

    def default(self, **values: object) -> None:
        self.set(**{name: value for name, value in values.items() if not self.has(name)})

    def ad(self) -> Ad:
        return Ad(self.texts, self.spellings)
