"""`use CATEGORY : Name(arguments)`: finding a template and filling in its arguments."""

import re
from collections.abc import Iterator

from matchlog.classad.config.lines import excerpt
from matchlog.classad.config.macros import Macros
from matchlog.classad.config.template_table import TEMPLATES, UNMODELLED
from matchlog.classad.errors import ParseError

_KNOWN = {*TEMPLATES, *UNMODELLED}
_PARAMETER = re.compile(r"([1-9])([?+]?)(?::(.*))?")


def is_template(name: str) -> bool:
    """Whether HTCondor has this `category:name`, or this category."""
    category, _, template = name.lower().partition(":")
    return name.lower() in _KNOWN if template else any(known.startswith(f"{category}:") for known in _KNOWN)


def split_templates(text: str) -> Iterator[tuple[str, str]]:
    """Each name in `A, B(1, 2)`, with its arguments."""
    name, arguments, depth = "", "", 0
    for token in re.findall(r"\$\(\w+\)|[()]|[\s,]+|[^\s,()]+", f"{text},"):
        depth += (token == "(") - (token == ")")
        if depth > 0:
            arguments += token
        elif token.strip(", \t") and token != ")":
            if name:
                yield name, arguments[1:]
            name, arguments = token, ""
    if depth or not name:
        raise ParseError(f"expected 'use CATEGORY : Name' or 'use CATEGORY : Name(arguments)', found {excerpt(text)}")
    yield name, arguments[1:]


def template_lines(template: str, arguments: str, macros: Macros) -> list[str] | None:
    """A template's statements, or None for one that HTCondor has and matchlog does not model."""
    if template.lower() not in _KNOWN:
        raise ParseError(f"there is no template {excerpt(template)}")
    if template.lower() not in TEMPLATES:
        return None
    values = arguments.split(",")

    def fill(function: str, body: str) -> str | None:
        parameter = _PARAMETER.fullmatch(body)
        if function or not parameter:
            return None
        index = int(parameter[1]) - 1
        value = ",".join(values[index : None if parameter[2] == "+" else index + 1]).strip()
        if parameter[2] == "?":
            return "1" if value else "0"
        return value or macros.rewrite(parameter[3] or "", fill)

    return [macros.rewrite(line, fill).strip() for line in TEMPLATES[template.lower()]]
