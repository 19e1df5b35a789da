"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from dataclasses import dataclass

from matchlog.classad.config.lines import Line, excerpt
from matchlog.classad.config.macros import Macros
from matchlog.classad.config.templates import is_template
from matchlog.classad.config.versions import VERSION_KNOB, parse_version
from matchlog.classad.errors import ParseError

_KEYWORD = re.compile(r":?(if|elif|else|endif)(?:\s+(.*))?", re.IGNORECASE)
_NUMBER = re.compile(r"-?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?")
_VERSION = re.compile(r"version\s*([<>=!]=|[<>=])\s*v?(\d{1,9}(?:\.\d{1,9}){1,2})")
_WORDS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass
class _Block:
    opened: Line
    is_active: bool
    is_settled: bool  # No later branch can be taken.
    has_else: bool = False


class Conditions:
    """The open `if` blocks of one file."""

    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self._blocks: list[_Block] = []

    @property
    def is_active(self) -> bool:
        return not self._blocks or self._blocks[-1].is_active

    def consume(self, line: Line) -> bool:
        """Apply the line if it is one of the four keywords."""
        match = _KEYWORD.fullmatch(line.text)
        if not match:
            return False
        keyword, condition = match[1].lower(), match[2] or ""
        if keyword == "if":
            self._blocks.append(_Block(line, is_active=False, is_settled=not self.is_active))
        elif not self._blocks:
            raise line.error(f"this {keyword} has no if")
        if keyword == "endif":
            self._blocks.pop()
            return True
        block = self._blocks[-1]
        if block.has_else:
            raise line.error(f"this {keyword} follows an else")
        block.has_else = keyword == "else"
        block.is_active = not block.is_settled and (block.has_else or self._holds(condition))
        block.is_settled |= block.is_active
        return True

    def close(self) -> None:
        if self._blocks:
            raise self._blocks[-1].opened.error("this if has no endif")

    def _holds(self, condition: str) -> bool:
        if not condition:
            raise ParseError("the condition is missing")
        text = self._macros.expand(condition).strip()
        return self._test(text.removeprefix("!").strip().lower()) != text.startswith("!")

    def _test(self, text: str) -> bool:
        if not text:
            return False
        if text in _WORDS:
            return _WORDS[text]
        if _NUMBER.fullmatch(text):
            return float(text) != 0
        if " " in text and (match := _VERSION.fullmatch(text)):
            version = tuple(map(int, match[2].split(".")))
            overridden = self._macros.environ.get(f"_CONDOR_{VERSION_KNOB}")  # It reaches the macros only at the end.
            own = parse_version(overridden or self._macros.value(VERSION_KNOB))
            return bool(_COMPARISONS[match[1]](own[: len(version)], version))
        match text.split():
            case ["defined"]:
                return False
            case ["defined", "use", template]:
                return is_template(template)
            case ["defined", name] if re.fullmatch(r"-?[\w./]+", name):
                found = self._macros.find(name)
                return bool(found.text if found else name in _WORDS or _NUMBER.fullmatch(name))
        raise ParseError(
            f"HTCondor cannot test {excerpt(text)}: a condition is a boolean, a number, 'defined NAME' or "
            "'version >= X.Y'. Put an expression in a macro and test $INT(NAME)"
        )
